//! `[cors]`: the gateway speaks for the backend, on refusals and replays too.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use proxy::request::{Response, headers};

const OURS: &str = "Idempotent-Replayed, Location, Ordergate-Body-Omitted, Ordergate-State, \
    Ordergate-Token, Ordergate-Version, Preference-Applied, RateLimit, RateLimit-Policy, \
    Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, X-Request-Id";

pub(super) struct Cors {
    config: config::Cors,
    exposed: HeaderValue,
}

impl Cors {
    pub(super) fn new(config: &config::Cors) -> Self {
        let names: Vec<&str> =
            [OURS].into_iter().chain(config.expose.iter().map(|n| n.as_str())).collect();
        Self { config: config.clone(), exposed: names.join(", ").parse().expect("header names") }
    }

    /// The answer, if the request is a preflight. An origin that isn't listed is allowed nothing.
    pub(super) fn preflight(&self, head: &Parts) -> Option<Response> {
        let asked = &head.headers;
        let method =
            asked.get(ACCESS_CONTROL_REQUEST_METHOD).filter(|_| head.method == Method::OPTIONS)?;
        let mut response = Response::default();
        *response.status_mut() = StatusCode::NO_CONTENT;
        if self.allowed(asked.get(ORIGIN)?).is_some() {
            let granted = response.headers_mut();
            granted.insert(ACCESS_CONTROL_ALLOW_METHODS, method.clone());
            for names in asked.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
                granted.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
            }
            granted.insert(
                ACCESS_CONTROL_MAX_AGE,
                self.config.max_age.map_or(600, |age| age.as_secs()).into(),
            );
        }
        Some(response)
    }

    pub(super) fn decorate(&self, origin: Option<&HeaderValue>, response: &mut HeaderMap) {
        response.remove(ACCESS_CONTROL_ALLOW_ORIGIN);
        response.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
        if !headers::list(response, &VARY).any(|name| name.eq_ignore_ascii_case("origin")) {
            response.append(VARY, HeaderValue::from_static("Origin"));
        }
        let Some(allowed) = origin.and_then(|origin| self.allowed(origin)) else { return };
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, allowed);
        response.append(ACCESS_CONTROL_EXPOSE_HEADERS, self.exposed.clone());
        response.extend(
            self.config.credentials.then_some((ACCESS_CONTROL_ALLOW_CREDENTIALS, headers::TRUE)),
        );
    }

    fn allowed(&self, origin: &HeaderValue) -> Option<HeaderValue> {
        self.config.origins.iter().find_map(|listed| match listed.trim_end_matches('/') {
            "*" => Some(HeaderValue::from_static("*")),
            listed => {
                origin.as_bytes().eq_ignore_ascii_case(listed.as_bytes()).then(|| origin.clone())
            }
        })
    }
}
