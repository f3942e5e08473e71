//! One request to one server, and its answer.

mod bodies;
mod hearing;

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use config::Pool;
use http::header::{CONNECTION, HOST, TRAILER};
use http::{HeaderValue, StatusCode, Version};
use hyper::body::Body as _;
use telemetry::Causes;
use tokio::time::{Instant, timeout_at};

use self::bodies::{Busy, Download, Progress};
use self::hearing::{Patience, hear_out};
use super::pinning::Home;
use super::server::Connection;
use super::{Outcome, Place, Request, Server, Terms, Upstream, redirects, tunnel};
use crate::http1::Failure;
use crate::problem::Problem;
use crate::request::trailers::Trailers;
use crate::request::{Answer, headers};
use crate::turns::let_others_go;

const TOO_LATE: &str = "it did not answer in time";

pub(super) enum Attempt {
    Ended(Outcome),
    /// The request may be tried again. A connection `was_stale` if it had served before: then its
    /// end says nothing about the server.
    Again {
        copy: Request,
        was_written: bool,
        was_stale: bool,
    },
}

/// What is known of a request that may be left without an answer.
struct Sent<'a> {
    upstream: &'a Upstream,
    server: &'a Server,
    was_stale: bool,
    /// Set if it is guarded.
    request_id: Option<HeaderValue>,
}

impl Upstream {
    /// A request that has been written before `is_repeat`: it gets a new connection, and no third
    /// try.
    pub(super) async fn attempt(
        &self,
        server: &Arc<Server>,
        mut request: Request,
        is_repeat: bool,
        place: &Place,
        terms: &Terms<'_>,
    ) -> Attempt {
        let busy = Busy::new(server, place);
        let_others_go().await;
        let (home, known) = self.known_connection(server, &mut request, is_repeat, terms).await;
        let was_stale = known.is_some();
        let mut connection = match known {
            Some(connection) => connection,
            // Boxed, so that the rare handshake doesn't enlarge every request's future.
            None => match Box::pin(server.connect()).await {
                Ok(connection) => connection,
                Err(error) if room::files::is_exhaustion(&error) && !is_repeat => {
                    return Attempt::Ended(Outcome::NotSent(out_of_files()));
                }
                Err(error) => {
                    self.blame(server, Causes(&error));
                    return Attempt::Again { copy: request, was_written: false, was_stale };
                }
            },
        };
        let (now, is_open) = (Instant::now(), connection.link.is_open());
        if !is_open && !was_stale {
            self.blame(server, "it closed the connection before the request");
        }
        if !is_open || now >= terms.send_by {
            return Attempt::Again { copy: request, was_written: false, was_stale };
        }
        let for_repeat = (terms.is_repeatable && !is_repeat).then(|| copy_of(&request)).flatten();
        let may_switch = tunnel::offer(&mut request);
        complete(&mut request, server, terms);
        let mut patience = Patience::new(now, terms, Progress::of(request.body_mut()));
        let id = terms.is_guarded.then(|| request.headers().get(headers::REQUEST_ID).cloned());
        let sent = Sent { upstream: self, server, was_stale, request_id: id.flatten() };

        let is_batched = terms.is_batched;
        let head = async move {
            (connection.link.send(&mut request, is_batched).await, connection, request)
        };
        let head = match place {
            None => patience.within(pin!(head)).await,
            Some(_) => {
                let head = hear_out(head, place.clone(), self.hearing(now, terms));
                patience.within(Box::pin(head).as_mut()).await.flatten()
            }
        };
        let (mut head, mut connection, request) = match head {
            Some((Ok(head), connection, request)) => (head, connection, request),
            Some((Err(failure), ..)) => return sent.failed(&failure, for_repeat),
            None => return sent.timed_out(),
        };
        server.availability.answered();
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            if !may_switch {
                return sent.lost(Problem::UpstreamFailed, "it switched protocols unasked");
            }
            let response = tunnel::open(head, *connection, *self.config.stream_timeout, busy);
            return Attempt::Ended(Outcome::Answered(response.into()));
        }
        if !connection.link.is_over() && headers::has_unknown_coding(&head.headers) {
            return sent.lost(Problem::UpstreamFailed, "its `Transfer-Encoding` is unknown");
        }
        connection.note_answer(&head.headers);
        head.version = Version::HTTP_11;
        let streams = terms.keep.is_none() && connection.link.size_hint().exact().is_none();
        let trailers =
            streams.then(|| Vec::from_iter(head.headers.get_all(TRAILER).iter().cloned()));
        headers::strip_hop_by_hop(&mut head.headers);
        head.headers.extend(trailers.into_iter().flatten().map(|names| (TRAILER, names)));
        redirects::mend(&mut head.headers, request.headers(), server);
        let is_event_stream = headers::is_event_stream(&head.headers);
        let pause = if is_event_stream { *self.config.stream_timeout } else { terms.timeout };
        let pause = pause + terms.late.map(|(_, late)| late).unwrap_or_default();
        let mut body = Download::start((connection, home, busy), pause);
        if let Some(keep) = terms.keep {
            match patience.keep(&mut body, keep).await {
                Some(Ok(())) => {}
                Some(Err(error)) => return sent.lost(Problem::UpstreamFailed, Causes(&error)),
                None if is_event_stream => {
                    let why = "it is an event stream, and this route must buffer its answers";
                    return sent.lost(Problem::UpstreamTimeout, why);
                }
                None => return sent.timed_out(),
            }
        }
        let (response, limit) = (http::Response::from_parts(head, body), terms.keep.unwrap_or(0));
        Attempt::Ended(Outcome::Answered(Answer::new(response, terms.charset, limit)))
    }

    /// A connection that is open already, if the request may use one, and where it goes afterwards.
    async fn known_connection(
        &self,
        server: &Server,
        request: &mut Request,
        is_repeat: bool,
        terms: &Terms<'_>,
    ) -> (Home, Option<Box<Connection>>) {
        match Home::of(request, &self.name, server) {
            (home, Some(mut own)) => {
                let _ = Box::pin(timeout_at(terms.send_by, own.link.finish_sending())).await;
                let is_open = own.is_trusted() && !own.link.is_sending() && own.link.is_open();
                (home, is_open.then_some(own))
            }
            (Home::Pool, _) if terms.is_guarded && self.config.pool == Pool::Unguarded => {
                // Whoever closes first keeps the port for a minute, and we have fewer to spare.
                request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                (Home::Nowhere, None)
            }
            (Home::Pool, _) if !is_repeat => (Home::Pool, server.check_out()),
            (home, _) => (home, None),
        }
    }

    /// When `timeout` passes, and how long the backend may be at work after that.
    fn hearing(&self, now: Instant, terms: &Terms<'_>) -> (Instant, Duration) {
        let late = self.config.late_answer_after(terms.timeout);
        // With `late` in its terms, the caller itself waits for that long.
        (now + terms.timeout, if terms.late.is_some() { Duration::ZERO } else { late })
    }
}

impl Sent<'_> {
    fn failed(&self, failure: &Failure, for_repeat: Option<Request>) -> Attempt {
        if let Failure::Body(clients) = failure {
            return self.lost(clients.into(), "the client's body broke off");
        }
        if !self.was_stale {
            self.upstream.blame(self.server, Causes(failure));
        }
        match for_repeat {
            Some(copy) => Attempt::Again { copy, was_written: true, was_stale: self.was_stale },
            None if self.was_stale => self.lost(
                Problem::UpstreamFailed,
                format_args!(
                    "{}, on a connection that had been idle; if the backend was just closing it, \
                     `pool = \"unguarded\"` prevents this",
                    Causes(failure)
                ),
            ),
            None => self.lost(Problem::UpstreamFailed, Causes(failure)),
        }
    }

    fn timed_out(&self) -> Attempt {
        self.upstream.blame(self.server, TOO_LATE);
        self.lost(Problem::UpstreamTimeout, TOO_LATE)
    }

    fn lost(&self, problem: Problem, cause: impl Display) -> Attempt {
        if let Some(request_id) = self.request_id.as_ref().and_then(|id| id.to_str().ok()) {
            let (upstream, server) = (&self.upstream.name, &self.server.url);
            tracing::warn!(upstream, server, request_id, %cause, "an outcome is unknown");
        }
        Attempt::Ended(Outcome::Unknown(problem))
    }
}

fn out_of_files() -> Problem {
    static WARNING: std::sync::Once = std::sync::Once::new();
    WARNING.call_once(|| {
        let limit = room::files::FILES.limit;
        tracing::error!(limit, "no file is left for a backend: raise the limit on open files");
    });
    Problem::Overloaded("The gateway has reached its limit on open files.")
}

/// Gives the request a host, which old backends need, and says which trailers may pass.
fn complete(request: &mut Request, server: &Server, terms: &Terms) {
    if let Some(trailers) = request.extensions().get::<Trailers>().cloned() {
        let streams = request.body().size_hint().exact().is_none();
        trailers.announce(request.headers_mut(), streams, terms.keep.is_none());
    }
    if !headers::has(request.headers(), &HOST) {
        request.headers_mut().insert(HOST, server.authority.clone());
    }
}

fn copy_of(request: &Request) -> Option<Request> {
    let mut copy = Request::new(http::Request::new(request.body().whole()?.clone().into()));
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    *copy.extensions_mut() = request.extensions().clone();
    Some(copy)
}
