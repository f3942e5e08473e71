//! The limits on an instance's memory and processor time, and the faults that end one.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytesize::ByteSize;
use rustix::time::{ClockId, clock_gettime};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};
use wasmtime::{ResourceLimiter, UpdateDeadline, WasmBacktrace};

use super::Grants;
use super::log::Log;

/// Processor time for checking a config. A busy machine or a cold interpreter must not fail a load.
pub(super) const TIME_TO_START: Duration = Duration::from_secs(5);

/// An instance's memory.
pub(super) struct Memory {
    pub size: usize,
    limit: usize,
    /// Its size after the first request.
    settled: Option<usize>,
}

impl Memory {
    pub(super) fn new(grants: &Grants) -> Self {
        Self { size: 0, limit: *grants.config.memory, settled: None }
    }

    /// Whether it has used half the room that its first request left, so that a leak is ended before
    /// it fails a request.
    pub(super) fn has_grown(&mut self) -> bool {
        self.size > self.settled.get_or_insert(self.size).midpoint(self.limit)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let wanted = self.size.saturating_add(to - from);
        if wanted > self.limit {
            wasmtime::bail!("it wanted more than its `memory` of {}", ByteSize(self.limit as u64));
        }
        self.size = wanted;
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // The pool bounds tables.
        Ok(true)
    }
}

/// A store whose guest yields at every tick of the clock, and grows only as its `Memory` allows.
pub(super) fn limited_store<T: AsMut<Memory> + Send>(
    state: T,
    grants: &Arc<Grants>,
) -> wasmtime::Store<T> {
    let (mut store, grants) = (wasmtime::Store::new(&grants.engine.wasm, state), grants.clone());
    store.limiter(|state| state.as_mut());
    store.epoch_deadline_callback(move |_| {
        let grants = grants.clone();
        let take_turn = async move {
            let _turn = grants.turn.lock().await;
            // Unlike a plain wake-up, this lets the runtime look at its sockets first.
            tokio::task::yield_now().await;
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(take_turn)))
    });
    store
}

/// Why a plugin gave no verdict.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    /// The guest's functions, innermost first.
    pub frames: Vec<String>,
}

impl Fault {
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), frames: Vec::new() }
    }

    pub(super) fn over_time(grants: &Grants) -> Self {
        Self::new(format!("it ran past its `timeout` of {:?}", *grants.config.timeout))
    }

    pub(super) fn all_busy(grants: &Grants) -> Self {
        Self::new(format!("all {} of its `max_instances` stayed busy", grants.max_instances))
    }

    pub(super) fn with_panic(self, log: &mut Log) -> Self {
        Self { message: log.panic.take().unwrap_or(self.message), ..self }
    }

    fn of_trap(error: wasmtime::Error) -> Self {
        let frames =
            error.downcast_ref::<WasmBacktrace>().into_iter().flat_map(WasmBacktrace::frames);
        let names = frames.filter_map(|frame| frame.func_name()).map(rustc_demangle::demangle);
        Self {
            frames: names.map(|name| format!("{name:#}")).collect(),
            ..Self::new(error.root_cause())
        }
    }
}

/// `None` if the deadline comes first. Unlike tokio's `timeout`, it makes no timer for work that never waits.
pub(super) async fn by<T>(deadline: Instant, work: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        // Work that uses up tokio's budget at every turn must not keep the timer from being heard.
        () = unconstrained(async { sleep_until(deadline).await }) => None,
    }
}

/// Stops the call once it has used `cpu`. Guests yield at every tick, and time spent waiting or
/// descheduled doesn't count. Nor does the first slice, so that a quick check reads no clock.
pub(super) async fn metered<T>(
    grants: &Grants,
    cpu: Duration,
    mut call: Pin<&mut impl Future<Output = wasmtime::Result<T>>>,
) -> Result<T, Fault> {
    let thread_time =
        || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let _running = grants.engine.clock.run();
    let mut used = None;
    std::future::poll_fn(|cx| {
        let before = used.map(|_| thread_time());
        if let Poll::Ready(result) = call.as_mut().poll(cx) {
            return Poll::Ready(result.map_err(Fault::of_trap));
        }
        let used = used.get_or_insert(Duration::ZERO);
        let slice = before.map(|before| thread_time().saturating_sub(before)).unwrap_or_default();
        grants.engine.clock.saw(slice);
        *used += slice;
        if *used < cpu {
            Poll::Pending
        } else {
            Poll::Ready(Err(Fault::new(format!("it used up its `cpu` of {cpu:?}"))))
        }
    })
    .await
}
