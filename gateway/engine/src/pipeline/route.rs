//! A route with its names resolved, and with what follows from its settings worked out once.

use std::sync::Arc;
use std::time::Duration;

use config::{Config, Named};
use host::Visits;
use http::HeaderMap;
use proxy::request::{Dialect, Request, links};
use proxy::upstream::Upstream;
use store::Group;
use telemetry::RouteMeter;
use tokio::time::Instant;

use super::plan::{Plan, Planner};
use super::reads::Reader;
use super::{Gateway, Parts};
use crate::deadline::Deadline;
use crate::guards::forms::Forms;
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
    pub(super) forms: Option<Box<Forms>>,
    pub(super) read_after: Option<Box<Reader>>,
    pub(super) upstream: Option<Arc<Upstream>>,
    pub(super) dialect: Option<Arc<Dialect>>,
    pub(super) reads_answer: bool,
    pub(super) is_case_insensitive: bool,
    pub(super) max_body: usize,
    pub(super) timeout: Duration,
    pub(super) late_answer: Duration,
    pub(super) meter: RouteMeter,
    /// `strip_prefix`, as it stands in a URL.
    prefix: Option<String>,
    /// The longest that its waits and checks may take, and getting a connection.
    time_to_send: Duration,
    /// The same for the answer, with the plugins that edit it and the page that is read after it.
    time_to_hear: Duration,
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
        let verifying = verifying(name, all, parts).map(Arc::new);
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
        let late_answer = upstream.as_ref().map(|to| to.config.late_answer_after(timeout));
        let dialect = Dialect::of(config, upstream.as_ref().map(|to| &to.config)).map(Arc::new);
        let forms = config.form_tokens(all).map(|forms| Forms {
            route: name.into(),
            config: forms.clone(),
            tokens: Tokens::new(&forms.name, &all.tokens[&forms.name]),
            caller: config.caller.clone(),
            keys: idempotency
                .clone()
                .filter(|keys| keys.config.token.as_ref() == Some(&forms.name)),
            dialect: dialect.clone(),
            max_body,
        });
        let read_after = config.read_after.as_ref().zip(upstream.as_ref());
        let read_after = read_after.map(|(page, to)| Reader::new(page, config, to, max_body));
        let late_answer = late_answer.unwrap_or(timeout);
        let reading = read_after.as_ref().map(Reader::longest).unwrap_or_default();
        let editing: Duration = plan.editors.iter().map(|it| *it.grants.config.timeout).sum();
        let waits = plan.take.iter().map(|step| step.stage.longest());
        Self {
            name: name.into(),
            config: config.clone(),
            idempotency,
            verifying,
            forms: forms.map(Box::new),
            read_after: read_after.map(Box::new),
            dialect,
            reads_answer: config.reads(all).iter().any(|r| r.placeholder.source.is_response_body()),
            is_case_insensitive: config.case_insensitive.unwrap_or(all.server.case_insensitive),
            max_body,
            timeout,
            late_answer,
            meter: RouteMeter::default(),
            prefix: config.strip_prefix.as_ref().map(|prefix| prefix.in_url()),
            time_to_send: waits.chain(upstream.iter().map(|to| to.time_to_connect())).sum(),
            time_to_hear: timeout + late_answer + editing + reading,
            upstream,
            plan,
        }
    }

    pub(crate) fn has_keys(&self, group: Group) -> bool {
        self.idempotency.iter().any(|keys| keys.group == group)
    }

    /// Whether a request that has passed `other` has passed all that this route checks, and would go
    /// to the same upstream.
    pub(super) fn asks_no_more_than(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.config, &other.config);
        let within = |ours: &[String], theirs: &[String]| ours.iter().all(|it| theirs.contains(it));
        ours.upstream == theirs.upstream
            && !self.plan.is_guarded
            && !ours.answers_by_itself()
            && (!ours.has_address_lists()
                || (ours.allow.as_deref(), &*ours.deny) == (theirs.allow.as_deref(), &*theirs.deny))
            && within(ours.auth.as_slice(), theirs.auth.as_slice())
            && within(&ours.limits, &theirs.limits)
            && within(&ours.rules, &theirs.rules)
            && within(&ours.plugins, &theirs.plugins)
            && (ours.roles.is_empty()
                || (!theirs.roles.is_empty() && within(&theirs.roles, &ours.roles)))
    }

    /// Makes the paths and cookie domains in a backend's headers hold from outside. `host` is the
    /// name that the client used.
    pub(super) fn make_public(&self, headers: &mut HeaderMap, host: Option<&str>) {
        if let Some(prefix) = &self.prefix {
            links::restore_prefix(headers, prefix, host, polling::PREFIX);
        }
        let upstreams = self.upstream.as_ref().and_then(|to| to.config.cookie_domain.as_ref());
        if let Some(domain) = self.config.cookie_domain.as_ref().or(upstreams) {
            links::set_cookie_domain(headers, domain);
        }
    }

    /// A passage whose deadline counts from `start`.
    pub(super) fn passage<'a>(
        &'a self,
        start: Instant,
        request: &'a mut Request,
        gateway: &'a Gateway,
    ) -> Passage<'a> {
        Passage {
            request,
            route: &self.name,
            router: &gateway.edition.router,
            store: &gateway.store,
            deadline: Deadline::after(start, self.time_to_send, self.time_to_hear),
            entity: None,
            server: None,
            holdings: Holdings::default(),
            visits: Visits::default(),
            postponed: None,
        }
    }
}

fn verifying(name: &str, all: &Config, parts: &Parts) -> Option<Verifying> {
    let route = Some(&all.routes[name]).filter(|route| route.has_inquiries())?;
    let verifier = route.verify.as_ref().map(|verify| {
        let mut verifier =
            Verifier::new(("route", name), verify, parts.upstreams[&verify.upstream].clone());
        let needs = route.needs(all).into_iter().map(|(_, value)| value);
        verifier.supplies =
            needs.filter(|it| verify.vars.named_by(it).is_some()).cloned().collect();
        verifier
    });
    let scope = route.idempotency.as_ref().and_then(|keys| keys.scope.as_deref());
    let workload = parts.workloads.get(&Parts::verify_workload(name)).cloned();
    Some(Verifying::new(scope.unwrap_or(name), verifier, workload.unwrap_or_default()))
}
