//! The embedded store. Reads happen in place; one task groups all writes and syncs them to a journal.

mod appender;
mod catalog;
mod changes;
mod chores;
mod disk;
mod frames;
mod index;
mod journal;
mod layout;
mod recovery;
mod repair;
mod snapshots;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod upkeep;
mod witness;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use self::catalog::Catalog;
use self::disk::Disk;
pub(crate) use self::layout::{InUse, require_store};
pub use self::repair::Repair;
pub(crate) use self::snapshots::fetch as fetch_snapshot;
use self::upkeep::Upkeep;
use self::writer::{Reply, Task};
use super::large::{self, Transit};
use super::{
    Add, Added, Backend, Bucket, Card, Commit, Committed, DueQuery, Key, Limiter, Listed, Lookup,
    Page, Position, Record, StoreError, Time,
};

/// Writes that may wait for the disk; more are refused.
const QUEUE: usize = 16_384;
const LONGEST_YIELD: Duration = Duration::from_millis(500);

pub(super) struct Embedded {
    disk: Arc<Disk>,
    catalog: Arc<Catalog>,
    writer: mpsc::Sender<Task>,
    limiter: Limiter,
    transit: Transit,
    opened: Time,
    _snapshots: Option<AbortOnDropHandle<()>>,
}

impl Embedded {
    pub(super) fn open(folder: &Path) -> anyhow::Result<Self> {
        let (disk, journal) = Disk::open(folder).map_err(|error| match error.is::<InUse>() {
            true => error,
            false => error.context(format!("can't open the data folder {}", folder.display())),
        })?;
        let (writer, queue) = mpsc::channel(QUEUE);
        tokio::spawn(writer::run(disk.clone(), journal, queue));
        let serving = snapshots::listen(&disk).inspect_err(
            |error| tracing::warn!(%error, "an export will need this gateway stopped"),
        );
        let _snapshots = serving.ok().map(|it| AbortOnDropHandle::new(tokio::spawn(it)));
        let (limiter, transit) = Default::default();
        let catalog = Arc::new(Catalog::within(folder));
        Ok(Self { disk, catalog, writer, limiter, transit, opened: now(), _snapshots })
    }

    async fn ask<T>(&self, task: impl FnOnce(Reply<T>) -> Task) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.writer.try_send(task(reply)).map_err(|_| StoreError::refused("the disk is behind"))?;
        answer.await.map_err(|_| StoreError::in_doubt("the store's writer has stopped"))?
    }
}

#[async_trait]
impl Backend for Embedded {
    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        let read = || {
            let now = now();
            Ok((now, self.disk.tables()?.record(key)?.filter(|record| record.is_live(now))))
        };
        let length = match read()? {
            (_, Some(record)) if record.is_large() => record.value.len(),
            found => return Ok(found),
        };
        Box::pin(large::fetch(length, async { read() })).await
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        let seat = self.transit.admit(commit).await;
        if seat.is_some() {
            // Once the disk is behind, every commit waits. So the large ones wait before that.
            let began = Instant::now();
            while Upkeep::is_behind(&*self.disk.tables()?) && began.elapsed() < LONGEST_YIELD {
                sleep(Duration::from_millis(2)).await;
            }
        }
        self.ask(|reply| Task::Commit(commit.clone(), reply)).await
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        self.ask(|reply| Task::Add(add.clone(), reply)).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        let queued = self.ask(|reply| Task::Due(query.clone(), reply)).await?;
        if queued.entries.is_empty() {
            return queued.read();
        }
        tokio::task::spawn_blocking(|| queued.read()).await.map_err(StoreError::refused)?
    }

    async fn scan(&self, prefix: &[u8], cursor: &str, size: usize) -> Result<Page, StoreError> {
        let after = (!cursor.is_empty()).then(|| cursor.parse::<Key>()).transpose();
        let after = after.map_err(|_| StoreError::refused("the cursor is not from this store"))?;
        let padded = |with| Key(std::array::from_fn(|at| prefix.get(at).copied().unwrap_or(with)));
        let (range, tables) = (after.unwrap_or(padded(0))..=padded(u8::MAX), self.disk.tables()?);
        let read = tokio::task::spawn_blocking(move || tables.records(range, after, size));
        let (mut records, is_last) = read.await.map_err(StoreError::refused)??;
        let next = records.last().filter(|_| !is_last).map(|(key, _)| key.to_string());
        let now = now();
        records.retain(|(_, record)| record.is_live(now));
        Ok(Page { listed: Listed { now, records }, next })
    }

    async fn file(&self, mut cards: Vec<Card>) -> Result<(), StoreError> {
        let catalog = self.catalog.clone();
        let file = move || {
            cards.sort_unstable_by_key(|card| card.key);
            catalog.file(&cards, now())
        };
        let filing = tokio::task::spawn_blocking(|| chores::finish(file)?);
        filing.await.map_err(StoreError::in_doubt)?.map_err(StoreError::in_doubt)
    }

    async fn look_up(&self, lookup: &Lookup) -> Result<Vec<Position>, StoreError> {
        let (catalog, lookup) = (self.catalog.clone(), lookup.clone());
        let reading = tokio::task::spawn_blocking(move || catalog.look_up(&lookup));
        reading.await.map_err(StoreError::refused)?.map_err(StoreError::refused)
    }

    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        Ok(self.limiter.throttle(buckets))
    }

    fn is_full(&self) -> bool {
        self.disk.is_full.load(Relaxed)
    }

    fn exclusive_since(&self) -> Option<Time> {
        Some(self.opened)
    }
}

fn now() -> Time {
    Time::of(SystemTime::now())
}
