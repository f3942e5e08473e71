//! `[upstreams.NAME]`: the servers behind the gateway.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Login;
use super::units::{Charset, Domain, FieldName, FieldValue, List, Pause, Span, Url, same_schema};
use crate::template::{Condition, Template};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    /// URLs, or tables with `url` and `weight`.
    pub servers: List<Server>,
    /// How long to wait for an answer, and for each further piece of it.
    pub timeout: Span,
    /// How much longer a guarded request listens after its 504; as long as `timeout` by default.
    pub late_answer: Option<Pause>,
    /// How long to wait for a connection, TLS included.
    pub connect_timeout: Span,
    /// How long an unused connection is kept. Keep it below the backend's own.
    pub idle_timeout: Pause,
    /// Which requests may go on a connection that has been used before.
    pub pool: Pool,
    /// How long a WebSocket or an event stream may be silent.
    pub stream_timeout: Span,
    /// How often the servers' names are looked up again.
    pub dns_refresh: Span,
    /// Sent as `Host` in place of the client's.
    pub host: Option<FieldValue>,
    /// A PEM file with the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// The name that the servers' certificates must have, in place of the URL's.
    pub server_name: Option<String>,
    /// A PEM file with the certificate that the gateway shows the servers, then its chain.
    pub client_cert: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub client_key: Option<PathBuf>,
    /// Added to the gateway's own calls: jobs, lookups, health checks and plugins' calls.
    pub service_headers: BTreeMap<FieldName, FieldValue>,
    /// How the gateway logs in for those calls, except health checks.
    pub login: Option<Login>,
    /// Requests with the same value go to the same server.
    pub sticky: Option<Template>,
    pub health: Option<Health>,
    /// Failures in a row that take a server out of turn.
    pub max_fails: NonZeroU16,
    /// How long such a server stays out.
    pub fail_timeout: Span,
    /// The most requests in flight at once from one gateway; unbounded by default.
    pub max_requests: Option<NonZeroUsize>,
    /// The most requests that wait for one of those places.
    pub max_queue: usize,
    /// How long they wait.
    pub queue_timeout: Span,
    /// The servers take bodies without a length, so none is buffered to find it.
    pub chunked_requests: bool,
    /// The servers decode a request's `Content-Encoding`, so checks may read it decoded.
    pub compressed_requests: bool,
    /// The character set of requests and answers that declare none; UTF-8 by default.
    pub charset: Option<Charset>,
    /// Replaces the `Domain` of the cookies that the servers set.
    pub cookie_domain: Option<Domain>,
    /// A trusted proxy may use one connection for several clients, so NTLM and Negotiate logins
    /// from it are refused. Turn this off only if it keeps a connection for each client.
    pub proxies_share_connections: bool,
}

impl Default for Upstream {
    fn default() -> Self {
        Self {
            servers: List::default(),
            timeout: Span::seconds(30),
            late_answer: None,
            connect_timeout: Span::seconds(2),
            idle_timeout: Pause(*Span::seconds(4)),
            pool: Pool::All,
            stream_timeout: Span::seconds(3600),
            dns_refresh: Span::seconds(10),
            host: None,
            ca: None,
            server_name: None,
            client_cert: None,
            client_key: None,
            service_headers: BTreeMap::new(),
            login: None,
            sticky: None,
            health: None,
            max_fails: const { NonZeroU16::new(3).unwrap() },
            fail_timeout: Span::seconds(10),
            max_requests: None,
            max_queue: 128,
            queue_timeout: Span::seconds(5),
            chunked_requests: false,
            compressed_requests: false,
            charset: None,
            cookie_domain: None,
            proxies_share_connections: true,
        }
    }
}

impl Upstream {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.ca.iter().chain(&self.client_cert).chain(&self.client_key)
    }

    /// How much longer a guarded request listens once this `timeout` has passed.
    pub fn late_answer_after(&self, timeout: Duration) -> Duration {
        self.late_answer.map_or(timeout, |late| *late)
    }

    /// An upstream with the defaults, for the server that `url` is on.
    pub fn at(url: &Url) -> Self {
        Self { servers: List(vec![Server { url: url.clone(), weight: 1 }]), ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Pool {
    All,
    /// A request that must not be sent twice gets a new connection.
    Unguarded,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "ServerEntry")]
pub struct Server {
    pub url: Url,
    pub weight: u16,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a URL, or { url = \"...\", weight = N } with N from 1 to 65535")]
enum ServerEntry {
    Plain(String),
    Weighted { url: String, weight: Option<NonZeroU16> },
}

same_schema!(Server, ServerEntry);

impl TryFrom<ServerEntry> for Server {
    type Error = String;

    fn try_from(entry: ServerEntry) -> Result<Self, String> {
        let (url, weight): (Url, _) = match entry {
            ServerEntry::Plain(url) => (url.parse()?, None),
            ServerEntry::Weighted { url, weight } => (url.parse()?, weight),
        };
        if url.path() != "/" || url.query().is_some() {
            return Err("a server's URL has no path: requests keep their own".into());
        }
        Ok(Self { url, weight: weight.map_or(1, NonZeroU16::get) })
    }
}

/// A request that is sent to each server to see whether it is well.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Health {
    pub path: String,
    pub interval: Span,
    pub timeout: Span,
    /// What a healthy answer looks like; any 2xx by default.
    pub success: Option<Condition>,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            path: "/".into(),
            interval: Span::seconds(5),
            timeout: Span::seconds(2),
            success: None,
        }
    }
}
