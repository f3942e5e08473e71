//! What is known of a job.

use bytes::Bytes;
use proxy::request::Digest;
use store::Seen;

use crate::call::StoredCall;
use crate::origin::Origin;
use crate::verify::{Attempts, Period, Question};

#[derive(Clone)]
pub struct JobRecord {
    pub name: String,
    pub state: State,
    pub origin: Origin,
    /// `None` if it could not be rendered.
    pub call: Option<StoredCall>,
    /// The digest of its `key`.
    pub(super) once: Option<Digest>,
    pub entity: Option<Bytes>,
    pub attempts: u32,
    /// How often it has been put off since its last attempt.
    pub(super) delays: u32,
    /// Why it is in its state.
    pub note: String,
    pub verification: Option<Box<Verification>>,
    /// The stored bytes, if they can't be read. They are kept, for a gateway that can.
    pub(super) unreadable: Option<Bytes>,
}

/// What a job with `verify` needs in order to ask about an attempt.
#[derive(Clone)]
pub struct Verification {
    pub(super) question: Question,
    /// Of the attempt that is in doubt.
    pub(super) period: Period,
    pub attempts: Attempts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Pending,
    /// Its due time is the end of the attempt's lease.
    Running,
    Delivered,
    Skipped,
    Held,
    Dead,
    Cancelled,
    /// An attempt is in doubt. Its due time is when to ask about that next.
    Verifying,
}

impl JobRecord {
    pub(super) fn new(name: &str, origin: Origin) -> Self {
        let (call, once, entity, attempts, delays, note, unreadable) = Default::default();
        Self {
            name: name.into(),
            state: State::Pending,
            origin,
            call,
            once,
            entity,
            attempts,
            delays,
            note,
            verification: None,
            unreadable,
        }
    }

    pub(super) fn require_idle(&self, seen: &Seen<Self>) -> Result<(), &'static str> {
        match self.state {
            State::Running if !seen.has_lapsed() => Err("it is being delivered"),
            State::Delivered => Err("it has been delivered"),
            _ => Ok(()),
        }
    }
}

impl State {
    pub const NAMES: [&str; 8] =
        ["pending", "running", "verifying", "delivered", "skipped", "held", "dead", "cancelled"];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Delivered => "delivered",
            Self::Skipped => "skipped",
            Self::Held => "held",
            Self::Dead => "dead",
            Self::Verifying => "verifying",
            Self::Cancelled => "cancelled",
        }
    }
}
