//! One server: its addresses, and its pool of idle connections.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use room::files::FILES;
use room::{Rank, Seat};
use rustls::pki_types::ServerName;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::availability::Availability;
use super::network::{Network, Trust};
use super::session::Sessions;
use crate::http1::{self, Link, Socket};
use crate::request::{Digest, Hasher, headers};

const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

pub struct Server {
    /// The scheme and authority, with no final slash.
    pub url: String,
    pub in_flight: AtomicUsize,
    pub availability: Availability,
    pub sessions: Sessions,
    pub(super) authority: HeaderValue,
    pub(super) weight: u16,
    /// The same on every gateway, and says nothing of the address.
    pub(super) id: Digest,
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    network: Arc<dyn Network>,
    connect_timeout: Duration,
    idle_timeout: Duration,
    /// How long a request may go on being sent after all of its answer has come.
    send_timeout: Duration,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    /// The first is tried next.
    addresses: Vec<SocketAddr>,
    /// Oldest first, each with the time when it goes stale.
    idle: VecDeque<(Box<Connection>, Instant)>,
}

pub(super) struct Connection {
    pub link: Link,
    pub file: Seat,
    address: SocketAddr,
    /// How long the backend is sure to keep it open while idle, if it has said so.
    keep_alive: Option<Duration>,
    /// That time, counted from the head of the last answer.
    trusted_until: Option<Instant>,
}

impl Connection {
    /// Reads `Keep-Alive: timeout=`. Backends count in whole seconds, so a margin is left.
    pub(super) fn note_answer(&mut self, head: &HeaderMap) {
        let seconds_in = |item: &str| {
            let (name, value) = item.split_once('=')?;
            let is_timeout = name.trim().eq_ignore_ascii_case("timeout");
            value.trim().trim_matches('"').parse::<u32>().ok().filter(|_| is_timeout)
        };
        let seconds = headers::list(head, &KEEP_ALIVE).find_map(seconds_in);
        let told = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let safe = told.map(|told| told - (told / 2).min(Duration::from_secs(1)));
        self.keep_alive = safe.or(self.keep_alive);
        self.trusted_until = self.keep_alive.map(|time| Instant::now() + time);
    }

    pub(super) fn is_trusted(&self) -> bool {
        self.trusted_until.is_none_or(|until| Instant::now() < until)
    }
}

impl Server {
    pub(super) fn new(
        server: &config::UpstreamServer,
        upstream: &config::Upstream,
        trust: &Trust,
        network: Arc<dyn Network>,
    ) -> anyhow::Result<Self> {
        let authority = server.url.authority().context("a server's URL needs a host")?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        let (scheme, port, tls) = if server.url.scheme_str() == Some("https") {
            let name = upstream.server_name.as_ref().unwrap_or(&host);
            let name = name.clone().try_into().with_context(|| format!("`{name}` is no host"))?;
            ("https", 443, Some((trust.connector()?, name)))
        } else {
            ("http", 80, None)
        };
        let url = format!("{scheme}://{authority}");
        Ok(Self {
            id: Hasher::default().part(&url).finish(),
            url,
            in_flight: AtomicUsize::new(0),
            availability: Availability::default(),
            sessions: Sessions::default(),
            authority: authority.as_str().parse()?,
            weight: server.weight,
            host,
            port: authority.port_u16().unwrap_or(port),
            tls,
            network,
            connect_timeout: *upstream.connect_timeout,
            idle_timeout: *upstream.idle_timeout,
            send_timeout: *upstream.timeout,
            pool: Mutex::default(),
        })
    }

    /// The connection that was used last, as the least likely to have been closed.
    pub(super) fn check_out(&self) -> Option<Box<Connection>> {
        let mut pool = self.pool.lock();
        std::iter::from_fn(|| pool.idle.pop_back())
            .find(|(_, stale)| Instant::now() < *stale)
            .map(|(connection, _)| connection)
    }

    /// Lets the rest of a request be sent after all of its answer has come.
    pub(super) fn after_sending(
        self: &Arc<Self>,
        mut connection: Box<Connection>,
        then: fn(&Self, Box<Connection>),
    ) {
        if !connection.link.is_sending() {
            return then(self, connection);
        }
        let server = self.clone();
        tokio::spawn(async move {
            if timeout(server.send_timeout, connection.link.finish_sending()).await.is_ok() {
                then(&server, connection);
            }
        });
    }

    pub(super) async fn connect(&self) -> io::Result<Box<Connection>> {
        timeout(self.connect_timeout, self.dial()).await?
    }

    pub(super) fn close_stale(&self) {
        let idle = &mut self.pool.lock().idle;
        idle.retain_mut(|(connection, stale)| Instant::now() < *stale && connection.link.is_open());
    }

    /// Looks the name up again. Connections to an address that is gone close once they are idle.
    pub(super) async fn resolve(&self) -> io::Result<()> {
        let addresses = self.network.resolve(&self.host, self.port).await?;
        let mut pool = self.pool.lock();
        pool.idle.retain(|(connection, _)| addresses.contains(&connection.address));
        pool.addresses = addresses;
        Ok(())
    }

    pub fn load(&self) -> usize {
        self.in_flight.load(Relaxed)
    }

    pub(super) fn check_in(&self, connection: Box<Connection>) {
        let mut pool = self.pool.lock();
        let is_wanted =
            pool.addresses.contains(&connection.address) && !self.idle_timeout.is_zero();
        if is_wanted && connection.link.is_reusable() {
            let stale = Instant::now() + self.idle_timeout;
            let stale = connection.trusted_until.map_or(stale, |until| until.min(stale));
            pool.idle.push_back((connection, stale));
        }
    }

    /// The addresses, starting one further on each time, so that connections spread over them.
    fn addresses(&self) -> Vec<SocketAddr> {
        let addresses = &mut self.pool.lock().addresses;
        let step = addresses.len().min(1);
        addresses.rotate_left(step);
        addresses.clone()
    }

    async fn dial(&self) -> io::Result<Box<Connection>> {
        let file = FILES.traffic.try_take(1, Rank::Live).ok_or_else(room::files::none_left)?;
        if self.pool.lock().addresses.is_empty() {
            self.resolve().await?;
        }
        let addresses = self.addresses();
        let share = self.connect_timeout / addresses.len().max(1) as u32;
        let mut failure = io::Error::other("the name has no address");
        for address in addresses {
            match timeout(share, self.network.connect(address)).await {
                Ok(Ok(socket)) => return self.handshake(socket, address, file).await,
                Ok(Err(error)) => failure = error,
                Err(elapsed) => failure = elapsed.into(),
            }
        }
        Err(failure)
    }

    async fn handshake(
        &self,
        mut socket: Socket,
        address: SocketAddr,
        file: Seat,
    ) -> io::Result<Box<Connection>> {
        if let Some((connector, name)) = &self.tls {
            socket =
                http1::socket(tokio::io::split(connector.connect(name.clone(), socket).await?));
        }
        let link = Link::new(socket);
        Ok(Box::new(Connection { link, file, address, keep_alive: None, trusted_until: None }))
    }
}
