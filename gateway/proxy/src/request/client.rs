//! Who is on the other end, through any trusted proxies.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Once};

use config::ForwardedHeader;
use http::header::{FORWARDED, HOST};
use http::{HeaderMap, HeaderValue};
use rustls::pki_types::CertificateDer;

use super::headers::{self, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO};
use super::links::split_port;

/// The far end of a connection.
#[derive(Clone)]
pub struct Peer {
    ip: IpAddr,
    port: u16,
    text: HeaderValue,
    is_tls: bool,
    /// It is false for a balancer that only passes bytes on: the headers are then not its own.
    pub may_vouch: bool,
    pub certificates: Option<Arc<[CertificateDer<'static>]>>,
}

impl Peer {
    pub fn new(address: impl Into<SocketAddr>, is_tls: bool) -> Self {
        let address = address.into();
        let (ip, port) = (address.ip().to_canonical(), address.port());
        Self {
            ip,
            port,
            text: headers::escaped(ip.to_string().as_bytes()),
            is_tls,
            may_vouch: true,
            certificates: None,
        }
    }
}

#[derive(Clone)]
pub struct Client {
    pub ip: IpAddr,
    /// If not, a trusted proxy has passed on something that is no address, and `ip` is that proxy's.
    pub is_named: bool,
    /// The request came through a trusted proxy.
    pub is_proxied: bool,
    peer: Peer,
}

impl Client {
    pub(super) fn new(peer: &Peer, headers: &mut HeaderMap, server: &config::Server) -> Self {
        let trusted = &server.trusted_proxies;
        static WARNING: Once = Once::new();
        if trusted.is_empty()
            && !WARNING.is_completed()
            && (headers::has(headers, &FORWARDED_FOR) || headers::has(headers, &FORWARDED))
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
        let is_proxied = peer.may_vouch && is_trusted(peer.ip);
        let (mut ip, mut is_named) = (peer.ip, true);
        if is_proxied {
            if server.forwarded_header == ForwardedHeader::Forwarded {
                translate_forwarded(headers, is_trusted);
            }
            // From the right: only what a trusted proxy appended can be believed.
            let mut hops = headers::list(headers, &FORWARDED_FOR).rev().filter(|it| !it.is_empty());
            while is_named
                && is_trusted(ip)
                && let Some(hop) = hops.next().map(parse_hop)
            {
                (ip, is_named) = (hop.unwrap_or(ip), hop.is_some());
            }
        }
        Self { ip, is_named, is_proxied, peer: peer.clone() }
    }

    /// Whether it has used HTTPS, to the gateway or to a trusted proxy.
    pub fn is_secure(&self, headers: &HeaderMap) -> bool {
        self.peer.is_tls || (self.is_proxied && headers::tells_https(headers))
    }

    /// The certificate whose key the connection's far end has, and then its chain. Nothing has
    /// checked who signed it.
    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        self.peer.certificates.as_deref().unwrap_or_default()
    }

    /// The port is 0 for a client that a proxy has named.
    pub fn address(&self) -> SocketAddr {
        (self.ip, if self.ip == self.peer.ip { self.peer.port } else { 0 }).into()
    }

    /// That of the connection to the gateway.
    pub fn scheme(&self) -> &'static str {
        if self.peer.is_tls { "https" } else { "http" }
    }

    /// `ip` as text. Mostly it is the connection's, whose text is made only once.
    pub fn ip_text(&self) -> Cow<'_, str> {
        let known = self.peer.text.to_str().ok().filter(|_| self.ip == self.peer.ip);
        known.map_or_else(|| self.ip.to_string().into(), Cow::from)
    }

    /// The address as a key. One IPv6 customer has a whole /64 to choose addresses from.
    pub(super) fn network(&self) -> Cow<'_, str> {
        match self.ip {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).to_string().into(),
            IpAddr::V4(_) => self.ip_text(),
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

/// Replaces `X-Forwarded-For`, `-Proto` and `-Host`, which are only the client's word where proxies
/// write `Forwarded`, with what that says.
fn translate_forwarded(headers: &mut HeaderMap, is_trusted: impl Fn(IpAddr) -> bool) {
    fn parameter<'a>(element: &'a str, wanted: &str) -> Option<&'a str> {
        let mut pairs = element.split(';').filter_map(|pair| pair.split_once('='));
        let found = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.trim().trim_matches('"'))
    }
    // Quotes don't hide a comma here, or a client's open quote would swallow the proxy's element.
    let (mut hops, mut outermost) = (Vec::new(), "");
    for element in headers::list(headers, &FORWARDED).rev().filter(|it| !it.is_empty()) {
        let hop = parameter(element, "for").and_then(parse_hop);
        outermost = element;
        hops.push(hop.map_or("unknown".into(), |ip| ip.to_string()));
        if !hop.is_some_and(&is_trusted) {
            break;
        }
    }
    hops.reverse();
    let value = |text: Option<&str>| text.filter(|it| !it.is_empty())?.parse::<HeaderValue>().ok();
    for (name, value) in [
        (FORWARDED_FOR, value(Some(&hops.join(", ")))),
        (FORWARDED_PROTO, value(parameter(outermost, "proto"))),
        (FORWARDED_HOST, value(parameter(outermost, "host"))),
    ] {
        headers::replace(headers, &name, value);
    }
}

/// An address, perhaps in brackets, and perhaps with a port.
fn parse_hop(hop: &str) -> Option<IpAddr> {
    let ip = hop.parse().or_else(|_| split_port(hop).0.trim_matches(['[', ']']).parse());
    ip.ok().map(|ip: IpAddr| ip.to_canonical())
}
