//! Native plugins: components for the contract in `wit/`. Its generated types stay in this module.

mod host;
mod http;
mod instance;
mod messages;
mod state;
mod storage;

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context as _, bail, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use proxy::request::Request;
use proxy::turns::let_others_go;
use store::{Reservation, Store};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use self::instance::Instance;
use self::state::Invocation;
pub(super) use self::state::State;
pub(super) use self::storage::Usage;
use self::wit::answering::AnsweringIndices;
use crate::limits::by;
use crate::{AnswerEdit, Asked, Context, Fault, Grants, Report};

mod wit {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "plugin",
        imports: {
            "ordergate:plugin/storage": async,
            "ordergate:plugin/http": async,
            "ordergate:plugin/host.random": trappable,
        },
        exports: { default: async },
        ownership: Borrowing { duplicate_if_necessary: true },
    });

    pub(crate) mod answering {
        wasmtime::component::bindgen!({ path: "wit", world: "answering", exports: { default: async } });
    }
}

const CONTRACT: &str = "ordergate:plugin/guest@";
const ANSWERS: &str = "ordergate:plugin/answers@";
const STORAGE: &str = "ordergate:plugin/storage@";
const HTTP: &str = "ordergate:plugin/http@";
const UNSERVED: &str = "has an import that this gateway doesn't serve (it serves 1.0.0 to 1.1.0 of \
                        the plugin contract, and WASI 0.2)";

pub(super) struct Code {
    pre: InstancePre<State>,
    checking: wit::PluginIndices,
    /// If it exports `answers`.
    answering: Option<AnsweringIndices>,
    uses_storage: bool,
    uses_http: bool,
}

pub(super) struct Native {
    grants: Arc<Grants>,
    code: Arc<Code>,
    usage: Arc<Usage>,
    /// The table's `config`, as JSON.
    settings: String,
    places: Semaphore,
    /// With `instance = "reused"`, those that are between requests.
    idle: Mutex<Vec<Instance>>,
}

impl Code {
    pub(super) fn linker(engine: &wasmtime::Engine) -> anyhow::Result<Linker<State>> {
        let mut linker = Linker::new(engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wit::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        Ok(linker)
    }

    /// Wraps the core module that cargo builds.
    pub(super) fn wrap(module: &[u8]) -> anyhow::Result<Vec<u8>> {
        let wrap =
            || wit_component::ComponentEncoder::default().validate(true).module(module)?.encode();
        wrap().map_err(|error| match format!("{error:#}").contains("failed to resolve import") {
            true => error.context(UNSERVED),
            false => error.context("is not built with the SDK, and is no Proxy-Wasm filter"),
        })
    }

    pub(super) fn link(component: &Component, linker: &Linker<State>) -> anyhow::Result<Self> {
        let kind = component.component_type();
        let exports = || kind.exports(linker.engine()).map(|(name, _)| name);
        match exports().find_map(|name| name.strip_prefix(CONTRACT)) {
            Some(version) => ensure!(
                version.starts_with("1."),
                "is built for version {version} of the plugin contract, and this gateway serves \
                 1.0.0 to 1.1.0; build it again with the matching SDK"
            ),
            None => bail!("is not an ordergate plugin: it doesn't export `{CONTRACT}1.0.0`"),
        }
        let pre =
            linker.instantiate_pre(component).map_err(anyhow::Error::from).context(UNSERVED)?;
        let broken =
            |error| anyhow::Error::from(error).context("doesn't keep to the plugin contract");
        let checking = wit::PluginIndices::new(&pre).map_err(broken)?;
        let sees_answers = exports().any(|name| name.starts_with(ANSWERS));
        let answering =
            sees_answers.then(|| AnsweringIndices::new(&pre)).transpose().map_err(broken)?;
        let imports =
            |start| kind.imports(linker.engine()).any(|(name, _)| name.starts_with(start));
        // The interpreters of JavaScript and Python come with WASI, and import the whole contract.
        let uses = |interface| imports(interface) && !imports("wasi:");
        Ok(Self { pre, checking, answering, uses_storage: uses(STORAGE), uses_http: uses(HTTP) })
    }

    pub(super) fn missing_grants(&self, table: &config::Plugin) -> Vec<&'static str> {
        let storage = (self.uses_storage && !table.storage)
            .then_some("it uses storage, which will fail; add `storage = true`");
        let http = (self.uses_http && table.upstreams.is_empty()).then_some(
            "it makes HTTP calls, which will fail; list whom it may call in `upstreams`",
        );
        storage.into_iter().chain(http).collect()
    }
}

impl Native {
    pub(super) async fn new(code: &Arc<Code>, grants: &Arc<Grants>) -> anyhow::Result<Self> {
        let config::Plugin { config, vm_config, root_id, buffer, .. } = &grants.config;
        ensure!(
            vm_config.is_none() && root_id.is_empty() && *buffer,
            "`vm_config`, `root_id` and `buffer` are for Proxy-Wasm filters, and this is not one"
        );
        let settings = match config {
            None => "{}".into(),
            Some(config::Settings::Table(json)) => json.clone(),
            Some(config::Settings::Text(_)) => {
                bail!("its `config` must be a table; only a Proxy-Wasm filter takes a string")
            }
        };
        let usage = grants.engine.lasting(&grants.name).usage.clone();
        Instance::new(grants, &usage).configure(code, &settings).await?;
        let places = Semaphore::new(grants.max_instances.into());
        let (grants, code) = (grants.clone(), code.clone());
        Ok(Self { grants, code, usage, settings, places, idle: Mutex::default() })
    }

    pub(super) fn sees_answers(&self) -> bool {
        self.code.answering.is_some()
    }

    pub(super) async fn check(&self, request: &Request, context: &mut Context<'_>) -> Report {
        let invocation = Invocation {
            store: Some(context.store.clone()),
            request_id: Some(request.id.clone()),
            reservations: std::mem::take(context.reservations),
            reserved_earlier: context.reserved_earlier.to_vec(),
            ..Invocation::default()
        };
        let (route, entity) = (context.route, context.entity);
        let check = async |instance: &mut Instance| {
            let prepared = messages::Prepared::of(request);
            let input = prepared.request(route, entity);
            let verdict = instance.check(&self.code, input, &self.settings).await?;
            messages::verdict(verdict, self.grants.config.stage).map_err(Fault::new)
        };
        let report;
        (report, *context.reservations) = self.invoke(invocation, check).await;
        let_others_go().await;
        report
    }

    pub(super) async fn see(
        &self,
        asked: &Asked,
        shown: ::http::Response<Option<Bytes>>,
        store: &Store,
    ) -> Report<Vec<AnswerEdit>> {
        let invocation = Invocation {
            store: Some(store.clone()),
            request_id: asked.id.parse().ok(),
            is_for_answer: true,
            ..Invocation::default()
        };
        let input = messages::answer(asked, shown);
        let call = async |instance: &mut Instance| {
            let changes = instance.answer(&self.code, &input, &self.settings).await?;
            messages::answer_edits(changes).map_err(Fault::new)
        };
        self.invoke(invocation, call).await.0
    }

    /// Makes one call within the table's limits. It gives the invocation's reservations back too.
    async fn invoke<T>(
        &self,
        invocation: Invocation,
        call: impl AsyncFnOnce(&mut Instance) -> Result<T, Fault>,
    ) -> (Report<T>, Vec<Reservation>) {
        // A call takes much code, which is best run for many requests in a row with nothing between.
        let_others_go().await;
        let (config, started) = (&self.grants.config, Instant::now());
        let deadline = started + *config.timeout;
        let Some(_place) = by(deadline, pin!(self.places.acquire())).await else {
            let busy = Report::of(Err(Fault::all_busy(&self.grants)));
            return (Report { time: *config.timeout, ..busy }, invocation.reservations);
        };
        let reused = self.idle.lock().pop();
        let mut instance = reused.unwrap_or_else(|| Instance::new(&self.grants, &self.usage));
        instance.state().invocation = invocation;
        let result = by(deadline, pin!(call(&mut instance))).await;
        let result = result.unwrap_or_else(|| Err(Fault::over_time(&self.grants)));
        let State { invocation, memory, .. } = instance.state();
        let (Invocation { reservations, log, .. }, size) =
            (std::mem::take(invocation), memory.size);
        let is_reused = config.instance == Some(config::Instance::Reused);
        if is_reused && result.is_ok() && !memory.has_grown() {
            self.idle.lock().push(instance);
        }
        (Report { result, log, time: started.elapsed(), memory: size }, reservations)
    }
}
