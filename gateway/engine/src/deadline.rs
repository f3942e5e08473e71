//! One deadline for a request's waits, checks and upstream call.

use std::time::Duration;

use tokio::time::Instant;

/// The time allowed for the store's calls before forwarding.
pub(crate) const STORE_TIME: Duration = Duration::from_secs(1);
/// A lease outlasts the wait for the answer by this, for settling and for clocks that drift.
const MARGIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    /// Later than this, the answer could outlast the leases, so the request is not sent.
    pub send_by: Instant,
    lapse: Instant,
}

impl Deadline {
    /// For a request that may take so long `to_send`, and whose answer is awaited for `listening`.
    pub(crate) fn new(to_send: Duration, listening: Duration) -> Self {
        Self::after(Instant::now(), to_send, listening)
    }

    pub(crate) fn after(start: Instant, to_send: Duration, listening: Duration) -> Self {
        let send_by = start + (to_send + STORE_TIME);
        Self { send_by, lapse: send_by + (listening + MARGIN) }
    }

    /// How long something that is taken now must stay taken.
    pub(crate) fn lease(&self) -> Duration {
        self.lapse.saturating_duration_since(Instant::now())
    }

    pub(crate) fn postpone(&mut self, by: Duration) {
        (self.send_by, self.lapse) = (self.send_by + by, self.lapse + by);
    }

    pub(crate) fn after_waiting(&self, wait: Duration) -> Instant {
        self.send_by.min(Instant::now() + wait)
    }
}
