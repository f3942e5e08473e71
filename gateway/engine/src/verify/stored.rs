//! Questions and attempts as they are stored. A released format may never change.

use bytes::Bytes;
use proxy::request::Snapshot;
use serde::{Deserialize, Serialize};
use store::Time;

use super::{Attempt, Attempts, Question};
use crate::frozen::Call1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Question2 {
    call: Call1,
    values: Vec<(String, Bytes)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Attempts2 {
    count: u32,
    /// Time, status, result and note.
    kept: Vec<(u64, Option<u16>, String, String)>,
}

impl From<Question> for Question2 {
    fn from(Question { call, values }: Question) -> Self {
        Self { call: call.into(), values: values.0 }
    }
}

impl From<Question2> for Question {
    fn from(Question2 { call, values }: Question2) -> Self {
        Self { call: call.into(), values: Snapshot(values) }
    }
}

impl From<Attempts> for Attempts2 {
    fn from(Attempts { count, kept }: Attempts) -> Self {
        let one = |Attempt { time, status, result, note }| (time.0, status, result, note);
        Self { count, kept: kept.into_iter().map(one).collect() }
    }
}

impl From<Attempts2> for Attempts {
    fn from(Attempts2 { count, kept }: Attempts2) -> Self {
        let one = |(time, status, result, note)| Attempt { time: Time(time), status, result, note };
        Self { count, kept: kept.into_iter().map(one).collect() }
    }
}
