//! NTLM and Negotiate log a connection in, not a request. Such a connection to a backend belongs to
//! one client's connection: it never enters the pool, and it closes with the client's.

use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;

use super::server::{Connection, Server};
use crate::request::Digest;
use crate::request::headers::has;

/// The logged-in connections of one client's connection.
#[derive(Clone, Default)]
pub struct Pinned(Arc<Mutex<Vec<Pin>>>);

struct Pin {
    upstream: String,
    server: Digest,
    connection: Box<Connection>,
}

/// Where a connection goes once its answer has been read.
pub(super) enum Home {
    Pool,
    /// With the upstream's name.
    Client(Pinned, String),
    /// It is closed: the gateway itself logged it in, or it was for one guarded request.
    Nowhere,
}

impl Pinned {
    /// Lets the request use them and add to them, if it has any use for that.
    pub fn lend<B>(&self, request: &mut http::Request<B>) {
        if is_login(request.headers()) || !self.0.lock().is_empty() {
            request.extensions_mut().insert(self.clone());
        }
    }

    pub(super) fn has(&self, upstream: &str, server: &Server) -> bool {
        self.0.lock().iter().any(|pin| pin.is_to(upstream, server))
    }

    fn take(&self, upstream: &str, server: &Server) -> Option<Box<Connection>> {
        let mut pins = self.0.lock();
        let at = pins.iter().position(|pin| pin.is_to(upstream, server))?;
        Some(pins.swap_remove(at).connection)
    }
}

impl Pin {
    fn is_to(&self, upstream: &str, server: &Server) -> bool {
        self.upstream == upstream && self.server == server.id
    }
}

impl Home {
    /// The home of the request's connection, and that connection if the client has logged one in.
    pub(super) fn of<B>(
        request: &http::Request<B>,
        upstream: &str,
        server: &Server,
    ) -> (Self, Option<Box<Connection>>) {
        let pins = request.extensions().get::<Pinned>();
        let own = pins.and_then(|pins| pins.take(upstream, server));
        let home = match pins {
            _ if own.is_none() && !is_login(request.headers()) => Self::Pool,
            Some(pins) => Self::Client(pins.clone(), upstream.into()),
            None => Self::Nowhere,
        };
        (home, own)
    }

    pub(super) fn receive(self, connection: Box<Connection>, server: &Arc<Server>) {
        match self {
            Self::Pool => server.after_sending(connection, Server::check_in),
            Self::Client(pins, upstream) if connection.link.is_reusable() => {
                let mut pins = pins.0.lock();
                pins.retain(|pin| pin.upstream != upstream);
                pins.push(Pin { upstream, server: server.id, connection });
            }
            Self::Client(..) | Self::Nowhere => server.after_sending(connection, |_, _| {}),
        }
    }
}

pub(super) fn is_login(headers: &HeaderMap) -> bool {
    let logs_in = |line: &http::HeaderValue| {
        let scheme = line.as_bytes().split(u8::is_ascii_whitespace).next().unwrap_or_default();
        ["ntlm", "negotiate", "kerberos"]
            .iter()
            .any(|it| scheme.eq_ignore_ascii_case(it.as_bytes()))
    };
    has(headers, &AUTHORIZATION) && headers.get_all(AUTHORIZATION).iter().any(logs_in)
}
