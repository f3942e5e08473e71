//! The store on Redis. Its calls go to Lua scripts, and on one server each takes one round trip.

mod batches;
mod catalog;
mod commits;
mod errand;
mod link;
mod lists;
mod queues;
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
use parking_lot::Mutex;
use redis::{FromRedisValue, Value};
use tokio::time::Instant;

use self::batches::Batches;
use self::link::Dialler;
use self::router::Router;
use self::script::{ADD, Call, GET, Lane};
use super::key::PARTITIONS;
use super::large::{self, Transit};
use super::markers::Markers;
use super::{
    Add, Added, Backend, Bucket, Card, Commit, Committed, DueQuery, Group, Key, Listed, Lookup,
    Page, Position, Queue, Record, StoreError, Time, Version,
};

pub(super) struct Redis {
    router: Arc<Router>,
    batches: Batches,
    transit: Transit,
    /// Set if a loss of data must stop claims.
    markers: Option<Arc<Markers>>,
    /// By partition: when its last commit that took something failed, if it did.
    failed_at: [Mutex<Option<Instant>>; PARTITIONS as usize],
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
        let router = Router::open(Dialler::new(config, file)?).await?;
        Ok(Self {
            batches: Batches::start(router.clone()),
            router,
            transit: Transit::default(),
            markers: (config.on_reset == OnReset::Refuse).then_some(markers),
            failed_at: Default::default(),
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
}

#[async_trait]
impl Backend for Redis {
    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        let call = Call::new(&GET, key.partition(), vec![self.name(key)], false);
        let (now, shown) = self.run(&call).await?;
        self.record(key, now, shown).await
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        self.commit_patiently(commit).await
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
        self.file_cards(cards).await
    }

    async fn look_up(&self, lookup: &Lookup) -> Result<Vec<Position>, StoreError> {
        self.list_cards(lookup).await
    }

    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        if !self.is_cluster || buckets.len() == 1 {
            return self.count(buckets, true).await;
        }
        // The buckets may be on different nodes: look at all of them, then take from each.
        let each = async |takes| {
            let asked = buckets.chunks(1).map(|bucket| self.count(bucket, takes));
            futures_util::future::try_join_all(asked).await.map(|backlogs| backlogs.concat())
        };
        let backlogs = each(false).await?;
        let refused = buckets.iter().zip(&backlogs).any(|(b, backlog)| b.refuses(*backlog));
        if refused { Ok(backlogs) } else { each(true).await }
    }

    /// On a cluster, a bucket and a record may be on different nodes. A commit that waits for replicas
    /// may be sent twice, which a count must not be.
    fn joins_calls(&self) -> bool {
        !self.is_cluster && !self.waits_for_replicas
    }

    async fn throttle_and_commit(
        &self,
        buckets: &[Bucket],
        commit: &Commit,
    ) -> Result<(Vec<Duration>, Option<Committed>), StoreError> {
        self.commit_if_admitted(buckets, commit).await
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
