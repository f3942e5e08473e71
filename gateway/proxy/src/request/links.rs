//! The addresses in an answer's headers: `Location`, `Refresh`, and the scope of its cookies.

use http::header::{LOCATION, REFRESH, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::{AsciiSet, percent_encode};
use url::{Position, Url};

/// Where a URL with a host leads.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub is_tls: bool,
    pub name: &'a str,
    pub port: u16,
}

impl<'a> Site<'a> {
    pub fn new(is_tls: bool, authority: &'a str) -> Self {
        let (name, port) = split_port(authority);
        Self { is_tls, name, port: port.parse().unwrap_or(if is_tls { 443 } else { 80 }) }
    }

    /// The site of an absolute URL, and what follows it.
    pub(crate) fn of_url(url: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let after = |scheme: &str| {
            let (start, rest) = url.split_at_checked(scheme.len())?;
            start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
        };
        let (is_tls, rest) = after("https://")
            .map(|it| (true, it))
            .or(after("http://").or(after("//")).map(|it| (false, it)))?;
        let end = rest.iter().position(|byte| b"/?#".contains(byte)).unwrap_or(rest.len());
        Some((Self::new(is_tls, str::from_utf8(&rest[..end]).ok()?), &rest[end..]))
    }

    pub(crate) fn has_name_of(&self, other: &Self) -> bool {
        self.name.eq_ignore_ascii_case(other.name)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.has_name_of(other) && (self.is_tls, self.port) == (other.is_tls, other.port)
    }
}

/// Replaces the URLs of `Location` and `Refresh` for which `edit` gives another.
pub(crate) fn edit_redirects(headers: &mut HeaderMap, edit: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    edit_lines(headers, LOCATION, &edit);
    edit_lines(headers, REFRESH, |line| {
        let mut start = line.iter().position(|byte| !b"0123456789.;, ".contains(byte))?;
        if line[start..].get(..4).is_some_and(|word| word.eq_ignore_ascii_case(b"url=")) {
            start += 4;
        }
        let quotes = line[start..].iter().take_while(|byte| b" '\"".contains(byte)).count();
        let end = line.iter().rposition(|byte| !b" '\"".contains(byte))? + 1;
        let url = line.get(start + quotes..end)?;
        Some([&line[..start + quotes], &edit(url)?, &line[end..]].concat())
    });
}

/// Puts `prefix` before the paths on this host that lack it, except those under `kept`.
pub fn restore_prefix(headers: &mut HeaderMap, prefix: &str, host: Option<&str>, kept: &str) {
    let lacks_prefix = |path: &[u8]| {
        let rest = path.strip_prefix(prefix.as_bytes());
        let has_it = rest.is_some_and(|rest| rest.first().is_none_or(|c| b"/?#;".contains(c)));
        !has_it && !path.starts_with(kept.as_bytes())
    };
    edit_redirects(headers, |url| {
        let path = match Site::of_url(url) {
            Some((site, path)) if site.has_name_of(&Site::new(false, host?)) => path,
            None if is_rooted(url) => url,
            _ => return None,
        };
        let start = &url[..url.len() - path.len()];
        lacks_prefix(path).then(|| [start, prefix.as_bytes(), path].concat())
    });
    edit_cookies(headers, "path", |cookie, path| {
        // Browsers take a `__Host-` cookie only with the path `/`.
        let is_free = !cookie.starts_with(b"__Host-") && path.starts_with(b"/");
        let rest = if path == b"/" { &[] } else { path };
        (is_free && lacks_prefix(path)).then(|| [b" Path=", prefix.as_bytes(), rest].concat())
    });
}

/// The path and query on this host that a browser at `from` would go to for `reference`.
pub fn follow(host: &str, from: &str, reference: &[u8]) -> Option<Uri> {
    let page = Url::parse(&format!("https://{host}{from}")).ok()?;
    let reference = percent_encode(reference, &AsciiSet::EMPTY).to_string();
    let next = page.join(&reference).ok().filter(|it| is_same_site(it, &page))?;
    next[Position::BeforePath..Position::AfterQuery].parse().ok()
}

/// The scheme doesn't count: behind a load balancer, neither we nor the backend may know it.
pub(super) fn is_same_site(target: &Url, page: &Url) -> bool {
    matches!(target.scheme(), "http" | "https")
        && (target.host(), target.port()) == (page.host(), page.port())
}

/// Gives the cookies that name a domain this one. With "" they are for the host alone.
pub fn set_cookie_domain(headers: &mut HeaderMap, domain: &str) {
    let attribute = if domain.is_empty() { String::new() } else { format!(" Domain={domain}") };
    edit_cookies(headers, "domain", |_, _| Some(attribute.clone().into()));
}

/// Whether browsers take it for a path from the root, and not for another host.
pub(crate) fn is_rooted(url: &[u8]) -> bool {
    url.starts_with(b"/") && !matches!(url.get(1), Some(b'/' | b'\\' | b'\t'))
}

pub fn split_port(host: &str) -> (&str, &str) {
    match host.bytes().enumerate().rfind(|(_, byte)| matches!(byte, b':' | b']')) {
        Some((at, b':')) => (&host[..at], &host[at + 1..]),
        _ => (host, ""),
    }
}

/// `edit` gets the cookie and the attribute's value, and gives the whole attribute or nothing.
fn edit_cookies(
    headers: &mut HeaderMap,
    attribute: &str,
    edit: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>>,
) {
    edit_lines(headers, SET_COOKIE, |line| {
        let mut pieces = line.split(|byte| *byte == b';');
        let cookie = pieces.next()?;
        let edited = pieces.map(|piece| {
            let (name, value) = super::fields::split_pair(piece);
            let is_it = name.trim_ascii().eq_ignore_ascii_case(attribute.as_bytes());
            is_it.then(|| edit(cookie, value.trim_ascii())).flatten().unwrap_or(piece.into())
        });
        let all = std::iter::once(cookie.into()).chain(edited.filter(|piece| !piece.is_empty()));
        Some(all.collect::<Vec<Vec<u8>>>().join(&b';'))
    });
}

fn edit_lines(headers: &mut HeaderMap, name: HeaderName, edit: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    if super::headers::has(headers, &name)
        && let http::header::Entry::Occupied(mut lines) = headers.entry(name)
    {
        for line in lines.iter_mut() {
            if let Some(Ok(edited)) = edit(line.as_bytes()).map(HeaderValue::try_from) {
                *line = edited;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_location_in_another_character_set_is_followed_with_its_bytes() {
        let next = super::follow("shop.test", "/a/order", b"thanks?m=\xD6\xD0%20");
        assert_eq!(next.unwrap(), "/a/thanks?m=%D6%D0%20");
    }
}
