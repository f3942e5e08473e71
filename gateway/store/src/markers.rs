//! Noticing a shared store that has come back empty. Each partition has a marker, since one shard
//! can lose its data alone. A loss is written into the new marker, so that every gateway knows of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::key::PARTITIONS;
use super::{
    Backend, Commit, Committed, Encoded, Expect, Fate, Group, Key, Seen, Space, StoreError, Stored,
    Version,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Each marker as this gateway last saw it.
#[derive(Default)]
pub(crate) struct Markers {
    known: Mutex<[Option<(Marker, Version)>; PARTITIONS as usize]>,
    /// A commit has met another marker than the one that is known.
    pub doubt: Notify,
    looking: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, PartialEq)]
struct Marker {
    id: u64,
    /// A gateway knew another marker in its place.
    follows_loss: bool,
    is_accepted: bool,
}

impl Markers {
    pub(crate) fn key(partition: u8) -> Key {
        Group::new(Space::Marker, "").key(&[partition; 32])
    }

    /// Whether data has been lost, and no operator has accepted that.
    pub(crate) fn is_reset(&self) -> bool {
        let known = self.known.lock();
        known.iter().flatten().any(|(marker, _)| marker.follows_loss && !marker.is_accepted)
    }

    pub(crate) fn version(&self, partition: u8) -> Option<Version> {
        self.known.lock()[usize::from(partition)].map(|(_, version)| version)
    }

    /// Goes on for as long as the store is open.
    pub(crate) async fn watch(self: Arc<Self>, backend: Weak<dyn Backend>) {
        loop {
            let _ = tokio::time::timeout(LOOK_EVERY, self.doubt.notified()).await;
            let Some(backend) = backend.upgrade() else { return };
            let _ = self.look(&*backend, false).await;
        }
    }

    pub(crate) async fn look(&self, backend: &dyn Backend, accept: bool) -> Result<(), StoreError> {
        let _alone = self.looking.lock().await;
        let was_reset = self.is_reset();
        let looks = join_all((0..PARTITIONS).map(|it| self.look_at(it, backend, accept))).await;
        if self.is_reset() && !was_reset {
            tracing::error!(
                "the store has lost its data: retries of earlier orders would be duplicates, and \
                 their timers are gone. Restore it if you can, and then run \
                 `ordergate store accept-loss`"
            );
        }
        looks.into_iter().collect()
    }

    async fn look_at(
        &self,
        partition: u8,
        backend: &dyn Backend,
        accept: bool,
    ) -> Result<(), StoreError> {
        let (key, at) = (Self::key(partition), usize::from(partition));
        let known = self.known.lock()[at].map(|(marker, _)| marker);
        let (mut now, mut record) = backend.get(key).await?;
        loop {
            let version = record.as_ref().map(|record| record.version);
            let found = Seen::<Marker>::new(key, record, now)?.value;
            let new = || Marker { id: rand::random(), follows_loss: false, is_accepted: false };
            let mut marker = found.unwrap_or_else(new);
            marker.follows_loss |= known.is_some_and(|known| known.id != marker.id);
            marker.is_accepted |= accept && marker.follows_loss;
            let mut commit = Commit::new(
                version.map_or(Expect::Absent, Expect::Version),
                marker.write(key, Fate::Keep),
            );
            match version.filter(|_| found == Some(marker)) {
                Some(version) => commit.version = version,
                None => {
                    if let Committed::Conflict(then, current) = backend.commit(&commit).await? {
                        (now, record) = (then, current);
                        continue;
                    }
                }
            }
            self.known.lock()[at] = Some((marker, commit.version));
            return Ok(());
        }
    }
}

/// A released format may never change.
impl Stored for Marker {
    fn encode(&self) -> Bytes {
        super::encode(2, &(self.id, self.follows_loss, self.is_accepted))
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        let (id, follows_loss, is_accepted) = value.fields(2)?;
        Ok(Self { id, follows_loss, is_accepted })
    }
}
