//! Old servers build a redirect from their own address, or from `Host` with their own port or
//! scheme. Such a one is made relative, so that the client comes back through the gateway.

use http::HeaderMap;
use http::header::HOST;

use super::Server;
use crate::request::headers::{self, FORWARDED_HOST};
use crate::request::links::{Site, edit_redirects, is_rooted};

/// `request` has the headers that `server` was sent.
pub(super) fn mend(answer: &mut HeaderMap, request: &HeaderMap, server: &Server) {
    edit_redirects(answer, |url| {
        let (site, rest) = Site::of_url(url)?;
        let path = if rest.starts_with(b"/") { rest.to_vec() } else { [b"/", rest].concat() };
        (is_mistaken(site, request, server)? && is_rooted(&path)).then_some(path)
    });
}

fn is_mistaken(site: Site, request: &HeaderMap, server: &Server) -> Option<bool> {
    let (own, _) = Site::of_url(server.url.as_bytes())?;
    let site_in = |name, is_tls| Some(Site::new(is_tls, request.get(name)?.to_str().ok()?));
    let public = site_in(FORWARDED_HOST, headers::tells_https(request));
    let sent = site_in(HOST, own.is_tls);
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
