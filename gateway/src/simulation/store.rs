//! A store that keeps what it acknowledges, behind a network that promises nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::node::Wire;
use super::{World, up_to};
use crate::store::rules::{self, Table};
use crate::store::{
    Add, Added, Backend, Bucket, Commit, Committed, DueQuery, Fate, Key, Limiter, Listed, Page,
    Record, StoreError, Time,
};

type Map = BTreeMap<Key, Record>;

#[derive(Default)]
pub(super) struct Records {
    map: Mutex<Map>,
    limiter: Limiter,
}

impl Table for Map {
    fn get(&mut self, key: Key) -> Result<Option<Record>, StoreError> {
        Ok(BTreeMap::get(self, &key).cloned())
    }

    fn set(&mut self, key: Key, record: Option<Record>) -> Result<(), StoreError> {
        match record {
            Some(record) => self.insert(key, record),
            None => self.remove(&key),
        };
        Ok(())
    }
}

impl World {
    fn now(&self) -> Time {
        Time(1_000_000) + self.started.elapsed()
    }

    /// A long one stands for a gateway that is frozen at this step, and may outlast any lease.
    fn delay(&self) -> Duration {
        up_to(if self.mishap(2) {
            3000
        } else if self.mishap(1) {
            8000
        } else {
            3
        })
    }
}

impl Wire {
    async fn call<T: Send + 'static>(
        &self,
        apply: impl FnOnce(&mut Map, Time) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.is_alive().await;
        if self.world.mishap(2) {
            return Err(StoreError::refused("the store is down"));
        }
        // Once sent, the call arrives whether or not anyone still waits for it.
        let (world, on_its_way) = (self.world.clone(), self.world.delay());
        let reply = tokio::spawn(async move {
            sleep(on_its_way).await;
            apply(&mut world.records.map.lock(), world.now())
        });
        let reply = match self.world.mishap(if on_its_way.as_secs() > 0 { 40 } else { 2 }) {
            true => Err(StoreError::in_doubt("the reply is lost")),
            false => reply.await.unwrap(),
        };
        sleep(self.world.delay()).await;
        self.is_alive().await;
        reply
    }
}

#[async_trait]
impl Backend for Wire {
    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        self.call(move |map, now| {
            Ok((now, Table::get(map, key)?.filter(|record| record.is_live(now))))
        })
        .await
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let commit = commit.clone();
        self.call(move |map, now| rules::commit(map, &commit, now)).await
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        let add = add.clone();
        self.call(move |map, now| rules::add(map, &add, now)).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        let DueQuery { group, queue, include_future, limit, .. } = query.clone();
        let list = move |map: &mut Map, now| {
            let is_due = |(key, record): &(&Key, &Record)| {
                let Fate::Due(found, time) = record.fate else { return false };
                key.group() == group && found == queue && (include_future || time <= now)
            };
            let mut records: Vec<_> =
                map.iter().filter(is_due).map(|(key, record)| (*key, record.clone())).collect();
            records.sort_by_key(|(_, record)| record.due());
            records.truncate(limit);
            Ok(Listed { now, records })
        };
        self.call(list).await
    }

    /// Only a plugin's quota scans, at times that earlier runs have a say in: so it draws no lots.
    async fn scan(&self, prefix: &[u8], _: &str, _: usize) -> Result<Page, StoreError> {
        let mut records = Vec::from_iter(self.world.records.map.lock().clone());
        records.retain(|(key, _)| key.0.starts_with(prefix));
        Ok(Page { listed: Listed { now: self.world.now(), records }, next: None })
    }

    /// It never fails: if it did, each gateway would count for itself, as it is meant to.
    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        self.is_alive().await;
        Ok(self.world.records.limiter.throttle(buckets))
    }
}
