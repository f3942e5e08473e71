//! The Wasm host: runs one plugin on one request or answer, within its limits and grants.
//!
//! A plugin is native, built for our own contract, or it is a Proxy-Wasm filter.

mod answer;
mod cache;
mod clock;
mod engine;
mod filter;
mod grants;
mod limits;
mod log;
mod native;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use config::{Mode, Named, OnError};
use proxy::problem::Problem;
use proxy::request::{Answer, Request};
use proxy::upstream::Upstream;
use store::{Reservation, Store};
use telemetry::PluginMeter;

pub use self::answer::{AnswerEdit, Asked};
use self::engine::Compiled;
pub use self::engine::{Code, Engine};
use self::filter::Filter;
pub use self::filter::Visits;
pub use self::grants::Grants;
pub use self::limits::Fault;
use self::log::Log;
use self::native::Native;
pub use self::verdict::{Edit, Entity, Verdict};

pub struct Plugin {
    pub grants: Arc<Grants>,
    /// The engine compiles a file again only once nothing holds this.
    code: Arc<Code>,
    kind: Kind,
}

enum Kind {
    Native(Native),
    Filter(Arc<Filter>),
}

/// Where a check takes place.
pub struct Context<'a> {
    pub route: &'a str,
    pub entity: Option<&'a Entity>,
    pub store: &'a Store,
    /// What the request's plugins have reserved so far.
    pub reservations: &'a mut Vec<Reservation>,
    /// What its earlier tries still have, if it is a resend.
    pub reserved_earlier: &'a [Reservation],
    pub visits: &'a mut Visits,
}

pub struct Report<T = Verdict> {
    pub result: Result<T, Fault>,
    log: Log,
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
            max_instances: code.max_instances(config),
            upstreams,
            engine: code.engine.clone(),
            turn: tokio::sync::Mutex::default(),
            meter: PluginMeter::new(name),
        });
        let kind = match &code.compiled {
            Compiled::Native(code) => Kind::Native(Native::new(code, &grants).await?),
            Compiled::Filter(code) => Kind::Filter(Filter::new(code, &grants).await?),
        };
        Ok(Self { grants, code, kind })
    }

    /// Starts a filter's ticks and its calls of its own, once its config is the one that serves.
    pub fn tend(&self) {
        if let Kind::Filter(filter) = &self.kind {
            filter.tend();
        }
    }

    /// A warning for each grant that its code is known to use, and its table lacks.
    pub fn missing_grants(&self) -> Vec<&'static str> {
        match &self.code.compiled {
            Compiled::Native(code) => code.missing_grants(&self.grants.config),
            Compiled::Filter(_) => Vec::new(),
        }
    }

    pub fn is_filter(&self) -> bool {
        matches!(self.kind, Kind::Filter(_))
    }

    pub fn sees_answers(&self) -> bool {
        match &self.kind {
            Kind::Native(native) => native.sees_answers(),
            Kind::Filter(filter) => filter.sees_answers(),
        }
    }

    /// Whether it is given bodies, which must then be read whole.
    pub fn sees_bodies(&self) -> bool {
        self.grants.config.buffer
    }

    /// Whether a request or an answer goes on unchanged when this plugin fails on it.
    pub fn may_fail(&self) -> bool {
        self.grants.config.on_error == OnError::Allow
    }

    /// Runs the check, and only reports how it went.
    pub async fn run(&self, request: &Request, context: &mut Context<'_>) -> Report {
        match &self.kind {
            Kind::Native(native) => native.check(request, context).await,
            Kind::Filter(filter) => filter.check(request, context).await,
        }
    }

    /// Changes or refuses the request, as the check's report and the table say.
    pub fn enforce(
        &self,
        report: Report,
        request: &mut Request,
        route: &str,
    ) -> Result<(), Problem> {
        let is_shadow = self.grants.config.mode == Mode::Shadow;
        let problem = match report.logged(&self.grants, request.id()) {
            Some(Verdict::Allow(_)) if is_shadow => return Ok(()),
            Some(Verdict::Allow(edits)) => return Edit::apply(&edits, request),
            Some(Verdict::Deny(denial)) => Problem::Denied(Box::new(denial)),
            None if self.may_fail() => return Ok(()),
            None => Problem::PluginFailed,
        };
        if is_shadow {
            request.spare(route, &self.grants.name, &problem);
            return Ok(());
        }
        Err(problem)
    }

    /// Shows it the answer, with the `earlier` plugins' edits. `None` if it fails, which is logged.
    ///
    /// There are no `visits` for an answer that `verify` or an operator supplies.
    pub async fn see(
        &self,
        (asked, visits): (&Asked, Option<&mut Visits>),
        (answer, earlier): (&Answer, &[AnswerEdit]),
        store: &Store,
    ) -> Option<Vec<AnswerEdit>> {
        let report = match (answer::shown(answer, earlier, self.sees_bodies()), &self.kind) {
            (Err(why), _) => Report::failed(format!("it can't be given the answer: {why}")),
            (Ok(shown), Kind::Native(native)) => native.see(asked, shown, store).await,
            (Ok(shown), Kind::Filter(filter)) => filter.see(asked, shown, visits).await,
        };
        let edits = report.logged(&self.grants, &asked.id);
        if self.grants.config.mode == Mode::Shadow { Some(Vec::new()) } else { edits }
    }
}

impl<T> Report<T> {
    /// For a plugin that has not run.
    fn of(result: Result<T, Fault>) -> Self {
        Self { result, log: Log::default(), time: Duration::ZERO, memory: 0 }
    }

    fn failed(why: String) -> Self {
        Self::of(Err(Fault::new(why)))
    }

    pub fn logs(&self) -> impl Iterator<Item = &str> {
        self.log.lines()
    }

    /// Its result, once the log and the metrics have had the rest. `None` if it failed.
    fn logged(self, grants: &Grants, request_id: &str) -> Option<T> {
        grants.meter.seconds.observe(self.time.as_secs_f64());
        self.log.emit(&grants.name, request_id);
        self.result.map_err(|fault| grants.log_failure(fault, request_id)).ok()
    }
}
