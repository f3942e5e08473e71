//! What a connection is waiting for, so that one timer can serve as all its timeouts.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as HttpBody, SizeHint};
use parking_lot::Mutex;
use proxy::request::{Body, BodyError, NextFrame};
use rustix::time::{ClockId, clock_gettime};
use tokio::time::sleep;

/// The most that `now` is behind.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<State>>);

struct State {
    header_timeout: Duration,
    body_timeout: Duration,
    idle_timeout: Duration,
    /// Requests whose responses have not been handed over whole.
    open: usize,
    /// Responses whose last piece the client has yet to take.
    offered: usize,
    /// When a response last moved.
    progress: Duration,
    /// When the first byte of a head came, until all of it has.
    head_started: Option<Duration>,
    /// On HTTP/2, bytes in either direction may be only pings.
    is_multiplexed: bool,
}

/// A request that is being answered.
pub(super) struct Open {
    activity: Activity,
    is_offered: bool,
}

pub(super) struct Watched {
    body: Body,
    open: Open,
}

impl Activity {
    pub(super) fn new(limits: &config::Server) -> Self {
        let now = now();
        Self(Arc::new(Mutex::new(State {
            header_timeout: *limits.header_timeout,
            body_timeout: *limits.body_timeout,
            idle_timeout: *limits.idle_timeout,
            open: 0,
            offered: 0,
            progress: now,
            head_started: Some(now),
            is_multiplexed: false,
        })))
    }

    /// Ends when the client has kept us waiting too long.
    pub(super) async fn stalled(&self) {
        while let Some(pause) = self.time_to_next_look() {
            sleep(pause).await;
        }
    }

    pub(super) fn awaits_head(&self) -> bool {
        self.0.lock().head_started.is_some()
    }

    pub(super) fn multiplex(&self) {
        self.0.lock().is_multiplexed = true;
    }

    pub(super) fn has_read(&self) {
        let mut state = self.0.lock();
        if state.open == 0 && !state.is_multiplexed {
            state.head_started.get_or_insert_with(now);
        }
    }

    pub(super) fn has_written(&self) {
        let mut state = self.0.lock();
        if !state.is_multiplexed {
            state.progress = now();
        }
    }

    pub(super) fn open(&self) -> Open {
        let mut state = self.0.lock();
        (state.open, state.head_started) = (state.open + 1, None);
        Open { activity: self.clone(), is_offered: false }
    }

    fn time_to_next_look(&self) -> Option<Duration> {
        let (state, now) = (self.0.lock(), now().saturating_sub(TICK));
        // No deadline that is set from now on can come sooner than this.
        let soonest = now + state.header_timeout.min(state.body_timeout).min(state.idle_timeout);
        let deadline = match (state.open, state.offered, state.head_started) {
            (0, _, Some(started)) => started + state.header_timeout,
            (0, _, None) => state.progress + state.idle_timeout,
            (_, 0, _) => soonest,
            _ => state.progress + state.body_timeout,
        };
        (deadline > now).then(|| deadline.min(soonest) - now)
    }
}

/// The time since boot. Each request reads it several times, and the coarse clock is the cheapest.
fn now() -> Duration {
    clock_gettime(ClockId::MonotonicCoarse).try_into().unwrap_or_default()
}

impl Open {
    pub(super) fn watch(self, body: Body) -> Watched {
        Watched { body, open: self }
    }

    fn note(&mut self, is_offered: bool, is_over: bool) {
        let mut state = self.activity.0.lock();
        state.offered = state.offered + usize::from(is_offered) - usize::from(self.is_offered);
        state.open -= usize::from(is_over);
        state.progress = now();
        self.is_offered = is_offered;
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.note(false, true);
    }
}

impl HttpBody for Watched {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> NextFrame {
        let next = Pin::new(&mut self.body).poll_frame(cx);
        // At the end, dropping it does this.
        if !self.body.is_end_stream() {
            self.open.note(next.is_ready(), false);
        }
        next
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
