//! Commits and rate limits on Redis: which way their errands go, and what the replies mean.

use std::time::Duration;

use tokio::time::Instant;

use super::Redis;
use super::errand::{self, APPLIED, CONFLICT, Errand, Outcome, Reply, UNTRIED};
use super::script::Lane;
use crate::{Backend, Bucket, Commit, Committed, StoreError, Time, rules};

impl Redis {
    pub(super) async fn commit_patiently(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let attempt = || async {
            if let Some(reply) = self.try_commit(&[], commit).await? {
                return self.committed(commit, reply).await.map(Some);
            }
            // Redis takes no write to several keys of a slot that is moving, but one key can be read.
            // So a replay needn't wait.
            let (now, current) = self.get(commit.key).await?;
            Ok(rules::refuse(commit, current, now)
                .filter(|it| matches!(it, Committed::Conflict(..))))
        };
        let committed = self.router.patiently(attempt).await;
        // A conflict writes nothing, so it shows nothing of whether a write would work.
        if commit.replicated && !matches!(committed, Ok(Committed::Conflict(..))) {
            *self.failed_at[usize::from(commit.key.partition())].lock() =
                committed.is_err().then(Instant::now);
        }
        committed
    }

    pub(super) async fn commit_if_admitted(
        &self,
        buckets: &[Bucket],
        commit: &Commit,
    ) -> Result<(Vec<Duration>, Option<Committed>), StoreError> {
        let reply = self.try_commit(buckets, commit).await?;
        let mut reply = reply.ok_or_else(|| StoreError::refused("Redis is a cluster"))?;
        let backlogs = std::mem::take(&mut reply.backlogs);
        if reply.result == UNTRIED {
            return Ok((backlogs, None));
        }
        // An error here has written no record, so the commit may be tried again by itself.
        Ok((backlogs, self.committed(commit, reply).await.ok()))
    }

    /// Gives the buckets' backlogs. Without `takes`, it only looks at them.
    pub(super) async fn count(
        &self,
        buckets: &[Bucket],
        takes: bool,
    ) -> Result<Vec<Duration>, StoreError> {
        let attempt = || self.send(self.errand(buckets, takes, None));
        Ok(self.router.patiently(attempt).await?.backlogs)
    }

    async fn committed(&self, commit: &Commit, reply: Reply) -> Result<Committed, StoreError> {
        match reply.result {
            APPLIED => Ok(Committed::Applied(Time(reply.now))),
            CONFLICT => {
                let (now, current) = self.record(commit.key, reply.now, reply.shown).await?;
                Ok(Committed::Conflict(now, current))
            }
            _ => {
                let markers = self.markers.iter().filter(|it| !it.is_reset());
                markers.for_each(|it| it.doubt.notify_one());
                Err(StoreError::refused("Redis is full, or has lost its data"))
            }
        }
    }

    async fn try_commit(&self, buckets: &[Bucket], commit: &Commit) -> Outcome {
        let _seat = self.transit.admit(commit).await;
        self.send(self.errand(buckets, true, Some(commit))).await
    }

    /// On a cluster, a script may not have the keys of two partitions.
    async fn send(&self, errand: Errand) -> Outcome {
        if errand.lane == Lane::Live && !self.is_cluster {
            return self.batches.run(errand).await;
        }
        Box::pin(errand::run(&[errand], &self.router)).await.remove(0)
    }
}
