//! Where events are stored: in numbered slots that all gateways go round together, so that the newest
//! replace the oldest and the history can't outgrow its bound. Refusals have a ring of their own.

use std::time::Duration;

use proxy::request::Hasher;
use store::{Add, Added, Commit, Expect, Fate, Group, Key, Space, Store, StoreError, Stored};

use super::Event;

/// About what an event and its card take in Redis, which is the less frugal store.
const EVENT_SIZE: usize = 1500;
/// So many slots in a row share a partition, and so a commit.
const BLOCK: u64 = 64;

pub(super) struct Ring {
    name: &'static str,
    blocks: u64,
    keep: Duration,
}

impl Ring {
    pub(super) fn orders(settings: &config::History) -> Self {
        Self::new("orders", *settings.max_size / 4 * 3, settings)
    }

    pub(super) fn noise(settings: &config::History) -> Self {
        Self::new("noise", *settings.max_size / 4, settings)
    }

    fn new(name: &'static str, size: usize, settings: &config::History) -> Self {
        Self { name, blocks: ((size / EVENT_SIZE) as u64 / BLOCK).max(1), keep: *settings.keep }
    }

    /// Returns those that it could not write.
    pub(super) async fn append(&self, mut events: Vec<Event>, store: &Store) -> Vec<Event> {
        if events.is_empty() || store.is_crowded() {
            return events;
        }
        let Ok(mut next) = self.take_slots(events.len(), store).await else { return events };
        let mut done = 0;
        while done < events.len() {
            let some = events[done..].iter().zip(self.keys_from(next));
            let fate = Fate::lasting(Some(self.keep));
            let writes = Vec::from_iter(some.map(|(event, key)| event.write(key, fate)));
            (done, next) = (done + writes.len(), next + writes.len() as u64);
            let first = Commit::new(Expect::Anything, writes[0].clone());
            let commit = Commit { writes, ..first };
            // One that may have been written is not tried again, or it might be told twice.
            match store.commit(&commit).await {
                Ok(_) => {}
                Err(error) if error.in_doubt => break,
                Err(_) => return events.split_off(done - commit.writes.len()),
            }
        }
        events.split_off(done)
    }

    /// The first of them.
    async fn take_slots(&self, count: usize, store: &Store) -> Result<u64, StoreError> {
        let key = Group::new(Space::Sequence, self.name).key(&Default::default());
        let (operation, amount) = (crate::chance::random(), count as i64);
        let add = Add {
            key,
            operation,
            amount: Some(amount),
            limit: Add::MAX,
            ttl: None,
            revocable: false,
        };
        match store.add(&add).await? {
            Added::Total(total) => Ok((total - amount).unsigned_abs()),
            _ => Err(StoreError::unreadable("the history's counter is none")),
        }
    }

    /// The keys of the slots from this one to the end of its block.
    fn keys_from(&self, slot: u64) -> impl Iterator<Item = Key> {
        let group = Group::new(Space::Event, self.name);
        let key = move |slot: u64| group.key(&Hasher::default().part(slot.to_be_bytes()).finish());
        let slot = slot % (self.blocks * BLOCK);
        let start = slot / BLOCK * BLOCK;
        let first = key(start);
        (slot..start + BLOCK).map(move |slot| key(slot).beside(first))
    }
}
