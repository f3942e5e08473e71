//! A store that keeps what it acknowledges, behind a network that promises nothing.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use store::memory::Map;
use store::rules;
use store::{
    Add, Added, Backend, Bucket, Commit, Committed, DueQuery, Key, Limiter, Listed, Page, Record,
    StoreError, Time,
};
use store::{Seen, Space, Stored};
use tokio::time::sleep;

use super::node::Wire;
use super::{World, up_to};

#[derive(Default)]
pub(super) struct Records {
    map: Mutex<Map>,
    limiter: Limiter,
    /// Every value that was ever committed.
    committed: Mutex<Vec<Bytes>>,
    /// How far the store's clock has jumped.
    pub skipped: Mutex<Duration>,
}

impl World {
    pub(super) fn now(&self) -> Time {
        Time(1_000_000) + self.started.elapsed() + *self.records.skipped.lock()
    }

    /// The live records of one kind, without fences.
    pub(super) fn records(&self, space: Space) -> Vec<(Key, Record)> {
        let mut all = Vec::from_iter(self.records.map.lock().0.clone());
        all.retain(|(key, r)| key.is_in(space) && r.is_live(self.now()) && !r.value.is_empty());
        all
    }

    pub(super) fn all<T: Stored>(&self, space: Space) -> Vec<Seen<T>> {
        let seen = |(key, record)| Seen::new(key, Some(record), self.now()).unwrap();
        self.records(space).into_iter().map(seen).collect()
    }

    /// Whether a committed value has ever held these bytes.
    pub(super) fn was_noted(&self, bytes: &[u8]) -> bool {
        let committed = self.records.committed.lock();
        committed.iter().any(|value| value.windows(bytes.len()).any(|window| window == bytes))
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
        self.call(move |map, now| Ok((now, map.live(key, now)))).await
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let (commit, Self { world, crashed }) = (commit.clone(), self.clone());
        let leaves_debts = commit.writes[1..].iter().any(|write| write.key.is_in(Space::Debts));
        let is_last_act = leaves_debts && world.mishap(5);
        let apply = move |map: &mut Map, now| {
            let result = rules::commit(map, &commit, now)?;
            if let Committed::Applied(_) = result {
                let values = commit.writes.into_iter().filter_map(|write| Some(write.put?.0));
                world.records.committed.lock().extend(values);
            }
            if is_last_act {
                world.note("crash inside settling".into());
                crashed.cancel();
            }
            Ok(result)
        };
        self.call(apply).await
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        let add = add.clone();
        self.call(move |map, now| rules::add(map, &add, now)).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        let query = query.clone();
        self.call(move |map, now| Ok(map.due(&query, now))).await
    }

    /// Only a plugin's quota scans, at times that earlier runs have a say in: so it draws no lots.
    async fn scan(&self, prefix: &[u8], _: &str, _: usize) -> Result<Page, StoreError> {
        Ok(self.world.records.map.lock().scan(prefix, self.world.now()))
    }

    /// It never fails: if it did, each gateway would count for itself, as it is meant to.
    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        self.is_alive().await;
        Ok(self.world.records.limiter.throttle(buckets))
    }
}
