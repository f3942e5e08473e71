//! Counting rate limits in the same call as a commit, which saves a round trip.

use std::time::Duration;

use super::{Bucket, Commit, Committed, Store, StoreError, large};

/// The buckets that a request must be counted against before it takes anything.
pub struct Toll {
    buckets: Vec<Bucket>,
    /// Set once it has been counted.
    backlogs: Option<Vec<Duration>>,
}

impl Toll {
    pub fn new(buckets: Vec<Bucket>) -> Self {
        Self { buckets, backlogs: None }
    }

    /// Counts it, unless that has been done, and gives what `Store::throttle` does.
    pub async fn pay(&mut self, store: &Store) -> &[Duration] {
        if self.backlogs.is_none() {
            self.backlogs = Some(store.throttle(&self.buckets).await);
        }
        self.backlogs.as_deref().unwrap_or_default()
    }

    fn is_refused(&self) -> bool {
        let mut all = self.buckets.iter().zip(self.backlogs.iter().flatten());
        all.any(|(bucket, backlog)| bucket.refuses(*backlog))
    }
}

impl Store {
    /// Whether a toll saves anything here.
    pub fn joins_calls(&self) -> bool {
        self.backend.joins_calls()
    }

    /// Pays the toll, and then commits. It is refused if the toll is.
    pub(super) async fn commit_after(
        &self,
        toll: &mut Toll,
        commit: &Commit,
    ) -> Result<Committed, StoreError> {
        // A large commit may be sent twice, which a count must not be.
        if toll.backlogs.is_none() && large::length_if_large(commit).is_none() {
            match self.call(|| self.backend.throttle_and_commit(&toll.buckets, commit)).await {
                Ok((backlogs, committed)) => {
                    toll.backlogs = Some(backlogs);
                    if let Some(committed) = committed {
                        self.tell_observer(commit, &committed);
                        return Ok(committed);
                    }
                }
                Err(error) if error.in_doubt => {
                    // The store may have counted it, so it is not asked again.
                    toll.backlogs = Some(self.fallback.throttle(&toll.buckets));
                    return Err(error);
                }
                // A store that takes no writes can't count, and can still give a replay.
                Err(_) => {}
            }
        }
        toll.pay(self).await;
        match toll.is_refused() {
            true => Err(StoreError::refused("the request is over a rate limit")),
            false => self.commit(commit).await,
        }
    }
}
