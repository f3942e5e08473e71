//! A job as it is stored. A released format may never change.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use store::{Encoded, StoreError, Stored};

use super::record::{JobRecord, State, StoredCall};
use crate::frozen::Origin1;
use crate::origin::Origin;

#[derive(Serialize, Deserialize)]
struct Job1<'a> {
    name: &'a str,
    /// Its place in `STATES_1`.
    state: u8,
    #[serde(borrow)]
    origin: Origin1<'a>,
    call: Option<Call1>,
    once: Option<[u8; 32]>,
    entity: Option<Bytes>,
    attempts: u32,
    delays: u32,
    note: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Call1 {
    method: String,
    target: String,
    headers: Vec<(String, Bytes)>,
    body: Bytes,
}

const STATES_1: [State; 7] = [
    State::Pending,
    State::Running,
    State::Delivered,
    State::Skipped,
    State::Held,
    State::Dead,
    State::Cancelled,
];

impl Stored for JobRecord {
    fn encode(&self) -> Bytes {
        if let Some(bytes) = &self.unreadable {
            return bytes.clone();
        }
        let call =
            |StoredCall { method, target, headers, body }| Call1 { method, target, headers, body };
        let job = Job1 {
            name: &self.name,
            state: STATES_1.iter().take_while(|state| **state != self.state).count() as u8,
            origin: (&self.origin).into(),
            call: self.call.clone().map(call),
            once: self.once,
            entity: self.entity.clone(),
            attempts: self.attempts,
            delays: self.delays,
            note: &self.note,
        };
        store::encode(1, &job)
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        let job: Job1 = value.fields(1)?;
        let state = STATES_1.get(usize::from(job.state));
        let call =
            |Call1 { method, target, headers, body }| StoredCall { method, target, headers, body };
        Ok(Self {
            name: job.name.into(),
            state: *state.ok_or_else(|| StoreError::unreadable("a job has no known state"))?,
            origin: job.origin.into(),
            call: job.call.map(call),
            once: job.once,
            entity: job.entity,
            attempts: job.attempts,
            delays: job.delays,
            note: job.note.into(),
            unreadable: None,
        })
    }

    /// A job that can't be read is dead, so that it is listed and doesn't block its queue.
    fn read(bytes: &[u8]) -> Result<Option<Self>, StoreError> {
        let job = Encoded::of(bytes).ok_or_else(|| StoreError::unreadable("it is empty"));
        Ok(Some(job.and_then(Self::decode).unwrap_or_else(|error| Self {
            state: State::Dead,
            note: error.to_string(),
            unreadable: Some(Bytes::copy_from_slice(bytes)),
            ..Self::new("", Origin::default())
        })))
    }
}
