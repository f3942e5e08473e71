//! Work that no request waits for. It runs in threads of a lower priority, so that on a busy core it
//! slows requests a little for a while, and not by half.

use std::io;
use std::thread::{self, JoinHandle};

/// Against one busy thread, this still gets a quarter of a core.
const NICENESS: i32 = 5;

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
    start(work)?.join().map_err(|_| io::Error::other("a thread of the store has panicked"))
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
