//! The store on Redis. Each call is one Lua script, and so one round trip.

mod catalog;
mod link;
mod lists;
mod router;
mod script;
mod shard;
mod topology;
mod vetting;

use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use config::{ConfigFile, OnReset, Topology};
use redis::{FromRedisValue, Value};

use self::link::Dialler;
use self::router::Router;
use self::script::{ADD, COMMIT, Call, GET, Lane, THROTTLE};
use super::key::PARTITIONS;
use super::large::{self, Transit};
use super::markers::Markers;
use super::{
    Add, Added, Backend, Bucket, Card, Commit, Committed, DueQuery, Expect, Group, Key, Listed,
    Lookup, Page, Position, Queue, Record, Space, StoreError, Time, Version, When, Write, rules,
};

/// What `commit.lua` answers with first.
const CONFLICT: i64 = 0;
const APPLIED: i64 = 1;

pub(super) struct Redis {
    router: Arc<Router>,
    transit: Transit,
    /// Set if a loss of data must stop claims.
    markers: Option<Arc<Markers>>,
    waits_for_replicas: bool,
    prefix: String,
    is_cluster: bool,
}

/// What a script gives of a record.
enum Shown {
    Whole(Option<Record>),
    /// Only its length.
    Large(usize),
}

impl Redis {
    pub(super) async fn open(
        config: &config::Redis,
        file: &ConfigFile,
        markers: Arc<Markers>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            router: Router::open(Dialler::new(config, file)?).await?,
            transit: Transit::default(),
            markers: (config.on_reset == OnReset::Refuse).then_some(markers),
            waits_for_replicas: config.wait_replicas > 0,
            prefix: config.prefix.clone(),
            is_cluster: matches!(config.topology, Topology::Cluster(_)),
        })
    }

    fn name(&self, key: Key) -> String {
        stem(&self.prefix, key.partition()) + key.hex(&mut [0; _])
    }

    fn queue_name(&self, partition: u8, group: Group, queue: Queue) -> String {
        let mut name = stem(&self.prefix, partition);
        let [a, b, c, d, e] = group.0;
        let group = u64::from_be_bytes([0, 0, 0, a, b, c, d, e]);
        let _ = write!(name, "q{}:{group:010x}", queue as u8);
        name
    }

    async fn run<T: FromRedisValue>(&self, call: &Call) -> Result<T, StoreError> {
        parse(self.router.run(call).await?.0)
    }

    async fn read_large(
        &self,
        key: Key,
        length: usize,
    ) -> Result<(Time, Option<Record>), StoreError> {
        let _seat = self.transit.take(length).await;
        let call = Call::new(&GET, key.partition(), vec![self.name(key)], true).on(Lane::Large);
        let (now, bytes): (u64, Option<Vec<u8>>) = self.run(&call).await?;
        Ok((Time(now), bytes.map(|bytes| Record::decode(bytes.into())).transpose()?))
    }

    async fn record(
        &self,
        key: Key,
        now: u64,
        shown: Value,
    ) -> Result<(Time, Option<Record>), StoreError> {
        match Shown::of(shown)? {
            Shown::Whole(record) => Ok((Time(now), record)),
            Shown::Large(length) => {
                Box::pin(large::fetch(length, self.read_large(key, length))).await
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

    fn commit_call(&self, commit: &Commit, is_large: bool) -> Call {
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
        let mut call = Call::new(&COMMIT, commit.key.partition(), keys, args);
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
        call.on(match is_large {
            true => Lane::Large,
            false if commit.replicated && self.waits_for_replicas => Lane::Replicated,
            false => Lane::Live,
        })
    }

    /// `None` while its slot is moving.
    async fn try_commit(&self, commit: &Commit) -> Result<Option<Value>, StoreError> {
        let seat = self.transit.admit(commit).await;
        let is_applied = |reply: &Value| {
            reply.as_sequence().and_then(<[Value]>::first) == Some(&Value::Int(APPLIED))
        };
        let is_to_replicate = if commit.replicated { is_applied } else { |_: &Value| false };
        let call = self.commit_call(commit, seat.is_some());
        Ok(self.router.try_run(&call, is_to_replicate).await?.map(|(reply, _)| reply))
    }
}

#[async_trait]
impl Backend for Redis {
    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        let call = Call::new(&GET, key.partition(), vec![self.name(key)], false);
        let (now, shown) = self.run(&call).await?;
        self.record(key, now, shown).await
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let mut patience = self.router.patience();
        let (result, now, shown): (i64, u64, Value) = loop {
            if let Some(reply) = self.try_commit(commit).await? {
                break parse(reply)?;
            }
            // Redis takes no write to several keys of a slot that is moving, but one key can be read.
            // So a replay needn't wait.
            let (now, current) = self.get(commit.key).await?;
            if let Some(conflict @ Committed::Conflict(..)) = rules::refuse(commit, current, now) {
                return Ok(conflict);
            }
            patience.pause().await?;
        };
        match result {
            APPLIED => Ok(Committed::Applied(Time(now))),
            CONFLICT => {
                let (now, current) = self.record(commit.key, now, shown).await?;
                Ok(Committed::Conflict(now, current))
            }
            _ => {
                self.markers
                    .iter()
                    .filter(|it| !it.is_reset())
                    .for_each(|it| it.doubt.notify_one());
                Err(StoreError::refused("Redis is full, or has lost its data"))
            }
        }
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        let keys = vec![self.name(add.key), self.name(add.operation_key())];
        let millis = |time: Duration| time.as_millis() as u64;
        let args = (
            &Version::random().0[..],
            add.amount.map_or_else(|| "revoke".into(), |amount| amount.to_string()),
            add.limit.min(Add::MAX),
            add.ttl.map_or(-1, |ttl| millis(ttl) as i64),
            if add.revocable { 0 } else { millis(Add::RETRY_WINDOW) },
        );
        let call = Call::new(&ADD, add.key.partition(), keys, args);
        let (verdict, total): (String, i64) = self.run(&call).await?;
        Ok(match verdict.as_str() {
            "total" => Added::Total(total),
            "over" => Added::OverLimit(total),
            _ => Added::NotACounter,
        })
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        self.list_due(query).await
    }

    async fn scan(&self, prefix: &[u8], cursor: &str, size: usize) -> Result<Page, StoreError> {
        self.list_page(prefix, cursor, size).await
    }

    async fn file(&self, cards: Vec<Card>) -> Result<(), StoreError> {
        self.file_cards(&cards).await
    }

    async fn look_up(&self, lookup: &Lookup) -> Result<Vec<Position>, StoreError> {
        self.list_cards(lookup).await
    }

    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        let ask = async |buckets: &[Bucket], take: bool| {
            let keys = buckets.iter().map(|bucket| self.name(bucket.key)).collect();
            let micros = |time: Duration| time.as_micros() as u64;
            let terms = buckets.iter().map(|b| (micros(b.interval), micros(b.capacity), b.binding));
            let partition = buckets.first().map_or(0, |bucket| bucket.key.partition());
            let call = Call::new(&THROTTLE, partition, keys, (take, Vec::from_iter(terms)));
            let backlogs: Vec<u64> = self.run(&call).await?;
            Ok::<Vec<_>, StoreError>(backlogs.into_iter().map(Duration::from_micros).collect())
        };
        if !self.is_cluster || buckets.len() == 1 {
            return ask(buckets, true).await;
        }
        // The buckets may be on different nodes: look at all of them, then take from each.
        let each = async |take| {
            let asked = buckets.chunks(1).map(|bucket| ask(bucket, take));
            futures_util::future::try_join_all(asked).await.map(|backlogs| backlogs.concat())
        };
        let backlogs = each(false).await?;
        let refused =
            buckets.iter().zip(&backlogs).any(|(b, backlog)| b.binding && !b.admits(*backlog));
        if refused { Ok(backlogs) } else { each(true).await }
    }

    fn is_crowded(&self) -> bool {
        (0..PARTITIONS).any(|it| self.router.owner(it).is_ok_and(|shard| shard.is_crowded()))
    }

    fn is_full(&self) -> bool {
        (0..PARTITIONS).any(|it| self.router.owner(it).is_ok_and(|shard| shard.is_full()))
    }
}

impl Shown {
    fn of(value: Value) -> Result<Self, StoreError> {
        Ok(match value {
            Value::Int(length) => Self::Large(length as usize),
            Value::BulkString(bytes) => Self::Whole(Some(Record::decode(bytes.into())?)),
            _ => Self::Whole(None),
        })
    }
}

/// What the names of one partition's keys start with.
fn stem(prefix: &str, partition: u8) -> String {
    let mut stem = String::with_capacity(prefix.len() + 48);
    let _ = write!(stem, "{prefix}{{{partition}}}:");
    stem
}

fn parse<T: FromRedisValue>(reply: Value) -> Result<T, StoreError> {
    T::from_redis_value(reply).map_err(StoreError::in_doubt)
}
