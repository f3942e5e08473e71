//! A route's terms for keeping answers and freeing keys.

use std::time::Duration;

use config::ReleaseOn;
use proxy::request::{Scope, Truth};
use store::{Key, Write};

use super::{Ending, RequestRecord, Resolver};
use crate::judgement::Judgement;

#[derive(Clone, Default)]
pub(crate) struct KeyTerms {
    pub config: config::Idempotency,
    /// If the keys are tokens, how long a freed one is live again.
    pub token_ttl: Option<Duration>,
    /// A success starts jobs, so an unclear answer stays listed until it is resolved.
    pub has_jobs: bool,
}

impl KeyTerms {
    /// Doubt frees nothing: only a `release_on` that is plainly true does.
    pub(super) fn frees(&self, ending: &Ending) -> bool {
        match (&self.config.release_on, ending.values()) {
            (_, None) => *ending.judgement == Judgement::NotSent,
            _ if ending.resolver == Some(Resolver::Verify) => false,
            (ReleaseOn::NotAdmitted, _) => ending.judgement.is_turned_away(),
            (ReleaseOn::Failure, _) => ending.judgement.changed_nothing(),
            (ReleaseOn::When(_), Some(values)) => self.names(&values),
        }
    }

    /// Whether `release_on` is a condition that this answer meets.
    pub(crate) fn names(&self, answer: &Scope) -> bool {
        matches!(&self.config.release_on, ReleaseOn::When(it) if Truth::of(it, answer).is_yes())
    }

    pub(super) fn freed(&self, key: Key, record: &RequestRecord) -> Write {
        match self.token_ttl {
            Some(ttl) => RequestRecord::token(key, record.origin.clone(), record.owner, ttl),
            None => Write::delete(key),
        }
    }
}
