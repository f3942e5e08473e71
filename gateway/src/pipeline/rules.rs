//! Everything that one config runs with. A request keeps the rules that it began with.

use std::sync::Arc;

use super::cors::Cors;
use super::{Route, Router};
use crate::config::{Config, Named};
use crate::guards::auth::Auth;
use crate::guards::machines::Machine;
use crate::jobs::Job;
use crate::plugins::Plugin;
use crate::problem::Pages;
use crate::store::Store;
use crate::telemetry::Tracer;
use crate::upstream::Upstream;

pub(crate) struct Gateway {
    pub rules: Rules,
    pub store: Store,
    pub tracer: Option<Arc<Tracer>>,
}

pub(crate) struct Rules {
    pub config: Config,
    pub parts: Parts,
    pub machines: Named<Arc<Machine>>,
    pub jobs: Named<Arc<Job>>,
    pub routes: Named<Arc<Route>>,
    pub router: Router,
    pub(super) cors: Option<Cors>,
}

/// What is made from files, and so can fail to load.
#[derive(Default)]
pub(crate) struct Parts {
    pub upstreams: Named<Arc<Upstream>>,
    pub auth: Named<Arc<Auth>>,
    pub plugins: Named<Arc<Plugin>>,
    pub pages: Pages,
}

impl Rules {
    /// Every name in a checked config leads somewhere, so this can't fail.
    pub(crate) fn new(config: Config, parts: Parts) -> Self {
        let upstream = |name: &String| parts.upstreams[name].clone();
        let machines = build(&config.machines, |name, machine| {
            Machine::new(
                name,
                machine,
                machine.lookup.as_ref().map(|lookup| upstream(&lookup.upstream)),
            )
        });
        let jobs = build(&config.jobs, |name, job| {
            let machine = job.entity.as_ref().map(|entity| machines[&entity.machine].clone());
            Job::new(name, job, upstream(&job.upstream), machine)
        });
        let routes =
            build(&config.routes, |name, _| Route::new(name, &config, &parts, &machines, &jobs));
        let (router, cors) = (Router::new(routes.values()), config.cors.as_ref().map(Cors::new));
        Self { config, parts, machines, jobs, routes, router, cors }
    }
}

fn build<T, U>(tables: &Named<T>, make: impl Fn(&str, &T) -> U) -> Named<Arc<U>> {
    tables.iter().map(|(name, table)| (name.clone(), Arc::new(make(name, table)))).collect()
}
