//! Settings that work, but hardly as their writer meant. They get warnings, so that no file stops loading.

use super::Checker;
use crate::template::{Condition, Source, Template, did_you_mean};
use crate::{Auth, Config, Job, Machine, Route};

const ONLY_FOR_A_JWT: [&str; 6] =
    ["issuer", "audience", "caller_claim", "roles_claim", "leeway", "jwks_refresh"];

impl Checker<'_> {
    pub(super) fn slips(&mut self) {
        let Config { auth, cors, upstreams, limits, rules, quotas, machines, jobs, routes, .. } =
            self.config;
        auth.iter().for_each(|(name, auth)| self.unread_settings(name, auth));
        cors.iter().flat_map(|cors| cors.origins.iter()).for_each(|origin| self.origin(origin));
        for (name, upstream) in upstreams {
            self.braces(&["upstreams", name, "sticky"], &upstream.sticky);
        }
        for (name, limit) in limits {
            self.braces(&["limits", name, "key"], [&limit.key]);
            if limit.rate.is_misread {
                let (count, period) = (limit.rate.count, limit.rate.period);
                let advice = "write its period as a time above zero, such as \"5/500ms\"";
                self.warn(
                    &["limits", name, "rate"],
                    format!("is read as {count} in {period:?}; {advice}"),
                );
            }
        }
        for (name, quota) in quotas {
            self.braces(&["quotas", name, "key"], [&quota.key]);
            self.can_hold(&["quotas", name, "when"], &quota.when);
        }
        rules.iter().for_each(|(name, rule)| self.can_hold(&["rules", name, "when"], &rule.when));
        machines.iter().for_each(|(name, machine)| self.slips_of_machine(name, machine));
        jobs.iter().for_each(|(name, job)| self.slips_of_job(name, job));
        routes.iter().for_each(|(name, route)| self.slips_of_route(name, route));
    }

    fn unread_settings(&mut self, name: &str, auth: &Auth) {
        let other = match auth {
            Auth::Jwt(_) => return,
            Auth::ApiKey(_) | Auth::Signature(_) => "ca",
            Auth::ClientCertificate(_) => "header",
        };
        for setting in ONLY_FOR_A_JWT.into_iter().chain([other]) {
            if self.config.file.setting(&["auth", name, setting]).is_some() {
                self.warn(&["auth", name, setting], "has no effect with this `type`");
            }
        }
    }

    fn origin(&mut self, origin: &str) {
        let Some((_, host)) = origin.trim_end_matches('/').split_once("://") else { return };
        if host.contains(['*', '/']) {
            let advice = "list each origin in full, with no wildcard and no path";
            self.warn(&["cors", "origins"], format!("no browser sends `{origin}`; {advice}"));
        }
    }

    fn slips_of_machine(&mut self, name: &str, machine: &Machine) {
        let Some(lookup) = &machine.lookup else { return };
        let (at, states) = (["machines", name, "lookup"], machine.states());
        self.braces(&at, [&lookup.state].into_iter().chain(&lookup.version));
        // The backend may have final states that no action needs, so only a near miss counts.
        let unnamed = states.iter().copied().filter(|state| !lookup.states.contains_key(*state));
        for state in lookup.states.keys().filter(|state| !states.contains(state.as_str())) {
            let hint = did_you_mean(state, unnamed.clone());
            if !hint.is_empty() {
                self.warn(&at, format!("no action has the state `{state}`{hint}"));
            }
        }
    }

    fn slips_of_job(&mut self, name: &str, job: &Job) {
        let at = |setting| ["jobs", name, setting];
        self.braces(&at("key"), &job.key);
        self.braces(&at("entity"), job.entity.iter().map(|entity| &entity.id));
        self.can_hold(&at("when"), &job.when);
        self.can_hold(&at("success"), &job.success);
        if *job.backoff > *job.max_backoff {
            let most = *job.max_backoff;
            self.warn(&at("backoff"), format!("is cut to `max_backoff`, which is {most:?}"));
        }
        let machine = job.entity.as_ref().and_then(|it| self.config.machines.get(&it.machine));
        let ttl = machine.filter(|it| it.lookup.is_none()).and_then(|it| *it.ttl?);
        if ttl.is_some_and(|ttl| ttl <= *job.after) {
            let advice = "is not within its machine's `ttl`, so the job would find its entity \
                forgotten and always run; raise `ttl`, or add a `lookup`";
            self.warn(&at("after"), advice);
        }
    }

    fn slips_of_route(&mut self, name: &str, route: &Route) {
        let at = |setting| ["routes", name, setting];
        self.braces(&at("caller"), &route.caller);
        self.braces(&at("lock"), route.lock.iter().flat_map(|lock| lock.key.iter()));
        if let Some(entity) = &route.entity {
            self.braces(&at("entity"), [&entity.id].into_iter().chain(&entity.version));
        }
        self.braces(&at("track"), route.track.values());
        self.can_hold(&at("when"), &route.when);
        self.can_hold(&at("success"), &route.success);
        let callers = route.vars.sources(route.caller.iter().flat_map(Template::placeholders));
        let is_in_url =
            callers.iter().any(|it| matches!(it.source, Source::Path(_) | Source::Query(_)));
        if route.respond_async && route.auth.is_none() && is_in_url {
            let advice = "the address of a result lacks the value that `caller` reads; \
                use `auth`, or a header or cookie";
            self.warn(&at("respond_async"), advice);
        }
    }

    /// Without its braces, the name of a value is one text that all requests share.
    fn braces<'t>(&mut self, at: &[&str], templates: impl IntoIterator<Item = &'t Template>) {
        let fixed = templates.into_iter().filter(|it| it.is_fixed()).map(Template::outline);
        for text in fixed.filter(|text| text.trim().parse::<Source>().is_ok()) {
            self.warn(
                at,
                format!("`{text}` is plain text, the same every time; write `{{{text}}}`"),
            );
        }
    }

    fn can_hold(&mut self, at: &[&str], condition: &Option<Condition>) {
        if condition.as_ref().is_some_and(|it| it.any_of.is_empty()) {
            self.warn(at, "is an empty list, which never holds");
        }
    }
}
