//! Checks that span tables or settings: dangling names, values that can't exist, contradictions.

mod front_door;
mod login;
mod routes;
mod rules;
mod slips;
mod verify;
mod ways_around;

use std::fmt::Display;

use super::{Call, Config, Diagnostics, ErrorPage, FieldName, Job, Machine};
use crate::template::{Condition, Part, Phase, Placeholder, Source, Template, did_you_mean};

pub(super) fn check(config: Config, errors: Diagnostics) -> Result<Config, Diagnostics> {
    let mut checker = Checker { config: &config, errors, warnings: Diagnostics::default() };
    checker.gateway();
    config.error_pages().for_each(|(route, code, page)| checker.error_page(route, code, page));
    checker.upstreams_and_plugins();
    config.rules.iter().for_each(|(name, rule)| checker.rule(name, rule));
    config.quotas.iter().for_each(|(name, quota)| checker.quota(name, quota));
    config.machines.iter().for_each(|(name, machine)| checker.machine(name, machine));
    config.jobs.iter().for_each(|(name, job)| checker.job(name, job));
    checker.routes();
    checker.front_door();
    checker.ways_around();
    checker.slips();
    let Checker { errors, warnings, .. } = checker;
    errors.or(Config { warnings, ..config })
}

struct Checker<'a> {
    config: &'a Config,
    errors: Diagnostics,
    warnings: Diagnostics,
}

impl Checker<'_> {
    fn gateway(&mut self) {
        let Config { server, admin, cors, telemetry, file, .. } = self.config;
        if file.setting(&["routes"]).and_then(|r| r.as_table()).is_none_or(|r| r.is_empty()) {
            self.error(&["routes"], "there must be at least one [routes.NAME] table");
        }
        self.require(*server.max_header >= 1024, &["server", "max_header"], "must be 1KiB or more");
        if let Some(admin) = admin {
            let is_safe = match &admin.token {
                Some(token) => !token.is_empty(),
                None => admin.listen.ip().is_loopback(),
            };
            let advice = "is required unless `listen` is a loopback address, and can't be empty";
            self.require(is_safe, &["admin", "token"], advice);
            let trimmed = |token: &Option<String>| token.as_ref().map(|it| it.trim().to_owned());
            let (full, read) = (trimmed(&admin.token), trimmed(&admin.read_token));
            let sound =
                read.is_none() || (full.is_some() && read != full && read != Some(String::new()));
            self.require(
                sound,
                &["admin", "read_token"],
                "needs a `token`, must differ from it, and can't be empty",
            );
        }
        if let Some(cors) = cors {
            let any = cors.origins.iter().any(|origin| origin == "*");
            let advice = "`*` can't go with `credentials`: any site could act as the customer";
            self.require(!(any && cors.credentials), &["cors", "origins"], advice);
            let sound = cors.origins.iter().all(|origin| origin == "*" || origin.contains("://"));
            self.require(sound, &["cors", "origins"], "expected origins like https://shop.example");
        }
        if let Some(sample) = telemetry.as_ref().and_then(|telemetry| telemetry.sample) {
            self.require((0.0..=1.0).contains(&sample), &["telemetry", "sample"], "must be 0 to 1");
        }
    }

    fn error_page(&mut self, route: Option<&str>, code: &str, page: &ErrorPage) {
        let place = ErrorPage::place(route, code);
        let at = |setting| [&place[..], &[setting]].concat();
        let sound = page.status.is_none_or(|status| (200..600).contains(&status));
        self.require(sound, &at("status"), "must be from 200 to 599");
        let has_one = page.json.is_none() || page.xml.is_none();
        self.require(has_one, &place, "give only one of `json` and `xml`");
        self.settable(&at("headers"), page.headers.keys());
        if route.is_some() && code == "default" && page.status.is_some_and(|status| status < 400) {
            self.warn(
                &at("status"),
                "below 400 it also hides the refusals that a client must retry, such as \
                 `in-progress` and `outcome-unknown`; name the codes that it is meant for",
            );
        }
    }

    fn settable<'n>(&mut self, at: &[&str], headers: impl Iterator<Item = &'n FieldName>) {
        let frames = ["content-length", "transfer-encoding", "connection", "upgrade"];
        for header in headers.filter(|header| frames.contains(&header.as_str())) {
            self.error(at, format!("`{}` is the gateway's to set", header.0));
        }
    }

    fn upstreams_and_plugins(&mut self) {
        for (name, upstream) in &self.config.upstreams {
            let advice = "needs a URL, such as [\"http://127.0.0.1:3000\"]";
            self.require(!upstream.servers.is_empty(), &["upstreams", name, "servers"], advice);
            self.login(name, upstream);
            if let Some(health) = &upstream.health {
                let at = ["upstreams", name, "health"];
                let sound =
                    health.path.starts_with('/') && health.path.parse::<http::Uri>().is_ok();
                self.require(sound, &at, "`path` starts with `/` and has no spaces");
                self.reads_only_response(
                    &at,
                    health.success.iter().flat_map(Condition::placeholders),
                );
            }
        }
        for (name, plugin) in &self.config.plugins {
            let has_path = !plugin.path.as_os_str().is_empty();
            self.require(has_path, &["plugins", name], "missing key `path`");
            for upstream in plugin.upstreams.iter() {
                self.exists(&["plugins", name, "upstreams"], "upstreams", upstream);
            }
        }
    }

    fn machine(&mut self, name: &str, machine: &Machine) {
        for (action_name, action) in &machine.actions {
            let advice = "an action needs `from`, `to` or both";
            let at = ["machines", name, "actions", action_name];
            self.require(!action.creates() || action.to.is_some(), &at, advice);
        }
        let unreachable = machine.unreachable();
        for state in &unreachable {
            let message = format!("state `{state}` can't be reached by any action");
            // With a lookup, the backend may still put an entity there.
            let to = if machine.lookup.is_some() { &mut self.warnings } else { &mut self.errors };
            self.config.file.report(to, &["machines", name, "actions"], message);
        }
        let Some(lookup) = &machine.lookup else { return };
        let at = ["machines", name, "lookup"];
        self.exists(&at, "upstreams", &lookup.upstream);
        self.call(&at, &lookup.upstream, &lookup.call());
        let sent = lookup.call().templates().into_iter().flat_map(Template::placeholders);
        let sent = sent.filter(|value| !matches!(value.source, Source::Login(_)));
        for placeholder in lookup.vars.sources(sent) {
            let advice = format!("can't read `{}`: a lookup knows only `{{id}}`", placeholder.name);
            self.require(placeholder.source == Source::EntityId, &at, advice);
        }
        let conditions = lookup.success.iter().chain(&lookup.not_found);
        let read = conditions.flat_map(Condition::templates).chain(&lookup.version);
        let read =
            lookup.vars.sources(read.chain([&lookup.state]).flat_map(Template::placeholders));
        self.reads_only_response(&at, read.into_iter().filter(|p| p.source != Source::EntityId));
    }

    fn job(&mut self, name: &str, job: &Job) {
        match job.upstream.as_str() {
            "" => self.error(&["jobs", name], "missing key `upstream`"),
            upstream => self.exists(&["jobs", name, "upstream"], "upstreams", upstream),
        }
        self.call(&["jobs", name], &job.upstream, &job.call());
        self.verify_of_job(name, job);
        let tested = job.success.iter().flat_map(Condition::placeholders);
        self.reads_only_response(&["jobs", name, "success"], tested);
        if let Some(entity) = &job.entity {
            self.action(&["jobs", name, "entity"], &entity.machine, Some(&entity.action));
        }
    }

    fn call(&mut self, at: &[&str], upstream: &str, call: &Call) {
        self.login_values(at, upstream, call.templates(), usize::MAX);
        let rooted = matches!(call.path.parts.first(), Some(Part::Text(t)) if t.starts_with('/'));
        self.require(rooted, at, "needs a `path` that starts with `/`");
        self.require(
            call.bodies.len() <= 1,
            at,
            "give only one of `json`, `form`, `xml` and `body`",
        );
    }

    fn action(&mut self, at: &[&str], machine: &str, action: Option<&String>) {
        self.exists(at, "machines", machine);
        if let (Some(found), Some(action)) = (self.config.machines.get(machine), action) {
            let hint = did_you_mean(action, found.actions.keys().map(String::as_str));
            let message = format!("machine `{machine}` has no action `{action}`{hint}");
            self.require(found.actions.contains_key(action), at, message);
        }
    }

    fn reads_only_response<'p>(
        &mut self,
        at: &[&str],
        read: impl Iterator<Item = &'p Placeholder>,
    ) {
        for placeholder in read.filter(|p| p.source.phase() != Phase::Response) {
            let name = &placeholder.name;
            self.error(at, format!("can't read `{name}`: only `{{response...}}` has values here"));
        }
    }

    /// Goes by the file, so that a table with an error of its own doesn't also count as missing.
    fn exists(&mut self, at: &[&str], section: &str, name: &str) {
        let tables = self.config.file.setting(&[section]).and_then(|value| value.as_table());
        if !tables.is_some_and(|tables| tables.contains_key(name)) {
            let hint = did_you_mean(name, tables.iter().flat_map(|t| t.keys()).map(String::as_str));
            self.error(at, format!("there is no [{section}.{name}]{hint}"));
        }
    }

    fn require(&mut self, holds: bool, at: &[&str], message: impl Display) {
        if !holds {
            self.error(at, message);
        }
    }

    fn warn(&mut self, at: &[&str], message: impl Display) {
        self.config.file.report(&mut self.warnings, at, message);
    }

    fn error(&mut self, at: &[&str], message: impl Display) {
        self.config.file.report(&mut self.errors, at, message);
    }
}
