//! Work that no request waits for. It runs in threads of a lower priority, and in short pieces, so that on
//! a busy core it slows all requests a little, and none by much.

use std::cell::Cell;
use std::io;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lsm_tree::compaction::filter::{CompactionFilter, Context, Factory, ItemAccessor, Verdict};

/// Against one busy thread, this still gets a quarter of a core.
const NICENESS: i32 = 5;
/// Left alone, Linux lets a thread of any priority run for up to 4 ms at a time.
const PIECE: Duration = Duration::from_micros(400);
/// So many steps take far less than a piece, and far more than reading the clock.
const STEPS: u32 = 64;

/// Has lsm-tree's merges take breaks. It is a filter that keeps everything.
pub(super) struct Breaks;

thread_local! {
    static STEPS_TAKEN: Cell<u32> = const { Cell::new(0) };
    static PIECE_BEGAN: Cell<Instant> = Cell::new(Instant::now());
}

/// A chore calls this for each record or entry.
pub(super) fn step() {
    if STEPS_TAKEN.replace((STEPS_TAKEN.get() + 1) % STEPS) == 0 {
        end_piece_if_due();
    }
}

/// Lets whoever waits for the core have it.
pub(super) fn end_piece_if_due() {
    if PIECE_BEGAN.get().elapsed() >= PIECE {
        // A yield would give up the chore's share of the core too.
        thread::sleep(Duration::from_micros(1));
        PIECE_BEGAN.set(Instant::now());
    }
}

/// The threads that `work` starts have its priority too, as Linux hands that on.
pub(super) fn start<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name("chore".into()).spawn(|| {
        // Where this is forbidden, the work only competes as any other does.
        let _ = rustix::process::nice(NICENESS);
        work()
    })
}

/// The same, and waits for its end.
pub(super) fn finish<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    join(start(work)?)
}

pub(super) fn join<T>(thread: JoinHandle<T>) -> io::Result<T> {
    thread.join().map_err(|_| io::Error::other("a thread of the store has panicked"))
}

impl Factory for Breaks {
    fn name(&self) -> &str {
        "breaks"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(Self)
    }
}

impl CompactionFilter for Breaks {
    fn filter_item(&mut self, _: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        step();
        Ok(Verdict::Keep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chore_and_its_threads_yield_and_its_caller_does_not() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let before = niceness();
        let seen = finish(move || [niceness(), thread::spawn(niceness).join().unwrap()]).unwrap();
        assert_eq!((seen, niceness()), ([(before + NICENESS).min(19); 2], before));
    }
}
