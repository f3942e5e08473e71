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
        let is_for_path = |cookie: &Cookie| path.zip(cookie.path()).is_none_or(is_within);
        let cookies: Vec<Cookie> = self.0.iter().filter_map(parse).filter(is_for_path).collect();
        if cookies.is_empty() {
            return;
        }
        let is_replaced = |crumb: &[u8]| {
            cookies.iter().any(|cookie| cookie.name().as_bytes() == split_pair(crumb).0)
        };
        let lines = request.get_all(COOKIE).iter();
        let own = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let own = own.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty() && !is_replaced(it));
        // One with no path is sent everywhere, so it and one for `/` replace each other.
        let scope =
            |cookie: &Cookie| [cookie.name(), cookie.path().unwrap_or("/")].map(String::from);
        let is_latest =
            |at: usize| cookies[at + 1..].iter().all(|it| scope(it) != scope(&cookies[at]));
        let latest = (0..cookies.len()).filter(|at| is_latest(*at)).map(|at| &cookies[at]);
        let live = latest.filter(|cookie| !is_deleted(cookie));
        let new = live.map(|cookie| format!("{}={}", cookie.name(), cookie.value()).into_bytes());
        let crumbs: Vec<Vec<u8>> = own.map(Vec::from).chain(new).collect();
        match HeaderValue::try_from(crumbs.join(&b"; "[..])) {
            Ok(line) if !line.is_empty() => request.insert(COOKIE, line),
            _ => request.remove(COOKIE),
        };
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let cookie = self.0.iter().filter_map(parse).rfind(|cookie| cookie.name() == name)?;
        (!is_deleted(&cookie)).then(|| cookie.value_trimmed().into())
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
