//! WASI preview 1 with no files, sockets or environment: a log, clocks and random bytes.

use std::sync::LazyLock;
use std::time::{Instant, UNIX_EPOCH};

use wasmtime::{Linker, Result};

use super::guest::{Span, open};
use super::state::State;
use crate::log::{Level, MAX_LINE};

pub(super) const MODULE: &str = "wasi_snapshot_preview1";

const SUCCESS: i32 = 0;
const BAD_FILE: i32 = 8;
const INVALID: i32 = 28;
const NOT_SERVED: i32 = 52;
const NOT_SUPPORTED: i32 = 58;

/// A host function can't be interrupted, so each does a bounded amount of work.
const MAX_RANDOM: u32 = 1 << 16;
const MAX_ENTRIES: u32 = 1024;

type Caller<'a> = wasmtime::Caller<'a, State>;

/// Ends the call that it was made in.
#[derive(Debug, thiserror::Error)]
#[error("it exited with status {0}")]
pub(super) struct Exit(pub u32);

pub(super) fn add(linker: &mut Linker<State>) -> Result<()> {
    for (sizes, entries) in [("args_sizes_get", "args_get"), ("environ_sizes_get", "environ_get")] {
        linker.func_wrap(MODULE, sizes, |mut caller: Caller, count: u32, size: u32| {
            let (mut memory, _) = open(&mut caller)?;
            memory.write(count, [0; 4]).and(memory.write(size, [0; 4])).map(|()| SUCCESS)
        })?;
        linker.func_wrap(MODULE, entries, |_: u32, _: u32| SUCCESS)?;
    }
    linker
        .func_wrap(MODULE, "clock_time_get", clock)?
        .func_wrap(MODULE, "random_get", random)?
        .func_wrap(MODULE, "fd_write", write)?
        .func_wrap(MODULE, "poll_oneoff", poll)?
        .func_wrap(MODULE, "sched_yield", || SUCCESS)?
        .func_wrap(MODULE, "proc_exit", |status: u32| -> Result<()> { Err(Exit(status).into()) })
        .map(drop)
}

/// What every other function answers.
pub(super) fn refusal(function: &str) -> i32 {
    let takes_file = ["fd_", "path_", "sock_"].iter().any(|start| function.starts_with(start));
    if takes_file { BAD_FILE } else { NOT_SERVED }
}

/// In nanoseconds.
pub(super) fn time_of_day() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

fn clock(mut caller: Caller, clock: u32, _precision: u64, out: u32) -> Result<i32> {
    static START: LazyLock<(u64, Instant)> = LazyLock::new(|| (time_of_day(), Instant::now()));
    let time = match clock {
        0 => time_of_day(),
        // Go's runtime gives up on a monotonic clock that reads zero.
        1 => START.0 + START.1.elapsed().as_nanos() as u64,
        _ => return Ok(NOT_SUPPORTED),
    };
    open(&mut caller)?.0.write(out, time.to_le_bytes()).map(|()| SUCCESS)
}

fn random(mut caller: Caller, start: u32, length: u32) -> Result<i32> {
    if length > MAX_RANDOM {
        return Ok(INVALID);
    }
    rand::fill(open(&mut caller)?.0.slice(Span(start, length))?);
    Ok(SUCCESS)
}

/// Standard output and error go to the log, a line at a time.
fn write(mut caller: Caller, file: u32, pieces: u32, count: u32, out: u32) -> Result<i32> {
    let level = match file {
        1 => Level::Info,
        2 => Level::Error,
        _ => return Ok(BAD_FILE),
    };
    let (mut memory, State { line, log, .. }) = open(&mut caller)?;
    let mut written = 0;
    for at in (0..count.min(MAX_ENTRIES)).map(|index| pieces.saturating_add(index * 8)) {
        let (start, length) = (memory.number(at)?, memory.number(at.saturating_add(4))?);
        // A short write is allowed, and the guest goes on with the rest.
        let piece = memory.read(Span(start, length.min(MAX_RANDOM - written)))?;
        written += piece.len() as u32;
        for byte in piece {
            match byte {
                b'\n' => log.push(level, &String::from_utf8_lossy(&std::mem::take(line))),
                _ if line.len() < MAX_LINE => line.push(*byte),
                _ => {}
            }
        }
    }
    memory.write(out, written.to_le_bytes()).map(|()| SUCCESS)
}

/// Every wait ends at once, so a filter that sleeps spends its `cpu`.
fn poll(mut caller: Caller, waits: u32, events: u32, count: u32, out: u32) -> Result<i32> {
    const WAIT: u32 = 48;
    const EVENT: u32 = 32;
    if count > MAX_ENTRIES {
        return Ok(INVALID);
    }
    let (mut memory, _) = open(&mut caller)?;
    for index in 0..count {
        // A wait has the guest's own 8 bytes, and then its kind. Kind 0 is a clock.
        let wait = memory.read(Span(waits.saturating_add(index * WAIT), WAIT))?;
        let mut event = [0; EVENT as usize];
        event[..8].copy_from_slice(&wait[..8]);
        (event[8], event[10]) = (if wait[8] == 0 { SUCCESS } else { BAD_FILE } as u8, wait[8]);
        memory.write(events.saturating_add(index * EVENT), event)?;
    }
    memory.write(out, count.to_le_bytes()).map(|()| SUCCESS)
}
