//! One instance of a native plugin, and the calls of its exports.

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use config::without_value;

use super::state::State;
use super::wit::answering::Answering;
use super::wit::answering::exports::ordergate::plugin::answers::{AnswerChange, BackendAnswer};
use super::wit::ordergate::plugin::types::{Request, Verdict};
use super::{Code, Usage, wit};
use crate::limits::{TIME_TO_START, limited_store, metered};
use crate::{Fault, Grants, log};

pub(super) struct Instance {
    store: wasmtime::Store<State>,
    /// `None` until its first call.
    guest: Option<Guest>,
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
    pub(super) fn new(grants: &Arc<Grants>, usage: &Arc<Usage>) -> Self {
        Self { store: limited_store(State::new(grants, usage), grants), guest: None }
    }

    pub(super) async fn configure(mut self, code: &Code, settings: &str) -> anyhow::Result<()> {
        let grants = self.state().grants.clone();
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
            tokio::time::timeout(TIME_TO_START * 4, metered(&grants, TIME_TO_START, call)).await
        };
        let verdict = verdict.context("it never finished checking its config")?;
        let verdict = verdict.map_err(|error| error.with_panic(&mut self.state().invocation.log));
        verdict
            .context("it failed at its start")?
            .map_err(|why| anyhow!("its config: {}", without_value(&why)))
    }

    pub(super) async fn check(
        &mut self,
        code: &Code,
        request: Request<'_>,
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
        let grants = self.state().grants.clone();
        let Self { store, guest } = self;
        store.set_epoch_deadline(1);
        let verdict = {
            let call = pin!(async {
                let guest = match guest {
                    Some(guest) => guest,
                    None => guest.insert(Box::pin(Guest::start(code, store)).await?),
                };
                export(guest, store).await
            });
            metered(&grants, *grants.config.cpu, call).await
        };
        let verdict =
            verdict.map_err(|error| error.with_panic(&mut self.state().invocation.log))?;
        verdict.map_err(|error| Fault::new(log::cut(&error)))
    }

    pub(super) fn state(&mut self) -> &mut State {
        self.store.data_mut()
    }
}
