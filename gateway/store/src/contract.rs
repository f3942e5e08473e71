//! What a store must do. `tests` holds every implementation to it.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    Bucket, Card, Fate, Group, Key, Lookup, Position, Queue, Record, Space, StoreError, Time,
    Version, When,
};

/// Every call that counts no bucket may be repeated after an error with no further effect.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError>;

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError>;

    async fn add(&self, add: &Add) -> Result<Added, StoreError>;

    /// Records whose time has come, earliest first.
    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError>;

    /// About `size` of the records whose keys start with `prefix`, or fewer if they are large, in no
    /// promised order. Start with the cursor "". A record that exists throughout is returned at least once.
    async fn scan(&self, prefix: &[u8], cursor: &str, size: usize) -> Result<Page, StoreError>;

    /// No two of the cards are of one record. A store with no catalog refuses.
    async fn file(&self, _: Vec<Card>) -> Result<(), StoreError> {
        Err(StoreError::refused("this store has no catalog"))
    }

    /// It may list cards that have expired.
    async fn look_up(&self, _: &Lookup) -> Result<Vec<Position>, StoreError> {
        Ok(Vec::new())
    }

    /// Takes one request from every bucket, unless a binding one is empty. Returns their backlogs
    /// from before.
    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError>;

    /// Whether it has `throttle_and_commit`, which is worth having only if calls cross a network.
    fn joins_calls(&self) -> bool {
        false
    }

    /// `throttle`, and then `commit` unless a bucket has refused.
    async fn throttle_and_commit(
        &self,
        _: &[Bucket],
        _: &Commit,
    ) -> Result<(Vec<Duration>, Option<Committed>), StoreError> {
        Err(StoreError::refused("this store joins no calls"))
    }

    /// The time of day for checks that need one. Only a simulation has another than the machine's.
    fn time_of_day(&self) -> Time {
        Time::of(std::time::SystemTime::now())
    }

    /// Whether it refuses new requests for want of space.
    fn is_full(&self) -> bool {
        false
    }

    /// Whether what room it has left should go to requests alone.
    fn is_crowded(&self) -> bool {
        self.is_full()
    }

    /// Since when this process has been the store's only user, if it is.
    fn exclusive_since(&self) -> Option<Time> {
        None
    }
}

/// If `key` is as expected, applies all the writes; otherwise none. All keys share a partition.
#[derive(Clone)]
pub struct Commit {
    pub key: Key,
    pub expect: Expect,
    /// The version that written records get. If `key` has it already, this is a repeat.
    pub version: Version,
    pub writes: Vec<Write>,
    /// A request is forwarded on the strength of this commit, so replicas must have it first.
    pub replicated: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    Anything,
    Absent,
    Version(Version),
}

#[derive(Clone)]
pub struct Write {
    pub key: Key,
    /// `None` deletes.
    pub put: Option<(Bytes, Fate)>,
}

pub enum Committed {
    Applied(Time),
    /// What is there now.
    Conflict(Time, Option<Record>),
}

/// Adds to a counter, whose value is its decimal text, once for each `operation`.
#[derive(Clone)]
pub struct Add {
    pub key: Key,
    pub operation: [u8; 16],
    /// `None` takes back what the operation added, and keeps it from applying later.
    pub amount: Option<i64>,
    /// The counter may not be raised above this.
    pub limit: i64,
    /// The life of a new counter; adding doesn't extend it.
    pub ttl: Option<Duration>,
    /// Remember the operation as long as the counter lives, and not just for `Add::RETRY_WINDOW`.
    pub revocable: bool,
}

impl Record {
    /// What a counter stands at. `None` for any other record.
    pub fn total(&self) -> Option<i64> {
        str::from_utf8(&self.value).ok()?.parse::<i64>().ok().filter(|n| {
            n.unsigned_abs() <= Add::MAX.unsigned_abs() && n.to_string().as_bytes() == self.value
        })
    }
}

#[derive(Debug, PartialEq)]
pub enum Added {
    Total(i64),
    OverLimit(i64),
    NotACounter,
}

#[derive(Clone)]
pub struct DueQuery {
    pub group: Group,
    pub queue: Queue,
    /// Also list what is not due yet.
    pub include_future: bool,
    /// Go on after this due time and key.
    pub after: Option<(Time, Key)>,
    pub limit: usize,
    /// For whoever will take the records. Shards that can't answer and slots that are moving are left out,
    /// and those whose writes fail come last.
    pub may_be_partial: bool,
}

pub struct Listed {
    pub now: Time,
    pub records: Vec<(Key, Record)>,
}

pub struct Page {
    pub listed: Listed,
    /// `None` at the end.
    pub next: Option<String>,
}

impl Commit {
    pub fn new(expect: Expect, write: Write) -> Self {
        let version = Version::random();
        Self { key: write.key, expect, version, writes: vec![write], replicated: false }
    }
}

impl Write {
    pub fn delete(key: Key) -> Self {
        Self { key, put: None }
    }

    /// Writes the record again as it was.
    pub fn restore(key: Key, record: &Record) -> Self {
        Self { key, put: Some((record.value.clone(), record.fate.map(When::At))) }
    }
}

impl Add {
    /// Counters stay within what Lua's numbers hold exactly.
    pub const MAX: i64 = (1 << 53) - 1;
    pub(super) const RETRY_WINDOW: Duration = Duration::from_secs(300);

    pub fn revoke(key: Key, operation: [u8; 16]) -> Self {
        Self { key, operation, amount: None, limit: Self::MAX, ttl: None, revocable: false }
    }

    pub(super) fn operation_key(&self) -> Key {
        let mut key = self.key.moved_to(Space::Operation);
        key.0[5..].copy_from_slice(&self.operation);
        key.beside(self.key)
    }
}

impl DueQuery {
    pub fn first(group: Group, queue: Queue, limit: usize) -> Self {
        Self { group, queue, include_future: false, after: None, limit, may_be_partial: false }
    }
}
