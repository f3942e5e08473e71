//! What an outcome says of the backend's state. Everything that is settled goes by this alone.

mod objection;

use config::template::{Condition, Vars};
use proxy::request::{Scope, Snapshot, Truth};
use proxy::upstream::Outcome;

#[derive(PartialEq)]
pub(crate) enum Judgement {
    NotSent,
    Success,
    Failure(Refusal),
    /// Answered, in a way that doesn't tell whether the backend acted. With the reason.
    Unclear(String),
    /// Sent, and not answered.
    Unknown,
}

/// How the backend said no.
#[derive(PartialEq)]
pub(crate) enum Refusal {
    /// 401 or 403.
    Unauthorized,
    /// 429.
    Throttled,
    /// It looked at the request, and declined it.
    Declined,
}

/// What a route or a job judges its answers by.
#[derive(Default)]
pub(crate) struct Criteria {
    pub success: Option<Condition>,
    pub failure: Option<Condition>,
    pub vars: Vars,
    /// With no `success`, a redirect is unclear: it may lead to a receipt as well as to a login.
    pub doubts_redirects: bool,
}

impl Criteria {
    /// `request` has the values that the conditions read from the request.
    pub(crate) fn judge(&self, outcome: &Outcome, request: &Snapshot) -> Judgement {
        use Truth::{CantTell, No, Yes};
        let answer = match outcome {
            Outcome::NotSent(_) => return Judgement::NotSent,
            Outcome::Unknown(_) => return Judgement::Unknown,
            Outcome::Answered(answer) => answer,
        };
        let values = Scope { request, answer: Some(answer), vars: &self.vars };
        let success = answer.meets(self.success.as_ref(), &values);
        let failure = self.failure.as_ref().map(|failure| Truth::of(failure, &values));
        Judgement::Unclear(match (success, failure, answer.status().as_u16()) {
            (Yes, None | Some(No), _) => return Judgement::Success,
            (No, None, status @ 300..=399) if self.doubts_redirects && self.success.is_none() => {
                format!("the backend answered {status}, and no `success` says what that means")
            }
            (.., 401 | 403) => return Judgement::Failure(Refusal::Unauthorized),
            (.., 429) => return Judgement::Failure(Refusal::Throttled),
            (.., 400..500) | (No, None, ..500) | (No | CantTell(_), Some(Yes), _) => {
                return Judgement::Failure(Refusal::Declined);
            }
            (Yes, Some(Yes), _) => "it meets both `success` and `failure`".into(),
            (.., status @ 500..) => format!("the backend answered {status}"),
            (CantTell(why), ..) => format!("`success` can't tell: {why}"),
            (_, Some(CantTell(why)), _) => format!("`failure` can't tell: {why}"),
            (No, Some(No), _) => "it meets neither `success` nor `failure`".into(),
        })
    }
}

impl Judgement {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::NotSent => "not-sent",
            Self::Success => "success",
            Self::Failure(_) => "failure",
            Self::Unclear(_) => "unclear",
            Self::Unknown => "unknown",
        }
    }

    pub(crate) fn changed_nothing(&self) -> bool {
        matches!(self, Self::NotSent | Self::Failure(_))
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Unclear(_) | Self::Unknown)
    }

    /// The backend turned the request away at its door, so it says nothing of an earlier try.
    pub(crate) fn is_turned_away(&self) -> bool {
        matches!(self, Self::Failure(Refusal::Unauthorized | Refusal::Throttled))
    }
}
