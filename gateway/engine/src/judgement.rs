//! What an outcome says of the backend's state. Everything that is settled goes by this alone.

use config::template::Condition;
use proxy::request::{Snapshot, Truth, Within};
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

impl Judgement {
    /// `request` has the values that `success` reads from the request.
    pub(crate) fn of(outcome: &Outcome, success: Option<&Condition>, request: &Snapshot) -> Self {
        let answer = match outcome {
            Outcome::NotSent(_) => return Self::NotSent,
            Outcome::Unknown(_) => return Self::Unknown,
            Outcome::Answered(answer) => answer,
        };
        match (answer.meets(success, &Within(request, answer)), answer.status().as_u16()) {
            (Truth::Yes, _) => Self::Success,
            (_, status @ 500..) => Self::Unclear(format!("the backend answered {status}")),
            (_, 401 | 403) => Self::Failure(Refusal::Unauthorized),
            (_, 429) => Self::Failure(Refusal::Throttled),
            (Truth::No, _) | (_, 400..) => Self::Failure(Refusal::Declined),
            (Truth::CantTell(why), _) => Self::Unclear(format!("`success` can't tell: {why}")),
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
