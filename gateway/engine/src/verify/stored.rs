//! Questions and attempts as they are stored. A released format may never change.

use std::time::Duration;

use bytes::Bytes;
use proxy::request::Snapshot;
use serde::{Deserialize, Serialize};
use store::Time;

use super::{Attempt, Attempts, Question};
use crate::frozen::Call1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Question2 {
    call: Call1,
    upstream: String,
    values: Vec<(String, Bytes)>,
    sought: Vec<String>,
    give_up_after_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Attempts2 {
    count: u32,
    /// Time, status, result and note.
    kept: Vec<(u64, Option<u16>, String, String)>,
}

impl From<Question> for Question2 {
    fn from(Question { call, upstream, values, sought, give_up_after }: Question) -> Self {
        let give_up_after_ms = (Time(0) + give_up_after).0;
        Self { call: call.into(), upstream, values: values.0, sought, give_up_after_ms }
    }
}

impl From<Question2> for Question {
    fn from(Question2 { call, upstream, values, sought, give_up_after_ms }: Question2) -> Self {
        let give_up_after = Duration::from_millis(give_up_after_ms);
        Self { call: call.into(), upstream, values: Snapshot(values), sought, give_up_after }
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
