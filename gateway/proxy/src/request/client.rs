//! Who is on the other end, through any trusted proxies.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::Deref;
use std::sync::Once;

use http::header::{FORWARDED, HOST};
use http::{HeaderMap, HeaderValue};
use ipnet::IpNet;

use super::headers::{self, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO};

/// The far end of a connection.
#[derive(Clone)]
pub struct Peer {
    ip: IpAddr,
    port: u16,
    text: HeaderValue,
    is_tls: bool,
}

impl Peer {
    pub fn new(address: impl Into<SocketAddr>, is_tls: bool) -> Self {
        let address = address.into();
        let (ip, port) = (address.ip().to_canonical(), address.port());
        Self { ip, port, text: headers::escaped(ip.to_string().as_bytes()), is_tls }
    }
}

#[derive(Clone)]
pub struct Client {
    pub ip: IpAddr,
    /// The request came through a trusted proxy.
    pub is_proxied: bool,
    peer: Peer,
}

impl Client {
    pub(super) fn new(
        peer: &Peer,
        headers: &HeaderMap,
        trusted: &[impl Deref<Target = IpNet>],
    ) -> Self {
        static WARNING: Once = Once::new();
        if trusted.is_empty()
            && !WARNING.is_completed()
            && headers.keys().any(|name| name == FORWARDED_FOR || name == FORWARDED)
        {
            WARNING.call_once(|| {
                tracing::warn!(
                    peer = %peer.ip,
                    "forwarded headers are ignored: if this peer is your proxy, \
                     list it in server.trusted_proxies, or all its clients share one rate limit"
                );
            });
        }
        let is_trusted = |ip: IpAddr| trusted.iter().any(|range| range.contains(&ip));
        let is_proxied = is_trusted(peer.ip);
        let mut ip = peer.ip;
        if is_proxied {
            // From the right: only what a trusted proxy appended can be believed.
            let mut hops = headers::list(headers, &FORWARDED_FOR).rev().map_while(parse_hop);
            while is_trusted(ip)
                && let Some(hop) = hops.next()
            {
                ip = hop;
            }
        }
        Self { ip, is_proxied, peer: peer.clone() }
    }

    /// The port is 0 for a client that a proxy has named.
    pub fn address(&self) -> SocketAddr {
        (self.ip, if self.ip == self.peer.ip { self.peer.port } else { 0 }).into()
    }

    /// That of the connection to the gateway.
    pub fn scheme(&self) -> &'static str {
        if self.peer.is_tls { "https" } else { "http" }
    }

    /// The address as a key. One IPv6 customer has a whole /64 to choose addresses from.
    pub(super) fn network(&self) -> IpAddr {
        match self.ip {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            ip @ IpAddr::V4(_) => ip,
        }
    }

    /// Adds `X-Forwarded-*`, keeping what a trusted proxy has said.
    pub fn describe(&self, headers: &mut HeaderMap) {
        let mut chain = self.peer.text.clone();
        if self.is_proxied {
            let hops = headers.get_all(FORWARDED_FOR).iter().chain([&chain]);
            let joined = hops.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b", "[..]);
            chain = HeaderValue::from_bytes(&joined).unwrap_or(chain);
        }
        headers.insert(FORWARDED_FOR, chain);
        headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static(self.scheme()));
        if let Some(host) = headers.get(HOST).cloned() {
            headers.entry(FORWARDED_HOST).or_insert(host);
        }
    }
}

fn parse_hop(hop: &str) -> Option<IpAddr> {
    let ip = hop.parse().or_else(|_| hop.parse().map(|address: SocketAddr| address.ip()));
    ip.ok().map(|ip: IpAddr| ip.to_canonical())
}
