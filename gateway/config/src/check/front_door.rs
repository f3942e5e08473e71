//! Checks of certificates, address lists, and routes that answer or rewrite.

use super::Checker;
use crate::template::Part;
use crate::{Auth, Config, ForwardedHeader, Route};

impl Checker<'_> {
    pub(super) fn front_door(&mut self) {
        let Config { server, auth, upstreams, routes, file, .. } = self.config;
        let has_proxies = !server.trusted_proxies.is_empty();
        let advice = "needs `trusted_proxies`, since only those are believed";
        self.require(has_proxies || !server.proxy_protocol, &["server", "proxy_protocol"], advice);
        let is_default = server.forwarded_header == ForwardedHeader::XForwardedFor;
        self.require(has_proxies || is_default, &["server", "forwarded_header"], advice);
        self.certificates();
        for (name, _) in auth.iter().filter(|(_, it)| matches!(it, Auth::ClientCertificate(_))) {
            let advice = "needs [tls]: a client shows its certificate only over HTTPS";
            self.require(file.setting(&["tls"]).is_some(), &["auth", name], advice);
        }
        for (name, upstream) in upstreams {
            let is_whole = upstream.client_cert.is_some() == upstream.client_key.is_some();
            self.require(
                is_whole,
                &["upstreams", name],
                "give both `client_cert` and `client_key`",
            );
            let has_tls = upstream.servers.iter().any(|it| it.url.scheme_str() == Some("https"));
            let at = ["upstreams", name, "client_cert"];
            self.require(
                has_tls || upstream.client_cert.is_none(),
                &at,
                "needs an https:// server",
            );
        }
        routes.iter().for_each(|(name, route)| self.destination(name, route));
    }

    fn certificates(&mut self) {
        let Some(tls) = &self.config.tls else { return };
        let Some(acme) = &tls.acme else {
            let advice = "is empty; name a certificate, or add [tls.acme]";
            return self.require(!tls.certificates.is_empty(), &["tls", "certificates"], advice);
        };
        let at = ["tls", "acme", "domains"];
        self.require(!acme.domains.is_empty(), &at, "needs names, such as [\"shop.example\"]");
        for name in acme.domains.iter() {
            let is_label = |it: &str| {
                !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            };
            let advice = format!(
                "`{name}` must be a whole name in ASCII, such as shop.example, with no wildcard"
            );
            self.require(name.trim().trim_end_matches('.').split('.').all(is_label), &at, advice);
        }
        let sound = acme.email.iter().all(|email| email.contains('@'));
        self.require(sound, &["tls", "acme", "email"], "is no email address");
        let is_secure = acme.directory.scheme_str() == Some("https");
        self.require(is_secure, &["tls", "acme", "directory"], "must start with https://");
    }

    fn destination(&mut self, name: &str, route: &Route) {
        let at = |setting| ["routes", name, setting];
        let ways = [route.upstream.is_some(), route.redirect.is_some(), route.respond.is_some()];
        let advice = "give only one of `upstream`, `redirect` and `respond`";
        self.require(ways.iter().filter(|it| **it).count() <= 1, &["routes", name], advice);
        let advice = "is empty, so it would refuse everyone; to mean that, use `respond`";
        self.require(route.allow.iter().all(|list| !list.is_empty()), &at("allow"), advice);
        if route.answers_by_itself() {
            let advice = "doesn't go with `redirect` or `respond`";
            self.require(route.issue_token.is_none(), &at("issue_token"), advice);
        }
        if let Some(rewrite) = &route.rewrite {
            let is_rooted =
                matches!(rewrite.parts.first(), Some(Part::Text(it)) if it.starts_with('/'));
            self.require(is_rooted, &at("rewrite"), "must be a path that starts with `/`");
            self.require(route.upstream.is_some(), &at("rewrite"), "needs an `upstream`");
            let advice = "gives the whole path, so remove `strip_prefix`";
            self.require(route.strip_prefix.is_none(), &at("rewrite"), advice);
        }
        if let Some(respond) = &route.respond {
            let status = respond.status.unwrap_or(200);
            self.require(
                (200..600).contains(&status),
                &at("respond"),
                "`status` must be from 200 to 599",
            );
            let bodies = [respond.body.is_some(), respond.json.is_some(), respond.file.is_some()];
            let most = usize::from(![204, 304].contains(&status));
            let advice = "give at most one of `body`, `json` and `file`, and none with 204 or 304";
            self.require(bodies.iter().filter(|it| **it).count() <= most, &at("respond"), advice);
            self.settable(&at("respond"), respond.headers.keys());
        }
    }
}
