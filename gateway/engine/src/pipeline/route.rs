//! A route with its names resolved, and with what follows from its settings worked out once.

use std::sync::Arc;
use std::time::Duration;

use config::template::Template;
use config::{Config, Named};
use proxy::request::Request;
use proxy::upstream::Upstream;
use store::Store;
use telemetry::RouteMeter;

use super::Parts;
use super::plan::{Plan, Planner};
use crate::deadline::Deadline;
use crate::guards::idempotency::Idempotency;
use crate::guards::machines::Machine;
use crate::guards::tokens::Tokens;
use crate::jobs::Job;
use crate::stage::{Holdings, Passage};

pub struct Route {
    pub name: String,
    pub config: config::Route,
    pub plan: Plan,
    pub idempotency: Option<Arc<Idempotency>>,
    pub(super) upstream: Option<Arc<Upstream>>,
    pub(super) fingerprint_of: Option<Arc<[Template]>>,
    pub(super) reads_answer: bool,
    pub(super) is_case_insensitive: bool,
    pub(super) max_body: usize,
    pub(super) timeout: Duration,
    pub(super) late_answer: Duration,
    pub(super) meter: RouteMeter,
    /// The longest that its waits and checks may take, and getting a connection.
    time_to_send: Duration,
}

impl Route {
    pub(super) fn new(
        name: &str,
        all: &Config,
        parts: &Parts,
        machines: &Named<Arc<Machine>>,
        jobs: &Named<Arc<Job>>,
    ) -> Self {
        let config = &all.routes[name];
        let upstream = config.upstream.as_ref().map(|name| parts.upstreams[name].clone());
        let idempotency = config.idempotency.as_ref().map(|keys| {
            let tokens = keys.token.as_ref().map(|name| Tokens::new(name, &all.tokens[name]));
            Arc::new(Idempotency::new(name, keys, tokens, config.respond_async))
        });
        let max_body = *config.max_body.unwrap_or(all.server.max_body);
        let planner = Planner { name, route: config, all, parts, machines, jobs, max_body };
        let plan = planner.plan(idempotency.clone());
        let timeout = config.timeout.or(upstream.as_ref().map(|upstream| upstream.config.timeout));
        let timeout = timeout.as_deref().copied().unwrap_or_default();
        let late_answer = upstream.as_ref().and_then(|upstream| upstream.config.late_answer);
        let fingerprint = config.idempotency.as_ref().and_then(|keys| keys.fingerprint.as_deref());
        let waits = plan.take.iter().map(|step| step.stage.longest());
        Self {
            name: name.into(),
            config: config.clone(),
            idempotency,
            fingerprint_of: fingerprint.map(Arc::from),
            reads_answer: config.reads(all).iter().any(|r| r.placeholder.source.is_response_body()),
            is_case_insensitive: config.case_insensitive.unwrap_or(all.server.case_insensitive),
            max_body,
            timeout,
            late_answer: late_answer.map_or(timeout, |late| *late),
            meter: RouteMeter::default(),
            time_to_send: waits.chain(upstream.iter().map(|to| to.time_to_connect())).sum(),
            upstream,
            plan,
        }
    }

    /// A passage whose deadline counts from now.
    pub(super) fn passage<'a>(&'a self, request: &'a mut Request, store: &'a Store) -> Passage<'a> {
        let deadline = Deadline::new(self.time_to_send, self.timeout + self.late_answer);
        let holdings = Holdings::default();
        Passage { request, route: &self.name, store, deadline, entity: None, holdings }
    }
}
