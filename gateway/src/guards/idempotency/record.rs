//! What is stored for a key.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, SET_COOKIE};
use http::{HeaderName, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};

use crate::guards::Origin;
use crate::plugins::Reservation;
use crate::request::{Digest, Response, Snapshot, headers};
use crate::store::{Seen, Store, Stored};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeyRecord {
    pub state: State,
    pub origin: Origin,
    pub(super) fingerprint: Digest,
    /// The caller who may poll for the result.
    pub(super) owner: Option<Digest>,
    pub key: String,
    pub method: String,
    pub path: String,
}

impl Stored for KeyRecord {
    const FORMAT: u8 = 1;
}

/// Running and unknown records don't expire; their due time is the end of the claim's lease.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum State {
    Issued,
    Running(Pending),
    Unknown(Pending),
    Done(StoredResponse),
}

/// The request's side of what settling needs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub values: Snapshot,
    /// The entity's id, unless only the answer will tell it.
    pub entity: Option<Bytes>,
    pub reservations: Vec<Reservation>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredResponse {
    pub status: u16,
    /// A line of `name:value` for each. Neither can hold a line feed.
    headers: Bytes,
    /// `None` if it was too large to keep.
    body: Option<Bytes>,
}

/// A record's state, with time taken into account.
pub(crate) enum Standing<'a> {
    Issued,
    Running,
    Unknown(&'a Pending),
    Done(&'a StoredResponse),
}

impl Pending {
    /// With the reservations of an earlier try, whose outcome is as open as this one's.
    pub(super) fn after(&self, earlier: Option<&Self>) -> Self {
        let mut both = self.clone();
        both.reservations.extend(earlier.iter().flat_map(|earlier| earlier.reservations.clone()));
        both
    }
}

impl KeyRecord {
    pub(in crate::guards) fn new(state: State, origin: Origin) -> Self {
        let (fingerprint, owner, key, method, path) = Default::default();
        Self { state, origin, fingerprint, owner, key, method, path }
    }
}

impl<'a> Standing<'a> {
    pub(crate) fn of(seen: &'a Seen<KeyRecord>, store: &Store) -> Option<Self> {
        let is_abandoned = || seen.has_lapsed() || seen.record.iter().any(|r| store.is_orphan(r));
        Some(match &seen.value.as_ref()?.state {
            State::Issued => Self::Issued,
            State::Running(_) if !is_abandoned() => Self::Running,
            State::Running(pending) | State::Unknown(pending) => Self::Unknown(pending),
            State::Done(response) => Self::Done(response),
        })
    }
}

impl StoredResponse {
    pub(super) fn of(response: &Response, with_cookies: bool) -> Self {
        let body = response.body().whole().cloned();
        let is_kept = |name: &HeaderName| match *name {
            SET_COOKIE => with_cookies,
            CONTENT_LENGTH | CONTENT_ENCODING => body.is_some(),
            _ => true,
        };
        let mut lines = Vec::with_capacity(256);
        for (name, value) in response.headers().iter().filter(|(name, _)| is_kept(name)) {
            for part in [name.as_ref(), &b":"[..], value.as_bytes(), b"\n"] {
                lines.extend_from_slice(part);
            }
        }
        Self { status: response.status().as_u16(), headers: lines.into(), body }
    }

    pub(super) fn response(&self) -> Response {
        let mut response = Response::new(self.body.clone().unwrap_or_default().into());
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or_default();
        let header = |line: &[u8]| {
            let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
            let value = HeaderValue::from_maybe_shared(self.headers.slice_ref(&value[1..]));
            Some((HeaderName::from_bytes(name).ok()?, value.ok()?))
        };
        let all = response.headers_mut();
        all.reserve(12);
        for (name, value) in self.headers.split(|byte| *byte == b'\n').filter_map(header) {
            all.append(name, value);
        }
        all.extend(self.body.is_none().then_some((headers::BODY_OMITTED, headers::TRUE)));
        response
    }
}
