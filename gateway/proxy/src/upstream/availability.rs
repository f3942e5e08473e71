//! Whether a server is in turn.

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub struct Availability(Mutex<State>);

#[derive(Default)]
struct State {
    failures_in_a_row: u16,
    out_until: Option<Instant>,
    fails_check: bool,
    has_passed_check: bool,
    /// A health check is under way, and nothing has been answered since it began.
    is_silent: bool,
    is_hung: bool,
}

impl Availability {
    pub fn is_up(&self) -> bool {
        let state = self.0.lock();
        !state.fails_check && state.out_until.is_none_or(|until| until <= Instant::now())
    }

    /// Whether its checks used to pass and now time out, with nothing answered since.
    pub(super) fn is_hung(&self) -> bool {
        self.0.lock().is_hung
    }

    pub(super) fn answered(&self) {
        let mut state = self.0.lock();
        (state.failures_in_a_row, state.out_until) = (0, None);
        (state.is_silent, state.is_hung) = (false, false);
    }

    /// Returns how many failures there have been in a row.
    pub(super) fn failed(&self, config: &config::Upstream) -> u16 {
        let mut state = self.0.lock();
        state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
        if state.failures_in_a_row >= config.max_fails.get() {
            state.out_until = Some(Instant::now() + *config.fail_timeout);
        }
        state.failures_in_a_row
    }

    pub(super) fn begin_check(&self) {
        self.0.lock().is_silent = true;
    }

    /// Notes a health check's result, and says whether the one before had failed.
    pub(super) fn checked(&self, passes: bool, timed_out: bool) -> bool {
        let mut state = self.0.lock();
        state.has_passed_check |= passes;
        state.is_hung = timed_out && state.has_passed_check && state.is_silent;
        std::mem::replace(&mut state.fails_check, !passes)
    }
}
