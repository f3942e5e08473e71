//! Files the records whose cards may be missing: those of an earlier release, of an import, or of the
//! last moments before a crash. It runs at each start, and after cards have been lost.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use store::{Card, Group, Lookup, Space, Store, StoreError, Term, Time};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Event;
use super::cards::{Filed, by};

const PAGE: usize = 256;
/// Allows for cards that were waiting when the last sweep began, and for clocks that differ.
const OVERLAP: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);
/// How long a list waits for a sweep that is under way. That is enough for a small store.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Sweeper {
    /// How many sweeps have been asked for, and how many of those requests have been met.
    wanted: AtomicU64,
    met: AtomicU64,
    call: Notify,
    since: parking_lot::Mutex<Option<Instant>>,
}

impl Sweeper {
    pub(super) fn want(&self) {
        self.since.lock().get_or_insert_with(Instant::now);
        self.wanted.fetch_add(1, SeqCst);
        self.call.notify_one();
    }

    /// With the history off, only what operators have done is filed.
    pub(super) async fn run(&self, store: &Store, is_on: impl Fn() -> bool) {
        let sweep = async || {
            if is_on() {
                return sweep(store).await;
            }
            file_since(Time::default(), &Event::OF_OPERATORS.0, store).await.map(drop)
        };
        loop {
            self.call.notified().await;
            let wanted = self.wanted.load(SeqCst);
            while store.is_crowded() || sweep().await.is_err() {
                sleep(RETRY).await;
            }
            self.met.store(wanted, SeqCst);
            self.since.lock().take_if(|_| self.wanted.load(SeqCst) == wanted);
        }
    }

    pub(super) async fn wait_briefly(&self) {
        let is_young = || self.since.lock().is_some_and(|since| since.elapsed() < PATIENCE);
        while is_young() {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Whether some sweep has ever been through the whole store.
    pub(super) async fn has_been_through(&self, store: &Store) -> Result<bool, StoreError> {
        let has_mark = last_sweep(store).await?.is_some();
        if !has_mark && self.met.load(SeqCst) == self.wanted.load(SeqCst) {
            self.want();
        }
        Ok(has_mark)
    }
}

/// The mark is a card, so it is lost whenever the catalog is.
fn mark() -> Term {
    by(Space::Sequence, "swept", "")
}

async fn last_sweep(store: &Store) -> Result<Option<Time>, StoreError> {
    Ok(store.look_up(&Lookup::newest(mark(), 1)).await?.first().map(|(time, _)| *time))
}

async fn sweep(store: &Store) -> Result<(), StoreError> {
    let time = file_since(last_sweep(store).await?.unwrap_or_default(), &[], store).await?;
    let key = Group::new(Space::Sequence, "swept").key(&Default::default());
    store.file(vec![Card { key, time, terms: vec![mark()], expires: None }]).await
}

/// Returns when it began, by the store's clock.
async fn file_since(filed_until: Time, prefix: &[u8], store: &Store) -> Result<Time, StoreError> {
    let (mut cursor, mut began) = (Some(String::new()), None);
    while let Some(from) = cursor {
        let started = Instant::now();
        let page = store.scan(prefix, &from, PAGE).await?;
        began.get_or_insert(page.listed.now);
        let recent =
            page.listed.records.iter().filter(|(_, it)| it.written + OVERLAP >= filed_until);
        let card = |(key, it): &(_, store::Record)| {
            Some(Filed::read(*key, &it.value)?.card(*key, it.written, it.fate))
        };
        let mut cards = Vec::from_iter(recent.filter_map(card));
        cards.sort_unstable_by_key(|card| card.key);
        cards.dedup_by_key(|card| card.key);
        if !cards.is_empty() {
            store.file(cards).await?;
        }
        cursor = page.next;
        // It takes a quarter of the store's time at most.
        sleep(cursor.as_ref().map_or(Duration::ZERO, |_| started.elapsed() * 3)).await;
    }
    Ok(began.unwrap_or_default())
}
