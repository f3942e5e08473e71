//! Checks of each route, and of routes against each other.

use std::collections::HashMap;

use super::Checker;
use crate::route::Read;
use crate::template::{Part, Phase, Source, Template, did_you_mean};
use crate::{Auth, Early, PluginStage, Route, Segment};

impl Checker<'_> {
    pub(super) fn routes(&mut self) {
        let mut by_shape: HashMap<String, Vec<(&String, &Route)>> = HashMap::new();
        for (name, route) in &self.config.routes {
            self.names(name, route);
            self.matching(name, route);
            self.guards(name, route);
            self.pages(name, route);
            self.rules_of_route(name, route);
            self.verify_of_route(name, route);
            for read in route.reads(self.config) {
                if let Some(why) = self.why_unreadable(route, &read) {
                    let message = format!("can't read `{}`: {why}", read.placeholder.name);
                    self.error(&["routes", name, read.setting], message);
                }
            }
            let any_case = route.case_insensitive.unwrap_or(self.config.server.case_insensitive);
            let rivals = by_shape.entry(route.path.shape(any_case)).or_default();
            if let Some((rival, _)) = rivals.iter().find(|(_, rival)| ties(route, rival)) {
                let advice = "tell them apart by `methods`, `hosts` or `when`";
                let message = format!("matches the same requests as route `{rival}`; {advice}");
                self.error(&["routes", name, "path"], message);
            }
            rivals.push((name, route));
        }
    }

    fn names(&mut self, name: &str, route: &Route) {
        let token = route.idempotency.as_ref().and_then(|i| i.token.clone());
        let issued = route.issue_token.as_ref().map(|token| token.name().clone());
        let references: [(&str, &str, &[String]); 9] = [
            ("upstream", "upstreams", route.upstream.as_slice()),
            ("auth", "auth", route.auth.as_slice()),
            ("limits", "limits", &route.limits),
            ("issue_token", "tokens", issued.as_slice()),
            ("idempotency", "tokens", token.as_slice()),
            ("rules", "rules", &route.rules),
            ("quotas", "quotas", &route.quotas),
            ("plugins", "plugins", &route.plugins),
            ("jobs", "jobs", &route.jobs),
        ];
        for (setting, section, names) in references {
            for (index, other) in names.iter().enumerate() {
                let at = ["routes", name, setting];
                self.exists(&at, section, other);
                self.require(
                    !names[..index].contains(other),
                    &at,
                    format!("lists `{other}` twice"),
                );
            }
        }
        if let Some(entity) = &route.entity {
            self.action(&["routes", name, "entity"], &entity.machine, entity.action.as_ref());
        }
    }

    fn matching(&mut self, name: &str, route: &Route) {
        self.require(!route.path.text.is_empty(), &["routes", name], "missing key `path`");
        for host in route.hosts.iter() {
            let bare = host.strip_prefix("*.").unwrap_or(host);
            let sound = bare.parse::<http::uri::Authority>().is_ok_and(|a| a.host() == bare);
            let advice = format!("`{host}` must be like shop.example or *.example, with no port");
            self.require(sound && !bare.contains('*'), &["routes", name, "hosts"], advice);
        }
        if let Some(prefix) = &route.strip_prefix {
            let shared = prefix.segments.iter().zip(&route.path.segments).filter(|pair| {
                matches!(pair, (Segment::Literal(ours), Segment::Literal(theirs)) if ours == theirs)
            });
            let at = ["routes", name, "strip_prefix"];
            let advice = "must be the plain text that `path` starts with";
            self.require(shared.count() == prefix.segments.len(), &at, advice);
        }
        let edits = [
            ("request_headers", &route.request_headers),
            ("response_headers", &route.response_headers),
        ];
        for (setting, edits) in edits {
            self.settable(&["routes", name, setting], edits.set.keys().chain(edits.remove.iter()));
        }
    }

    fn guards(&mut self, name: &str, route: &Route) {
        let at = |setting| ["routes", name, setting];
        if route.upstream.is_none() {
            let forwards = route.idempotency.is_some()
                || route.lock.is_some()
                || route.entity.is_some()
                || route.verify.is_some()
                || route.read_before.is_some()
                || route.read_after.is_some()
                || route.form_tokens(self.config).is_some()
                || !(route.rules.is_empty() && route.quotas.is_empty() && route.jobs.is_empty())
                || route.has_plugins(PluginStage::Business, self.config);
            let advice = match route.answers_by_itself() {
                true => "it answers by itself, and so can't have what guards a forwarded request",
                false => {
                    "missing key `upstream`; only a route that redirects, responds or issues tokens has none"
                }
            };
            let answers = route.answers_by_itself() || route.issue_token.is_some();
            self.require(answers && !forwards, &["routes", name], advice);
        }
        let has_roles = route.has_roles(self.config);
        let advice = match route.is_signed(self.config) {
            true => "a signature gives the caller no roles",
            false => "roles come from `auth` or an auth-stage plugin, and this route has neither",
        };
        self.require(route.roles.is_empty() || has_roles, &at("roles"), advice);
        let both = route.caller.is_some() && route.auth.is_some();
        self.require(!both, &at("caller"), "`auth` gives the caller; remove one of the two");
        if let Some(entity) = &route.entity {
            let machine = self.config.machines.get(&entity.machine);
            let action = entity.action.as_ref().and_then(|action| machine?.actions.get(action));
            self.require(
                has_roles || action.is_none_or(|a| a.roles.is_empty()),
                &at("entity"),
                advice,
            );
            let checks_version = entity.version.is_none() || entity.action.is_some();
            self.require(checks_version, &at("entity"), "`version` needs an `action`");
            let has_from = entity.action.is_some() && action.is_none_or(|it| !it.creates());
            let may_be_early = entity.early == Early::Judge || has_from;
            self.require(may_be_early, &at("entity"), "`early` needs an `action` that has `from`");
        }
        if let Some(lock) = &route.lock {
            self.require(!lock.key.is_empty(), &at("lock"), "`key` is empty");
        }
        if let Some(idempotency) = &route.idempotency {
            let is_constant = idempotency.key.iter().any(Template::is_fixed);
            let advice =
                "`key` reads no value, so all requests would be one; try \"{json.order_no}\"";
            self.require(!is_constant, &at("idempotency"), advice);
            let parts = idempotency.fingerprint.iter().flat_map(|list| list.iter());
            let values = route.vars.sources(parts.flat_map(|template| template.placeholders()));
            let is_circular = values.iter().any(|value| value.source == Source::Fingerprint);
            self.require(!is_circular, &at("idempotency"), "`fingerprint` can't be made of itself");
            let rescoped = idempotency.scope.is_some() || !idempotency.per_caller;
            let advice =
                "a token belongs to its name and its caller: drop `scope` and `per_caller`";
            self.require(idempotency.token.is_none() || !rescoped, &at("idempotency"), advice);
            let varies_token = idempotency.token.is_some() && !idempotency.vary.is_empty();
            self.require(!varies_token, &at("idempotency"), "`vary` doesn't go with `token`");
        }
        if route.respond_async {
            self.require(route.idempotency.is_some(), &at("respond_async"), "needs `idempotency`");
            let caller = route.phase_of(&Source::Caller, self.config);
            let advice = "needs a caller that a GET can prove: `auth`, or a header or cookie";
            self.require(caller.is_some_and(|by| by != Phase::Body), &at("respond_async"), advice);
        }
    }

    fn pages(&mut self, name: &str, route: &Route) {
        for (setting, page) in
            [("read_before", &route.read_before), ("read_after", &route.read_after)]
        {
            let Some(page) = page else { continue };
            let at = ["routes", name, setting];
            let is_rooted =
                matches!(page.path.parts.first(), Some(Part::Text(text)) if text.starts_with('/'));
            let is_followed = setting == "read_after" && page.path.sole().is_some();
            self.require(is_rooted || is_followed, &at, "needs a `path` that starts with `/`");
            for var in page.vars.placeholders().filter(|var| route.vars.named_by(var).is_some()) {
                self.error(&at, format!("`{}` is in the route's own `vars` too", var.name));
            }
        }
        if route.read_before.is_some() && route.lock.is_none() {
            self.warn(
                &["routes", name, "read_before"],
                "the route has no `lock`, so a second tab can change the page after it is read; \
                 take one lock here and on every route that changes it",
            );
        }
    }

    fn why_unreadable(&self, route: &Route, read: &Read) -> Option<String> {
        let source = &read.placeholder.source;
        let auth = route.auth.as_ref().and_then(|name| self.config.auth.get(name));
        let carries_credential = match (source, auth) {
            (Source::Header(name), Some(Auth::Jwt(jwt))) => *name == jwt.header,
            (Source::Header(name), Some(Auth::ApiKey(keys))) => *name == keys.header,
            _ => false,
        };
        // These are filled in just before forwarding, when every plugin has run.
        let is_late =
            read.setting.ends_with("_headers") || ["verify", "rewrite"].contains(&read.setting);
        let is_before_plugins = ["rules", "quotas"].contains(&read.setting);
        let is_stored = read.by == Phase::Response || read.setting == "verify";
        let is_after_success =
            read.by == Phase::Response && ["jobs", "entity", "track"].contains(&read.setting);
        let why = match (route.phase_of(source, self.config), source) {
            (None, Source::Path(name)) => {
                let hint = did_you_mean(name, route.path.names());
                return Some(format!("the route's path has no `{{{name}}}`{hint}"));
            }
            (None, Source::Caller) => "the route has no `auth`, `caller` or auth-stage plugin",
            (None, Source::EntityId) => "only a lookup has it; for the path's, write `{path.id}`",
            (None, Source::Item(_)) => "only a quota with `each` has it",
            (None, Source::Login(_)) => "only the call of a job, a lookup or a `verify` has it",
            (None, Source::Var(_)) => "the route has no such `vars` entry, and no plugin to set it",
            (None, _) => "the route has no `auth`",
            (_, Source::Jwt(_)) if !matches!(auth, None | Some(Auth::Jwt(_))) => {
                "its `auth` is no JWT"
            }
            (_, Source::Caller) if read.setting == "caller" => "the caller can't be made of itself",
            (_, Source::Caller | Source::Jwt(_)) if read.setting == "when" => {
                "a route is chosen before its caller is known"
            }
            _ if route.is_read_after(read.placeholder) && !is_after_success => {
                "the page that gives it has not been read by then"
            }
            (_, Source::Var(_)) if is_before_plugins && route.is_from_page(source) => return None,
            (_, Source::Var(_) | Source::Marker) if is_late => return None,
            (_, Source::Marker) if !is_stored => "it is made from the key, for the backend",
            (Some(phase), _) if phase > read.by && route.is_from_page(source) => {
                "`read_before` has not run by then"
            }
            (Some(phase), Source::Var(_)) if phase > read.by => "no plugin has run by then",
            (Some(phase), _) if phase > read.by => "there is no response by then",
            _ if is_stored && (source.is_credential() || carries_credential) => {
                "it would be stored, and a customer's credentials never are"
            }
            _ => return None,
        };
        Some(why.into())
    }
}

fn ties(a: &Route, b: &Route) -> bool {
    let hosts = a.hosts.iter().any(|x| b.hosts.iter().any(|y| x.eq_ignore_ascii_case(y)));
    let methods = a.methods.iter().any(|method| b.methods.contains(method));
    let when = match (&a.when, &b.when) {
        (Some(a), Some(b)) => a.ties_with(b),
        (a, b) => a.is_none() && b.is_none(),
    };
    (hosts || (a.hosts.is_empty() && b.hosts.is_empty()))
        && (methods || (a.methods.is_empty() && b.methods.is_empty()))
        && when
}
