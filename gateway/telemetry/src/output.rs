//! Standard output and error behind bounded buffers: a reader that stalls loses lines, not
//! requests.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::METRICS;

pub(super) static STDOUT: LazyLock<Output> = LazyLock::new(|| Output::start(&STDOUT, io::stdout()));
pub(super) static STDERR: LazyLock<Output> = LazyLock::new(|| Output::start(&STDERR, io::stderr()));

const CAPACITY: usize = 4 << 20;
/// Lines gather for this long, so that a busy gateway makes few system calls for them.
const GATHER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Output {
    state: Mutex<State>,
    filled: Condvar,
    written: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    writing: bool,
}

impl Output {
    fn start(this: &'static LazyLock<Self>, to: impl Write + Send + 'static) -> Self {
        std::thread::spawn(move || this.drain(to));
        Self::default()
    }

    pub(super) fn push(&self, line: &[u8]) {
        let mut state = self.state.lock();
        if state.lines.len() + line.len() > CAPACITY {
            METRICS.log_lines_dropped.inc();
            return;
        }
        state.lines.extend_from_slice(line);
        self.filled.notify_one();
    }

    pub(super) fn flush_within(&self, time: Duration) {
        let is_busy = |state: &mut State| state.writing || !state.lines.is_empty();
        self.written.wait_while_until(&mut self.state.lock(), is_busy, Instant::now() + time);
    }

    fn drain(&self, mut to: impl Write) {
        let mut batch = Vec::new();
        loop {
            let mut state = self.state.lock();
            self.filled.wait_while(&mut state, |state| state.lines.is_empty());
            std::mem::swap(&mut state.lines, &mut batch);
            state.writing = true;
            drop(state);
            // With the log itself broken there is nowhere to report it.
            let _ = to.write_all(&batch).and_then(|()| to.flush());
            batch.clear();
            self.state.lock().writing = false;
            self.written.notify_all();
            std::thread::sleep(GATHER);
        }
    }
}

impl Write for &Output {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
