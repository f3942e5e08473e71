//! Compiles a route's settings into its plan. The order of stages is written here, and only here.

use std::sync::Arc;

use config::template::{Phase, Placeholder, Source, Template};
use config::{Config, EntityMode, IssueToken, Mode, Named, PluginStage};
use host::Plugin;

use super::{Plan, Purpose, Step, late_limits};
use crate::guards::addresses::Addresses;
use crate::guards::body::ReadBody;
use crate::guards::caller::{Identify, RequireRole};
use crate::guards::idempotency::{Idempotency, Mark};
use crate::guards::limits::{Limit, Limits};
use crate::guards::locks::Locks;
use crate::guards::machines::{Act, Acting, Actor, Machine, Name, Report};
use crate::guards::plugins::Check;
use crate::guards::quotas::Quota;
use crate::guards::recording::{Record, Remember};
use crate::guards::rules::Rule;
use crate::guards::spent::NoneInDoubt;
use crate::guards::tokens::{Issue, Tokens};
use crate::guards::verifying::{Ask, Prepare, Verifying};
use crate::jobs::Job;
use crate::judgement::Criteria;
use crate::pipeline::Parts;
use crate::pipeline::editing::Recall;
use crate::pipeline::own_answers::{Redirect, Respond};
use crate::pipeline::reads::Reader;
use crate::requests::KeyTerms;
use crate::stage::Stage;

pub(in crate::pipeline) struct Planner<'a> {
    pub name: &'a str,
    pub route: &'a config::Route,
    pub all: &'a Config,
    pub parts: &'a Parts,
    pub machines: &'a Named<Arc<Machine>>,
    pub jobs: &'a Named<Arc<Job>>,
    pub verifying: Option<&'a Arc<Verifying>>,
    pub max_body: usize,
}

impl Planner<'_> {
    pub(in crate::pipeline) fn plan(&self, keys: Option<Arc<Idempotency>>) -> Plan {
        let route = self.route;
        let (name_entity, entity) = self.entity();
        let claims_at_once = keys.as_ref().is_some_and(|keys| keys.claims_at_once());
        // The key comes before the state, so that a retried payment gets its receipt and not
        // "already paid". Plugins come last, so that guards go by the request as it was sent.
        let mut take: Vec<Step> = (name_entity.into_iter())
            .chain(keys.clone().map(|keys| self.step(keys, "idempotency")))
            // Again under the lock, whose last holder may have ended in doubt meanwhile.
            .chain(route.lock.as_ref().and(self.none_in_doubt(false)))
            .chain(route.lock.clone().map(|lock| self.step(Arc::new(Locks(lock)), "lock")))
            .chain(self.none_in_doubt(true))
            .chain(entity)
            .collect();
        let has_guard = take.iter().any(|step| step.stage.takes());
        take.extend(self.read_before());
        take.extend(self.rules().chain(self.quotas()));
        take.extend(self.plugins(PluginStage::Business, Purpose::Check));
        take.extend(self.asking().map(|it| Step::silent(Arc::new(Ask(it.clone())))));
        let editors = self.editors();
        let has_jobs = !route.jobs.is_empty();
        let is_guarded =
            has_jobs || route.has_inquiries() || take.iter().any(|step| step.stage.takes());
        // A filter keeps the request while it waits, but a guarded one's answer may come to another gateway.
        let is_recalled = editors.iter().any(|plugin| is_guarded || !plugin.is_filter());
        take.extend(is_recalled.then(|| Step::silent(Arc::new(Recall))));
        if is_guarded {
            let remembered = self.remembered();
            take.splice(..0, self.notes(keys, remembered.clone()).map(Step::silent));
            let is_needed = has_jobs || route.has_inquiries();
            take.push(Step::silent(Arc::new(Record {
                remembered,
                is_needed,
                has_editors: !editors.is_empty(),
            })));
        }

        // Each limit applies as early as its key is known, so that a flood costs little.
        let auth = route.auth.as_ref().map(|name| self.parts.auth[name].clone());
        let auth =
            auth.map(|auth| Step { purpose: Purpose::Authenticate, ..self.step(auth, "auth") });
        let (auth, signature) = if route.is_signed(self.all) { (None, auth) } else { (auth, None) };
        let admit: Vec<Step> = (self.addresses().into_iter())
            .chain(self.known_at(Phase::Head))
            .chain(auth)
            .chain(self.known_at(Phase::Authenticated))
            .chain([self.body(has_guard)])
            .chain(self.fields())
            .chain(signature)
            .chain(self.known_at(Phase::Body))
            .chain(self.plugins(PluginStage::Auth, Purpose::Authenticate))
            .chain(self.known_at(Phase::AuthPlugins))
            .chain(self.roles())
            .chain(self.token())
            .chain(self.own_answer())
            .collect();

        let config = route.idempotency.clone().unwrap_or_default();
        let token_ttl = config.token.as_ref().map(|name| *self.all.tokens[name].ttl);
        Plan {
            late_limits: late_limits(&admit, &take).filter(|_| claims_at_once),
            admit,
            take,
            is_guarded,
            criteria: Criteria {
                success: route.success.clone(),
                failure: route.failure.clone(),
                vars: route.vars.clone(),
                doubts_redirects: route.verify.is_some(),
            },
            keys: KeyTerms { config, token_ttl, has_jobs },
            jobs: route.jobs.iter().map(|name| self.jobs[name].clone()).collect(),
            needs: route.needs(self.all).into_iter().map(|(_, value)| value.clone()).collect(),
            newborn: route
                .entity
                .iter()
                .map(|it| it.id.clone())
                .find(|id| route.waits_for_answer(id)),
            ending: self.ending(is_guarded, &editors),
            editors,
        }
    }

    /// What is noted of a request before its key is claimed, so that the claim has it.
    fn notes(
        &self,
        keys: Option<Arc<Idempotency>>,
        remembered: Arc<[Placeholder]>,
    ) -> impl Iterator<Item = Arc<dyn Stage>> {
        let reads = self.route.reads(self.all);
        let is_marked = reads.iter().any(|read| read.placeholder.source == Source::Marker);
        let mark = keys.filter(|_| is_marked).map(|keys| Arc::new(Mark(keys)) as _);
        let is_final = self.route.read_before.is_none()
            && !self.route.has_plugins(PluginStage::Business, self.all);
        let prepare = self.asking().cloned().map(|verifying| Prepare { verifying, is_final });
        (mark.into_iter())
            .chain([Arc::new(Remember(remembered)) as _])
            .chain(prepare.map(|prepare| Arc::new(prepare) as _))
    }

    /// The `caller` template and the limits whose values are all known at this point, and no sooner.
    fn known_at(&self, phase: Phase) -> impl Iterator<Item = Step> {
        let is_due = |template: &Template| {
            let sources = self.route.vars.sources(template.placeholders());
            let phases = sources.iter().filter_map(|p| self.route.phase_of(&p.source, self.all));
            phases.max().unwrap_or(Phase::Head) == phase
        };
        let caller = self.route.caller.clone().filter(is_due).map(|template| Step {
            purpose: Purpose::Identify,
            span: None,
            ..self
                .step(Arc::new(Identify { template, is_strict: self.counts_by_caller() }), "caller")
        });
        let names = self.route.limits.iter().filter(|name| is_due(&self.all.limits[*name].key));
        let limit = |name: &String| {
            Limit::new(name, &self.all.limits[name], self.all.server.rate_limit_headers)
        };
        let limits = Arc::new(Limits::new(names.map(limit).collect()));
        let limits = Step {
            stage: limits.clone(),
            purpose: if phase == Phase::Head { Purpose::EarlyLimit } else { Purpose::Check },
            span: Some("limits"),
            lines: limits.names(),
            limits: Some(limits),
        };
        caller.into_iter().chain(Some(limits).filter(|limits| !limits.lines.is_empty()))
    }

    /// Whether a client could gain by posing as a new caller: a budget, or a key with a new value.
    fn counts_by_caller(&self) -> bool {
        let has_memory = |plugin: &config::Plugin| plugin.storage || !plugin.upstreams.is_empty();
        let is_in_key = |read: &config::Read| {
            read.placeholder.source == Source::Caller
                && ["limits", "idempotency", "lock", "entity", "quotas", "jobs"]
                    .contains(&read.setting)
        };
        self.route.plugins.iter().any(|name| has_memory(&self.all.plugins[name]))
            || self.route.reads(self.all).iter().any(is_in_key)
    }

    fn body(&self, has_guard: bool) -> Step {
        let reads = self.route.reads(self.all);
        let is_read = has_guard
            || self.route.is_signed(self.all)
            || self.route.rules.iter().any(|name| self.all.rules[name].schema.is_some())
            || self.route.plugins.iter().any(|name| self.parts.plugins[name].sees_bodies())
            || reads.iter().any(|read| read.placeholder.source.phase() == Phase::Body);
        Step::silent(Arc::new(match self.route.upstream.as_ref() {
            None if !self.route.answers_by_itself() => ReadBody::ToDiscard(self.max_body),
            _ if is_read => {
                let step = Step::silent(Arc::new(ReadBody::ForChecks(self.max_body)));
                return Step { span: Some("body"), lines: vec!["read the body".into()], ..step };
            }
            Some(name) if !self.all.upstreams[name].chunked_requests => {
                ReadBody::ForLength(self.max_body)
            }
            _ => ReadBody::IfSmall,
        }))
    }

    /// A body must not contradict the query that `rewrite` sets.
    fn fields(&self) -> Option<Step> {
        let sets_query = self.route.rewrite.as_ref()?.outline().trim_end_matches('?').contains('?');
        sets_query.then(|| Step::silent(Arc::new(ReadBody::IfFields(self.max_body))))
    }

    fn plugins(&self, stage: PluginStage, purpose: Purpose) -> impl Iterator<Item = Step> {
        let names =
            self.route.plugins.iter().filter(move |name| self.all.plugins[*name].stage == stage);
        names.map(move |name| {
            let entity = self.route.entity.as_ref().map(|entity| entity.id.clone());
            let (plugin, is_rewritten) =
                (self.parts.plugins[name].clone(), self.route.rewrite.is_some());
            let check = Check { plugin, entity, is_rewritten };
            Step { purpose, ..Step::check(Arc::new(check), "plugin", name) }
        })
    }

    fn rules(&self) -> impl Iterator<Item = Step> {
        self.route.rules.iter().map(|name| {
            let (config, schema) =
                (self.all.rules[name].clone(), self.parts.schemas.get(name).cloned());
            Step::check(Arc::new(Rule { name: name.clone(), config, schema }), "rule", name)
        })
    }

    fn quotas(&self) -> impl Iterator<Item = Step> {
        let quota = |name| Arc::new(Quota::new(name, &self.all.quotas[name]));
        self.route.quotas.iter().map(move |name| Step::check(quota(name), "quota", name))
    }

    /// The plugins that see answers. Filters do so last to first, as they do in Envoy.
    fn editors(&self) -> Vec<Arc<Plugin>> {
        let plugins = self.route.plugins.iter().map(|name| &self.parts.plugins[name]);
        let editors = plugins.filter(|plugin| plugin.sees_answers());
        let mut filters = editors.clone().filter(|plugin| plugin.is_filter()).rev();
        editors
            .filter_map(|it| if it.is_filter() { filters.next() } else { Some(it) })
            .cloned()
            .collect()
    }

    fn asking(&self) -> Option<&Arc<Verifying>> {
        self.verifying.filter(|verifying| verifying.verifier.is_some())
    }

    fn none_in_doubt(&self, enlists: bool) -> Option<Step> {
        let name = &self.route.takes_form_tokens(self.all)?.name;
        let is_enforced = self.route.idempotency.iter().all(|keys| keys.mode == Mode::Enforce);
        let tokens = Tokens::new(name, &self.all.tokens[name]);
        is_enforced.then(|| Step::silent(Arc::new(NoneInDoubt { tokens, enlists })))
    }

    fn read_before(&self) -> Option<Step> {
        let upstream = &self.parts.upstreams[self.route.upstream.as_ref()?];
        let reader =
            Reader::new(self.route.read_before.as_ref()?, self.route, upstream, self.max_body);
        Some(Step { purpose: Purpose::Check, ..self.step(Arc::new(reader), "read_before") })
    }

    fn addresses(&self) -> Option<Step> {
        let (allow, deny) = (self.route.allow.clone(), self.route.deny.clone());
        let lines = ["deny", "allow"].into_iter().filter_map(|name| self.setting(name)).collect();
        let step = Step {
            purpose: Purpose::Screen,
            lines,
            ..Step::silent(Arc::new(Addresses { allow, deny }))
        };
        self.route.has_address_lists().then_some(step)
    }

    /// It counts as a check, since it may be there to close a path.
    fn own_answer(&self) -> Option<Step> {
        let step = match &self.route.redirect {
            Some(it) => {
                self.step(Arc::new(Redirect(it.clone(), self.route.path.clone())), "redirect")
            }
            None => self
                .step(Arc::new(Respond(self.parts.responses.get(self.name)?.clone())), "respond"),
        };
        Some(Step { purpose: Purpose::Check, ..step })
    }

    fn roles(&self) -> Option<Step> {
        let roles = Some(self.route.roles.to_vec()).filter(|roles| !roles.is_empty())?;
        Some(Step { span: None, ..self.step(Arc::new(RequireRole(roles)), "roles") })
    }

    fn token(&self) -> Option<Step> {
        let IssueToken::Plain(name) = self.route.issue_token.as_ref()? else { return None };
        let issue = if self.route.upstream.is_some() { Issue::AsHeader } else { Issue::AsAnswer };
        let stage = Arc::new(issue(Tokens::new(name, &self.all.tokens[name])));
        Some(Step { span: Some("token"), ..self.step(stage, "issue_token") })
    }

    /// The step that comes before the key, and the one after it.
    fn entity(&self) -> (Option<Step>, Option<Step>) {
        let Some(config) = self.route.entity.clone() else { return (None, None) };
        let machine = self.machines[&config.machine].clone();
        let Some(name) = config.action.clone() else {
            return (None, Some(self.step(Arc::new(Report(machine, config.id)), "entity")));
        };
        let plugins = || self.route.plugins.iter().map(|name| &self.all.plugins[name]);
        let is_authenticated =
            self.route.auth.is_some() || self.route.has_plugins(PluginStage::Auth, self.all);
        let is_notifier = config.mode == EntityMode::Observe && is_authenticated;
        let actor = if is_notifier { Actor::Notifier } else { Actor::Client };
        let reserves = !self.route.quotas.is_empty() || plugins().any(|plugin| plugin.storage);
        let is_named_by_answer = self.route.waits_for_answer(&config.id);
        let acting =
            Arc::new(Acting { machine, config, name, actor, reserves, is_named_by_answer });
        (
            Some(Step::silent(Arc::new(Name(acting.clone())))),
            Some(self.step(Arc::new(Act(acting)), "entity")),
        )
    }

    /// The request's values that are read once there is an answer.
    fn remembered(&self) -> Arc<[Placeholder]> {
        let reads = self.route.reads(self.all).into_iter();
        let later = reads.filter(|read| read.by == Phase::Response).map(|read| read.placeholder);
        let later = later.filter(|value| !self.route.is_read_after(value));
        later.filter(|value| value.source.phase() != Phase::Response).cloned().collect()
    }

    /// The step for the route's setting of this name.
    fn step(&self, stage: Arc<dyn Stage>, setting: &'static str) -> Step {
        let lines = self.setting(setting).into_iter().collect();
        Step { span: Some(setting), lines, ..Step::silent(stage) }
    }

    pub(super) fn setting(&self, name: &str) -> Option<String> {
        Some(format!("{name} = {}", self.all.file.setting(&["routes", self.name, name])?))
    }
}

impl Step {
    /// For a table of this kind and name.
    fn check(stage: Arc<dyn Stage>, kind: &'static str, name: &str) -> Self {
        Self {
            purpose: Purpose::Check,
            span: Some(kind),
            lines: vec![format!("{kind} {name}")],
            ..Self::silent(stage)
        }
    }

    /// One that is no setting of the user's.
    fn silent(stage: Arc<dyn Stage>) -> Self {
        Self { stage, purpose: Purpose::Other, span: None, lines: Vec::new(), limits: None }
    }
}
