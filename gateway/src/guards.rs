//! The checks before forwarding. Those that take something give it back, or keep it, by one rule:
//! the request's `Ending`.

pub(crate) mod auth;
pub(crate) mod idempotency;
pub(crate) mod limits;
pub(crate) mod locks;
pub(crate) mod machines;
pub(crate) mod tokens;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::request::{Request, Values};
use crate::template::Condition;
use crate::upstream::Outcome;

/// The time allowed for the store's calls before forwarding.
const STORE_TIME: Duration = Duration::from_secs(1);
/// A lease outlasts the wait for the answer by this, for settling and for clocks that drift.
const MARGIN: Duration = Duration::from_secs(1);

/// One deadline for a request's waits, checks and upstream call.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    /// Later than this, the answer could outlast the leases, so the request is not sent.
    pub send_by: Instant,
    lapse: Instant,
}

impl Deadline {
    /// For a request whose checks may take `patience`, and whose answer is awaited for `listening`.
    pub(crate) fn new(patience: Duration, listening: Duration) -> Self {
        let send_by = Instant::now() + patience + STORE_TIME;
        Self { send_by, lapse: send_by + listening + MARGIN }
    }

    /// How long something that is taken now must stay taken.
    pub(crate) fn lease(&self) -> Duration {
        self.lapse.saturating_duration_since(Instant::now())
    }

    fn after_waiting(&self, wait: Duration) -> Instant {
        self.send_by.min(Instant::now() + wait)
    }
}

/// What an outcome says about the backend's state.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Succeeded,
    /// It was not sent, or the backend refused it.
    Unchanged,
    Uncertain,
}

impl Ending {
    /// `values` are those of the outcome's answer, if it has one.
    pub(crate) fn of<'a, V: Values>(
        outcome: &'a Outcome,
        success: Option<&Condition>,
        values: impl FnOnce(&'a crate::request::Answer) -> V,
    ) -> Self {
        let answer = match outcome {
            Outcome::NotSent(_) => return Self::Unchanged,
            Outcome::Unknown(_) => return Self::Uncertain,
            Outcome::Answered(answer) => answer,
        };
        let mut read = success.iter().flat_map(|condition| condition.placeholders());
        if answer.body().is_none() && read.any(|value| value.source.is_response_body()) {
            Self::Uncertain
        } else if answer.is_success(success, &values(answer)) {
            Self::Succeeded
        } else if answer.status().is_server_error() {
            Self::Uncertain
        } else {
            Self::Unchanged
        }
    }
}

/// Which request a record came from: what a person would search by.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub route: String,
    pub caller: Option<String>,
    pub request_id: String,
}

impl Origin {
    pub(crate) fn of(request: &Request, route: &str) -> Self {
        let caller = request.identity.known().map(|caller| caller.label().into_owned());
        Self { route: route.into(), caller, request_id: request.id().into() }
    }
}
