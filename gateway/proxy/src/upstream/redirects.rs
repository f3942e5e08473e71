//! Old servers build a redirect from their own address, or from `Host` with their own port or
//! scheme. Such a one is made relative, so that the client comes back through the gateway.

use http::header::HOST;
use http::{HeaderMap, HeaderValue};

use super::Server;
use crate::request::headers::{self, FORWARDED_HOST};
use crate::request::links::{Site, edit_redirects, is_rooted};

/// Where a request was addressed to.
pub(super) struct Addressed {
    is_tls: bool,
    public: Option<HeaderValue>,
    /// The `Host` that the server was given.
    sent: Option<HeaderValue>,
}

impl Addressed {
    pub(super) fn of(request: &HeaderMap) -> Self {
        Self {
            is_tls: headers::tells_https(request),
            public: request.get(FORWARDED_HOST).cloned(),
            sent: request.get(HOST).cloned(),
        }
    }

    pub(super) fn mend(&self, answer: &mut HeaderMap, server: &Server) {
        edit_redirects(answer, |url| {
            let (site, rest) = Site::of_url(url)?;
            let path = if rest.starts_with(b"/") { rest.to_vec() } else { [b"/", rest].concat() };
            (self.is_mistaken(site, server)? && is_rooted(&path)).then_some(path)
        });
    }

    fn is_mistaken(&self, site: Site, server: &Server) -> Option<bool> {
        let (own, _) = Site::of_url(server.url.as_bytes())?;
        let (public, sent) = (site_of(self.is_tls, &self.public), site_of(own.is_tls, &self.sent));
        // The client is to change to HTTPS, which a relative address would not tell it.
        let is_upgrade = public.is_some_and(|it| it.has_name_of(&site) && !it.is_tls)
            && (site.is_tls, site.port) == (true, 443);
        if is_upgrade || public.is_some_and(|public| site.is(&public)) {
            return Some(site.is(&own) && !is_upgrade);
        }
        let is_named = public.iter().chain(&sent).any(|host| site.has_name_of(host));
        let is_downgrade = public.is_some_and(|public| {
            public.is_tls && !site.is_tls && [80, public.port].contains(&site.port)
        });
        let is_own = site.is(&own) || sent.is_some_and(|sent| site.is(&sent));
        Some(is_own || (is_named && (site.port == own.port || is_downgrade)))
    }
}

fn site_of(is_tls: bool, host: &Option<HeaderValue>) -> Option<Site<'_>> {
    Some(Site::new(is_tls, host.as_ref()?.to_str().ok()?))
}
