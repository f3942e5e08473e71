//! The history: what happened to each order, and the catalog that finds it.
//!
//! Requests only leave notes here, in memory. One task writes the events out ten times a second, and
//! files the cards once a second: a large batch is cheaper, and most records have settled by then.

mod busyness;
pub mod cards;
mod event;
mod facts;
mod observing;
mod rings;
pub mod shadow;
mod sheet;
mod story;
mod sweep;
mod wording;

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use store::{Card, Expect, Fate, Key, Store, StoreError, Stored};
use telemetry::METRICS;
use tokio::time::{MissedTickBehavior, interval, sleep};

use self::busyness::Busyness;
pub use self::event::{Event, Kind};
use self::observing::Told;
use self::rings::Rings;
use self::shadow::Tallies;
pub use self::sheet::Sheet;
pub use self::story::{Story, Tie, find};
use self::sweep::Sweeper;

const PAUSE: Duration = Duration::from_millis(100);
const FILING_PAUSE: Duration = Duration::from_secs(1);
/// What may wait for a store that is slow or down.
const MAX_WAITING: usize = 20_000;
/// What is kept of the refusals and replays of one pause. Like ones count as one.
const MAX_NOISE: usize = 50;

#[derive(Default)]
pub struct History {
    is_on: AtomicBool,
    settings: Mutex<config::History>,
    waiting: Mutex<Waiting>,
    told: Mutex<Told>,
    /// These two are held while writing, so that whoever has flushed knows that all before is written.
    rings: tokio::sync::Mutex<Rings>,
    filing: tokio::sync::Mutex<()>,
    sweeper: Sweeper,
    busyness: Busyness,
}

#[derive(Default)]
struct Waiting {
    orders: Vec<Event>,
    noise: Vec<Event>,
    tallies: Tallies,
    cards: HashMap<Key, Card>,
}

impl History {
    pub fn configure(&self, settings: config::History) {
        *self.settings.lock() = settings;
        let is_on = !settings.keep.is_zero();
        if !self.is_on.swap(is_on, Relaxed) {
            self.sweeper.want();
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Never ends. `store` must be observed by this history.
    pub async fn run(self: Arc<Self>, store: Store) {
        let writing = async {
            loop {
                sleep(PAUSE).await;
                self.write_events(&store).await;
            }
        };
        let filing = async {
            let mut seconds = interval(FILING_PAUSE);
            seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                seconds.tick().await;
                // Expired cards go with each filing, so a quiet gateway needs an empty one.
                if !self.file_cards(&store).await {
                    let _ = store.file(Vec::new()).await;
                }
                self.busyness.end_second();
            }
        };
        tokio::join!(writing, filing, self.sweeper.run(&store, || self.is_on()));
    }

    /// Whether the catalog has every record, as far as this gateway knows. It writes its own notes first,
    /// unless it is busy: a search must not cost what everyone else's orders do.
    pub async fn has_catalog(self: &Arc<Self>, store: &Store) -> Result<bool, StoreError> {
        if !self.busyness.is_busy() {
            self.catch_up(store).await;
        }
        Ok(self.is_on() && !store.is_crowded() && self.sweeper.has_been_through(store).await?)
    }

    /// Lets what this gateway has noted so far be found.
    pub async fn catch_up(self: &Arc<Self>, store: &Store) {
        self.flush(store).await;
        self.sweeper.wait_briefly().await;
    }

    pub(crate) fn note(&self, event: Event) {
        if !self.is_on() {
            return;
        }
        let Waiting { orders, noise, tallies, .. } = &mut *self.waiting.lock();
        if event.kind == Kind::Shadow {
            tallies.count(&event);
        }
        let (list, most) =
            if event.kind.is_noise() { (noise, MAX_NOISE) } else { (orders, MAX_WAITING) };
        if event.kind.is_noise()
            && let Some(like) = list.iter_mut().find(|earlier| earlier.is_like(&event))
        {
            like.count += 1;
        } else if list.len() < most {
            list.push(event);
        } else {
            METRICS.history_dropped.inc();
        }
    }

    /// Stores what an operator has done, at once and for good, even with the history off.
    pub async fn keep(&self, event: Event, store: &Store) -> Result<(), StoreError> {
        let key = Event::OF_OPERATORS.key(&crate::chance::random());
        let write = Sheet(vec![event]).write(key, Fate::Keep);
        store.commit_if(Expect::Anything, write, Vec::new()).await.map(drop)
    }

    /// It goes on if its caller leaves, since the notes that it has taken out are nowhere else.
    pub async fn flush(self: &Arc<Self>, store: &Store) {
        let (history, store) = (self.clone(), store.clone());
        let flushing = tokio::spawn(async move {
            // First, since the events' own records get cards.
            history.write_events(&store).await;
            history.file_cards(&store).await;
        });
        let _ = flushing.await;
    }

    async fn write_events(&self, store: &Store) {
        let (mut rings, settings) = (self.rings.lock().await, *self.settings.lock());
        let (orders, noise, tallies) = {
            let Waiting { orders, noise, tallies, .. } = &mut *self.waiting.lock();
            (std::mem::take(orders), std::mem::take(noise), std::mem::take(tallies))
        };
        let unwritten = rings.orders.append(orders, &settings, store).await;
        let lost = rings.noise.append(noise, &settings, store).await.len();
        let unstored = tallies.store(*settings.keep, store).await;
        let Waiting { orders, tallies, .. } = &mut *self.waiting.lock();
        unstored.into_iter().for_each(|tally| tallies.add(tally));
        let room = MAX_WAITING.saturating_sub(orders.len());
        METRICS.history_dropped.inc_by((lost + unwritten.len().saturating_sub(room)) as u64);
        orders.splice(..0, unwritten.into_iter().take(room));
    }

    /// Says whether there were any.
    async fn file_cards(&self, store: &Store) -> bool {
        let _turn = self.filing.lock().await;
        let cards = {
            let waiting = &mut self.waiting.lock().cards;
            // The next second will bring about as many.
            std::mem::replace(waiting, HashMap::with_capacity(waiting.len()))
        };
        let (count, cards) = (cards.len(), Vec::from_iter(cards.into_values()));
        self.busyness.count(count);
        if count > 0 && (store.is_crowded() || store.file(cards).await.is_err()) {
            self.sweeper.want();
        }
        count > 0
    }

    /// Has the card filed soon.
    pub fn file(&self, card: Card) {
        let cards = &mut self.waiting.lock().cards;
        if cards.len() >= MAX_WAITING * 4 {
            return self.sweeper.want();
        }
        match cards.entry(card.key) {
            Entry::Occupied(known) if known.get().time > card.time => {}
            place => drop(place.insert_entry(card)),
        }
    }
}
