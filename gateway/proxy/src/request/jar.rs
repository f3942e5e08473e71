//! The cookies that a backend has set, kept as a browser would keep them for one host.

use cookie::Cookie;
use cookie::time::OffsetDateTime;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

use super::fields::split_pair;

/// `Set-Cookie` lines, oldest first, and only the latest for each cookie.
#[derive(Clone, Default)]
pub struct Jar(Vec<HeaderValue>);

impl Jar {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn learn(&mut self, answer: &HeaderMap) {
        let identity = |line: &HeaderValue| {
            let cookie = parse(line)?;
            Some(
                [Some(cookie.name()), cookie.path(), cookie.domain()]
                    .map(|it| it.map(String::from)),
            )
        };
        for line in answer.get_all(SET_COOKIE) {
            let new = identity(line);
            self.0.retain(|old| old != line && (new.is_none() || identity(old) != new));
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
        let crumb = |cookie: &Cookie| format!("{}={}", cookie.name(), cookie.value()).into_bytes();
        // A cookie that is only set again leaves another of its name, such as a parent domain's, in place.
        let changed = cookies.iter().filter(|it| is_deleted(it) || !own.contains(&&*crumb(it)));
        let changed = Vec::from_iter(changed.map(|cookie| cookie.name().as_bytes()));
        let is_changed = |name: &[u8]| changed.contains(&name);
        let kept = own.iter().filter(|it| !is_changed(split_pair(it).0)).map(|it| it.to_vec());
        let new = cookies.iter().filter(|it| !is_deleted(it) && is_changed(it.name().as_bytes()));
        let crumbs = Vec::from_iter(kept.chain(new.map(crumb)));
        match HeaderValue::try_from(crumbs.join(&b"; "[..])) {
            Ok(line) if !line.is_empty() => request.insert(COOKIE, line),
            _ => request.remove(COOKIE),
        };
    }

    /// One with no path is sent everywhere, so it and one for `/` replace each other.
    fn cookies_for(&self, path: Option<&str>) -> Vec<Cookie<'_>> {
        fn scope<'a>(cookie: &'a Cookie) -> (&'a str, &'a str, Option<&'a str>) {
            (cookie.name(), cookie.path().unwrap_or("/"), cookie.domain())
        }
        let is_for_path = |cookie: &Cookie| path.zip(cookie.path()).is_none_or(is_within);
        let mut cookies = Vec::<Cookie>::new();
        for cookie in self.0.iter().filter_map(parse).filter(is_for_path) {
            cookies.retain(|earlier| scope(earlier) != scope(&cookie));
            cookies.push(cookie);
        }
        cookies
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let mut live = self.cookies_for(None).into_iter().filter(|cookie| !is_deleted(cookie));
        Some(live.rfind(|cookie| cookie.name() == name)?.value_trimmed().into())
    }
}

fn parse(line: &HeaderValue) -> Option<Cookie<'_>> {
    Cookie::parse(str::from_utf8(line.as_bytes()).ok()?).ok()
}

fn is_deleted(cookie: &Cookie) -> bool {
    match cookie.max_age() {
        Some(age) => !age.is_positive(),
        None => cookie.expires_datetime().is_some_and(|time| time <= OffsetDateTime::now_utc()),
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
}
