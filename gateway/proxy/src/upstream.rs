//! Sends a request to one of an upstream's servers, and knows whether it left.

mod authorities;
mod availability;
mod balance;
mod exchange;
mod health;
mod login;
mod network;
mod pinning;
mod redirects;
mod server;
mod session;
mod tunnel;
mod web;

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Once};
use std::time::Duration;

use bytes::Bytes;
use config::Named;
use http::header::HOST;
use room::{Rank, Room, Seat};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

pub use self::authorities::authorities;
pub use self::balance::Affinity;
use self::exchange::Attempt;
pub use self::network::{Network, Tcp, Trust};
pub use self::pinning::Pinned;
use self::server::Server;
pub use self::web::Web;
use crate::problem::Problem;
use crate::request::{Answer, Body, blanks};

/// Boxed, since each future on its way would otherwise make room for a copy.
pub type Request = Box<http::Request<Body>>;

/// One of an upstream's `max_requests`, if it has that setting.
type Place = Option<Arc<Seat>>;

/// How forwarding ended. Every guard settles from this.
pub enum Outcome {
    NotSent(Problem),
    Answered(Answer),
    /// Written, and then a timeout or a broken connection.
    Unknown(Problem),
}

#[derive(Clone)]
pub struct Terms<'a> {
    /// The request is not written after this.
    pub send_by: Instant,
    /// How long to wait for the answer, from when the request is written.
    pub timeout: Duration,
    /// Who is told when `timeout` has passed, and how much longer to listen then.
    pub late: Option<(&'a Notify, Duration)>,
    /// The answer's body is read before it counts as one, unless it is longer than this.
    pub keep: Option<usize>,
    /// For an answer that declares none.
    pub charset: Option<config::Charset>,
    /// Sending it twice does no harm.
    pub is_repeatable: bool,
    /// If its answer is lost, someone must find out what became of it.
    pub is_guarded: bool,
    /// No lease depends on `send_by`, so it may be written a moment later, together with others.
    pub is_batched: bool,
    /// Where it stands in the line for `max_requests`.
    pub rank: Rank,
    pub affinity: Option<Affinity>,
    /// Only the server with this index may have it.
    pub server: Option<usize>,
}

pub struct Upstream {
    pub name: String,
    pub config: config::Upstream,
    pub servers: Vec<Arc<Server>>,
    /// The room that `max_requests` bounds. A reload hands it on.
    pub places: Arc<Room>,
    /// Breaks ties between servers that are equally busy.
    turn: AtomicUsize,
    tended: Once,
    /// The other upstreams that the steps of its `login` call.
    pub issuers: Named<Arc<Upstream>>,
}

/// A request tries at most this many servers' worth of `connect_timeout`.
const CONNECTS: usize = 3;

impl Upstream {
    pub fn new(
        name: &str,
        config: &config::Upstream,
        trust: &Trust,
        network: &Arc<dyn Network>,
    ) -> anyhow::Result<Self> {
        let server = |server| Server::new(server, config, trust, network.clone()).map(Arc::new);
        Ok(Self {
            name: name.into(),
            config: config.clone(),
            servers: config.servers.iter().map(server).collect::<Result<_, _>>()?,
            places: Room::new(config.max_requests.map_or(usize::MAX, NonZeroUsize::get)),
            turn: AtomicUsize::new(0),
            tended: Once::new(),
            issuers: Named::new(),
        })
    }

    /// The time that queueing and connecting may take.
    pub fn time_to_connect(&self) -> Duration {
        let queueing = self.config.max_requests.map(|_| *self.config.queue_timeout);
        let connects = self.servers.len().min(CONNECTS) as u32;
        queueing.unwrap_or_default() + *self.config.connect_timeout * connects
    }

    /// The same for one of the gateway's own calls, which may have to wait for a login.
    pub fn time_to_call(&self) -> Duration {
        let login = self.config.login.as_ref().map(|_| *self.config.timeout);
        self.time_to_connect() + login.unwrap_or_default()
    }

    /// The terms of a call that starts now, and whose answer is read up to `keep` bytes.
    pub fn terms(&self, keep: usize) -> Terms<'static> {
        Terms {
            send_by: Instant::now() + self.time_to_call(),
            timeout: *self.config.timeout,
            late: None,
            keep: Some(keep),
            charset: self.config.charset,
            is_repeatable: false,
            is_guarded: false,
            is_batched: false,
            rank: Rank::Live,
            affinity: None,
            server: None,
        }
    }

    /// Refuses a login that would hold for whoever a proxy sends on the same connection next.
    pub fn require_own_connection(&self, request: &crate::request::Request) -> Result<(), Problem> {
        let is_shared = request.client.is_proxied && self.config.proxies_share_connections;
        if is_shared && pinning::is_login(&request.head.headers) {
            return Err(Problem::bad_request(
                "NTLM and Negotiate log a connection in, and the proxy that this came through may \
                 share its connections between customers. Use another way to log in.",
            ));
        }
        Ok(())
    }

    /// Makes one of the gateway's own calls.
    pub async fn call(
        self: &Arc<Self>,
        request: http::Request<Bytes>,
        terms: &Terms<'_>,
    ) -> Outcome {
        match &self.config.login {
            Some(login) => Box::pin(self.call_logged_in(login, request, terms)).await,
            // It was stored while the upstream had a `login`.
            None if request.headers().contains_key(blanks::MARK) => {
                Outcome::NotSent(Problem::LoginFailed)
            }
            None => self.send(self.as_own(request), terms).await,
        }
    }

    pub async fn send(&self, mut request: Request, terms: &Terms<'_>) -> Outcome {
        let place = match self.place(terms).await {
            Ok(place) => place,
            Err(problem) => return Outcome::NotSent(problem),
        };
        if let Some(host) = &self.config.host {
            request.headers_mut().insert(HOST, host.0.clone());
        }
        let mut failed = if terms.is_guarded { self.hung() } else { Vec::new() };
        if failed.len() == self.servers.len() || terms.server.is_some_and(|it| failed.contains(&it))
        {
            return Outcome::NotSent(Problem::Overloaded("The backend has stopped answering."));
        }
        let mut is_repeat = false;
        let pins = request.extensions().get::<Pinned>();
        let mut logged_in = pins
            .and_then(|pins| self.servers.iter().position(|server| pins.has(&self.name, server)));
        let mut next = |failed: &[usize]| match terms.server {
            Some(only) => Some(only).filter(|only| !failed.contains(only)),
            None => (logged_in.take().filter(|own| !failed.contains(own)))
                .or_else(|| self.choose(terms.affinity.as_ref(), failed)),
        };
        while let Some(index) = next(&failed) {
            let server = &self.servers[index];
            match self.attempt(server, request, is_repeat, &place, terms).await {
                Attempt::Ended(mut outcome) => {
                    if let Outcome::Answered(answer) = &mut outcome {
                        self.pin(server, answer.response.headers_mut());
                        answer.server = Some(index);
                    }
                    return outcome;
                }
                Attempt::Again { copy, was_written, was_stale } => {
                    request = copy;
                    is_repeat |= was_written;
                    if Instant::now() >= terms.send_by {
                        break;
                    }
                    if !was_stale {
                        failed.push(index);
                    }
                }
            }
        }
        match is_repeat {
            true => Outcome::Unknown(Problem::UpstreamFailed),
            false => Outcome::NotSent(Problem::UpstreamUnreachable),
        }
    }

    fn as_own(&self, mut request: http::Request<Bytes>) -> Request {
        for (name, value) in &self.config.service_headers {
            request.headers_mut().insert(&name.0, value.0.clone());
        }
        Box::new(request.map(Body::from))
    }

    /// The servers that would take a request and never answer it.
    fn hung(&self) -> Vec<usize> {
        (0..self.servers.len()).filter(|at| self.servers[*at].availability.is_hung()).collect()
    }

    async fn place(&self, terms: &Terms<'_>) -> Result<Place, Problem> {
        if self.config.max_requests.is_none() {
            return Ok(None);
        }
        // Background work is bounded by its own `concurrency`, and takes no client's spot in the line.
        let most = if terms.rank == Rank::Live { self.config.max_queue } else { usize::MAX };
        let queueing = timeout(*self.config.queue_timeout, self.places.queue(1, terms.rank, most));
        match Box::pin(queueing).await {
            Ok(Some(place)) => Ok(Some(Arc::new(place))),
            _ => Err(Problem::Overloaded("The backend has as many requests as it can take.")),
        }
    }
}

impl Outcome {
    pub fn into_result(self) -> Result<Answer, Problem> {
        match self {
            Self::Answered(answer) => Ok(answer),
            Self::NotSent(problem) | Self::Unknown(problem) => Err(problem),
        }
    }
}
