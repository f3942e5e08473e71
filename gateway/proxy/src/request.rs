//! A client's request, and the values that templates read from it and from its answer.

mod address;
mod answer;
pub(crate) mod blanks;
mod body;
mod call;
mod client;
mod coding;
mod compression;
mod content;
mod dialect;
mod digest;
mod document;
mod fields;
mod fingerprint;
mod follow_up;
mod forms;
pub mod headers;
mod html;
mod identity;
mod jar;
mod json;
pub mod links;
mod media_type;
mod operands;
mod pace;
pub mod path;
mod query;
mod snapshot;
mod sources;
mod trail;
pub(crate) mod trailers;
mod truth;
mod values;
mod xml;

use std::net::Ipv6Addr;
use std::sync::{Arc, OnceLock};

use http::header::{COOKIE, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Version};
use telemetry::Trace;
use tokio::time::Instant;

use self::links::split_port;
use crate::problem::Problem;
pub use answer::Answer;
pub use body::{Body, BodyError, NextFrame};
pub use call::{render_call, render_message, render_target};
pub use client::{Client, Peer};
pub use coding::decode_for;
pub use compression::Compression;
pub use content::Content;
pub use dialect::Dialect;
pub use digest::{Digest, Hasher};
pub use forms::{Page, PageTerms};
pub use identity::{Caller, Identity, claim};
pub use jar::Jar;
pub use operands::Item;
pub(crate) use pace::Pace;
pub use pace::Paced;
pub use query::RawQuery;
pub use snapshot::{Scope, Snapshot};
pub use sources::AllCookies;
pub use trail::Trail;
pub use truth::Truth;
pub use values::{Found, Reading, Values, WithVars, unless_missing};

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
    /// Set if the URI can't hold the query as it was written.
    pub raw_query: Option<RawQuery>,
    /// `{request.marker}`: made from the key, or else at random when it is first read.
    pub marker: OnceLock<[u8; 16]>,
    /// Set by `read_as`.
    pub dialect: Option<Arc<Dialect>>,
    /// The cookies that pages have set while the gateway read them for this request.
    pub jar: Jar,
    /// Headers that stages want on the response, whatever it turns out to be.
    pub reply_headers: HeaderMap,
    pub trace: Option<Box<Trace>>,
    pub trail: Trail,
}

impl Request {
    pub fn new(request: http::Request<Body>, peer: &Peer, server: &config::Server) -> Self {
        let (mut head, body) = request.into_parts();
        let client = Client::new(peer, &mut head.headers, server);
        let is_plain = |id: &&HeaderValue| {
            (1..=128).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
        };
        let given = client.is_proxied.then(|| head.headers.get(headers::REQUEST_ID)).flatten();
        Self {
            id: given.filter(is_plain).cloned().unwrap_or_else(headers::random_id),
            raw_query: head.extensions.remove(),
            head,
            content: Content::new(body),
            started: Instant::now(),
            client,
            path: String::new(),
            params: Vec::new(),
            identity: Identity::default(),
            vars: Vec::new(),
            marker: OnceLock::new(),
            dialect: None,
            jar: Jar::default(),
            reply_headers: HeaderMap::new(),
            trace: None,
            trail: Trail::default(),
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

    /// The `Host` with its port, against which the links in a page are resolved.
    pub fn site(&self) -> &str {
        self.head.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost")
    }

    pub fn query(&self) -> &[u8] {
        let raw = self.raw_query.as_ref().map(|raw| &*raw.0);
        raw.or(self.head.uri.query()).unwrap_or_default().as_bytes()
    }

    pub fn set_query(&mut self, query: &str) -> Result<(), Problem> {
        self.raw_query = RawQuery::of(query.as_bytes());
        let query = self.raw_query.as_ref().map_or(query.into(), RawQuery::masked);
        let mark = if query.is_empty() { "" } else { "?" };
        self.set_target(&format!("{}{mark}{query}", self.head.uri.path()))
    }

    pub fn set_path(&mut self, path: &str) -> Result<(), Problem> {
        self.path = path::canonical(path)?;
        let query = self.head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        self.set_target(&format!("{path}{query}"))
    }

    fn set_target(&mut self, target: &str) -> Result<(), Problem> {
        let unfit = |_| Problem::bad_request("The URL is too long, or has a space.");
        let mut parts = self.head.uri.clone().into_parts();
        parts.path_and_query = Some(target.parse().map_err(unfit)?);
        self.head.uri = http::Uri::from_parts(parts).unwrap_or_default();
        Ok(())
    }

    /// From now on its values are read as a route with this dialect reads them.
    pub fn read_as(&mut self, dialect: Option<&Arc<Dialect>>) {
        let charset = dialect.and_then(|dialect| dialect.charset);
        self.content.read_as(charset, dialect.is_some_and(|dialect| dialect.may_be_compressed));
        self.dialect = dialect.cloned();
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
        let host = match (self.head.uri.authority(), host) {
            (Some(authority), _) => {
                self.head.headers.insert(HOST, authority.as_str().parse().map_err(|_| refusal())?);
                authority.as_str()
            }
            (None, Some(host)) => host.to_str().map_err(|_| refusal())?,
            (None, None) if self.head.version == Version::HTTP_10 => return Ok(()),
            (None, None) => return Err(refusal()),
        };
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
