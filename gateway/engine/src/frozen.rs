//! The parts that several stored formats share. Like those formats, they may never change.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use store::{Key, Reservation};

use crate::call::StoredCall;
use crate::origin::Origin;

pub(crate) type Key1 = [u8; 21];

#[derive(Serialize, Deserialize)]
pub(crate) struct Origin1<'a> {
    route: &'a str,
    caller: Option<&'a str>,
    request_id: &'a str,
}

/// Each is its counter and its operation.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reservations1(Vec<(Key1, [u8; 16])>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Call1 {
    method: String,
    target: String,
    headers: Vec<(String, Bytes)>,
    body: Bytes,
}

impl From<StoredCall> for Call1 {
    fn from(StoredCall { method, target, headers, body }: StoredCall) -> Self {
        Self { method, target, headers, body }
    }
}

impl From<Call1> for StoredCall {
    fn from(Call1 { method, target, headers, body }: Call1) -> Self {
        Self { method, target, headers, body }
    }
}

impl<'a> From<&'a Origin> for Origin1<'a> {
    fn from(Origin { route, caller, request_id }: &'a Origin) -> Self {
        Self { route, caller: caller.as_deref(), request_id }
    }
}

impl From<Origin1<'_>> for Origin {
    fn from(Origin1 { route, caller, request_id }: Origin1) -> Self {
        Self { route: route.into(), caller: caller.map(Into::into), request_id: request_id.into() }
    }
}

impl From<&Vec<Reservation>> for Reservations1 {
    fn from(all: &Vec<Reservation>) -> Self {
        Self(all.iter().map(|one| (one.counter.0, one.operation)).collect())
    }
}

impl From<Reservations1> for Vec<Reservation> {
    fn from(Reservations1(all): Reservations1) -> Self {
        let one = |(counter, operation)| Reservation { counter: Key(counter), operation };
        all.into_iter().map(one).collect()
    }
}
