//! A route with its names resolved, and with what follows from its settings worked out once.

use std::sync::Arc;
use std::time::Duration;

use config::{Config, Named};
use http::HeaderMap;
use proxy::request::{Dialect, Request, links};
use proxy::upstream::Upstream;
use store::Store;
use telemetry::RouteMeter;

use super::Parts;
use super::plan::{Plan, Planner};
use crate::deadline::Deadline;
use crate::guards::idempotency::{Idempotency, polling};
use crate::guards::machines::Machine;
use crate::guards::tokens::Tokens;
use crate::guards::verifying::Verifying;
use crate::jobs::Job;
use crate::stage::{Holdings, Passage};
use crate::verify::Verifier;

pub struct Route {
    pub name: String,
    pub config: config::Route,
    pub plan: Plan,
    pub idempotency: Option<Arc<Idempotency>>,
    pub verifying: Option<Arc<Verifying>>,
    pub(super) upstream: Option<Arc<Upstream>>,
    pub(super) dialect: Option<Arc<Dialect>>,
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
        let max_body = *config.max_body.unwrap_or(all.server.max_body);
        let idempotency = config.idempotency.as_ref().map(|keys| {
            let tokens = keys.token.as_ref().map(|name| Tokens::new(name, &all.tokens[name]));
            Arc::new(Idempotency::new(name, config, keys, tokens, max_body))
        });
        let verifying = config.verify.as_ref().map(|verify| {
            let asked = parts.upstreams[&verify.upstream].clone();
            let scope = config.idempotency.as_ref().and_then(|keys| keys.scope.as_deref());
            let workload = parts.workloads.get(&Parts::verify_workload(name)).cloned();
            let verifier = Verifier::new(("route", name), verify, asked);
            Arc::new(Verifying::new(scope.unwrap_or(name), verifier, workload.unwrap_or_default()))
        });
        let planner = Planner {
            name,
            route: config,
            all,
            parts,
            machines,
            jobs,
            verifying: verifying.as_ref(),
            max_body,
        };
        let plan = planner.plan(idempotency.clone());
        let timeout = config.timeout.or(upstream.as_ref().map(|upstream| upstream.config.timeout));
        let timeout = timeout.as_deref().copied().unwrap_or_default();
        let late_answer = upstream.as_ref().and_then(|upstream| upstream.config.late_answer);
        let waits = plan.take.iter().map(|step| step.stage.longest());
        Self {
            name: name.into(),
            config: config.clone(),
            idempotency,
            verifying,
            dialect: Dialect::of(config, upstream.as_ref().map(|to| &to.config)).map(Arc::new),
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

    /// Makes the paths and cookie domains in a backend's headers hold from outside. `host` is the
    /// name that the client used.
    pub(super) fn make_public(&self, headers: &mut HeaderMap, host: Option<&str>) {
        if let Some(prefix) = &self.config.strip_prefix {
            links::restore_prefix(
                headers,
                prefix.text.trim_end_matches('/'),
                host,
                polling::PREFIX,
            );
        }
        let upstreams = self.upstream.as_ref().and_then(|to| to.config.cookie_domain.as_ref());
        if let Some(domain) = self.config.cookie_domain.as_ref().or(upstreams) {
            links::set_cookie_domain(headers, domain);
        }
    }

    /// A passage whose deadline counts from now.
    pub(super) fn passage<'a>(&'a self, request: &'a mut Request, store: &'a Store) -> Passage<'a> {
        let deadline = Deadline::new(self.time_to_send, self.timeout + self.late_answer);
        let holdings = Holdings::default();
        Passage { request, route: &self.name, store, deadline, entity: None, holdings }
    }
}
