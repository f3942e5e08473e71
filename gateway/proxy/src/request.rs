//! A client's request, and the values that templates read from it and from its answer.

mod answer;
mod body;
mod budget;
mod call;
mod client;
mod content;
mod digest;
mod fields;
mod fingerprint;
pub mod headers;
mod identity;
mod json;
pub mod path;
mod snapshot;
mod sources;
mod values;

use std::net::Ipv6Addr;
use std::sync::Arc;

use config::template::Template;
use http::header::{COOKIE, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Version};
use telemetry::Trace;
use tokio::time::Instant;

use crate::problem::Problem;
pub use answer::{Answer, Within};
pub use body::{Body, BodyError, Paced};
pub use call::render_call;
pub use client::{Client, Peer};
pub use content::Content;
pub use digest::{Digest, Hasher};
pub use identity::{Caller, Identity, claim};
pub use snapshot::Snapshot;
pub use values::{Found, Truth, Values, unless_missing};

pub type Response = http::Response<Body>;

pub struct Request {
    pub head: Parts,
    pub content: Content,
    pub id: HeaderValue,
    pub started: Instant,
    pub client: Client,
    /// The canonical path; empty until `admit`.
    pub path: String,
    pub params: Vec<(String, String)>,
    pub identity: Identity,
    pub vars: Vec<(String, String)>,
    /// The route's own `fingerprint`, if it has one.
    pub fingerprint_of: Option<Arc<[Template]>>,
    /// Headers that stages want on the response, whatever it turns out to be.
    pub reply_headers: HeaderMap,
    pub trace: Option<Box<Trace>>,
}

impl Request {
    pub fn new(request: http::Request<Body>, peer: &Peer, server: &config::Server) -> Self {
        let (head, body) = request.into_parts();
        let client = Client::new(peer, &head.headers, &server.trusted_proxies);
        let is_plain = |id: &&HeaderValue| {
            (1..=128).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
        };
        let given = client.is_proxied.then(|| head.headers.get(headers::REQUEST_ID)).flatten();
        Self {
            id: given.filter(is_plain).cloned().unwrap_or_else(headers::random_id),
            head,
            content: Content::new(body, *server.max_buffered),
            started: Instant::now(),
            client,
            path: String::new(),
            params: Vec::new(),
            identity: Identity::default(),
            vars: Vec::new(),
            fingerprint_of: None,
            reply_headers: HeaderMap::new(),
            trace: None,
        }
    }

    /// Refuses a head that the gateway and a backend could read differently, and leaves only the
    /// headers that will be forwarded, so that guards judge what the backend will see.
    pub fn admit(&mut self) -> Result<(), Problem> {
        self.path = path::canonical(self.head.uri.path())?;
        self.settle_host()?;
        if self.head.method.as_str().bytes().any(|byte| byte.is_ascii_lowercase()) {
            return Err(Problem::bad_request("Send the method in capitals."));
        }
        let headers = &mut self.head.headers;
        if self.head.version == Version::HTTP_2 {
            let crumbs: Vec<&[u8]> = headers.get_all(COOKIE).iter().map(|v| v.as_bytes()).collect();
            if crumbs.len() > 1
                && let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..]))
            {
                headers.insert(COOKIE, joined);
            }
        }
        self.content.is_declared = headers::screen_request(&mut self.head, self.client.is_proxied)?;
        Ok(())
    }

    pub fn id(&self) -> &str {
        self.id.to_str().unwrap_or_default()
    }

    /// The host's name, without port or final dot.
    pub fn host(&self) -> &str {
        let host = self.head.headers.get(HOST).and_then(|h| h.to_str().ok()).unwrap_or_default();
        split_port(host).0.trim_end_matches('.')
    }

    pub fn query(&self) -> &[u8] {
        self.head.uri.query().unwrap_or_default().as_bytes()
    }

    /// Starts the trace's next span.
    pub fn stage(&mut self, name: &'static str) {
        if let Some(trace) = &mut self.trace {
            trace.stage(name);
        }
    }

    fn settle_host(&mut self) -> Result<(), Problem> {
        let refusal = || Problem::bad_request("Send exactly one valid Host header.");
        let mut hosts = self.head.headers.get_all(HOST).iter();
        let (host, None) = (hosts.next(), hosts.next()) else { return Err(refusal()) };
        // The target's own authority, which HTTP/2 always has, wins (RFC 9112, section 3.2.2).
        if let Some(authority) = self.head.uri.authority() {
            let host = authority.as_str().parse().map_err(|_| refusal())?;
            self.head.headers.insert(HOST, host);
        } else if host.is_none() {
            return if self.head.version == Version::HTTP_10 { Ok(()) } else { Err(refusal()) };
        }
        let host = self.head.headers[HOST].to_str().map_err(|_| refusal())?;
        let (name, port) = split_port(host);
        let is_name = !name.is_empty()
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b));
        let address = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        let is_valid = (is_name
            || address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok()))
            && port.bytes().all(|byte| byte.is_ascii_digit());
        if is_valid { Ok(()) } else { Err(refusal()) }
    }
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""))
}
