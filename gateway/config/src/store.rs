//! `[store]`: embedded, or one of three Redis topologies.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{List, Span, same_schema};

#[derive(Deserialize)]
#[serde(try_from = "StoreTable")]
pub enum Store {
    Embedded(PathBuf),
    Redis(Redis),
}

#[derive(Clone)]
pub struct Redis {
    pub topology: Topology,
    pub prefix: String,
    pub timeout: Duration,
    pub ca: Option<PathBuf>,
    pub wait_replicas: u8,
    pub allow_eviction: bool,
    pub on_reset: OnReset,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnReset {
    #[default]
    Warn,
    /// Guarded routes stop until an operator accepts the loss.
    Refuse,
}

#[derive(Clone)]
pub enum Topology {
    Single(String),
    Sentinel(Sentinel),
    Cluster(List<String>),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sentinel {
    /// The name under which the sentinels watch the primary.
    pub name: String,
    /// The sentinels, with their own credentials if they have any.
    pub urls: List<String>,
    /// The user on the primary.
    pub username: Option<String>,
    /// The password on the primary.
    pub password: Option<String>,
}

same_schema!(Store, StoreTable);

impl Default for Store {
    fn default() -> Self {
        Self::Embedded("ordergate-data".into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StoreTable {
    /// The embedded store's folder; `ordergate-data` by default.
    path: Option<PathBuf>,
    /// One Redis server: `redis://` or `rediss://`.
    url: Option<String>,
    /// Some nodes of a Redis Cluster.
    cluster: Option<List<String>>,
    sentinel: Option<Sentinel>,
    /// What every Redis key starts with; `ordergate:` by default.
    prefix: Option<String>,
    /// The longest wait for Redis; 1 s by default.
    timeout: Option<Span>,
    /// A PEM file with the authority that signed Redis's certificate.
    ca: Option<PathBuf>,
    /// Replicas that must have a claim before its request is forwarded.
    #[serde(default)]
    wait_replicas: u8,
    /// Start although Redis may evict keys, which allows duplicates.
    #[serde(default)]
    allow_eviction: bool,
    /// What to do when Redis comes back empty; "warn" by default.
    on_reset: Option<OnReset>,
}

impl TryFrom<StoreTable> for Store {
    type Error = &'static str;

    fn try_from(table: StoreTable) -> Result<Self, Self::Error> {
        let for_redis = table.prefix.is_some()
            || table.timeout.is_some()
            || table.ca.is_some()
            || table.wait_replicas > 0
            || table.on_reset.is_some()
            || table.allow_eviction;
        let topology = match (table.path, table.url, table.cluster, table.sentinel) {
            (_, None, None, None) if for_redis => {
                return Err("the embedded store takes only `path`; the other settings are Redis's");
            }
            (path, None, None, None) => return Ok(path.map_or_else(Self::default, Self::Embedded)),
            (None, Some(url), None, None) => Topology::Single(url),
            (None, None, Some(urls), None) => Topology::Cluster(urls),
            (None, None, None, Some(sentinel)) => Topology::Sentinel(sentinel),
            _ => return Err("give only one of `path`, `url`, `cluster` and `sentinel`"),
        };
        let urls = match &topology {
            Topology::Single(url) => std::slice::from_ref(url),
            Topology::Sentinel(Sentinel { urls, .. }) | Topology::Cluster(urls) => urls,
        };
        if urls.is_empty() || urls.iter().any(|url| url.parse::<redis::ConnectionInfo>().is_err()) {
            return Err("expected a URL such as \"redis://127.0.0.1:6379\" for each server");
        }
        let prefix = table.prefix.unwrap_or_else(|| "ordergate:".into());
        if prefix.contains(['{', '}', '*', '?', '[', ']', '\\']) {
            return Err("`prefix` can't hold braces, brackets, `*`, `?` or `\\`");
        }
        Ok(Self::Redis(Redis {
            topology,
            prefix,
            timeout: *table.timeout.unwrap_or(Span::seconds(1)),
            ca: table.ca,
            wait_replicas: table.wait_replicas,
            allow_eviction: table.allow_eviction,
            on_reset: table.on_reset.unwrap_or_default(),
        }))
    }
}
