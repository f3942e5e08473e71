//! How much a plugin has stored: the last count of its records, plus this gateway's writes since.
//!
//! Overwrites, expiry and other gateways make that an estimate, so the records are counted again
//! after every sixteenth of the quota, and before any write is refused.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use store::{Group, Space, Store, StoreError};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::Grants;
use crate::native::wit::ordergate::plugin::types::Error;

/// What a record costs beside its value.
pub(super) const OVERHEAD: usize = 64;
/// A plugin that stays at its quota causes no more than one count in this time.
const REST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Usage {
    tally: Mutex<Tally>,
    counting: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Tally {
    counted: usize,
    counted_at: Option<Instant>,
    written: usize,
    /// The part of `written` that may not have reached the store yet, and that a count can miss.
    under_way: usize,
}

impl Tally {
    fn landed(&self) -> usize {
        self.written - self.under_way
    }
}

/// A write that is under way.
pub(super) struct Charge<'a>(&'a Usage, usize);

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.0.tally.lock().under_way -= self.1;
    }
}

impl Usage {
    /// Accounts for a record with a value of `size` bytes, unless that would pass the quota.
    pub(super) async fn charge(
        self: &Arc<Self>,
        grants: &Grants,
        store: &Store,
        size: usize,
    ) -> Result<Charge<'_>, Error> {
        let (quota, size) = (*grants.config.max_storage, size + OVERHEAD);
        let admit = || {
            let mut tally = self.tally.lock();
            (tally.counted + tally.written + size <= quota).then(|| {
                (tally.written, tally.under_way) = (tally.written + size, tally.under_way + size);
                (Charge(self, size), tally.counted_at.is_none() || tally.written > quota / 16)
            })
        };
        if let Some((charge, is_count_due)) = admit() {
            if is_count_due && let Ok(turn) = self.counting.clone().try_lock_owned() {
                self.count(&grants.name, store, turn);
            }
            return Ok(charge);
        }
        let turn = self.counting.clone().lock_owned().await;
        if !self.is_exact() {
            self.count(&grants.name, store, turn).await.map_err(StoreError::refused)??;
        }
        let quota = ByteSize(quota as u64);
        let advice = || format!("raise `max_storage` from {quota} in [plugins.{}]", grants.name);
        admit().map(|(charge, _)| charge).ok_or_else(|| Error::OverQuota(advice()))
    }

    /// Notes that the last count may be too high.
    pub(super) fn doubt(&self) {
        self.tally.lock().written += 1;
    }

    fn is_exact(&self) -> bool {
        let tally = self.tally.lock();
        tally.written == 0 && tally.counted_at.is_some_and(|time| time.elapsed() < REST)
    }

    /// Counts in a task of its own, which the plugin's timeout doesn't cut short.
    fn count(
        self: &Arc<Self>,
        plugin: &str,
        store: &Store,
        turn: tokio::sync::OwnedMutexGuard<()>,
    ) -> JoinHandle<Result<(), StoreError>> {
        let groups = [Space::PluginData, Space::Operation].map(|space| Group::new(space, plugin));
        let (usage, store) = (self.clone(), store.clone());
        tokio::spawn(async move {
            let (_turn, written_before) = (turn, usage.tally.lock().landed());
            let mut counted = 0;
            for group in groups {
                let mut cursor = Some(String::new());
                while let Some(from) = cursor {
                    let page = store.scan(&group.0, &from, 256).await?;
                    let sizes = page.listed.records.iter().map(|(_, r)| r.value.len() + OVERHEAD);
                    (counted, cursor) = (counted + sizes.sum::<usize>(), page.next);
                }
            }
            let mut tally = usage.tally.lock();
            tally.written -= written_before;
            (tally.counted, tally.counted_at) = (counted, Some(Instant::now()));
            Ok(())
        })
    }
}
