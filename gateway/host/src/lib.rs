//! The Wasm host: runs one plugin's check on one request, within its limits and grants.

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

use config::{Mode, Named, OnError};
use parking_lot::Mutex;
use proxy::problem::Problem;
use proxy::request::Request;
use proxy::upstream::Upstream;
use store::{Reservation, Store};
use telemetry::{PluginMeter, shadow_refusal};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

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

pub struct Report {
    pub verdict: Result<Verdict, Fault>,
    logs: Vec<(host::Level, String)>,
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
        let started = Instant::now();
        let Report { verdict, logs, .. } = self.run(request, context).await;
        self.meter.seconds.observe(started.elapsed().as_secs_f64());
        logs.iter().for_each(|(level, text)| host::emit(*level, name, request.id(), text));
        let problem = match verdict {
            Ok(Verdict::Allow(_)) if config.mode == Mode::Shadow => return Ok(()),
            Ok(Verdict::Allow(edits)) => return verdict::apply(edits, request),
            Ok(Verdict::Deny(denial)) => Problem::Denied(Box::new(denial)),
            Err(fault) => {
                self.meter.failures.inc();
                let (error, frames) = (fault.message, fault.frames.join(" < "));
                tracing::error!(
                    plugin = name,
                    request_id = request.id(),
                    error,
                    frames,
                    "plugin failed"
                );
                if config.on_error == OnError::Allow {
                    return Ok(());
                }
                Problem::PluginFailed
            }
        };
        if config.mode == Mode::Shadow {
            shadow_refusal(context.route, name, problem.code(), request.id());
            return Ok(());
        }
        Err(problem)
    }

    /// Runs the check, and only reports how it went.
    pub async fn run(&self, request: &Request, context: &mut Context<'_>) -> Report {
        let config = &self.grants.config;
        let deadline = Instant::now() + *config.timeout;
        let Ok(_place) = timeout_at(deadline, self.places.acquire()).await else {
            let busy = Fault::new(format!(
                "all {} of its `max_instances` stayed busy",
                config.max_instances
            ));
            return Report { verdict: Err(busy), logs: Vec::new(), memory: 0 };
        };
        let reused = self.idle.lock().pop();
        let mut instance = reused.unwrap_or_else(|| Instance::new(&self.code, &self.grants));
        *instance.invocation() = Invocation {
            store: Some(context.store.clone()),
            request_id: Some(request.id.clone()),
            reservations: std::mem::take(context.reservations),
            ..Invocation::default()
        };
        let input = verdict::describe(request, context.route, context.entity);
        let verdict =
            timeout_at(deadline, instance.check(&self.code, &input, &self.settings)).await;
        let over_time =
            |_| Fault::new(format!("it ran past its `timeout` of {:?}", *config.timeout));
        let verdict = verdict.map_err(over_time).flatten();
        let Invocation { reservations, logs, .. } = std::mem::take(instance.invocation());
        *context.reservations = reservations;
        let memory = instance.memory();
        if config.instance == config::Instance::Reused && verdict.is_ok() && !instance.has_grown() {
            self.idle.lock().push(instance);
        }
        let vet = |verdict| verdict::vet(verdict, config.stage).map_err(Fault::new);
        Report { verdict: verdict.and_then(vet), logs, memory }
    }
}

impl Report {
    pub fn logs(&self) -> impl Iterator<Item = &str> {
        self.logs.iter().map(|(_, text)| text.as_str())
    }
}
