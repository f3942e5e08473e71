//! One instance of a filter, and the order of its callbacks.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use config::Settings;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use wasmtime::error::Context;
use wasmtime::{Result, Store, TypedFunc, WasmParams, WasmResults};

use super::Code;
use super::state::{ROOT, Side, State, Stream};
use super::wasi::Exit;
use crate::limits::{TIME_TO_START, limited_store, metered};
use crate::{Fault, Grants};

/// `None` if the filter doesn't export it.
type Callback<In, Out = ()> = Option<TypedFunc<In, Out>>;
/// It takes the context, a size, and whether the message ends there. It gives 0 to go on.
type MessageCallback = Callback<(u32, u32, u32), u32>;

pub(super) struct Instance {
    store: Store<State>,
    exports: Exports,
    last_id: u32,
    /// A callback has failed or was cut short, so nothing about it can be trusted.
    pub is_broken: bool,
}

#[derive(Default)]
struct Exports {
    create: Callback<(u32, u32)>,
    /// For the request and for the response.
    headers: [MessageCallback; 2],
    body: [MessageCallback; 2],
    call_reply: Callback<(u32, u32, u32, u32, u32)>,
    tick: Callback<u32>,
    done: Callback<u32, u32>,
    log: Callback<u32>,
    delete: Callback<u32>,
}

impl Instance {
    pub(super) async fn start(
        code: &Code,
        grants: &Arc<Grants>,
        replied: &Arc<Notify>,
    ) -> Result<Box<Self>, Fault> {
        let store = limited_store(State::new(grants, replied), grants);
        let exports = Exports::default();
        let mut instance = Box::new(Self { store, exports, last_id: ROOT, is_broken: false });
        match instance.metered(TIME_TO_START, async |it| it.configure(code).await).await {
            Ok(None) => Ok(instance),
            Ok(Some(setting)) => {
                let said: String = instance.state().log.lines().flat_map(|it| [": ", it]).collect();
                Err(Fault::new(format!("it rejected its `{setting}`{said}")))
            }
            Err(fault) => {
                Err(Fault { message: format!("it failed at its start: {fault}"), ..fault })
            }
        }
    }

    pub(super) fn state(&mut self) -> &mut State {
        self.store.data_mut()
    }

    /// Shows the filter one side of its stream, and returns once it has let that pass or answered.
    pub(super) async fn show(&mut self, side: Side) -> Result<(), Fault> {
        let cpu = *self.state().grants.config.cpu;
        self.metered(cpu, async |it| it.pass(side).await).await
    }

    /// Ends the stream, as the filter was last shown it.
    pub(super) async fn finish(&mut self) -> Result<(), Fault> {
        let cpu = *self.state().grants.config.cpu;
        self.metered(cpu, async |it| it.end_stream().await).await
    }

    /// Runs the tick that is due, and shows the replies that have come.
    pub(super) async fn do_chores(&mut self) -> Result<(), Fault> {
        let cpu = *self.state().grants.config.cpu;
        let chores = async |it: &mut Self| {
            for _ in 0..it.state().calls.arrived() {
                it.next_event().await?;
            }
            it.tick_if_due().await
        };
        self.metered(cpu, chores).await
    }

    /// The fault of one whose time is up.
    pub(super) fn give_up(&mut self) -> Fault {
        self.is_broken = true;
        let State { grants, stream, .. } = self.state();
        let fault = Fault::over_time(grants);
        match stream.paused {
            Some(_) => Fault::new(format!("{fault}: it paused, and has not resumed")),
            None => fault,
        }
    }

    async fn metered<T>(
        &mut self,
        cpu: Duration,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T, Fault> {
        let grants = self.state().grants.clone();
        self.store.set_epoch_deadline(1);
        let result = metered(&grants, cpu, pin!(work(self))).await;
        self.is_broken |= result.is_err();
        result.map_err(|fault| fault.with_panic(&mut self.state().log))
    }

    /// Gives the name of the setting that the filter has rejected, if any.
    async fn configure(&mut self, code: &Code) -> Result<Option<&'static str>> {
        let store = &mut self.store;
        let guest = code.0.instantiate_async(&mut *store).await?;
        let memory = guest.get_memory(&mut *store, "memory").context("it exports no memory")?;
        let allocate = export(guest, store, "proxy_on_memory_allocate")?;
        let allocate =
            allocate.map_or_else(|| export(guest, store, "malloc"), |it| Ok(Some(it)))?;
        let allocate =
            allocate.context("it exports neither `proxy_on_memory_allocate` nor `malloc`")?;
        store.data_mut().guest = Some((memory, Arc::new(allocate)));
        self.exports = Exports {
            create: export(guest, store, "proxy_on_context_create")?,
            headers: [
                export(guest, store, "proxy_on_request_headers")?,
                export(guest, store, "proxy_on_response_headers")?,
            ],
            body: [
                export(guest, store, "proxy_on_request_body")?,
                export(guest, store, "proxy_on_response_body")?,
            ],
            call_reply: export(guest, store, "proxy_on_http_call_response")?,
            tick: export(guest, store, "proxy_on_tick")?,
            done: export(guest, store, "proxy_on_done")?,
            log: export(guest, store, "proxy_on_log")?,
            delete: export(guest, store, "proxy_on_delete")?,
        };
        let initialize: Callback<()> = export(guest, store, "_initialize")?;
        if call(&initialize, store, ()).await?.is_some() {
            call::<_, u32>(&export(guest, store, "main")?, store, (0, 0)).await?;
        } else if let Err(error) = call::<_, ()>(&export(guest, store, "_start")?, store, ()).await
            && !matches!(error.downcast_ref(), Some(Exit(0)))
        {
            return Err(error);
        }
        call(&self.exports.create, store, (ROOT, 0)).await?;
        let config = &store.data().grants.clone().config;
        let steps = [
            ("proxy_on_vm_start", "vm_config", &config.vm_config),
            ("proxy_on_configure", "config", &config.config),
        ];
        for (callback, name, settings) in steps {
            let size = settings.as_ref().map_or("", Settings::text).len() as u32;
            if call(&export(guest, store, callback)?, store, (ROOT, size)).await? == Some(0_u32) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    async fn pass(&mut self, side: Side) -> Result<()> {
        if self.state().stream.id == 0 {
            self.last_id = self.last_id.checked_add(1).unwrap_or(ROOT + 1);
            self.state().stream.id = self.last_id;
            self.call(|it| &it.create, (self.last_id, ROOT)).await?;
        }
        let message = self.state().stream.message(side);
        let has_ended = message.body.as_ref().is_some_and(|body| body.is_empty());
        let count = message.count();
        self.step(side, |it| &it.headers[side as usize], count, has_ended).await?;
        let stream = &mut self.state().stream;
        match stream.message(side).body.as_ref().map(|body| body.len() as u32) {
            Some(size) if !has_ended && stream.reply.is_none() => {
                self.step(side, |it| &it.body[side as usize], size, true).await
            }
            _ => Ok(()),
        }
    }

    /// Calls back, and waits for as long as the filter has paused.
    async fn step(
        &mut self,
        side: Side,
        callback: impl Fn(&Exports) -> &MessageCallback,
        size: u32,
        has_ended: bool,
    ) -> Result<()> {
        // Before the call, since a filter may resume inside the very callback that pauses.
        self.state().stream.paused = Some(side);
        let id = self.state().stream.id;
        if self.call(callback, (id, size, has_ended.into())).await?.unwrap_or(0) == 0 {
            self.state().stream.paused = None;
        }
        self.wait_while(|stream| stream.paused.is_some() && stream.reply.is_none()).await
    }

    async fn end_stream(&mut self) -> Result<()> {
        let stream = &mut self.state().stream;
        let id = stream.id;
        if id != 0 {
            (stream.paused, stream.is_lingering) = (None, true);
            if self.call(|it| &it.done, id).await? == Some(0) {
                self.wait_while(|stream| stream.is_lingering).await?;
            }
            self.call(|it| &it.log, id).await?;
            self.call(|it| &it.delete, id).await?;
        }
        self.state().stream = Stream::default();
        Ok(())
    }

    async fn wait_while(&mut self, must_wait: impl Fn(&Stream) -> bool) -> Result<()> {
        while must_wait(&self.state().stream) {
            Box::pin(self.next_event()).await?;
        }
        Ok(())
    }

    /// Waits for a reply or a tick, and tells the filter.
    async fn next_event(&mut self) -> Result<()> {
        let state = self.state();
        let tick = state.next_tick();
        state.calls.send();
        tokio::select! {
            biased;
            Some((id, reply)) = state.calls.next_reply() => {
                let (count, size) = (reply.count(), reply.body.as_ref().map_or(0, |it| it.len()));
                state.calls.shown = reply;
                self.call(|it| &it.call_reply, (ROOT, id, count, size as u32, 0)).await?;
                self.state().calls.shown = Default::default();
                Ok(())
            }
            () = sleep_until(tick.unwrap_or_else(Instant::now)), if tick.is_some() => {
                self.tick_if_due().await
            }
        }
    }

    async fn tick_if_due(&mut self) -> Result<()> {
        let now = Instant::now();
        if let Some((period, next)) = self.state().timer.as_mut().filter(|(_, next)| *next <= now) {
            *next = now + *period;
            self.call(|it| &it.tick, ROOT).await?;
        }
        self.state().calls.send();
        Ok(())
    }

    /// Makes one callback, and sends the calls that the filter has made in it.
    async fn call<In: WasmParams + Sync, Out: WasmResults + Sync>(
        &mut self,
        callback: impl Fn(&Exports) -> &Callback<In, Out>,
        input: In,
    ) -> Result<Option<Out>> {
        // It stays so if this future is dropped.
        self.is_broken = true;
        let output = call(callback(&self.exports), &mut self.store, input).await?;
        self.is_broken = false;
        self.state().calls.send();
        Ok(output)
    }
}

fn export<In: WasmParams, Out: WasmResults>(
    guest: wasmtime::Instance,
    store: &mut Store<State>,
    name: &str,
) -> Result<Callback<In, Out>> {
    let typed = guest.get_func(&mut *store, name).map(|function| function.typed(&*store));
    typed.transpose().map_err(|_| wasmtime::format_err!("its `{name}` has the wrong signature"))
}

async fn call<In: WasmParams + Sync, Out: WasmResults + Sync>(
    callback: &Callback<In, Out>,
    store: &mut Store<State>,
    input: In,
) -> Result<Option<Out>> {
    match callback {
        Some(function) => function.call_async(store, input).await.map(Some),
        None => Ok(None),
    }
}
