//! `[routes.NAME]`: which requests, and what happens to them.

use std::collections::BTreeMap;

use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::path_pattern::PathPattern;
use super::units::{Charset, Domain, FieldName, List, Network, Size, Span, Verb};
use super::{
    Auth, Config, Entity, ErrorPage, FormTokens, Idempotency, IssueToken, Lock, Named, PageRead,
    PluginStage, Quota, Redirect, ReleaseOn, Respond, Rule, Verify,
};
use crate::template::{Condition, Phase, Placeholder, Source, Template, Vars};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// Names such as `shop.example` or `*.example`; any by default.
    pub hosts: List<String>,
    pub path: PathPattern,
    /// Any by default. GET includes HEAD.
    pub methods: List<Verb>,
    pub when: Option<Condition>,
    /// Match the path whatever its letter case.
    pub case_insensitive: Option<bool>,
    /// Let `%2F` through, inside one segment.
    pub allow_encoded_slash: bool,
    pub upstream: Option<String>,
    /// Send the client elsewhere, in place of forwarding.
    pub redirect: Option<Redirect>,
    /// Give a fixed response, in place of forwarding.
    pub respond: Option<Respond>,
    /// Only clients with these addresses may use the route.
    pub allow: Option<List<Network>>,
    /// Clients with these addresses may not, even if they are in `allow`.
    pub deny: List<Network>,
    /// The path and query that the backend gets.
    pub rewrite: Option<Template>,
    /// Replaces the upstream's `timeout`.
    pub timeout: Option<Span>,
    /// Replaces the server's `max_body`.
    pub max_body: Option<Size>,
    /// Taken off the path before forwarding.
    pub strip_prefix: Option<PathPattern>,
    /// Replaces the upstream's `charset`.
    pub charset: Option<Charset>,
    /// Replaces the upstream's `cookie_domain`.
    pub cookie_domain: Option<Domain>,
    /// Values that patterns take out of other values, for `{var.NAME}`.
    pub vars: Vars,
    /// The route's own forms of refusals, which come before the global ones.
    pub errors: Named<ErrorPage>,
    pub request_headers: HeaderEdits,
    pub response_headers: HeaderEdits,
    pub auth: Option<String>,
    /// The caller needs one of these.
    pub roles: List<String>,
    /// Who the caller is, where nothing verifies one.
    pub caller: Option<Template>,
    pub limits: List<String>,
    /// Hand out a token of this name, or put one into each form of the page.
    pub issue_token: Option<IssueToken>,
    pub idempotency: Option<Idempotency>,
    /// Answer 202 to clients that send `Prefer: respond-async`.
    pub respond_async: bool,
    pub lock: Option<Lock>,
    pub entity: Option<Entity>,
    /// A page to read under the lock, before the plugins.
    pub read_before: Option<PageRead>,
    /// Judged in order, before the quotas.
    pub rules: List<String>,
    /// Taken from in order, before the business plugins.
    pub quotas: List<String>,
    pub plugins: List<String>,
    /// The backend did what was asked; any 2xx by default.
    pub success: Option<Condition>,
    /// The backend plainly did not. With this, an answer that meets both or neither is unclear.
    pub failure: Option<Condition>,
    /// A page to read once a success is stored, before its jobs.
    pub read_after: Option<PageRead>,
    /// How to ask the backend about a request that is unknown or unclear.
    pub verify: Option<Verify>,
    /// Scheduled on success.
    pub jobs: List<String>,
    /// More values by which `ordergate find` finds the request.
    pub track: Named<Template>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HeaderEdits {
    /// Headers to set. One whose template has no value is removed.
    pub set: BTreeMap<FieldName, Template>,
    pub remove: List<FieldName>,
}

impl HeaderEdits {
    pub fn sets(&self, name: &http::HeaderName) -> bool {
        self.set.keys().any(|set| set.0 == name)
    }
}

/// One place where a route reads a value.
pub struct Read<'a> {
    /// The route's setting that leads there.
    pub setting: &'static str,
    pub placeholder: &'a Placeholder,
    /// The value must be known by then.
    pub by: Phase,
}

impl Route {
    pub fn allows(&self, method: &Method) -> bool {
        self.methods.is_empty()
            || self.lists(method)
            || (method == Method::HEAD && self.lists(&Method::GET))
    }

    pub fn lists(&self, method: &Method) -> bool {
        self.methods.iter().any(|verb| verb.0 == method)
    }

    pub fn has_plugins(&self, stage: PluginStage, config: &Config) -> bool {
        self.plugins.iter().filter_map(|name| config.plugins.get(name)).any(|p| p.stage == stage)
    }

    pub fn answers_by_itself(&self) -> bool {
        self.redirect.is_some() || self.respond.is_some()
    }

    pub fn has_address_lists(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty()
    }

    /// Whether its `auth` is a signature, which only the whole body can prove.
    pub fn is_signed(&self, config: &Config) -> bool {
        self.auth.iter().any(|name| matches!(config.auth.get(name), Some(Auth::Signature(_))))
    }

    /// Whether its callers can have roles. A signature gives none.
    pub(crate) fn has_roles(&self, config: &Config) -> bool {
        (self.auth.is_some() && !self.is_signed(config))
            || self.has_plugins(PluginStage::Auth, config)
    }

    /// The tokens that its answers' forms get. A route that takes such tokens from a form gives them
    /// too, since the backend may show that form again.
    pub fn form_tokens<'a>(&'a self, config: &'a Config) -> Option<&'a FormTokens> {
        if let Some(own) = &self.issue_token {
            return own.forms();
        }
        let taken = self.takes_form_tokens(config);
        taken.filter(|_| self.idempotency.as_ref().is_some_and(|keys| keys.key.is_some()))
    }

    /// The form tokens that have the name of its keys, if any route gives those.
    pub fn takes_form_tokens<'a>(&self, config: &'a Config) -> Option<&'a FormTokens> {
        let name = self.idempotency.as_ref()?.token.as_ref()?;
        let mut given = config.routes.values().filter_map(|it| it.issue_token.as_ref()?.forms());
        given.find(|forms| forms.name == *name)
    }

    /// Whether its requests can leave work for any gateway to take up.
    pub fn has_inquiries(&self) -> bool {
        self.verify.is_some() || self.read_after.is_some()
    }

    /// Whether the template has a value only once the backend has answered.
    pub fn waits_for_answer(&self, template: &Template) -> bool {
        let sources = self.vars.sources(template.placeholders());
        self.vars.reads_response(template) || sources.iter().any(|it| self.is_read_after(it))
    }

    /// Whether only `read_after` or `verify` gives the value.
    pub fn is_read_after(&self, placeholder: &Placeholder) -> bool {
        let has = |vars: &Vars| vars.named_by(placeholder).is_some();
        let is_known_before = has(&self.vars) || self.read_before.iter().any(|it| has(&it.vars));
        self.read_after.iter().any(|read| has(&read.vars))
            || (self.verify.iter().any(|verify| has(&verify.vars)) && !is_known_before)
    }

    /// The values that its jobs and its entity read after a success, with the setting of each.
    pub fn needs<'a>(&'a self, config: &'a Config) -> Vec<(&'static str, &'a Placeholder)> {
        let jobs = self.jobs.iter().filter_map(|name| config.jobs.get(name));
        let of_jobs = jobs.flat_map(|job| job.reads()).map(|value| ("jobs", value));
        let of_entity = self.entity.iter().flat_map(|entity| entity.id.placeholders());
        of_jobs.chain(of_entity.map(|value| ("entity", value))).collect()
    }

    /// When this route knows the value; `None` if it never does.
    pub fn phase_of(&self, source: &Source, config: &Config) -> Option<Phase> {
        match source {
            Source::Caller if self.has_plugins(PluginStage::Auth, config) => {
                Some(Phase::AuthPlugins)
            }
            Source::Caller if self.is_signed(config) => Some(Phase::Body),
            Source::Caller if self.auth.is_some() => Some(Phase::Authenticated),
            Source::Caller => {
                let sources = self.vars.sources(self.caller.as_ref()?.placeholders());
                Some(sources.iter().map(|p| p.source.phase()).max().unwrap_or(Phase::Head))
            }
            Source::Jwt(_) if self.auth.is_none() => None,
            Source::Var(_) if self.is_from_page(source) => Some(Phase::Response),
            Source::Var(_) if self.has_plugins(PluginStage::Auth, config) => {
                Some(Phase::AuthPlugins)
            }
            Source::Var(_) => (!self.plugins.is_empty()).then_some(Phase::Response),
            Source::Path(name) if !self.path.names().any(|known| known == name) => None,
            Source::EntityId | Source::Item(_) | Source::Login(_) => None,
            _ => Some(source.phase()),
        }
    }

    pub(crate) fn is_from_page(&self, source: &Source) -> bool {
        let pages = self.read_before.iter().chain(&self.read_after).map(|page| &page.vars);
        let mut all = pages.chain(self.verify.iter().map(|verify| &verify.vars));
        all.any(|vars| vars.placeholders().any(|var| var.source == *source))
    }

    /// Every value that the route reads, through its `vars`, limits, upstream and jobs too.
    pub fn reads<'a>(&'a self, config: &'a Config) -> Vec<Read<'a>> {
        let mut reads = Vec::new();
        let mut add = |setting, by, templates: Vec<&'a Template>| {
            let placeholders = templates.into_iter().flat_map(Template::placeholders);
            let sources = self.vars.sources(placeholders).into_iter();
            reads.extend(sources.map(|placeholder| Read { setting, placeholder, by }));
        };
        let tested = |condition: Option<&'a Condition>| -> Vec<&'a Template> {
            condition.map(Condition::templates).unwrap_or_default()
        };
        let (before, after) = (Phase::AuthPlugins, Phase::Response);
        add("when", Phase::Body, tested(self.when.as_ref()));
        if let Some(Auth::Signature(it)) = self.auth.as_ref().and_then(|name| config.auth.get(name))
        {
            add("auth", Phase::Head, it.format.message.iter().collect());
        }
        add("caller", before, self.caller.iter().collect());
        let limits = self.limits.iter().filter_map(|name| config.limits.get(name));
        add("limits", before, limits.map(|limit| &limit.key).collect());
        if let Some(idempotency) = &self.idempotency {
            let fingerprint = idempotency.fingerprint.iter().flat_map(|list| list.iter());
            add("idempotency", before, idempotency.key.iter().chain(fingerprint).collect());
            if let ReleaseOn::When(condition) = &idempotency.release_on {
                add("idempotency", after, tested(Some(condition)));
            }
        }
        add("lock", before, self.lock.iter().flat_map(|lock| lock.key.iter()).collect());
        if let Some(entity) = &self.entity {
            let actions = config.machines.get(&entity.machine).map(|machine| &machine.actions);
            let action = entity.action.as_ref().and_then(|name| actions?.get(name));
            let named_by_answer =
                action.is_some_and(|a| a.creates()) && self.waits_for_answer(&entity.id);
            add("entity", if named_by_answer { after } else { before }, vec![&entity.id]);
            add("entity", before, entity.version.iter().collect());
        }
        let upstream = self.upstream.as_ref().and_then(|name| config.upstreams.get(name));
        add("upstream", before, upstream.iter().flat_map(|u| &u.sticky).collect());
        add("rewrite", before, self.rewrite.iter().collect());
        add("redirect", before, self.redirect.iter().map(|redirect| &redirect.to).collect());
        add("request_headers", before, self.request_headers.set.values().collect());
        add("response_headers", before, self.response_headers.set.values().collect());
        add("success", after, tested(self.success.as_ref()));
        add("track", after, self.track.values().collect());
        add("failure", after, tested(self.failure.as_ref()));
        add("read_before", before, self.read_before.iter().map(|page| &page.path).collect());
        add("read_after", after, self.read_after.iter().map(|page| &page.path).collect());
        let mut add = |setting, by, placeholders: Vec<&'a Placeholder>| {
            let sources = self.vars.sources(placeholders).into_iter();
            reads.extend(sources.map(|placeholder| Read { setting, placeholder, by }));
        };
        // In a page's `vars`, `{response...}` is that page.
        let of_request = |page: &'a PageRead| {
            page.vars.inputs().into_iter().filter(|it| it.source.phase() != Phase::Response)
        };
        add("read_before", before, self.read_before.iter().flat_map(of_request).collect());
        add("read_after", after, self.read_after.iter().flat_map(of_request).collect());
        let rules = self.rules.iter().filter_map(|name| config.rules.get(name));
        add("rules", before, rules.flat_map(Rule::reads).collect());
        let quotas = self.quotas.iter().filter_map(|name| config.quotas.get(name));
        add("quotas", before, quotas.flat_map(Quota::reads).collect());
        add("verify", before, self.verify.iter().flat_map(Verify::reads).collect());
        for job in self.jobs.iter().filter_map(|name| config.jobs.get(name)) {
            add("jobs", after, job.reads());
        }
        reads
    }
}
