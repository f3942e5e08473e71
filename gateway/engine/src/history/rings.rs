//! Where events are stored: in numbered slots that all gateways go round together, so that the newest
//! replace the oldest and the history can't outgrow its bound. Each slot holds a sheet.

use proxy::request::Hasher;
use store::{
    Add, Added, Commit, Committed, Expect, Fate, Group, Key, Space, Store, StoreError, Stored,
    Version,
};
use tokio::time::Instant;

use super::{Event, Sheet};

/// At most about what an event and its terms take in Redis, which is the less frugal store.
const EVENT_SIZE: usize = 1500;
/// So many slots in a row share a partition, and so a commit.
const BLOCK: u64 = 8;
/// A sheet is added to for this fraction of `keep`. So a quiet gateway uses few slots, and no event
/// outlives `keep` by much.
const OPEN_FOR: u32 = 100;
/// It is closed sooner, once other gateways have gone this fraction of the way round. Otherwise they
/// would replace what had only just been added.
const OPEN_ALONG: u64 = 4;

pub(super) struct Ring {
    name: &'static str,
    /// Its share of `max_size`.
    quarters: usize,
    open: Option<Open>,
}

/// The last sheet that this gateway has written, if that has room left.
struct Open {
    /// It counts on from round to round.
    slot: u64,
    key: Key,
    version: Version,
    sheet: Sheet,
    begun: Instant,
}

/// Refusals have a ring of their own, so that a flood of them pushes out no order.
pub(super) struct Rings {
    pub orders: Ring,
    pub noise: Ring,
}

impl Default for Rings {
    fn default() -> Self {
        let ring = |name, quarters| Ring { name, quarters, open: None };
        Self { orders: ring("orders", 3), noise: ring("noise", 1) }
    }
}

impl Ring {
    /// Returns those that it could not write. One that may have been written is not among them, or it
    /// might be told twice.
    pub(super) async fn append(
        &mut self,
        events: Vec<Event>,
        settings: &config::History,
        store: &Store,
    ) -> Vec<Event> {
        if events.is_empty() || store.is_crowded() {
            return events;
        }
        let (fate, mut events) = (Fate::lasting(Some(*settings.keep)), events.into_iter());
        if let Some(open) = self.open.take()
            && self.is_recent(&open, settings, store).await
        {
            let added = self.add_to(open, events.as_slice(), fate, store).await;
            events.by_ref().take(added).for_each(drop);
        }
        if events.len() == 0 {
            return Vec::new();
        }
        let count = events.len().div_ceil(Sheet::LENGTH);
        let Ok(mut next) = self.take_slots(count, store).await else { return events.collect() };
        while events.len() > 0 {
            let mut sheets = Vec::from_iter(self.keys_from(next, settings).map_while(|key| {
                let sheet = Sheet(events.by_ref().take(Sheet::LENGTH).collect());
                (!sheet.0.is_empty()).then_some((key, sheet))
            }));
            next += sheets.len() as u64;
            let writes = Vec::from_iter(sheets.iter().map(|(key, it)| it.write(*key, fate)));
            let first = Commit::new(Expect::Anything, writes[0].clone());
            let (version, commit) = (first.version, Commit { writes, ..first });
            if let Err(error) = store.commit(&commit).await {
                let refused = sheets.into_iter().filter(|_| !error.in_doubt);
                return refused.flat_map(|(_, sheet)| sheet.0).chain(events).collect();
            }
            let last = sheets.pop().filter(|(_, sheet)| sheet.0.len() < Sheet::LENGTH);
            let (slot, begun) = (next - 1, Instant::now());
            self.open = last.map(|(key, sheet)| Open { slot, key, version, sheet, begun });
        }
        Vec::new()
    }

    async fn is_recent(&self, open: &Open, settings: &config::History, store: &Store) -> bool {
        open.begun.elapsed() < *settings.keep / OPEN_FOR
            && (store.is_exclusive() || self.is_near(open.slot, settings, store).await)
    }

    /// Whether the other gateways have not yet gone far from this slot.
    async fn is_near(&self, slot: u64, settings: &config::History, store: &Store) -> bool {
        let Ok((_, Some(counter))) = store.get(self.counter()).await else { return false };
        let last = slot + self.slots(settings) / OPEN_ALONG;
        counter.total().is_some_and(|taken| taken.unsigned_abs() <= last)
    }

    /// Says how many it has added, or may have. The slot may be another gateway's by now.
    async fn add_to(
        &mut self,
        mut open: Open,
        events: &[Event],
        fate: Fate,
        store: &Store,
    ) -> usize {
        let added = events.len().min(Sheet::LENGTH - open.sheet.0.len());
        open.sheet.0.extend_from_slice(&events[..added]);
        let commit = Commit::new(Expect::Version(open.version), open.sheet.write(open.key, fate));
        match store.commit(&commit).await {
            Ok(Committed::Applied(_)) => {
                let has_room = open.sheet.0.len() < Sheet::LENGTH;
                self.open = has_room.then_some(Open { version: commit.version, ..open });
                added
            }
            Err(error) if error.in_doubt => added,
            _ => 0,
        }
    }

    /// The first of them.
    async fn take_slots(&self, count: usize, store: &Store) -> Result<u64, StoreError> {
        let (operation, amount) = (crate::chance::random(), count as i64);
        let add = Add {
            key: self.counter(),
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

    /// It counts the slots that have ever been taken.
    fn counter(&self) -> Key {
        Group::new(Space::Sequence, self.name).key(&Default::default())
    }

    fn slots(&self, settings: &config::History) -> u64 {
        let slots = *settings.max_size / 4 * self.quarters / (EVENT_SIZE * Sheet::LENGTH);
        (slots as u64 / BLOCK).max(1) * BLOCK
    }

    /// The keys of the slots from this one to the end of its block.
    fn keys_from(
        &self,
        slot: u64,
        settings: &config::History,
    ) -> impl Iterator<Item = Key> + use<> {
        let slot = slot % self.slots(settings);
        let group = Group::new(Space::Event, self.name);
        let key = move |slot: u64| group.key(&Hasher::default().part(slot.to_be_bytes()).finish());
        let start = slot / BLOCK * BLOCK;
        let first = key(start);
        (slot..start + BLOCK).map(move |slot| key(slot).beside(first))
    }
}
