//! Checks of an upstream's `login`, and of the calls that read its values.

use super::Checker;
use crate::Upstream;
use crate::template::{Condition, Source, Template};

impl Checker<'_> {
    pub(super) fn login(&mut self, name: &str, upstream: &Upstream) {
        let Some(login) = &upstream.login else { return };
        let at = |setting| ["upstreams", name, "login", setting];
        self.require(!login.steps.is_empty(), &at("steps"), "is empty");
        for other in login.others(name) {
            self.exists(&at("steps"), "upstreams", other);
            let is_open = self.config.upstreams.get(other).is_none_or(|it| it.login.is_none());
            self.require(is_open, &at("steps"), format!("`{other}` has a `login` of its own"));
        }
        for (index, step) in login.steps.iter().enumerate() {
            self.call(&at("steps"), name, &step.call());
            self.only_login_values(&at("steps"), name, step.call().templates(), index);
            let tested = step.vars.sources(step.success.iter().flat_map(Condition::placeholders));
            self.reads_only_response(&at("steps"), tested.into_iter().chain(step.vars.inputs()));
        }
        self.only_login_values(&at("headers"), name, login.headers.values().collect(), usize::MAX);
        self.settable(&at("headers"), login.headers.keys());
        let tested = login.expired.iter().flat_map(Condition::placeholders);
        self.reads_only_response(&at("expired"), tested);
        let has_form = login.steps.iter().any(|it| it.form.is_some() && it.upstream.is_none());
        let has_token = login.headers.keys().any(|name| name.0 == http::header::AUTHORIZATION);
        if has_form && !has_token && login.expired.is_none() {
            let advice = "has no `expired`, so only a 401 ends its session; a job that is shown the \
                login page instead may count as delivered";
            self.warn(&["upstreams", name, "login"], advice);
        }
    }

    /// Each `{login.NAME}` must come from one of the upstream's first `steps`.
    pub(super) fn login_values(
        &mut self,
        at: &[&str],
        upstream: &str,
        templates: Vec<&Template>,
        steps: usize,
    ) {
        let Some(table) = self.config.upstreams.get(upstream) else { return };
        for placeholder in templates.into_iter().flat_map(Template::placeholders) {
            let Source::Login(name) = &placeholder.source else { continue };
            let mut vars = table.login.iter().flat_map(|login| login.steps.iter().take(steps));
            let is_given = vars.any(|step| {
                name.starts_with("cookie.")
                    || step.vars.placeholders().any(|var| var.source == Source::Var(name.clone()))
            });
            let value = &placeholder.name;
            let advice =
                format!("can't read `{value}`: no login step of `{upstream}` has given it");
            self.require(is_given, at, advice);
        }
    }

    fn only_login_values(&mut self, at: &[&str], name: &str, all: Vec<&Template>, steps: usize) {
        let values = all.iter().flat_map(|template| template.placeholders());
        for other in values.filter(|value| !matches!(value.source, Source::Login(_))) {
            let advice = "a login knows only `{login...}`; write `{{` for a literal brace";
            self.error(at, format!("can't read `{}`: {advice}", other.name));
        }
        self.login_values(at, name, all, steps);
    }
}
