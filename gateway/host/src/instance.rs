//! One instance of a plugin, and the limits on its memory and processor time.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, anyhow};
use config::without_value;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::{UpdateDeadline, WasmBacktrace};

use super::state::{Invocation, State};
use super::wit::answering::Answering;
use super::wit::answering::exports::ordergate::plugin::answers::{AnswerChange, BackendAnswer};
use super::wit::ordergate::plugin::types::{Request, Verdict};
use super::{Code, Grants, wit};

pub(super) struct Instance {
    store: wasmtime::Store<State>,
    /// `None` until its first call.
    guest: Option<Guest>,
    /// The memory after its first check.
    settled_size: Option<usize>,
}

/// An instance's exports.
struct Guest {
    checking: wit::Plugin,
    answering: Option<Answering>,
}

impl Guest {
    async fn start(code: &Code, store: &mut wasmtime::Store<State>) -> wasmtime::Result<Self> {
        let instance = code.pre.instantiate_async(&mut *store).await?;
        let answering =
            code.answering.as_ref().map(|it| it.load(&mut *store, &instance)).transpose()?;
        Ok(Self { checking: code.checking.load(store, &instance)?, answering })
    }
}

impl Instance {
    pub(super) fn new(code: &Code, grants: &Arc<Grants>) -> Self {
        let state = State::new(grants.clone());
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
                let guest = Guest::start(code, &mut self.store).await?;
                guest
                    .checking
                    .ordergate_plugin_guest()
                    .call_configure(&mut self.store, settings)
                    .await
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
    ) -> Result<Verdict, Fault> {
        let check = async |guest: &Guest, store: &mut wasmtime::Store<State>| {
            guest.checking.ordergate_plugin_guest().call_check(store, request, settings).await
        };
        self.call(code, check).await
    }

    pub(super) async fn answer(
        &mut self,
        code: &Code,
        answer: &BackendAnswer,
        settings: &str,
    ) -> Result<Vec<AnswerChange>, Fault> {
        let see = async |guest: &Guest, store: &mut wasmtime::Store<State>| match &guest.answering {
            Some(it) => it.ordergate_plugin_answers().call_answer(store, answer, settings).await,
            None => Ok(Ok(Vec::new())),
        };
        self.call(code, see).await
    }

    async fn call<T>(
        &mut self,
        code: &Code,
        export: impl AsyncFnOnce(
            &Guest,
            &mut wasmtime::Store<State>,
        ) -> wasmtime::Result<Result<T, String>>,
    ) -> Result<T, Fault> {
        let cpu = *self.store.data().grants.config.cpu;
        let Self { store, guest, .. } = self;
        store.set_epoch_deadline(1);
        let verdict = {
            let call = pin!(async {
                let guest = match guest {
                    Some(guest) => guest,
                    None => guest.insert(Box::pin(Guest::start(code, store)).await?),
                };
                export(guest, store).await
            });
            metered(code, cpu, call).await
        };
        let verdict = verdict.map_err(|error| self.with_panic(error))?;
        verdict.map_err(|error| Fault::new(super::host::cut(error)))
    }

    pub(super) fn invocation(&mut self) -> &mut Invocation {
        &mut self.store.data_mut().invocation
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
    fn with_panic(&mut self, fault: Fault) -> Fault {
        Fault { message: self.invocation().panic.take().unwrap_or(fault.message), ..fault }
    }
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
) -> Result<T, Fault> {
    let thread_time =
        || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let _running = code.engine.clock.run();
    let mut used = None;
    std::future::poll_fn(|cx| {
        let before = used.map(|_| thread_time());
        if let Poll::Ready(result) = call.as_mut().poll(cx) {
            return Poll::Ready(result.map_err(Fault::of_trap));
        }
        let used = used.get_or_insert(Duration::ZERO);
        let slice = before.map(|before| thread_time().saturating_sub(before)).unwrap_or_default();
        code.engine.clock.saw(slice);
        *used += slice;
        if *used < cpu {
            Poll::Pending
        } else {
            Poll::Ready(Err(Fault::new(format!("it used up its `cpu` of {cpu:?}"))))
        }
    })
    .await
}
