//! The Wasm host: runs one plugin on one request or answer, within its limits and grants.

mod answer;
mod cache;
mod clock;
mod engine;
mod host;
mod http;
mod instance;
mod state;
mod storage;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use config::{Mode, Named, OnError};
use parking_lot::Mutex;
use proxy::problem::Problem;
use proxy::request::Request;
use proxy::upstream::Upstream;
use store::{Reservation, Store};
use telemetry::PluginMeter;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

pub use self::answer::{AnswerEdit, Asked};
pub use self::engine::{Code, Engine};
pub use self::instance::Fault;
use self::instance::Instance;
use self::state::Invocation;
pub use self::verdict::{Edit, Entity, Verdict};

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
    });

    pub(crate) mod answering {
        wasmtime::component::bindgen!({ path: "wit", world: "answering", exports: { default: async } });
    }
}

pub struct Plugin {
    pub grants: Arc<Grants>,
    pub code: Arc<Code>,
    /// The table's `config`, as JSON.
    settings: String,
    places: Semaphore,
    /// With `instance = "reused"`, those that are between requests.
    idle: Mutex<Vec<Instance>>,
    meter: PluginMeter,
}

/// What a plugin's table gives to each of its instances.
pub struct Grants {
    pub name: String,
    pub config: config::Plugin,
    upstreams: Named<Arc<Upstream>>,
    usage: Arc<storage::Usage>,
    /// Instances that run for long queue here, so that together they crowd others no more than one.
    turn: tokio::sync::Mutex<()>,
}

/// Where a check takes place.
pub struct Context<'a> {
    pub route: &'a str,
    pub entity: Option<&'a Entity>,
    pub store: &'a Store,
    /// What the request's plugins have reserved so far.
    pub reservations: &'a mut Vec<Reservation>,
}

pub struct Report<T = Verdict> {
    pub result: Result<T, Fault>,
    logs: Vec<(host::Level, String)>,
    pub time: Duration,
    /// The size of the instance's memory at the end.
    pub memory: usize,
}

impl Plugin {
    /// Has the plugin check its own `config`.
    pub async fn new(
        name: &str,
        config: &config::Plugin,
        code: Arc<Code>,
        upstreams: &Named<Arc<Upstream>>,
    ) -> anyhow::Result<Self> {
        let mut upstreams = upstreams.clone();
        upstreams.retain(|name, _| config.upstreams.contains(name));
        let grants = Arc::new(Grants {
            name: name.into(),
            config: config.clone(),
            upstreams,
            usage: code.engine.usage_of(name),
            turn: tokio::sync::Mutex::default(),
        });
        let settings = serde_json::to_string(&config.config)?;
        Instance::new(&code, &grants).configure(&code, &settings).await?;
        Ok(Self {
            grants,
            code,
            settings,
            places: Semaphore::new(config.max_instances.get().into()),
            idle: Mutex::default(),
            meter: PluginMeter::new(name),
        })
    }

    /// Runs the check, and changes or refuses the request as the verdict and the table say.
    pub async fn check(
        &self,
        request: &mut Request,
        context: &mut Context<'_>,
    ) -> Result<(), Problem> {
        let Grants { name, config, .. } = &*self.grants;
        let problem = match self.run(request, context).await.logged(self, request.id()) {
            Some(Verdict::Allow(_)) if config.mode == Mode::Shadow => return Ok(()),
            Some(Verdict::Allow(edits)) => return verdict::apply(edits, request),
            Some(Verdict::Deny(denial)) => Problem::Denied(Box::new(denial)),
            None if config.on_error == OnError::Allow => return Ok(()),
            None => Problem::PluginFailed,
        };
        if config.mode == Mode::Shadow {
            request.spare(context.route, name, &problem);
            return Ok(());
        }
        Err(problem)
    }

    /// Runs the check, and only reports how it went.
    pub async fn run(&self, request: &Request, context: &mut Context<'_>) -> Report {
        let invocation = Invocation {
            store: Some(context.store.clone()),
            request_id: Some(request.id.clone()),
            reservations: std::mem::take(context.reservations),
            ..Invocation::default()
        };
        let (route, entity) = (context.route, context.entity);
        let check = async |instance: &mut Instance| {
            let input = verdict::describe(request, route, entity);
            let verdict = instance.check(&self.code, &input, &self.settings).await?;
            verdict::vet(verdict, self.grants.config.stage).map_err(Fault::new)
        };
        let report;
        (report, *context.reservations) = self.invoke(invocation, check).await;
        report
    }

    /// Makes one call within the table's limits. It gives the invocation's reservations back too.
    async fn invoke<T>(
        &self,
        invocation: Invocation,
        call: impl AsyncFnOnce(&mut Instance) -> Result<T, Fault>,
    ) -> (Report<T>, Vec<Reservation>) {
        let (config, started) = (&self.grants.config, Instant::now());
        let deadline = started + *config.timeout;
        let Ok(_place) = timeout_at(deadline, self.places.acquire()).await else {
            let busy = format!("all {} of its `max_instances` stayed busy", config.max_instances);
            let (result, time) = (Err(Fault::new(busy)), *config.timeout);
            return (Report { result, logs: Vec::new(), time, memory: 0 }, invocation.reservations);
        };
        let reused = self.idle.lock().pop();
        let mut instance = reused.unwrap_or_else(|| Instance::new(&self.code, &self.grants));
        *instance.invocation() = invocation;
        let over_time =
            |_| Fault::new(format!("it ran past its `timeout` of {:?}", *config.timeout));
        let result = timeout_at(deadline, call(&mut instance)).await.map_err(over_time).flatten();
        let Invocation { reservations, logs, .. } = std::mem::take(instance.invocation());
        let memory = instance.memory();
        if config.instance == config::Instance::Reused && result.is_ok() && !instance.has_grown() {
            self.idle.lock().push(instance);
        }
        (Report { result, logs, time: started.elapsed(), memory }, reservations)
    }

    fn log_failure(&self, fault: Fault, request_id: &str) {
        self.meter.failures.inc();
        let (plugin, error, frames) = (&self.grants.name, fault.message, fault.frames.join(" < "));
        tracing::error!(plugin, request_id, error, frames, "plugin failed");
    }
}

impl<T> Report<T> {
    pub fn logs(&self) -> impl Iterator<Item = &str> {
        self.logs.iter().map(|(_, text)| text.as_str())
    }

    /// Its result, once the log and the metrics have had the rest. `None` if it failed.
    fn logged(self, plugin: &Plugin, request_id: &str) -> Option<T> {
        plugin.meter.seconds.observe(self.time.as_secs_f64());
        for (level, text) in &self.logs {
            host::emit(*level, &plugin.grants.name, request_id, text);
        }
        self.result.map_err(|fault| plugin.log_failure(fault, request_id)).ok()
    }
}
