//! A route with its names resolved, and with what follows from its settings worked out once.

use std::sync::Arc;
use std::time::Duration;

use super::Parts;
use crate::config::{self, Action, Config, Named, Stage};
use crate::guards::auth::Auth;
use crate::guards::idempotency::Idempotency;
use crate::guards::limits::Limit;
use crate::guards::machines::Machine;
use crate::guards::tokens::Tokens;
use crate::jobs::Job;
use crate::plugins::Plugin;
use crate::telemetry::RouteMeter;
use crate::template::{Phase, Placeholder, Source, Template};
use crate::upstream::Upstream;

pub(crate) struct Route {
    pub name: String,
    pub config: config::Route,
    pub upstream: Option<Arc<Upstream>>,
    pub idempotency: Option<Idempotency>,
    /// It takes something that must be settled, so its requests are sent once and heard out.
    pub is_guarded: bool,
    pub reads_body: bool,
    pub(super) auth: Option<Arc<Auth>>,
    /// By the phase in which their keys become known.
    limits: [Vec<Limit>; 4],
    pub(super) issuer: Option<Tokens>,
    pub(super) machine: Option<Arc<Machine>>,
    plugins: [Vec<Arc<Plugin>>; 2],
    pub(super) jobs: Vec<Arc<Job>>,
    /// When the `caller` template can be filled in.
    pub(super) caller_phase: Option<Phase>,
    pub(super) fingerprint_of: Option<Arc<[Template]>>,
    /// The request's values that are read once there is an answer.
    pub(super) remembered: Vec<Placeholder>,
    pub(super) reads_answer: bool,
    pub(super) is_case_insensitive: bool,
    pub(super) max_body: usize,
    /// The longest that its waits and checks may take, and getting a connection.
    pub(super) patience: Duration,
    pub(super) timeout: Duration,
    pub(super) late_answer: Duration,
    pub(super) meter: RouteMeter,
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
        let machine = config.entity.as_ref().map(|entity| machines[&entity.machine].clone());
        let tokens = |name: &String| Tokens::new(name, &all.tokens[name]);
        let plugins = [Stage::Auth, Stage::Business].map(|stage| {
            let named = config.plugins.iter().map(|name| parts.plugins[name].clone());
            named.filter(|plugin| plugin.grants.config.stage == stage).collect::<Vec<_>>()
        });
        let business =
            || plugins[Stage::Business as usize].iter().map(|plugin| &plugin.grants.config);
        let reads = config.reads(all);
        let read = || reads.iter().map(|read| &read.placeholder.source);
        let phase = |template: &Template| {
            let phases = template.placeholders().filter_map(|p| config.phase_of(&p.source, all));
            phases.max().unwrap_or(Phase::Head)
        };
        let mut limits: [Vec<Limit>; 4] = Default::default();
        for (name, limit) in config.limits.iter().map(|name| (name, &all.limits[name])) {
            limits[phase(&limit.key) as usize].push(Limit::new(
                name,
                limit,
                all.server.rate_limit_headers,
            ));
        }
        let takes = config.idempotency.is_some()
            || config.lock.is_some()
            || config.entity.as_ref().is_some_and(|entity| entity.action.is_some());
        let waits = (config.idempotency.iter().map(|idempotency| *idempotency.wait))
            .chain(config.lock.iter().map(|lock| *lock.wait))
            .chain(config.entity.iter().map(|entity| *entity.wait))
            .chain(machine.iter().map(|machine| machine.patience()))
            .chain(business().map(|plugin| *plugin.timeout))
            .chain(upstream.iter().map(|upstream| upstream.patience()));
        let timeout = config.timeout.or(upstream.as_ref().map(|upstream| upstream.config.timeout));
        let timeout = timeout.as_deref().copied().unwrap_or_default();
        let late_answer = upstream.as_ref().and_then(|upstream| upstream.config.late_answer);
        let fingerprint = config.idempotency.as_ref().and_then(|keys| keys.fingerprint.as_deref());
        let later =
            reads.iter().filter(|read| read.by == Phase::Response).map(|read| read.placeholder);
        Self {
            name: name.into(),
            config: config.clone(),
            idempotency: (config.idempotency.as_ref())
                .map(|keys| Idempotency::new(name, keys, keys.token.as_ref().map(tokens))),
            is_guarded: takes || !config.jobs.is_empty() || business().any(|plugin| plugin.storage),
            reads_body: takes
                || !config.plugins.is_empty()
                || read().any(|s| s.phase() == Phase::Body),
            auth: config.auth.as_ref().map(|name| parts.auth[name].clone()),
            limits,
            issuer: config.issue_token.as_ref().map(tokens),
            jobs: config.jobs.iter().map(|name| jobs[name].clone()).collect(),
            caller_phase: config.caller.as_ref().map(phase),
            fingerprint_of: fingerprint.map(Arc::from),
            remembered: later.filter(|p| p.source.phase() != Phase::Response).cloned().collect(),
            reads_answer: read().any(Source::is_response_body),
            is_case_insensitive: config.case_insensitive.unwrap_or(all.server.case_insensitive),
            max_body: *config.max_body.unwrap_or(all.server.max_body),
            patience: waits.sum(),
            timeout,
            late_answer: late_answer.map_or(timeout, |late| *late),
            meter: RouteMeter::default(),
            upstream,
            machine,
            plugins,
        }
    }

    pub(crate) fn limits(&self, phase: Phase) -> &[Limit] {
        self.limits.get(phase as usize).map_or(&[], |limits| limits)
    }

    pub(crate) fn plugins(&self, stage: Stage) -> &[Arc<Plugin>] {
        &self.plugins[stage as usize]
    }

    /// The route's `entity`, if it has an action, with its machine and that action.
    pub(super) fn action(&self) -> Option<(&config::Entity, &Arc<Machine>, &Action)> {
        let (entity, machine) = self.config.entity.as_ref().zip(self.machine.as_ref())?;
        Some((entity, machine, machine.config.actions.get(entity.action.as_ref()?)?))
    }

    /// Whether a request could gain anything by going round this route.
    pub(super) fn has_checks(&self) -> bool {
        let config = &self.config;
        self.is_guarded
            || self.auth.is_some()
            || !config.limits.is_empty()
            || !config.plugins.is_empty()
    }
}
