//! One primary, with a breaker.
//!
//! redis-rs reconnects neither after a timeout nor on `READONLY`. So here the first such failure
//! drops the connections, calls fail at once while there are none, and one task makes a new one.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use redis::{ConnectionInfo, RedisError, RedisResult, Value};
use tokio::sync::Notify;

use super::link::{Dialler, Link};
use super::script::{Call, Lane};
use super::vetting::{ConnectError, is_fuller_than, vet};
use crate::StoreError;

/// How often a live connection is checked, and how often a lost one is tried again.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(250);

pub(super) struct Shard {
    pub info: ConnectionInfo,
    /// Changes when the server restarts.
    pub run_id: Mutex<String>,
    /// One that it served when it was found.
    partition: u8,
    dialler: Arc<Dialler>,
    /// By lane. The live one is the breaker, and the others are dialled when they are needed.
    links: [ArcSwapOption<Link>; 4],
    dialling: tokio::sync::Mutex<()>,
    lost: Arc<Notify>,
    is_full: AtomicBool,
    is_crowded: AtomicBool,
    pub complaint: Complaint,
}

/// The last failure that was logged, so that a lasting one is logged once.
#[derive(Default)]
pub(super) struct Complaint(Mutex<String>);

pub(super) enum Failure {
    /// `MOVED`, `ASK` or `TRYAGAIN`.
    Elsewhere(RedisError),
    Store(StoreError),
}

impl Shard {
    /// If the server is down, it is tried again in the background. Also gives the first try's result.
    pub(super) async fn open(
        info: ConnectionInfo,
        partition: u8,
        dialler: Arc<Dialler>,
    ) -> (Arc<Self>, Result<(), ConnectError>) {
        let (run_id, links, dialling, lost, is_full, is_crowded, complaint) = Default::default();
        let shard = Self {
            info,
            run_id,
            partition,
            dialler,
            links,
            dialling,
            lost,
            is_full,
            is_crowded,
            complaint,
        };
        let (connected, shard) = (shard.connect().await, Arc::new(shard));
        tokio::spawn(keep(Arc::downgrade(&shard), shard.lost.clone()));
        (shard, connected)
    }

    pub(super) fn is_up(&self) -> bool {
        self.links[Lane::Live as usize].load().is_some()
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    /// Runs a script. If `is_to_replicate` says so of its reply, the replicas must confirm it.
    pub(super) async fn run(
        &self,
        call: &Call,
        is_asking: bool,
        is_to_replicate: fn(&Value) -> bool,
    ) -> Result<Value, Failure> {
        let mut link = self.link(call.lane).await?;
        let mut reply = link.run(call, is_asking).await;
        // Nothing checks these lanes while they are idle, and every call on them may be repeated.
        if call.lane != Lane::Live && reply.as_ref().is_err_and(RedisError::is_connection_dropped) {
            self.links[call.lane as usize].compare_and_swap(&link, None);
            link = self.link(call.lane).await.map_err(Failure::into_doubt)?;
            reply = link.run(call, is_asking).await;
        }
        let reply = reply.map_err(|error| self.fail(call.lane, &link, error))?;
        let wanted = self.dialler.config.wait_replicas;
        if wanted > 0 && is_to_replicate(&reply) {
            let have = link.replicas(wanted).await;
            let have = have.map_err(|error| self.fail(call.lane, &link, error).into_doubt())?;
            if have < wanted {
                let why =
                    format!("{have} of the {wanted} replicas in store.wait_replicas answered");
                self.complaint.make(&why);
                return Err(Failure::Store(StoreError::in_doubt(why)));
            }
        }
        Ok(reply)
    }

    /// For the error of a command that a script has caught. Its text starts with its code.
    pub(super) fn fail_in_script(&self, lane: Lane, text: &str) -> StoreError {
        let (code, detail) = text.split_once(' ').unwrap_or_default();
        let error = redis::make_extension_error(code.into(), Some(detail.into()));
        let link = self.links[lane as usize].load_full();
        match link.map(|link| self.fail(lane, &link, error)) {
            Some(Failure::Store(error)) => error,
            _ => StoreError::in_doubt(text),
        }
    }

    async fn link(&self, lane: Lane) -> Result<Arc<Link>, Failure> {
        let slot = &self.links[lane as usize];
        if let Some(link) = slot.load_full() {
            return Ok(link);
        }
        let dial = async {
            let _alone = self.dialling.lock().await;
            if !self.is_up() {
                return Err(self.complaint.refusal());
            }
            if let Some(link) = slot.load_full() {
                return Ok(link);
            }
            let link = self.dialler.dial(&self.info, if lane == Lane::Large { 5 } else { 1 }).await;
            let link = Arc::new(link.map_err(|error| {
                self.break_off(&error);
                self.complaint.refusal()
            })?);
            slot.store(Some(link.clone()));
            Ok(link)
        };
        let link = if self.is_up() { Box::pin(dial).await } else { Err(self.complaint.refusal()) };
        link.map_err(Failure::Store)
    }

    fn fail(&self, lane: Lane, link: &Arc<Link>, error: RedisError) -> Failure {
        Failure::Store(match error.code() {
            Some("MOVED" | "ASK" | "TRYAGAIN") => return Failure::Elsewhere(error),
            Some("OOM") => {
                self.note_fullness(true);
                StoreError::refused(error)
            }
            // These concern the call, not the connection, and come before any write.
            Some("NOPERM" | "MISCONF" | "NOREPLICAS" | "CLUSTERDOWN") => {
                self.complaint.make(&error);
                StoreError::refused(error)
            }
            Some("ERR" | "WRONGTYPE") => {
                // A queue's script meets this while its records are on their way to another node.
                if !error.to_string().contains("non local key") {
                    self.complaint.make(&error);
                }
                StoreError::in_doubt(error)
            }
            _ => {
                let before = self.links[lane as usize].compare_and_swap(link, None);
                let is_current = before.as_ref().is_some_and(|it| Arc::ptr_eq(it, link));
                // A slow listing or a large record says nothing of live traffic.
                if is_current && matches!(lane, Lane::Live | Lane::Replicated) {
                    self.break_off(&error);
                }
                StoreError::in_doubt(error)
            }
        })
    }

    fn break_off(&self, error: &RedisError) {
        self.complaint.make(error);
        self.links.iter().for_each(|link| link.store(None));
        self.lost.notify_one();
    }

    async fn connect(&self) -> Result<(), ConnectError> {
        let connect = async {
            let link = self.dialler.dial(&self.info, 1).await?;
            *self.run_id.lock() = vet(&link, self.partition, &self.dialler.config).await?;
            self.check(&link).await?;
            self.links[Lane::Live as usize].store(Some(Arc::new(link)));
            self.complaint.withdraw();
            Ok(())
        };
        connect.await.inspect_err(|error| self.complaint.make(error))
    }

    /// Notices a dead connection, or a server that is filling up, before a request does.
    async fn check(&self, link: &Link) -> RedisResult<()> {
        let memory = link.ask(&["INFO", "memory"]).await?;
        self.note_fullness(is_fuller_than(9, &memory));
        if !self.is_crowded.swap(is_fuller_than(7, &memory), Relaxed) && self.is_crowded() {
            tracing::warn!(
                "Redis uses over 70% of its maxmemory, so the history is not being written"
            );
        }
        Ok(())
    }

    fn note_fullness(&self, is_full: bool) {
        match (self.is_full.swap(is_full, Relaxed), is_full) {
            (false, true) => tracing::error!(
                server = %self.info.addr(),
                "Redis is full, or within a tenth of its maxmemory: new guarded requests get 503"
            ),
            (true, false) => tracing::info!(server = %self.info.addr(), "Redis has room again"),
            _ => {}
        }
    }
}

impl Complaint {
    pub(super) fn make(&self, error: &impl Display) {
        let (error, mut last) = (error.to_string(), self.0.lock());
        if *last != error {
            tracing::error!(
                error,
                "Redis is unavailable: guarded requests get 503 until it is back"
            );
            *last = error;
        }
    }

    pub(super) fn withdraw(&self) {
        if !std::mem::take(&mut *self.0.lock()).is_empty() {
            tracing::info!("Redis is back");
        }
    }

    pub(super) fn refusal(&self) -> StoreError {
        StoreError::refused(format!("Redis is down: {}", self.0.lock()))
    }
}

impl Failure {
    /// For a failure that follows a write, or what may have been one.
    fn into_doubt(self) -> Self {
        Self::Store(match self {
            Self::Store(error) => StoreError::in_doubt(error),
            Self::Elsewhere(error) => StoreError::in_doubt(error),
        })
    }
}

async fn keep(shard: Weak<Shard>, lost: Arc<Notify>) {
    loop {
        let _ = tokio::time::timeout(HEARTBEAT, lost.notified()).await;
        let Some(shard) = shard.upgrade() else { return };
        match shard.links[Lane::Live as usize].load_full() {
            Some(link) => {
                if let Err(error) = shard.check(&link).await {
                    shard.fail(Lane::Live, &link, error);
                }
            }
            None => drop(shard.connect().await),
        }
    }
}
