//! The tables that apply to the whole gateway: listeners, CORS, error pages, telemetry.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{Address, FieldName, FieldValue, List, Network, Pause, Size, Span, Url};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Where plain HTTP is served.
    pub listen: Address,
    /// Threads that serve requests; one per core by default.
    pub workers: Option<NonZeroUsize>,
    /// Write a JSON line per request to stdout.
    pub access_log: bool,
    /// Proxies whose `X-Forwarded-*` and `X-Request-Id` headers are believed.
    pub trusted_proxies: List<Network>,
    /// The header in which those proxies name the client.
    pub forwarded_header: ForwardedHeader,
    /// Those proxies start each connection with the PROXY protocol, version 1 or 2.
    pub proxy_protocol: bool,
    /// Compress text for the clients that accept it.
    pub compress: bool,
    /// Bound on any body that is buffered.
    pub max_body: Size,
    /// Bound on all buffered uploads, answers and large stored records together.
    pub max_buffered: Size,
    /// Bound on a request's line and headers.
    pub max_header: Size,
    /// Client connections beyond this many are closed at once.
    pub max_connections: NonZeroUsize,
    /// The most guarded requests at once, with those whose client has left.
    pub max_guarded: NonZeroUsize,
    /// How long a client may take over a request's headers.
    pub header_timeout: Span,
    /// How long a client may stall while it sends a body or receives one.
    pub body_timeout: Span,
    /// How long a connection is kept between requests.
    pub idle_timeout: Span,
    /// The default of every route's `case_insensitive`.
    pub case_insensitive: bool,
    /// The headers that tell clients of rate limits.
    pub rate_limit_headers: LimitHeaders,
    /// Where compiled plugins are kept; the user's cache folder by default.
    pub plugin_cache: Option<PathBuf>,
    /// Reload when the config or a file that it names changes.
    pub watch: bool,
    /// Refuse to start with a config that would cut off stored keys, entities or jobs.
    pub strict_start: bool,
    /// How long to keep accepting after SIGTERM, with `/readyz` failing.
    pub shutdown_delay: Pause,
    /// How long to wait for work in flight before exiting.
    pub drain_timeout: Pause,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: Address(([127, 0, 0, 1], 8080).into()),
            workers: None,
            access_log: true,
            trusted_proxies: List::default(),
            forwarded_header: ForwardedHeader::XForwardedFor,
            proxy_protocol: false,
            compress: false,
            max_body: Size(1 << 20),
            max_buffered: Size(256 << 20),
            max_header: Size(32 << 10),
            max_connections: const { NonZeroUsize::new(16_384).unwrap() },
            max_guarded: const { NonZeroUsize::new(8192).unwrap() },
            header_timeout: Span::seconds(10),
            body_timeout: Span::seconds(30),
            idle_timeout: Span::seconds(75),
            case_insensitive: false,
            rate_limit_headers: LimitHeaders::Ietf,
            plugin_cache: None,
            watch: true,
            strict_start: false,
            shutdown_delay: Pause::default(),
            drain_timeout: Pause(*Span::seconds(65)),
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LimitHeaders {
    /// `RateLimit` and `RateLimit-Policy`.
    Ietf,
    /// `X-RateLimit-Limit`, `-Remaining` and `-Reset`.
    XRatelimit,
    None,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ForwardedHeader {
    /// With `X-Forwarded-Proto` and `X-Forwarded-Host`.
    #[serde(alias = "X-Forwarded-For")]
    XForwardedFor,
    /// That of RFC 7239.
    #[serde(alias = "Forwarded")]
    Forwarded,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// Where health checks, metrics, the API and the console are served.
    pub listen: Address,
    /// A bearer token; required unless the address is loopback.
    pub token: Option<String>,
    /// A second token, which may look at everything and change nothing.
    pub read_token: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// How long each order's story is kept; "0s" turns the history and the indexes off.
    pub keep: Pause,
    /// About the most room that it takes in the store. Past that, the oldest events go first.
    pub max_size: Size,
}

impl Default for History {
    fn default() -> Self {
        Self { keep: Pause(*Span::seconds(7 * 86_400)), max_size: Size(256 << 20) }
    }
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: Address(([127, 0, 0, 1], 9090).into()), token: None, read_token: None }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Telemetry {
    /// Where traces are posted as OTLP JSON, such as `http://127.0.0.1:4318/v1/traces`.
    pub otlp_url: Url,
    /// Headers for the collector.
    #[serde(default)]
    pub headers: BTreeMap<FieldName, FieldValue>,
    /// The share of new traces that is recorded, from 0 to 1. The default is 1.
    pub sample: Option<f64>,
    /// The `service.name` of the spans; "ordergate" by default.
    pub service_name: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cors {
    /// Origins such as `https://shop.example`, or `*`.
    pub origins: List<String>,
    /// Allow cookies and `Authorization`.
    #[serde(default)]
    pub credentials: bool,
    /// The backend's headers that scripts may read, beside the gateway's own.
    #[serde(default)]
    pub expose: List<FieldName>,
    /// How long browsers may keep a preflight's answer; 10 minutes by default.
    pub max_age: Option<Pause>,
}

/// A site's own form of a refusal. Its texts may hold `{code}`, `{detail}`, `{status}` and
/// `{request_id}`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorPage {
    /// Sent in place of the refusal's status.
    pub status: Option<u16>,
    /// A JSON body.
    pub json: Option<serde_json::Value>,
    /// An XML body, such as a SOAP Fault.
    pub xml: Option<String>,
    /// Headers to set, such as a redirect's `Location`. Values are percent-encoded.
    #[serde(default)]
    pub headers: BTreeMap<FieldName, FieldValue>,
    /// A file with an HTML page, for clients that accept `text/html`.
    pub html: Option<PathBuf>,
}

impl ErrorPage {
    /// The keys that lead to the entry for `code` in the file.
    pub fn place<'a>(route: Option<&'a str>, code: &'a str) -> Vec<&'a str> {
        route.into_iter().flat_map(|name| ["routes", name]).chain(["errors", code]).collect()
    }
}
