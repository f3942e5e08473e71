//! Asking where each partition's primary is: of nobody for one server, else of Sentinel or the cluster.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use config::{Sentinel, Topology};
use redis::cluster_routing::Slot;
use redis::{
    ConnectionAddr, ConnectionInfo, FromRedisValue, RedisConnectionInfo, RedisResult, Value,
};

use super::link::{Dialler, Link};
use super::stem;
use super::vetting::ConnectError;
use crate::key::PARTITIONS;

/// By partition. A cluster may have lost some.
pub(super) type Primaries = Vec<Option<ConnectionInfo>>;

pub(super) struct Locator {
    dialler: Arc<Dialler>,
    /// Those who can be asked. The first is asked first.
    sources: Vec<ConnectionInfo>,
    /// To the first.
    link: Option<Link>,
    /// Each partition's, on a cluster.
    slots: Vec<u16>,
}

impl Locator {
    pub(super) fn new(dialler: Arc<Dialler>) -> RedisResult<Self> {
        let urls = match &dialler.config.topology {
            Topology::Single(url) => std::slice::from_ref(url),
            Topology::Sentinel(Sentinel { urls, .. }) | Topology::Cluster(urls) => urls,
        };
        let sources = urls.iter().map(|url| url.parse()).collect::<RedisResult<_>>()?;
        let partitions =
            (0..PARTITIONS).filter(|_| matches!(dialler.config.topology, Topology::Cluster(_)));
        let slots =
            partitions.filter_map(|it| slot_of(&stem(&dialler.config.prefix, it))).collect();
        Ok(Self { dialler, sources, link: None, slots })
    }

    /// According to the first source that answers.
    pub(super) async fn locate(&mut self) -> Result<Primaries, ConnectError> {
        let mut failure = None;
        for _ in 0..self.sources.len() {
            match self.ask().await {
                Ok(primaries) => return Ok(primaries),
                Err(_) if matches!(failure, Some(ConnectError::Unusable(_))) => {}
                // What one of them has said tells more than that another is down.
                Err(error) if failure.is_some() && error.is_connection_refusal() => {}
                Err(error) => failure = Some(error.into()),
            }
            self.turn_to_next();
        }
        Err(failure.unwrap_or(ConnectError::Unusable("it has no address".into())))
    }

    /// A node that is cut off from the others has only old news.
    pub(super) fn turn_to_next(&mut self) {
        self.sources.rotate_left(1);
        self.link = None;
    }

    async fn ask(&mut self) -> RedisResult<Primaries> {
        let (dialler, source) = (self.dialler.clone(), self.sources[0].clone());
        let only = |primary| Ok(vec![Some(primary); PARTITIONS.into()]);
        match &dialler.config.topology {
            Topology::Single(_) => only(source),
            Topology::Sentinel(sentinel) => {
                let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", &sentinel.name];
                let address: Option<(String, u16)> = self.link().await?.ask(&question).await?;
                let unknown = || io::Error::other(format!("no sentinel knows `{}`", sentinel.name));
                let (host, port) = address.ok_or_else(unknown)?;
                let mut login = RedisConnectionInfo::default();
                login = sentinel.username.iter().fold(login, |login, it| login.set_username(it));
                login = sentinel.password.iter().fold(login, |login, it| login.set_password(it));
                only(beside(&source, &host, port).set_redis_settings(login))
            }
            Topology::Cluster(_) => {
                let ranges: Vec<Vec<Value>> = self.link().await?.ask(&["CLUSTER", "SLOTS"]).await?;
                let ranges = Vec::from_iter(ranges.iter().filter_map(|it| range(it, &source)));
                // So that they can be asked once those in the config are gone.
                for (_, primary) in &ranges {
                    if self.sources.iter().all(|known| known.addr() != primary.addr()) {
                        self.sources.push(primary.clone());
                    }
                }
                let primary = |slot| {
                    let found = ranges.iter().find(|(slots, _)| slots.contains(slot));
                    found.map(|(_, primary)| primary.clone())
                };
                Ok(self.slots.iter().map(primary).collect())
            }
        }
    }

    async fn link(&mut self) -> RedisResult<&Link> {
        let link = match self.link.take() {
            Some(link) => link,
            None => self.dialler.dial(&self.sources[0], 1).await?,
        };
        Ok(self.link.insert(link))
    }
}

/// Another server, which is reached as `known` is. With no name of its own it is on the same host.
pub(super) fn beside(known: &ConnectionInfo, host: &str, port: u16) -> ConnectionInfo {
    let name = |own: String| if matches!(host, "" | "?") { own } else { host.into() };
    known.clone().set_addr(match known.addr().clone() {
        ConnectionAddr::TcpTls { host, insecure, tls_params, .. } => {
            ConnectionAddr::TcpTls { host: name(host), port, insecure, tls_params }
        }
        ConnectionAddr::Tcp(host, _) => ConnectionAddr::Tcp(name(host), port),
        _ => ConnectionAddr::Tcp(host.into(), port),
    })
}

/// One entry of `CLUSTER SLOTS`: its slots, and their primary.
fn range(
    entry: &[Value],
    source: &ConnectionInfo,
) -> Option<(RangeInclusive<u16>, ConnectionInfo)> {
    let [first, last, Value::Array(primary), ..] = entry else { return None };
    let number = |value| u16::from_redis_value_ref(value).ok();
    let host = String::from_redis_value_ref(primary.first()?).unwrap_or_default();
    Some((number(first)?..=number(last)?, beside(source, &host, number(primary.get(1)?)?)))
}

/// redis-rs computes a key's slot, and keeps the number to itself.
fn slot_of(key: &str) -> Option<u16> {
    let slot = Some(Slot::for_key(key));
    (0..=u16::MAX).find(|number| Slot::new(*number) == slot)
}
