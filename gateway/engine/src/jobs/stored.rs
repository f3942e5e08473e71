//! A job as it is stored. A released format may never change.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use store::{Encoded, StoreError, Stored, Time};

use super::record::{JobRecord, State, Verification};
use crate::frozen::{Call1, Origin1};
use crate::origin::Origin;
use crate::verify::Period;
use crate::verify::stored::{Attempts2, Question2};

#[derive(Serialize, Deserialize)]
struct Job1<'a> {
    name: &'a str,
    /// Its place in `STATES`.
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

/// Only for a job with `verify`.
#[derive(Serialize, Deserialize)]
struct Job2<'a> {
    #[serde(borrow)]
    first: Job1<'a>,
    question: Question2,
    since: u64,
    lapse: u64,
    attempts: Attempts2,
}

/// The last is of format 2.
const STATES: [State; 8] = [
    State::Pending,
    State::Running,
    State::Delivered,
    State::Skipped,
    State::Held,
    State::Dead,
    State::Cancelled,
    State::Verifying,
];

impl Stored for JobRecord {
    fn encode(&self) -> Bytes {
        if let Some(bytes) = &self.unreadable {
            return bytes.clone();
        }
        let job = Job1 {
            name: &self.name,
            state: STATES.iter().take_while(|state| **state != self.state).count() as u8,
            origin: (&self.origin).into(),
            call: self.call.clone().map(Into::into),
            once: self.once,
            entity: self.entity.clone(),
            attempts: self.attempts,
            delays: self.delays,
            note: &self.note,
        };
        let Some(Verification { question, period, attempts }) =
            self.verification.as_deref().cloned()
        else {
            return store::encode(1, &job);
        };
        let (question, attempts) = (question.into(), attempts.into());
        let (since, lapse) = (period.since.0, period.lapse.0);
        store::encode(2, &Job2 { first: job, question, since, lapse, attempts })
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        let (job, verification): (Job1, _) = match value.format {
            1 => (value.fields(1)?, None),
            _ => {
                let Job2 { first, question, since, lapse, attempts } = value.fields(2)?;
                let period = Period { since: Time(since), lapse: Time(lapse) };
                let (question, attempts) = (question.into(), attempts.into());
                (first, Some(Box::new(Verification { question, period, attempts })))
            }
        };
        let state = STATES.get(usize::from(job.state));
        Ok(Self {
            name: job.name.into(),
            state: *state.ok_or_else(|| StoreError::unreadable("a job has no known state"))?,
            origin: job.origin.into(),
            call: job.call.map(Into::into),
            once: job.once,
            entity: job.entity,
            attempts: job.attempts,
            delays: job.delays,
            note: job.note.into(),
            verification,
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
