//! Commits on Redis: the call of `commit.lua`, and what its reply means.

use std::time::Duration;

use redis::Value;

use super::script::{COMMIT, Call, Lane, TOLL};
use super::{Redis, parse, throttle_args};
use crate::markers::Markers;
use crate::{
    Backend, Bucket, Commit, Committed, Expect, Key, Queue, Space, StoreError, Time, When, Write,
    rules,
};

/// What `commit.lua` answers with first.
const CONFLICT: i64 = 0;
const APPLIED: i64 = 1;
/// Only from `toll.lua`.
const THROTTLED: i64 = 3;

/// One of those, the time, and what is shown of the record that is in the way.
type Reply = (i64, u64, Value);

impl Redis {
    pub(super) async fn commit_patiently(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let mut patience = self.router.patience();
        loop {
            if let Some(reply) = self.try_commit(&[], commit).await? {
                return self.committed(commit, parse(reply)?).await;
            }
            // Redis takes no write to several keys of a slot that is moving, but one key can be read.
            // So a replay needn't wait.
            let (now, current) = self.get(commit.key).await?;
            if let Some(conflict @ Committed::Conflict(..)) = rules::refuse(commit, current, now) {
                return Ok(conflict);
            }
            patience.pause().await?;
        }
    }

    pub(super) async fn commit_if_admitted(
        &self,
        buckets: &[Bucket],
        commit: &Commit,
    ) -> Result<(Vec<Duration>, Option<Committed>), StoreError> {
        let reply = self.try_commit(buckets, commit).await?;
        let reply = reply.ok_or_else(|| StoreError::refused("Redis is a cluster"))?;
        let (result, now, shown, backlogs): (i64, u64, Value, Vec<u64>) = parse(reply)?;
        // An error here has written no record, so the commit may be tried again by itself.
        let committed = self.committed(commit, (result, now, shown));
        let committed = if result == THROTTLED { None } else { committed.await.ok() };
        Ok((backlogs.into_iter().map(Duration::from_micros).collect(), committed))
    }

    async fn committed(
        &self,
        commit: &Commit,
        (result, now, shown): Reply,
    ) -> Result<Committed, StoreError> {
        match result {
            APPLIED => Ok(Committed::Applied(Time(now))),
            CONFLICT => {
                let (now, current) = self.record(commit.key, now, shown).await?;
                Ok(Committed::Conflict(now, current))
            }
            _ => {
                let markers = self.markers.iter().filter(|it| !it.is_reset());
                markers.for_each(|it| it.doubt.notify_one());
                Err(StoreError::refused("Redis is full, or has lost its data"))
            }
        }
    }

    /// The terms of `commit.lua`, and the marker that they check.
    fn terms(&self, commit: &Commit) -> (Vec<u8>, Option<Key>) {
        let partition = commit.key.partition();
        let is_new = commit.replicated || commit.expect == Expect::Absent;
        let is_full = || self.router.owner(partition).is_ok_and(|shard| shard.is_full());
        let markers = self.markers.as_ref().filter(|_| commit.replicated);
        let word: &[u8] = match markers {
            _ if is_new && commit.key.is_in(Space::Request) && is_full() => b"refuse",
            Some(markers) if markers.is_reset() => b"refuse",
            Some(markers) if let Some(version) = markers.version(partition) => {
                return (version.0.into(), Some(Markers::key(partition)));
            }
            _ if commit.replicated => b"claim",
            _ if commit.expect == Expect::Absent => b"",
            _ => b"finish",
        };
        (word.into(), None)
    }

    fn commit_call(&self, buckets: &[Bucket], commit: &Commit, is_large: bool) -> Call {
        let expect: &[u8] = match &commit.expect {
            Expect::Anything => b"anything",
            Expect::Absent => b"absent",
            Expect::Version(version) => &version.0,
        };
        let (terms, marker) = self.terms(commit);
        let mut keys = Vec::with_capacity(2 + commit.writes.len() * 3);
        keys.push(self.name(commit.key));
        for &Write { key, .. } in &commit.writes {
            let queue = |queue| self.queue_name(key.partition(), key.group(), queue);
            keys.extend([self.name(key), queue(Queue::Active), queue(Queue::Parked)]);
        }
        keys.extend(marker.map(|marker| self.name(marker)));
        let args = (expect, &commit.version.0[..], terms);
        keys.extend(buckets.iter().map(|bucket| self.name(bucket.key)));
        let script = if buckets.is_empty() { &COMMIT } else { &TOLL };
        let mut call = Call::new(script, commit.key.partition(), keys, args);
        for write in &commit.writes {
            let Some((value, fate)) = &write.put else {
                call.command.arg((-1, 0, 0, ""));
                continue;
            };
            let (kind, when) = fate.parts();
            let (from_now, time) = match when.unwrap_or(When::At(Time(0))) {
                When::In(time) => (1, Time(0) + time),
                When::At(time) => (0, time),
            };
            call.command.arg((kind, from_now, time.0, &value[..]));
        }
        if !buckets.is_empty() {
            call.command.arg(throttle_args(buckets, true)).arg(buckets.len());
        }
        call.on(match is_large {
            true => Lane::Large,
            false if commit.replicated && self.waits_for_replicas => Lane::Replicated,
            false => Lane::Live,
        })
    }

    /// `None` while its slot is moving.
    async fn try_commit(
        &self,
        buckets: &[Bucket],
        commit: &Commit,
    ) -> Result<Option<Value>, StoreError> {
        let seat = self.transit.admit(commit).await;
        let is_applied = |reply: &Value| {
            reply.as_sequence().and_then(<[Value]>::first) == Some(&Value::Int(APPLIED))
        };
        let is_to_replicate = if commit.replicated { is_applied } else { |_: &Value| false };
        let call = self.commit_call(buckets, commit, seat.is_some());
        Ok(self.router.try_run(&call, is_to_replicate).await?.map(|(reply, _)| reply))
    }
}
