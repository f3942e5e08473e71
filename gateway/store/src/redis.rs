//! The store on Redis. Each call is one Lua script, and so one round trip.

mod link;
mod topology;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use config::{ConfigFile, Topology};
use redis::{FromRedisValue, ToRedisArgs};

use self::link::{Link, Script};
use super::key::PARTITIONS;
use super::{
    Add, Added, Backend, Bucket, Commit, Committed, DueQuery, Expect, Group, Key, Listed, Page,
    Queue, Record, StoreError, Time, Version, When,
};

macro_rules! script {
    ($file:literal) => {
        LazyLock::new(|| {
            Script::new(concat!(include_str!("redis/record.lua"), include_str!($file)))
        })
    };
}

static GET: LazyLock<Script> = script!("redis/get.lua");
static COMMIT: LazyLock<Script> = script!("redis/commit.lua");
static ADD: LazyLock<Script> = script!("redis/add.lua");
static DUE: LazyLock<Script> = script!("redis/due.lua");
static SCAN: LazyLock<Script> = script!("redis/scan.lua");
static THROTTLE: LazyLock<Script> = script!("redis/throttle.lua");

pub(super) struct Redis {
    link: Arc<Link>,
    /// For commits that wait for replicas: `WAIT` holds up everything behind it on its connection.
    replicating: Option<(Arc<Link>, u8)>,
    prefix: String,
    is_cluster: bool,
}

type Rows = Vec<(String, Vec<u8>)>;

impl Redis {
    pub(super) async fn open(config: &config::Redis, file: &ConfigFile) -> anyhow::Result<Self> {
        let replicating = match config.wait_replicas {
            0 => None,
            replicas => Some((Link::open(config, file).await?, replicas)),
        };
        Ok(Self {
            link: Link::open(config, file).await?,
            replicating,
            prefix: config.prefix.clone(),
            is_cluster: matches!(config.topology, Topology::Cluster(_)),
        })
    }

    fn name(&self, key: Key) -> String {
        format!("{}{key}", stem(&self.prefix, key.partition()))
    }

    fn queue_name(&self, partition: u8, group: Group, queue: Queue) -> String {
        format!("{}q{}:{}", stem(&self.prefix, partition), queue as u8, hex::encode(group.0))
    }

    /// The partitions that one script may touch together.
    fn reaches(&self) -> Vec<Vec<u8>> {
        let all = 0..PARTITIONS;
        if self.is_cluster {
            all.map(|partition| vec![partition]).collect()
        } else {
            vec![all.collect()]
        }
    }

    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[String],
        args: impl ToRedisArgs + Sync,
    ) -> Result<T, StoreError> {
        self.link.run(script, keys, args, 0).await
    }
}

#[async_trait]
impl Backend for Redis {
    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        let (now, found) = self.run(&GET, &[self.name(key)], 0).await?;
        Ok((Time(now), decode(found)?))
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let expect: &[u8] = match &commit.expect {
            Expect::Anything => b"anything",
            Expect::Absent => b"absent",
            Expect::Version(version) => &version.0,
        };
        let mut keys = vec![self.name(commit.key)];
        let mut args = (expect, &commit.version.0[..]).to_redis_args();
        for write in &commit.writes {
            let key = write.key;
            let queue = |queue| self.queue_name(key.partition(), key.group(), queue);
            keys.extend([self.name(key), queue(Queue::Active), queue(Queue::Parked)]);
            let Some((value, fate)) = &write.put else {
                (-1, 0, 0, "").write_redis_args(&mut args);
                continue;
            };
            let (kind, when) = fate.parts();
            let (from_now, time) = match when.unwrap_or(When::At(Time(0))) {
                When::In(time) => (1, Time(0) + time),
                When::At(time) => (0, time),
            };
            (kind, from_now, time.0, &value[..]).write_redis_args(&mut args);
        }
        let (applied, now, current): (bool, u64, _) = match &self.replicating {
            Some((link, replicas)) if commit.replicated => {
                link.run(&COMMIT, &keys, args, *replicas).await?
            }
            _ => self.run(&COMMIT, &keys, args).await?,
        };
        let now = Time(now);
        Ok(if applied {
            Committed::Applied(now)
        } else {
            Committed::Conflict(now, decode(current)?)
        })
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        let keys = [self.name(add.key), self.name(add.operation_key())];
        let millis = |time: Duration| time.as_millis() as u64;
        let args = (
            &Version::random().0[..],
            add.amount.map_or_else(|| "revoke".into(), |amount| amount.to_string()),
            add.limit.min(Add::MAX),
            add.ttl.map_or(-1, |ttl| millis(ttl) as i64),
            if add.revocable { 0 } else { millis(Add::RETRY_WINDOW) },
        );
        let (verdict, total): (String, i64) = self.run(&ADD, &keys, args).await?;
        Ok(match verdict.as_str() {
            "total" => Added::Total(total),
            "over" => Added::OverLimit(total),
            _ => Added::NotACounter,
        })
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        let (after_time, after_key) =
            query.after.map_or((0, String::new()), |(t, k)| (t.0, k.to_string()));
        let ask = async |partitions: Vec<u8>| {
            let name = |partition: &u8| self.queue_name(*partition, query.group, query.queue);
            let keys: Vec<String> = partitions.iter().map(name).collect();
            let args = (query.include_future, after_time, &after_key, query.limit);
            self.run::<(u64, Rows)>(&DUE, &keys, args).await
        };
        let replies =
            futures_util::future::try_join_all(self.reaches().into_iter().map(ask)).await?;
        // Nodes' clocks differ; each has already judged its own records by its own.
        let now = Time(replies.iter().map(|(now, _)| *now).max().unwrap_or_default());
        let mut records = decode_rows(replies.into_iter().flat_map(|(_, rows)| rows))?;
        records.sort_by_key(|(key, record)| (record.due(), *key));
        records.truncate(query.limit);
        Ok(Listed { now, records })
    }

    async fn scan(&self, prefix: &[u8], cursor: &str, size: usize) -> Result<Page, StoreError> {
        let parse =
            |(reach, at): (&str, &str)| Some((reach.parse::<u8>().ok()?, at.parse::<u64>().ok()?));
        let place =
            if cursor.is_empty() { Some((0, 0)) } else { cursor.split_once('-').and_then(parse) };
        let (reach, at) =
            place.ok_or_else(|| StoreError::refused("the cursor is not from this store"))?;
        let tag = if self.is_cluster { reach.to_string() } else { "*".into() };
        let pattern = format!("{}{{{tag}}}:{}*", self.prefix, hex::encode(prefix));
        let keys = [stem(&self.prefix, reach)];
        let (now, at, rows): (u64, u64, Rows) = self.run(&SCAN, &keys, (at, pattern, size)).await?;
        let next = match at {
            0 if usize::from(reach) + 1 >= self.reaches().len() => None,
            0 => Some(format!("{}-0", reach + 1)),
            at => Some(format!("{reach}-{at}")),
        };
        Ok(Page { listed: Listed { now: Time(now), records: decode_rows(rows)? }, next })
    }

    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        let ask = async |buckets: &[Bucket], take: bool| {
            let keys: Vec<String> = buckets.iter().map(|bucket| self.name(bucket.key)).collect();
            let micros = |time: Duration| time.as_micros() as u64;
            let terms = buckets.iter().map(|b| (micros(b.interval), micros(b.capacity), b.binding));
            let backlogs: Vec<u64> =
                self.run(&THROTTLE, &keys, (take, terms.collect::<Vec<_>>())).await?;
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
}

/// What the names of one partition's keys start with.
fn stem(prefix: &str, partition: u8) -> String {
    format!("{prefix}{{{partition}}}:")
}

fn decode(bytes: Option<Vec<u8>>) -> Result<Option<Record>, StoreError> {
    bytes.map(|bytes| Record::decode(bytes.into())).transpose()
}

fn decode_rows(
    rows: impl IntoIterator<Item = (String, Vec<u8>)>,
) -> Result<Vec<(Key, Record)>, StoreError> {
    let decode = |(key, bytes): (String, Vec<u8>)| {
        Ok((key.parse().map_err(StoreError::unreadable)?, Record::decode(bytes.into())?))
    };
    rows.into_iter().map(decode).collect()
}
