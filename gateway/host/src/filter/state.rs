//! What the host's functions see of an instance: its request, its calls and its timer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use tokio::sync::Notify;
use tokio::time::Instant;
use wasmtime::TypedFunc;

use super::Shared;
use super::calls::Calls;
use super::message::Message;
use super::properties::{Facts, Properties};
use crate::Grants;
use crate::limits::Memory;
use crate::log::Log;

/// The id of the context that belongs to no request.
pub(super) const ROOT: u32 = 1;
/// What a filter may add to one request in headers and properties.
const MAX_ADDED: usize = 1 << 20;

pub(super) struct State {
    pub grants: Arc<Grants>,
    pub shared: Arc<Shared>,
    pub memory: Memory,
    /// The guest's own memory, and its function that makes room there.
    pub guest: Option<(wasmtime::Memory, Arc<TypedFunc<u32, u32>>)>,
    pub log: Log,
    /// What has been written to standard output or error since the last line feed.
    pub line: Vec<u8>,
    /// Empty between requests.
    pub stream: Stream,
    pub calls: Calls,
    /// The period, and the next tick.
    pub timer: Option<(Duration, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Request,
    Response,
}

/// One request's context.
#[derive(Default)]
pub(super) struct Stream {
    /// Zero until the filter has been told of it.
    pub id: u32,
    pub request: Message,
    pub response: Message,
    pub facts: Facts,
    pub properties: Properties,
    /// The side that waits for the filter to resume it.
    pub paused: Option<Side>,
    pub reply: Option<LocalReply>,
    /// The filter has yet to call `proxy_done`.
    pub is_lingering: bool,
    added: usize,
}

pub(super) struct LocalReply {
    pub status: u32,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl State {
    /// `replied` is told of each reply to a call.
    pub(super) fn new(grants: &Arc<Grants>, replied: &Arc<Notify>) -> Self {
        Self {
            grants: grants.clone(),
            shared: grants.engine.lasting(&grants.name).shared,
            memory: Memory::new(grants),
            guest: None,
            log: Log::default(),
            line: Vec::new(),
            stream: Stream::default(),
            calls: Calls::new(replied.clone()),
            timer: None,
        }
    }

    pub(super) fn next_tick(&self) -> Option<Instant> {
        self.timer.map(|(_, next)| next)
    }

    /// Whether a tick, a reply or a call that has not been sent is waiting for it.
    pub(super) fn has_chores(&self) -> bool {
        self.calls.need_attention() || self.next_tick().is_some_and(|next| next <= Instant::now())
    }
}

impl AsMut<Memory> for State {
    fn as_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }
}

impl Stream {
    pub(super) fn new(facts: Facts, request: Message) -> Self {
        Self { facts, request, ..Self::default() }
    }

    pub(super) fn message(&mut self, side: Side) -> &mut Message {
        if side == Side::Request { &mut self.request } else { &mut self.response }
    }

    /// Counts an entry of this size, which the gateway is to hold for the filter.
    pub(super) fn charge(&mut self, size: usize) -> anyhow::Result<()> {
        self.added += size + 64;
        anyhow::ensure!(self.added <= MAX_ADDED, "it set over 1 MiB of headers and properties");
        Ok(())
    }
}
