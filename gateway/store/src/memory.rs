//! A store in memory, on the runtime's clock, for trying a config or a plugin.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::rules::{self, Table};
use super::{
    Add, Added, Backend, Bucket, Commit, Committed, DueQuery, Fate, Key, Limiter, Listed, Page,
    Queue, Record, StoreError, Time,
};

pub struct Memory {
    records: Mutex<Map>,
    limiter: Limiter,
    start: (Time, Instant),
}

/// Records, with the expired ones still among them.
#[derive(Default)]
pub struct Map(pub BTreeMap<Key, Record>);

impl Memory {
    pub fn starting_at(time: Time) -> Self {
        let (records, limiter) = Default::default();
        Self { records, limiter, start: (time, Instant::now()) }
    }

    /// How long it is until another record falls due.
    pub fn until_next_due(&self) -> Option<Duration> {
        let (records, now) = (self.records.lock(), self.time_of_day());
        let times = records.0.values().filter_map(|record| match record.fate {
            Fate::Due(Queue::Active, time) if time > now => Some(time),
            _ => None,
        });
        times.min().map(|time| time.since(now))
    }
}

impl Map {
    pub fn live(&self, key: Key, now: Time) -> Option<Record> {
        self.0.get(&key).filter(|record| record.is_live(now)).cloned()
    }

    pub fn due(&self, query: &DueQuery, now: Time) -> Listed {
        let Listed { mut records, .. } = self.scan(&query.group.0, now).listed;
        records.retain(|(key, record)| {
            let Fate::Due(queue, time) = record.fate else { return false };
            queue == query.queue
                && (query.include_future || time <= now)
                && Some((time, *key)) > query.after
        });
        records.sort_by_key(|(_, record)| record.due());
        records.truncate(query.limit);
        Listed { now, records }
    }

    /// All in one page.
    pub fn scan(&self, prefix: &[u8], now: Time) -> Page {
        let found = self.0.iter().filter(|(key, it)| key.0.starts_with(prefix) && it.is_live(now));
        let records = found.map(|(key, record)| (*key, record.clone())).collect();
        Page { listed: Listed { now, records }, next: None }
    }
}

impl Table for Map {
    fn get(&mut self, key: Key) -> Result<Option<Record>, StoreError> {
        Ok(self.0.get(&key).cloned())
    }

    fn set(&mut self, key: Key, record: Option<Record>) -> Result<(), StoreError> {
        match record {
            Some(record) => self.0.insert(key, record),
            None => self.0.remove(&key),
        };
        Ok(())
    }
}

#[async_trait]
impl Backend for Memory {
    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        let now = self.time_of_day();
        Ok((now, self.records.lock().live(key, now)))
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        rules::commit(&mut *self.records.lock(), commit, self.time_of_day())
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        rules::add(&mut *self.records.lock(), add, self.time_of_day())
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        Ok(self.records.lock().due(query, self.time_of_day()))
    }

    async fn scan(&self, prefix: &[u8], _: &str, _: usize) -> Result<Page, StoreError> {
        Ok(self.records.lock().scan(prefix, self.time_of_day()))
    }

    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        Ok(self.limiter.throttle(buckets))
    }

    fn time_of_day(&self) -> Time {
        self.start.0 + self.start.1.elapsed()
    }
}
