//! One instance of a plugin, and the limits on its memory and processor time.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytesize::ByteSize;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::host::Level;
use super::wit::ordergate::plugin::types::{self, Request, Verdict};
use super::{Code, Grants, Reservation, wit};
use crate::boxed::boxed;
use crate::config::without_value;
use crate::store::Store;

pub(super) struct Instance {
    store: wasmtime::Store<State>,
    /// `None` until its first call.
    guest: Option<wit::Plugin>,
    /// The memory after its first check.
    settled_size: Option<usize>,
}

/// What the host's functions see.
pub(super) struct State {
    pub grants: Arc<Grants>,
    pub visit: Visit,
    memory: usize,
    /// Made on first use: the SDK's plugins have none.
    wasi: Option<Box<(WasiCtx, ResourceTable)>>,
}

/// The part of the state that belongs to one request.
#[derive(Default)]
pub(super) struct Visit {
    /// `None` while the plugin checks its config.
    pub store: Option<Store>,
    pub request_id: Option<http::HeaderValue>,
    pub reservations: Vec<Reservation>,
    pub logs: Vec<(Level, String)>,
    pub panic: Option<String>,
}

impl Instance {
    pub(super) fn new(code: &Code, grants: &Arc<Grants>) -> Self {
        let state =
            State { grants: grants.clone(), visit: Visit::default(), memory: 0, wasi: None };
        let mut store = wasmtime::Store::new(&code.engine.wasm, state);
        store.limiter(|state| state);
        store.epoch_deadline_callback(|store| {
            let grants = store.data().grants.clone();
            let take_turn = async move {
                let _turn = grants.turn.lock().await;
                // Unlike a plain wake-up, this lets the runtime look at its sockets first.
                tokio::task::yield_now().await;
            };
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(take_turn)))
        });
        Self { store, guest: None, settled_size: None }
    }

    pub(super) async fn configure(mut self, code: &Code, settings: &str) -> anyhow::Result<()> {
        // A busy machine or a cold interpreter must not fail a load.
        const TIME: Duration = Duration::from_secs(5);
        self.store.set_epoch_deadline(1);
        let verdict = {
            let call = pin!(async {
                let guest = code.pre.instantiate_async(&mut self.store).await?;
                guest.ordergate_plugin_guest().call_configure(&mut self.store, settings).await
            });
            tokio::time::timeout(TIME * 4, metered(code, TIME, call)).await
        };
        let verdict = verdict.context("it never finished checking its config")?;
        let verdict = verdict.map_err(|error| self.with_panic(error));
        verdict
            .context("it failed at its start")?
            .map_err(|why| anyhow!("its config: {}", without_value(&why)))
    }

    pub(super) async fn check(
        &mut self,
        code: &Code,
        request: &Request,
        settings: &str,
    ) -> Result<Verdict, Failure> {
        let cpu = *self.store.data().grants.config.cpu;
        let Self { store, guest, .. } = self;
        store.set_epoch_deadline(1);
        let verdict = {
            let call = pin!(async {
                let guest = match guest {
                    Some(guest) => guest,
                    None => guest.insert(boxed(|| code.pre.instantiate_async(&mut *store)).await?),
                };
                guest.ordergate_plugin_guest().call_check(store, request, settings).await
            });
            metered(code, cpu, call).await
        };
        let verdict = verdict.map_err(|error| self.with_panic(error))?;
        verdict.map_err(|error| Failure::new(super::host::cut(error)))
    }

    pub(super) fn visit(&mut self) -> &mut Visit {
        &mut self.store.data_mut().visit
    }

    pub(super) fn memory(&self) -> usize {
        self.store.data().memory
    }

    /// Whether it has used half the room that its first check left, so that a leak is ended before
    /// it fails a request.
    pub(super) fn has_grown(&mut self) -> bool {
        let (memory, limit) = (self.memory(), *self.store.data().grants.config.memory);
        memory > self.settled_size.get_or_insert(memory).midpoint(limit)
    }

    /// A panic says more than the trap that it ends in.
    fn with_panic(&mut self, failure: Failure) -> Failure {
        Failure { message: self.visit().panic.take().unwrap_or(failure.message), ..failure }
    }
}

/// Why a plugin gave no verdict.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub message: String,
    /// The guest's functions, innermost first.
    pub frames: Vec<String>,
}

impl Failure {
    pub(super) fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), frames: Vec::new() }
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

/// Stops the call once it has used `cpu`. Guests yield at every tick, and time spent waiting or
/// descheduled doesn't count. Nor does the first slice, so that a quick check reads no clock.
async fn metered<T>(
    code: &Code,
    cpu: Duration,
    mut call: Pin<&mut impl Future<Output = wasmtime::Result<T>>>,
) -> Result<T, Failure> {
    let thread_time =
        || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let _running = code.engine.run();
    let mut used = None;
    std::future::poll_fn(|cx| {
        let before = used.map(|_| thread_time());
        if let Poll::Ready(result) = call.as_mut().poll(cx) {
            return Poll::Ready(result.map_err(Failure::of_trap));
        }
        let used = used.get_or_insert(Duration::ZERO);
        let slice = before.map(|before| thread_time().saturating_sub(before)).unwrap_or_default();
        code.engine.saw(slice);
        *used += slice;
        if *used < cpu {
            Poll::Pending
        } else {
            Poll::Ready(Err(Failure::new(format!("it used up its `cpu` of {cpu:?}"))))
        }
    })
    .await
}

impl types::Host for State {}

impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let (wanted, limit) = (self.memory.saturating_add(to - from), *self.grants.config.memory);
        if wanted > limit {
            wasmtime::bail!("it wanted more than its `memory` of {}", ByteSize(limit as u64));
        }
        self.memory = wanted;
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // The pool bounds tables.
        Ok(true)
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = &mut **self.wasi.get_or_insert_with(|| {
            let mut table = ResourceTable::new();
            table.set_max_capacity(1024);
            let mut ctx = WasiCtx::builder();
            ctx.allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(1 << 16);
            Box::new((ctx.build(), table))
        });
        WasiCtxView { ctx, table }
    }
}
