//! The cookies that a backend has set, kept as a browser would keep them for one host.

use cookie::Cookie;
use cookie::time::OffsetDateTime;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

use super::fields::{split_pair, unquoted};

/// `Set-Cookie` lines, oldest first, and only the latest for each cookie.
#[derive(Clone, Default)]
pub struct Jar(Vec<HeaderValue>);

/// What a `Set-Cookie` line says. The name and the value are its own bytes, which need not be UTF-8.
struct Entry<'a> {
    name: &'a [u8],
    value: &'a [u8],
    attributes: Cookie<'a>,
}

impl Jar {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn learn(&mut self, answer: &HeaderMap) {
        for line in answer.get_all(SET_COOKIE) {
            let new = Entry::of(line);
            let is_replaced =
                |old: Entry| new.iter().any(|new| old.identity("") == new.identity(""));
            self.0.retain(|old| old != line && !Entry::of(old).is_some_and(is_replaced));
            self.0.push(line.clone());
        }
    }

    /// Makes them an answer's cookies, in place of those that it has.
    pub fn set_in(&self, answer: &mut HeaderMap) {
        answer.remove(SET_COOKIE);
        for line in &self.0 {
            answer.append(SET_COOKIE, line.clone());
        }
    }

    /// Updates a request's `Cookie` with those for its `path`, or with all of them.
    pub fn send_with(&self, request: &mut HeaderMap, path: Option<&str>) {
        let cookies = self.cookies_for(path);
        if cookies.is_empty() {
            return;
        }
        let lines = request.get_all(COOKIE).iter();
        let own = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let own = Vec::from_iter(own.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty()));
        // A cookie that is only set again leaves another of its name, such as a parent domain's, in place.
        let changed = cookies.iter().filter(|it| it.is_deleted() || !own.contains(&&*it.crumb()));
        let changed = Vec::from_iter(changed.map(|cookie| cookie.name));
        let is_changed = |name: &[u8]| changed.contains(&name);
        let kept = own.iter().filter(|it| !is_changed(split_pair(it).0)).map(|it| it.to_vec());
        let new = cookies.iter().filter(|it| !it.is_deleted() && is_changed(it.name));
        let crumbs = Vec::from_iter(kept.chain(new.map(Entry::crumb)));
        match HeaderValue::try_from(crumbs.join(&b"; "[..])) {
            Ok(line) if !line.is_empty() => request.insert(COOKIE, line),
            _ => request.remove(COOKIE),
        };
    }

    /// One with no path is sent everywhere, so it and one for `/` replace each other.
    fn cookies_for(&self, path: Option<&str>) -> Vec<Entry<'_>> {
        let is_for_path = |cookie: &Entry| path.zip(cookie.attributes.path()).is_none_or(is_within);
        let mut cookies = Vec::<Entry>::new();
        for cookie in self.0.iter().filter_map(Entry::of).filter(is_for_path) {
            cookies.retain(|earlier| earlier.identity("/") != cookie.identity("/"));
            cookies.push(cookie);
        }
        cookies
    }

    pub(crate) fn get(&self, name: &str) -> Option<Vec<u8>> {
        let mut live = self.cookies_for(None).into_iter().filter(|cookie| !cookie.is_deleted());
        Some(unquoted(live.rfind(|cookie| cookie.name == name.as_bytes())?.value).into())
    }
}

impl<'a> Entry<'a> {
    fn of(line: &'a HeaderValue) -> Option<Self> {
        let attributes = Cookie::parse(String::from_utf8_lossy(line.as_bytes())).ok()?;
        let (name, value) = split_pair(line.as_bytes().split(|byte| *byte == b';').next()?);
        Some(Self { name: name.trim_ascii(), value: value.trim_ascii(), attributes })
    }

    /// A later cookie with the same replaces it. `no_path` stands in for a path that it lacks.
    fn identity(&self, no_path: &'static str) -> (&[u8], &str, Option<&str>) {
        (self.name, self.attributes.path().unwrap_or(no_path), self.attributes.domain())
    }

    fn crumb(&self) -> Vec<u8> {
        [self.name, self.value].join(&b'=')
    }

    fn is_deleted(&self) -> bool {
        let has_passed = |time| time <= OffsetDateTime::now_utc();
        match self.attributes.max_age() {
            Some(age) => !age.is_positive(),
            None => self.attributes.expires_datetime().is_some_and(has_passed),
        }
    }
}

/// RFC 6265, section 5.1.4.
fn is_within((path, scope): (&str, &str)) -> bool {
    let rest = path.strip_prefix(scope);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || scope.ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_gets_the_cookies_that_a_browser_would_send() {
        let elsewhere = "sid=; Max-Age=0; Domain=shop.test; Path=/";
        for (own, set, sent) in [
            ("sid=a; x=1", &["sid=b"][..], "x=1; sid=b"),
            ("x=1", &["sid=a", "sid=b; Path=/"], "x=1; sid=b"),
            ("sid=a; sid=b", &["sid=a; Max-Age=60"], "sid=a; sid=b"),
            ("sid=a; x=1", &["sid=a; Max-Age=0"], "x=1"),
            ("sid=a", &["sid=b; Path=/", elsewhere], "sid=b"),
            ("sid=a", &["sid=a; Path=/", elsewhere], "sid=a"),
            ("sid=a", &["sid=b; Path=/admin"], "sid=a"),
        ] {
            let mut jar = Jar::default();
            jar.learn(&set.iter().map(|line| (SET_COOKIE, line.parse().unwrap())).collect());
            let mut request = HeaderMap::from_iter([(COOKIE, own.parse().unwrap())]);
            jar.send_with(&mut request, Some("/cart"));
            assert_eq!(request[COOKIE], sent, "{own} after {set:?}");
            assert_eq!(jar.get("sid").is_some(), sent.contains("sid="), "{set:?}");
        }
    }

    #[test]
    fn a_cookie_keeps_bytes_that_are_not_utf_8() {
        let (mut jar, mut request) = (Jar::default(), HeaderMap::new());
        let line = HeaderValue::from_bytes(b"who=J\xFCrgen\xA0; Path=/").unwrap();
        jar.learn(&HeaderMap::from_iter([(SET_COOKIE, line)]));
        jar.send_with(&mut request, Some("/"));
        assert_eq!(request[COOKIE].as_bytes(), b"who=J\xFCrgen\xA0");
    }
}
