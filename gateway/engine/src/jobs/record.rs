//! What is known of a job.

use bytes::Bytes;
use proxy::request::Digest;
use store::Seen;

use crate::origin::Origin;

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
    /// The stored bytes, if they can't be read. They are kept, for a gateway that can.
    pub(super) unreadable: Option<Bytes>,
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
}

/// It has none of the upstream's `service_headers`: those are added when it is sent.
#[derive(Clone)]
pub struct StoredCall {
    pub method: String,
    pub target: String,
    pub(super) headers: Vec<(String, Bytes)>,
    pub(super) body: Bytes,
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
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Delivered => "delivered",
            Self::Skipped => "skipped",
            Self::Held => "held",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }
}

impl StoredCall {
    pub(super) fn of(request: http::Request<Bytes>) -> Self {
        let (head, body) = request.into_parts();
        let headers = head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.as_bytes().to_vec().into()));
        Self {
            method: head.method.to_string(),
            target: head.uri.to_string(),
            headers: headers.collect(),
            body,
        }
    }

    pub(super) fn request(&self) -> http::Result<http::Request<Bytes>> {
        let start = http::Request::builder().method(&*self.method).uri(&self.target);
        let head =
            self.headers.iter().fold(start, |head, (name, value)| head.header(name, &value[..]));
        head.body(self.body.clone())
    }
}
