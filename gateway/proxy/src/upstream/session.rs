//! The gateway's own session with one server, and how logging in there has gone.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::request::Jar;

/// The first pause, how it grows, and the longest, after a login that the backend refused. Backends
/// lock an account after a few of those.
const AFTER_REFUSAL: (u64, u64, u64) = (5, 3, 3600);
/// The same after one that it never judged.
const AFTER_OUTAGE: (u64, u64, u64) = (1, 2, 30);

/// What a login has given. None of it is ever stored or logged.
#[derive(Default)]
pub(super) struct Session {
    pub jar: Mutex<Jar>,
    pub vars: Vec<(String, Vec<u8>)>,
}

#[derive(Default)]
pub struct Sessions {
    /// Held by whoever is logging in.
    pub(super) turn: Arc<tokio::sync::Mutex<()>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<Session>>,
    /// Since a session last served a call.
    refusals: u32,
    outages: u32,
    not_before: Option<Instant>,
}

impl Session {
    pub(super) fn get(&self, name: &str) -> Option<Vec<u8>> {
        match name.strip_prefix("cookie.") {
            Some(cookie) => self.jar.lock().get(cookie),
            None => self.vars.iter().rfind(|(found, _)| found == name).map(|(_, it)| it.clone()),
        }
    }
}

impl Sessions {
    pub fn is_failing(&self) -> bool {
        let state = self.state.lock();
        state.refusals > 0 || state.outages > 0
    }

    pub(super) fn current(&self) -> Option<Arc<Session>> {
        self.state.lock().current.clone()
    }

    pub(super) fn is_pausing(&self) -> bool {
        self.state.lock().not_before.is_some_and(|time| Instant::now() < time)
    }

    pub(super) fn begin(&self, session: Session) {
        self.state.lock().current = Some(Arc::new(session));
    }

    /// Says whether it was still the current one.
    pub(super) fn end(&self, session: &Arc<Session>) -> bool {
        self.state.lock().current.take_if(|current| Arc::ptr_eq(current, session)).is_some()
    }

    pub(super) fn served(&self) {
        let mut state = self.state.lock();
        (state.refusals, state.outages) = (0, 0);
    }

    /// Returns the pause before the next login.
    pub(super) fn failed(&self, was_refused: bool) -> Duration {
        let mut state = self.state.lock();
        let (count, (first, factor, most)) = match was_refused {
            true => (&mut state.refusals, AFTER_REFUSAL),
            false => (&mut state.outages, AFTER_OUTAGE),
        };
        let pause =
            Duration::from_secs(first.saturating_mul(factor.saturating_pow(*count)).min(most));
        *count += 1;
        state.not_before = Some(Instant::now() + pause);
        pause
    }
}
