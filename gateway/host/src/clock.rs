//! The clock that makes running guests yield. It ticks only while there are any.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

/// How long a guest runs before others get a turn. Each tick costs two context switches, so the
/// short one is used only for a while after a guest has been seen to run long.
const TICK: Duration = Duration::from_millis(8);
const SHORT_TICK: Duration = Duration::from_millis(1);
const SHORT_TICKS: usize = 1000;

#[derive(Default)]
pub(super) struct Clock {
    running: AtomicUsize,
    short_ticks_left: AtomicUsize,
    ticker: OnceLock<Thread>,
}

/// Keeps the clock ticking.
pub(super) struct Running<'a>(&'a AtomicUsize);

impl Clock {
    pub(super) fn start(self: &Arc<Self>, engine: wasmtime::Engine) -> io::Result<()> {
        let clock = self.clone();
        let ticker = thread::Builder::new().name("epochs".into()).spawn(move || {
            loop {
                // A wake-up always earns a tick, although its guest may have finished: otherwise
                // every quick check would have to wake this thread again.
                if clock.running.load(SeqCst) == 0 {
                    thread::park();
                }
                let hurry =
                    clock.short_ticks_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
                thread::sleep(if hurry.is_ok() { SHORT_TICK } else { TICK });
                engine.increment_epoch();
            }
        })?;
        self.ticker.get_or_init(|| ticker.thread().clone());
        Ok(())
    }

    pub(super) fn run(&self) -> Running<'_> {
        if self.running.fetch_add(1, SeqCst) == 0 {
            self.ticker.get().into_iter().for_each(Thread::unpark);
        }
        Running(&self.running)
    }

    /// Notes that a guest has run for `slice` without a break.
    pub(super) fn saw(&self, slice: Duration) {
        if slice > SHORT_TICK / 2 {
            self.short_ticks_left.store(SHORT_TICKS, SeqCst);
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
