//! A request's record and its inquiry as they are stored. A released format may never change.

use bytes::Bytes;
use proxy::request::Snapshot;
use serde::{Deserialize, Serialize};
use store::{Encoded, Key, StoreError, Stored, Time};

use super::{
    Inquiry, Memo, RequestRecord, Resolution, Resolver, State, StoredResponse, Unclear,
    Verification,
};
use crate::frozen::{Key1, Origin1, Reservations1};
use crate::verify::stored::{Attempts2, Question2};

/// The formats differ in their `state`.
#[derive(Serialize, Deserialize)]
struct Record<'a, S> {
    state: S,
    #[serde(borrow)]
    origin: Origin1<'a>,
    fingerprint: [u8; 32],
    owner: Option<[u8; 32]>,
    key: &'a str,
    method: &'a str,
    path: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Record2<'a> {
    #[serde(borrow)]
    first: Record<'a, State2>,
    resolution: Option<(Resolver2, Attempts2)>,
}

#[derive(Serialize, Deserialize)]
enum Resolver2 {
    Operator,
    Verify,
}

#[derive(Deserialize)]
enum State1 {
    Issued,
    Running(Memo1),
    Unknown(Memo1),
    Done(Response1),
}

#[derive(Serialize, Deserialize)]
enum State2 {
    Issued,
    Running(Memo2),
    Unknown(Memo2),
    Done(Response1, Option<Key1>),
    Unclear { status: u16, reason: String, memo: Memo2, key: Option<Key1> },
    Resolved(Option<u16>),
    Succeeded(Response1, Memo2),
}

#[derive(Serialize, Deserialize)]
struct Memo1 {
    values: Vec<(String, Bytes)>,
    entity: Option<Bytes>,
    reserved: Reservations1,
}

#[derive(Serialize, Deserialize)]
struct Memo2 {
    first: Memo1,
    reserved_earlier: Reservations1,
    serial: u64,
    /// The inquiry's id, and the question.
    verification: Option<(Key1, Option<Question2>)>,
}

#[derive(Serialize, Deserialize)]
struct Inquiry2 {
    subject: Key1,
    attempts: Attempts2,
    is_asking: bool,
    hastened: u64,
}

#[derive(Serialize, Deserialize)]
struct Response1 {
    status: u16,
    headers: Bytes,
    body: Option<Bytes>,
}

impl Stored for RequestRecord {
    fn encode(&self) -> Bytes {
        let Self { state, origin, fingerprint, owner, key, method, path, resolution } = self;
        let (state, origin) = (State2::from(state), origin.into());
        let (fingerprint, owner) = (*fingerprint, *owner);
        let first = Record { state, origin, fingerprint, owner, key, method, path };
        let resolution =
            resolution.as_deref().cloned().map(|Resolution { by, attempts }| match by {
                Resolver::Operator => (Resolver2::Operator, attempts.into()),
                Resolver::Verify => (Resolver2::Verify, attempts.into()),
            });
        store::encode(2, &Record2 { first, resolution })
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        if value.format == 1 {
            return value.fields::<Record<State1>>(1).map(Self::from);
        }
        let Record2 { first, resolution } = value.fields(2)?;
        let resolution = resolution.map(|(by, attempts)| match by {
            Resolver2::Operator => Resolution { by: Resolver::Operator, attempts: attempts.into() },
            Resolver2::Verify => Resolution { by: Resolver::Verify, attempts: attempts.into() },
        });
        Ok(Self { resolution: resolution.map(Box::new), ..first.into() })
    }
}

impl Stored for Inquiry {
    fn encode(&self) -> Bytes {
        let Self { subject, attempts, is_asking, hastened } = self.clone();
        let (subject, attempts, hastened) = (subject.0, attempts.into(), hastened.0);
        store::encode(2, &Inquiry2 { subject, attempts, is_asking, hastened })
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        let Inquiry2 { subject, attempts, is_asking, hastened } = value.fields(2)?;
        let (subject, attempts, hastened) = (Key(subject), attempts.into(), Time(hastened));
        Ok(Self { subject, attempts, is_asking, hastened })
    }
}

impl<S: Into<State2>> From<Record<'_, S>> for RequestRecord {
    fn from(record: Record<S>) -> Self {
        Self {
            state: record.state.into().into(),
            origin: record.origin.into(),
            fingerprint: record.fingerprint,
            owner: record.owner,
            key: record.key.into(),
            method: record.method.into(),
            path: record.path.into(),
            resolution: None,
        }
    }
}

impl From<State1> for State2 {
    fn from(state: State1) -> Self {
        let memo = |first| Memo2 {
            first,
            reserved_earlier: Reservations1::default(),
            serial: 0,
            verification: None,
        };
        match state {
            State1::Issued => Self::Issued,
            State1::Running(first) => Self::Running(memo(first)),
            State1::Unknown(first) => Self::Unknown(memo(first)),
            State1::Done(response) => Self::Done(response, None),
        }
    }
}

impl From<State2> for State {
    fn from(state: State2) -> Self {
        let memo = |Memo2 { first, reserved_earlier, serial, verification }| Memo {
            serial,
            values: Snapshot(first.values),
            entity: first.entity,
            reserved: first.reserved.into(),
            reserved_earlier: reserved_earlier.into(),
            verification: verification.map(|(inquiry, question)| {
                Box::new(Verification { inquiry: Key(inquiry), question: question.map(Into::into) })
            }),
        };
        match state {
            State2::Issued => Self::Issued,
            State2::Succeeded(Response1 { status, headers, body }, its) => {
                Self::Succeeded(StoredResponse { status, headers, body }, memo(its))
            }
            State2::Resolved(status) => Self::Resolved(status),
            State2::Running(its) => Self::Running(memo(its)),
            State2::Unknown(its) => Self::Unknown(memo(its)),
            State2::Done(Response1 { status, headers, body }, unclear) => {
                Self::Done(StoredResponse { status, headers, body }, unclear.map(Key))
            }
            State2::Unclear { status, reason, memo: its, key } => {
                Self::Unclear(Unclear { status, reason, memo: memo(its), key: key.map(Key) })
            }
        }
    }
}

impl From<&State> for State2 {
    fn from(state: &State) -> Self {
        let memo = |memo: &Memo| Memo2 {
            first: Memo1 {
                values: memo.values.0.clone(),
                entity: memo.entity.clone(),
                reserved: (&memo.reserved).into(),
            },
            reserved_earlier: (&memo.reserved_earlier).into(),
            serial: memo.serial,
            verification: (memo.verification.as_ref())
                .map(|it| (it.inquiry.0, it.question.clone().map(Into::into))),
        };
        match state {
            State::Issued => Self::Issued,
            State::Succeeded(response, its) => {
                let StoredResponse { status, headers, body } = response.clone();
                Self::Succeeded(Response1 { status, headers, body }, memo(its))
            }
            State::Resolved(status) => Self::Resolved(*status),
            State::Running(its) => Self::Running(memo(its)),
            State::Unknown(its) => Self::Unknown(memo(its)),
            State::Done(response, unclear) => {
                let StoredResponse { status, headers, body } = response.clone();
                Self::Done(Response1 { status, headers, body }, unclear.map(|id| id.0))
            }
            State::Unclear(unclear) => Self::Unclear {
                status: unclear.status,
                reason: unclear.reason.clone(),
                memo: memo(&unclear.memo),
                key: unclear.key.map(|key| key.0),
            },
        }
    }
}
