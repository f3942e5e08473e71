//! An errand: to count some buckets, to make a commit unless they refuse, or both. One call of
//! `errands.lua` runs any number of them.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use redis::Value;

use super::router::Router;
use super::script::{Call, ERRANDS, Lane};
use super::{Redis, parse};
use crate::large::length_if_large;
use crate::markers::Markers;
use crate::{Bucket, Commit, Expect, Key, Queue, Space, StoreError, Time, When, Write};

// What can become of an errand. The one that is not named here is a refusal by its terms.
pub(super) const CONFLICT: i64 = 0;
pub(super) const APPLIED: i64 = 1;
/// It has no commit, or a bucket has refused.
pub(super) const UNTRIED: i64 = 3;
/// A command in the script has given an error.
const FAILED: i64 = 4;

/// `None` while the errand's slot is moving.
pub(super) type Outcome = Result<Option<Reply>, StoreError>;

pub(super) struct Errand {
    pub lane: Lane,
    /// It finishes what has begun, so even a full Redis must take it.
    pub is_finish: bool,
    is_replicated: bool,
    partition: u8,
    buckets: usize,
    keys: Vec<String>,
    /// All its numbers and words in one argument, since each argument costs Redis time.
    head: Vec<u8>,
    values: Vec<Bytes>,
}

#[derive(Clone)]
pub(super) struct Reply {
    pub result: i64,
    pub now: u64,
    /// What is shown of the record that is in the way.
    pub shown: Value,
    pub backlogs: Vec<Duration>,
}

impl Redis {
    /// Without `takes`, it only looks at the buckets.
    pub(super) fn errand(
        &self,
        buckets: &[Bucket],
        takes: bool,
        commit: Option<&Commit>,
    ) -> Errand {
        let writes = commit.map_or(0, |commit| commit.writes.len());
        let first = commit.map(|it| it.key).or(buckets.first().map(|it| it.key));
        let is_replicated = self.waits_for_replicas && commit.is_some_and(|it| it.replicated);
        let lane = match commit.and_then(length_if_large) {
            Some(_) => Lane::Large,
            None if is_replicated => Lane::Replicated,
            None => Lane::Live,
        };
        let (terms, marker) = commit.map(|commit| self.terms(commit)).unwrap_or_default();
        let keys = buckets.len() + commit.map_or(0, |_| 1 + writes * 3) + marker.iter().len();
        let mut errand = Errand {
            lane,
            is_finish: terms == b"finish",
            is_replicated,
            partition: first.map_or(0, Key::partition),
            buckets: buckets.len(),
            keys: Vec::with_capacity(keys),
            head: Vec::with_capacity(96),
            values: Vec::with_capacity(writes),
        };
        for count in [keys, buckets.len(), writes] {
            errand.head.put_u32(count as u32);
        }
        errand.head.extend((!buckets.is_empty()).then_some(u8::from(takes)));
        for bucket in buckets {
            errand.keys.push(self.name(bucket.key));
            errand.head.put_u64(bucket.interval.as_micros() as u64);
            errand.head.put_u64(bucket.capacity.as_micros() as u64);
            errand.head.put_u8(bucket.binding.into());
        }
        if let Some(commit) = commit {
            self.add_commit(commit, &terms, &mut errand);
        }
        errand.keys.extend(marker.map(|marker| self.name(marker)));
        errand
    }

    fn add_commit(&self, commit: &Commit, terms: &[u8], errand: &mut Errand) {
        let Errand { keys, head, values, .. } = errand;
        let expect: &[u8] = match &commit.expect {
            Expect::Anything => b"anything",
            Expect::Absent => b"absent",
            Expect::Version(version) => &version.0,
        };
        keys.push(self.name(commit.key));
        for part in [expect, &commit.version.0, terms] {
            head.put_u8(part.len() as u8);
            head.put(part);
        }
        for Write { key, put } in &commit.writes {
            let queue = |queue| self.queue_name(key.partition(), key.group(), queue);
            keys.extend([self.name(*key), queue(Queue::Active), queue(Queue::Parked)]);
            values.push(put.as_ref().map(|(value, _)| value.clone()).unwrap_or_default());
            let (kind, when) = put.as_ref().map(|(_, fate)| fate.parts()).unzip();
            let (from_now, time) = match when.flatten().unwrap_or(When::At(Time(0))) {
                When::In(time) => (1, Time(0) + time),
                When::At(time) => (0, time),
            };
            head.put_i8(kind.map_or(-1, u8::cast_signed));
            head.put_u8(from_now);
            head.put_u64(time.0);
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
}

/// An outcome for each. Only an errand of the live lane may have company, and only where one server has
/// all partitions.
pub(super) async fn run(errands: &[Errand], router: &Router) -> Vec<Outcome> {
    let Errand { partition, lane, is_replicated, .. } = errands[0];
    let keys = errands.iter().flat_map(|errand| &errand.keys).collect();
    let mut call = Call::new(&ERRANDS, partition, keys, None::<u8>).on(lane);
    for errand in errands {
        call.command.arg(&errand.head);
        for value in &errand.values {
            call.command.arg(&value[..]);
        }
    }
    let is_applied =
        |reply: &Value| matches!(reply.as_sequence(), Some([.., Value::Int(APPLIED), _]));
    let is_to_replicate = if is_replicated { is_applied } else { |_: &Value| false };
    let (reply, shard) = match router.try_run(&call, is_to_replicate).await {
        Ok(Some(answered)) => answered,
        other => return vec![other.map(|_| None); errands.len()],
    };

    let mut parts = reply.into_sequence().unwrap_or_default().into_iter();
    let mut next = || parts.next().unwrap_or(Value::Nil);
    let now = parse(next());
    let read = |errand: &Errand| {
        // All its parts are taken first, so that an error leaves none for the next errand.
        let backlogs = Vec::from_iter((0..errand.buckets).map(|_| next()));
        let (result, obstacle) = (next(), next());
        let backlogs = backlogs.into_iter().map(|it| parse(it).map(Duration::from_micros));
        let backlogs = backlogs.collect::<Result<_, _>>()?;
        match (parse(result)?, obstacle) {
            (FAILED, text) => Err(shard.fail_in_script(lane, &parse::<String>(text)?)),
            (result, shown) => Ok(Some(Reply { result, now: now.clone()?, shown, backlogs })),
        }
    };
    errands.iter().map(read).collect()
}
