//! The store: versioned records under one small contract, with two implementations.
//!
//! Guards are written once, as transitions on records (`lease`). The store knows nothing of HTTP.

mod catalog;
mod contract;
mod embedded;
mod error;
pub mod export;
mod gcra;
mod key;
mod large;
mod lease;
mod markers;
pub mod memory;
mod record;
mod redis;
mod reservation;
pub mod rules;
mod stored;
#[cfg(test)]
mod tests;
mod toll;
mod waiters;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use config::ConfigFile;
use telemetry::METRICS;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

pub use catalog::{Card, Lookup, Observer, Position, Term};
pub use contract::{Add, Added, Backend, Commit, Committed, DueQuery, Expect, Listed, Page, Write};
pub use embedded::Repair;
pub use error::StoreError;
pub use gcra::{Bucket, Limiter};
pub use key::{Group, Key, Space};
pub use lease::{Lease, Seen};
pub use record::{Fate, Queue, Record, Time, Version, When};
pub use reservation::Reservation;
pub use stored::{Encoded, Stored, encode};
pub use toll::Toll;

use self::markers::Markers;

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    /// Counts rate limits while the backend can't.
    fallback: Arc<Limiter>,
    lines: Arc<waiters::Lines>,
    /// Only a store that others share has them.
    markers: Option<Arc<Markers>>,
    observer: Option<Arc<dyn Observer>>,
    /// Work that shutdown waits for.
    pub tasks: TaskTracker,
    /// Set on a store that retries failed calls.
    retries: Option<Arc<Retries>>,
}

#[derive(Default)]
struct Retries {
    has_begun: AtomicBool,
    failure: Notify,
}

impl Store {
    pub async fn open(config: &config::Store, file: &ConfigFile) -> anyhow::Result<Self> {
        Ok(match config {
            config::Store::Embedded(path) => {
                Self::new(Arc::new(embedded::Embedded::open(&file.resolve(path))?))
            }
            config::Store::Redis(config) => {
                let markers = Arc::<Markers>::default();
                let redis = redis::Redis::open(config, file, markers.clone()).await?;
                Self { markers: Some(markers), ..Self::new(Arc::new(redis)) }
            }
        })
    }

    /// From now on it notices when it has been emptied.
    pub async fn watch(&self) {
        if let Some(markers) = self.markers.clone() {
            let _ = markers.look(&*self.backend, false).await;
            tokio::spawn(markers.watch(Arc::downgrade(&self.backend)));
        }
    }

    /// Whether it has lost its data, and no operator has accepted that.
    pub fn is_reset(&self) -> bool {
        self.markers.as_ref().is_some_and(|markers| markers.is_reset())
    }

    pub async fn accept_loss(&self) -> Result<(), StoreError> {
        match &self.markers {
            Some(markers) => markers.look(&*self.backend, true).await,
            None => Ok(()),
        }
    }

    pub fn time_of_day(&self) -> Time {
        self.backend.time_of_day()
    }

    pub fn is_crowded(&self) -> bool {
        self.backend.is_crowded()
    }

    pub fn is_full(&self) -> bool {
        self.backend.is_full()
    }

    pub fn new(backend: Arc<dyn Backend>) -> Self {
        let (fallback, lines, markers, observer) = Default::default();
        Self {
            backend,
            fallback,
            lines,
            markers,
            observer,
            tasks: TaskTracker::new(),
            retries: None,
        }
    }

    pub fn observed_by(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// The same store, but its calls are retried until they succeed, for up to an hour. For
    /// settling and giving back, which must happen although nobody may be waiting any more.
    pub fn retrying(&self) -> Self {
        Self { retries: Some(Arc::default()), ..self.clone() }
    }

    pub fn has_retried(&self) -> bool {
        self.retries.as_ref().is_some_and(|retries| retries.has_begun.load(Relaxed))
    }

    /// Awaits `work` until one of this retrying store's calls fails. The work is then unfinished, and
    /// the caller chooses who waits for the retries.
    pub async fn unless_retrying<F: Future + Unpin>(&self, work: &mut F) -> Option<F::Output> {
        let Some(retries) = &self.retries else { return Some(work.await) };
        tokio::select! {
            biased;
            output = work => Some(output),
            () = retries.failure.notified() => None,
        }
    }

    pub async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        self.call(|| self.backend.get(key)).await
    }

    pub async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let committed = self.call(|| self.backend.commit(commit)).await?;
        self.tell_observer(commit, &committed);
        Ok(committed)
    }

    pub async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        self.call(|| self.backend.add(add)).await
    }

    pub async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        self.call(|| self.backend.due(query)).await
    }

    pub async fn scan(&self, prefix: &[u8], cursor: &str, size: usize) -> Result<Page, StoreError> {
        self.call(|| self.backend.scan(prefix, cursor, size)).await
    }

    /// Fails unless the store takes a write.
    pub async fn require_writable(&self) -> Result<(), StoreError> {
        let key = Group::new(Space::Receipt, "").key(&Default::default());
        let write = Write {
            key,
            put: Some((Default::default(), Fate::lasting(Some(Duration::from_secs(1))))),
        };
        self.commit(&Commit::new(Expect::Anything, write)).await.map(drop)
    }

    /// Each bucket's backlog before this request. Never fails: limits protect, they don't promise.
    pub async fn throttle(&self, buckets: &[Bucket]) -> Vec<Duration> {
        let shared = self.call(|| self.backend.throttle(buckets)).await;
        shared.unwrap_or_else(|_| self.fallback.throttle(buckets))
    }

    /// Whether this process is the store's only user.
    pub fn is_exclusive(&self) -> bool {
        self.backend.exclusive_since().is_some()
    }

    /// Whether the writer of `record` is known to be gone.
    pub fn is_orphan(&self, record: &Record) -> bool {
        self.backend.exclusive_since().is_some_and(|since| record.written < since)
    }

    fn tell_observer(&self, commit: &Commit, committed: &Committed) {
        if let (Committed::Applied(now), Some(observer)) = (committed, &self.observer) {
            commit.writes.iter().for_each(|write| observer.saw(write, *now));
        }
    }

    async fn call<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        const RETRY_FOR: Duration = Duration::from_secs(3600);
        let mut since = None;
        loop {
            let error = match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            METRICS.store_errors.inc();
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            let retries = self.retries.as_ref().filter(|_| waited < RETRY_FOR).ok_or(error)?;
            retries.has_begun.store(true, Relaxed);
            retries.failure.notify_one();
            let pause = (waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(1));
            tokio::time::sleep(pause).await;
        }
    }
}
