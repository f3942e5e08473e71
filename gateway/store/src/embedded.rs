//! The embedded store, on fjall. Reads happen in place; one task groups and syncs all writes.

mod tables;
mod writer;

use std::ops::Bound;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use self::tables::Tables;
use self::writer::{Reply, Task};
use super::{
    Add, Added, Backend, Bucket, Commit, Committed, DueQuery, Key, Limiter, Listed, Page, Record,
    StoreError, Time, rules,
};

/// Writes that may wait for the disk; more are refused.
const QUEUE: usize = 16_384;

pub(super) struct Embedded {
    tables: Tables,
    writer: mpsc::Sender<Task>,
    limiter: Limiter,
    opened: Time,
}

impl Embedded {
    pub(super) fn open(folder: &Path) -> anyhow::Result<Self> {
        let tables = match Tables::open(folder) {
            Err(fjall::Error::Locked) => bail!(
                "the data folder {} is in use by another ordergate: stop that one, or give this \
                 one another store.path. Gateways that must share keys need Redis (store.url)",
                folder.display()
            ),
            Err(fjall::Error::Io(error)) => Err(anyhow::Error::from(error)),
            tables => tables.map_err(Into::into),
        };
        let tables =
            tables.with_context(|| format!("can't open the data folder {}", folder.display()))?;
        let (writer, queue) = mpsc::channel(QUEUE);
        tokio::spawn(writer::run(tables.clone(), queue));
        Ok(Self { tables, writer, limiter: Limiter::default(), opened: now() })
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
        let now = now();
        Ok((now, self.tables.record(key)?.filter(|record| record.is_live(now))))
    }

    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        // Reads see only what is synced, so a replay needn't wait for the writer.
        if commit.expect == super::Expect::Absent {
            let (now, current) = self.get(commit.key).await?;
            if let Some(reply) = rules::refuse(commit, current, now) {
                return Ok(reply);
            }
        }
        self.ask(|reply| Task::Commit(commit.clone(), reply)).await
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        self.ask(|reply| Task::Add(add.clone(), reply)).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        self.ask(|reply| Task::Due(query.clone(), reply)).await
    }

    async fn scan(&self, prefix: &[u8], cursor: &str, size: usize) -> Result<Page, StoreError> {
        let from = match cursor.parse::<Key>() {
            Ok(key) => Bound::Excluded(key.0.to_vec()),
            Err(_) if cursor.is_empty() => Bound::Included(prefix.to_vec()),
            Err(_) => return Err(StoreError::refused("the cursor is not from this store")),
        };
        let to = Bound::Included([prefix, &[u8::MAX; Key::LENGTH]].concat());
        let tables = self.tables.clone();
        let read = tokio::task::spawn_blocking(move || tables.records((from, to), size));
        let mut records = read.await.map_err(StoreError::refused)??;
        let next = records.get(size.saturating_sub(1)).map(|(key, _)| key.to_string());
        let now = now();
        records.retain(|(_, record)| record.is_live(now));
        Ok(Page { listed: Listed { now, records }, next })
    }

    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        Ok(self.limiter.throttle(buckets))
    }

    fn exclusive_since(&self) -> Option<Time> {
        Some(self.opened)
    }
}

fn now() -> Time {
    Time::of(SystemTime::now())
}
