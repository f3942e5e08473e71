//! One request to one server, and its answer.

mod bodies;

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::{HeaderValue, Method, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use hyper::upgrade::OnUpgrade;
use telemetry::Causes;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout, timeout_at};

use self::bodies::{Busy, Download, Progress};
use super::pinning::Home;
use super::redirects::Addressed;
use super::{Outcome, Request, Server, Terms, Upstream, tunnel};
use crate::problem::Problem;
use crate::request::{Answer, BodyError, Paced, headers};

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

impl Upstream {
    /// A request that has been written before `is_repeat`: it gets a new connection, and no third
    /// try.
    pub(super) async fn attempt(
        &self,
        server: &Arc<Server>,
        mut request: Request,
        is_repeat: bool,
        place: &mut Option<OwnedSemaphorePermit>,
        terms: &Terms<'_>,
    ) -> Attempt {
        let mut busy = Busy::new(server);
        let (home, mut known) = Home::of(&request, &self.name, server);
        if let Some(own) = &mut known {
            known = own.sender.ready().await.ok().and(known);
        } else if matches!(home, Home::Pool) && !is_repeat {
            known = server.check_out();
        }
        let was_stale = known.is_some();
        let mut connection = match known {
            Some(connection) => connection,
            // Boxed, so that the rare handshake doesn't enlarge every request's future.
            None => match Box::pin(server.connect()).await {
                Ok(connection) => connection,
                Err(error) => {
                    self.blame(server, Causes(&error));
                    return Attempt::Again { copy: request, was_written: false, was_stale };
                }
            },
        };
        let now = Instant::now();
        if now >= terms.send_by {
            return Attempt::Again { copy: request, was_written: false, was_stale };
        }
        let for_repeat = (terms.is_repeatable && !is_repeat).then(|| copy_of(&request)).flatten();
        let client_socket = tunnel::offer(&mut request);
        frame(&mut request, server);
        let progress = Progress::of(request.body_mut());
        let addressed = Addressed::of(request.headers());
        connection.next_line.prepare(&request);

        let mut exchange = pin!(async {
            let response = match connection.sender.try_send_request(*request).await {
                Ok(response) => response,
                Err(mut failure) => {
                    let unwritten = failure.take_message().map(Box::new);
                    let blames = (!was_stale).then_some(server);
                    return self.failed(blames, &failure.into_error(), unwritten, for_repeat);
                }
            };
            server.availability.answered();
            busy.place = place.take();
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                return Attempt::Ended(self.upgraded(response, client_socket, busy));
            }
            let (mut head, body) = response.into_parts();
            if headers::has_unknown_coding(&head.headers) {
                return Attempt::Ended(Outcome::Unknown(Problem::UpstreamFailed));
            }
            head.version = Version::HTTP_11;
            headers::strip_hop_by_hop(&mut head.headers);
            addressed.mend(&mut head.headers, server);
            let is_event_stream = (head.headers.get(CONTENT_TYPE))
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
            let pause = if is_event_stream { *self.config.stream_timeout } else { terms.timeout };
            let pause = pause + terms.late.map(|(_, late)| late).unwrap_or_default();
            let mut body = Download::start(Paced::download(body, pause), (connection, home, busy));
            if let Some(keep) = terms.keep
                && body.fill(|in_hand| in_hand <= keep).await.is_err()
            {
                return Attempt::Ended(Outcome::Unknown(Problem::UpstreamFailed));
            }
            let (response, limit) =
                (http::Response::from_parts(head, body), terms.keep.unwrap_or(0));
            Attempt::Ended(Outcome::Answered(Answer::new(response, terms.charset, limit)))
        });

        // While a body is on its way up, the wait for the answer has not begun.
        let mut deadline = now + terms.timeout;
        loop {
            if let Ok(attempt) = timeout_at(deadline, &mut exchange).await {
                return attempt;
            }
            match progress.as_ref().map(|progress| progress.last() + terms.timeout) {
                Some(later) if later > deadline => deadline = later,
                _ => break,
            }
        }
        if let Some((overdue, late)) = terms.late {
            overdue.notify_one();
            if let Ok(attempt) = timeout(late, exchange).await {
                return attempt;
            }
        }
        self.blame(server, "it did not answer in time");
        Attempt::Ended(Outcome::Unknown(Problem::UpstreamTimeout))
    }

    fn failed(
        &self,
        blames: Option<&Arc<Server>>,
        error: &hyper::Error,
        unwritten: Option<Request>,
        for_repeat: Option<Request>,
    ) -> Attempt {
        if let Some(clients) = error.source().and_then(|cause| cause.downcast_ref::<BodyError>()) {
            return Attempt::Ended(Outcome::Unknown(clients.into()));
        }
        if let Some(server) = blames {
            self.blame(server, Causes(error));
        }
        let (was_written, was_stale) = (unwritten.is_none(), blames.is_none());
        match for_repeat.or(unwritten) {
            Some(copy) => Attempt::Again { copy, was_written, was_stale },
            None => Attempt::Ended(Outcome::Unknown(Problem::UpstreamFailed)),
        }
    }

    fn upgraded(
        &self,
        response: http::Response<Incoming>,
        client_socket: Option<OnUpgrade>,
        busy: Busy,
    ) -> Outcome {
        match client_socket {
            Some(client) => {
                let response = tunnel::open(response, client, *self.config.stream_timeout, busy);
                Outcome::Answered(response.into())
            }
            None => Outcome::Unknown(Problem::UpstreamFailed),
        }
    }
}

/// Gives the request a host, and its body a length: old backends need both.
fn frame(request: &mut Request, server: &Server) {
    *request.version_mut() = Version::HTTP_11;
    let length = request.body().size_hint().exact();
    let expects_body = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    let headers = request.headers_mut();
    headers.entry(HOST).or_insert_with(|| server.authority.clone());
    match length {
        Some(0) if !expects_body => {}
        Some(length) => drop(headers.entry(CONTENT_LENGTH).or_insert_with(|| length.into())),
        None => drop(headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"))),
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
