//! What is known of one request.

use std::time::Duration;

use proxy::request::{Digest, Request, path};
use store::{Fate, Group, Key, Seen, Space, Store, StoreError, Stored, Write};

use super::{Memo, Resolver, StoredResponse};
use crate::origin::Origin;
use crate::verify::{Attempts, Period};

#[derive(Clone, Default)]
pub struct RequestRecord {
    pub state: State,
    pub origin: Origin,
    pub(crate) fingerprint: Digest,
    /// The caller who may poll for the result, or use the token.
    pub(crate) owner: Option<Digest>,
    /// The key's text, or nothing.
    pub key: String,
    pub method: String,
    pub path: String,
    /// Set if it was unknown or unclear, and no longer is.
    pub resolution: Option<Box<Resolution>>,
}

#[derive(Clone)]
pub struct Resolution {
    pub by: Resolver,
    /// The calls of `verify` that came before.
    pub attempts: Attempts,
}

/// A running, unknown or unclear record doesn't expire. Its due time is the end of its lease.
#[derive(Clone, Default)]
pub enum State {
    /// A token that has not been used.
    #[default]
    Issued,
    Running(Memo),
    Unknown(Memo),
    /// If the answer was unclear, with the id of the record that waits to be resolved.
    Done(StoredResponse, Option<Key>),
    /// Always under an id of its own, so that it can outlive its key.
    Unclear(Unclear),
    /// A success that is replayed already, while its jobs and its entity wait for a value.
    Succeeded(StoredResponse, Memo),
    /// Kept for operators alone, after its record has gone. With its status, unless it was freed.
    Resolved(Option<u16>),
}

#[derive(Clone)]
pub struct Unclear {
    pub status: u16,
    pub reason: String,
    pub(super) memo: Memo,
    /// Where the answer was stored. That may since have expired, and been claimed again.
    pub(super) key: Option<Key>,
}

impl State {
    /// The memo of a request that is answered or given up on, but not yet settled.
    pub(crate) fn unsettled(&self) -> Option<&Memo> {
        if let Self::Succeeded(_, memo) = self { Some(memo) } else { self.in_doubt() }
    }

    /// The memo of a request that is unknown or unclear.
    pub fn in_doubt(&self) -> Option<&Memo> {
        match self {
            Self::Unknown(memo) | Self::Unclear(Unclear { memo, .. }) => Some(memo),
            _ => None,
        }
    }
}

impl RequestRecord {
    /// Where records with an id of their own are.
    pub const KEYLESS: Group = Group([Space::Request as u8, 0, 0, 0, 0]);

    pub(crate) fn of(request: &Request, route: &str, state: State) -> Self {
        Self {
            state,
            origin: Origin::of(request, route),
            method: request.head.method.as_str().into(),
            path: path::decoded(&request.path),
            ..Self::default()
        }
    }

    /// Makes a token live, for the first time or again.
    pub(crate) fn token(key: Key, origin: Origin, owner: Option<Digest>, ttl: Duration) -> Write {
        Self { origin, owner, ..Self::default() }.write(key, Fate::lasting(Some(ttl)))
    }

    /// The record with this id; for a key whose answer is unclear, the one that says why.
    pub async fn find(id: Key, store: &Store) -> Result<Seen<Self>, StoreError> {
        let seen = store.read::<Self>(id).await?;
        let Some(Self { state: State::Done(_, Some(unclear)), .. }) = &seen.value else {
            return Ok(seen);
        };
        let unclear = store.read::<Self>(*unclear).await?;
        Ok(if unclear.value.is_some() { unclear } else { seen })
    }

    /// The key that the request came with.
    pub(crate) fn key_of(seen: &Seen<Self>) -> Option<Key> {
        match &seen.value.as_ref()?.state {
            State::Unclear(unclear) => unclear.key,
            _ => Some(seen.key).filter(|id| id.group() != Self::KEYLESS),
        }
    }

    pub(crate) fn period(seen: &Seen<Self>) -> Period {
        let record = seen.record.as_ref();
        let since = record.map_or(seen.now, |record| record.written);
        Period { since, lapse: record.and_then(|record| record.due()).unwrap_or(seen.now) }
    }

    /// Whether the gateway that wrote it may still be at work on it.
    pub(crate) fn is_attended(seen: &Seen<Self>, store: &Store) -> bool {
        !seen.has_lapsed() && !seen.record.iter().any(|record| store.is_orphan(record))
    }

    /// The state with time taken into account: a request whose gateway has not settled it in time,
    /// or is known to be gone, is unknown.
    pub fn state_now(seen: &Seen<Self>, store: &Store) -> Option<State> {
        let mut state = seen.value.as_ref()?.state.clone();
        if let State::Running(memo) = &mut state
            && !Self::is_attended(seen, store)
        {
            state = State::Unknown(std::mem::take(memo));
        }
        Some(state)
    }
}
