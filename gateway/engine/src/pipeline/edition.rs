//! An edition: everything that one config runs with. A request keeps the one that it began with.

use std::sync::Arc;

use config::{Config, Named};
use store::{Seen, Store};
use telemetry::Tracer;

use super::cors::Cors;
use super::{Parts, Route, Router};
use crate::guards::machines::Machine;
use crate::guards::quotas::Quota;
use crate::history::History;
use crate::jobs::Job;
use crate::requests::RequestRecord;
use crate::settlement::Payer;
use crate::verify::Verifier;

pub struct Gateway {
    pub edition: Edition,
    pub store: Store,
    pub history: Arc<History>,
    pub tracer: Option<Arc<Tracer>>,
}

pub struct Edition {
    pub config: Config,
    pub parts: Parts,
    pub machines: Named<Arc<Machine>>,
    pub jobs: Named<Arc<Job>>,
    pub quotas: Named<Arc<Quota>>,
    pub routes: Named<Arc<Route>>,
    pub router: Router,
    pub(super) cors: Option<Cors>,
    pub(super) payers: Vec<Arc<dyn Payer>>,
}

impl Edition {
    /// Every name in a checked config leads somewhere, so this can't fail.
    pub fn new(config: Config, parts: Parts) -> Self {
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
            let workload = parts.workloads.get(name).cloned().unwrap_or_default();
            let verifier = (job.verify.as_ref())
                .map(|verify| Verifier::new(("job", name), verify, upstream(&verify.upstream)));
            Job::new(name, job, upstream(&job.upstream), machine, verifier, workload)
        });
        let routes =
            build(&config.routes, |name, _| Route::new(name, &config, &parts, &machines, &jobs));
        let (router, cors) = (Router::new(routes.values()), config.cors.as_ref().map(Cors::new));
        let payers = machines.values().map(|machine| machine.clone() as _).collect();
        let quotas = build(&config.quotas, Quota::new);
        Self { config, parts, machines, jobs, quotas, routes, router, cors, payers }
    }

    /// A route that was renamed still has its keys, by `scope`. But other routes may share those keys,
    /// and have other jobs. So it must be the only one of them that the request can have taken.
    pub(crate) fn route_of(&self, seen: &Seen<RequestRecord>) -> Option<&Arc<Route>> {
        let record = seen.value.as_ref()?;
        let named = self.routes.get(&record.origin.route);
        let Some(key) = RequestRecord::key_of(seen) else { return named };
        named.filter(|route| route.has_keys(key.group())).or_else(|| {
            let mut heirs =
                Vec::from_iter(self.routes.values().filter(|it| it.has_keys(key.group())));
            let is_scoped_to_it = |route: &Route| {
                route
                    .config
                    .idempotency
                    .iter()
                    .any(|it| it.scope.as_ref() == Some(&record.origin.route))
            };
            if !matches!(heirs[..], [only] if is_scoped_to_it(only)) {
                let method = record.method.parse().ok()?;
                heirs.retain(|it| it.config.allows(&method) && it.config.path.fits(&record.path));
            }
            heirs.pop().filter(|_| heirs.is_empty())
        })
    }
}

fn build<T, U>(tables: &Named<T>, make: impl Fn(&str, &T) -> U) -> Named<Arc<U>> {
    tables.iter().map(|(name, table)| (name.clone(), Arc::new(make(name, table)))).collect()
}
