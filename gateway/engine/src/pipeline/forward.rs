//! Forwarding, and the terms that a request is sent on.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::header::ACCEPT_ENCODING;
use proxy::problem::Problem;
use proxy::request::headers::WantsWebSocket;
use proxy::request::{Jar, Request};
use proxy::upstream::{self, Outcome, Terms, Upstream};
use tokio::sync::Notify;

use super::Route;
use super::outgoing::outgoing;
use crate::guards::idempotency::polling;
use crate::stage::{Holdings, Passage, Reply};

pub(super) enum Forwarded {
    Ended(Outcome),
    /// The client is to have this now, and the outcome is still to come.
    Listening(Reply, BoxFuture<'static, Outcome>),
}

pub(super) async fn streaming(route: &Route, passage: &mut Passage<'_>) -> Outcome {
    match prepare(route, passage) {
        Ok((upstream, request, terms)) => {
            with_cookies(upstream.send(request, &terms).await, passage.request.jar.clone())
        }
        Err(problem) => Outcome::NotSent(problem),
    }
}

/// Sends the request at most once, and goes on listening after the client has had its 504.
pub(super) async fn once(route: &Route, passage: &mut Passage<'_>) -> Forwarded {
    // Every other wait is allowed for.
    if tokio::time::Instant::now() >= passage.deadline.send_by {
        return Forwarded::Ended(Outcome::NotSent(Problem::StoreUnavailable));
    }
    let (upstream, request, terms) = match prepare(route, passage) {
        Ok((upstream, request, terms)) => (upstream.clone(), request, terms),
        Err(problem) => return Forwarded::Ended(Outcome::NotSent(problem)),
    };
    let (send_by, keep) = (passage.deadline.send_by, Some(route.max_body));
    let jar = passage.request.jar.clone();
    let overdue = Arc::new(Notify::new());
    let late = (overdue.clone(), route.late_answer);
    let mut sending = Box::pin(async move {
        let late = Some((&*late.0, late.1));
        let terms = Terms { send_by, late, keep, is_repeatable: false, is_guarded: true, ..terms };
        match upstream.send(request, &terms).await {
            Outcome::Unknown(_) => Outcome::Unknown(Problem::OutcomeUnknown),
            outcome => with_cookies(outcome, jar),
        }
    });
    if let Some(claim) = passage.holdings.claim.as_ref().filter(|claim| claim.is_async) {
        return Forwarded::Listening(Ok(polling::accepted(&route.name, claim.id())), sending);
    }
    tokio::select! {
        biased;
        outcome = &mut sending => Forwarded::Ended(outcome),
        () = overdue.notified() => {
            if let Holdings { claim: Some(claim), memo, .. } = &mut passage.holdings {
                claim.declare_unknown(memo, passage.store).await;
            }
            Forwarded::Listening(Err(Problem::OutcomeUnknown), sending)
        }
    }
}

/// The cookies that `read_before` was given count as the answer's own.
fn with_cookies(mut outcome: Outcome, mut jar: Jar) -> Outcome {
    if let (Outcome::Answered(answer), false) = (&mut outcome, jar.is_empty()) {
        jar.learn(answer.response.headers());
        jar.set_in(answer.response.headers_mut());
    }
    outcome
}

fn prepare<'a>(
    route: &'a Route,
    Passage { request, server, .. }: &mut Passage,
) -> Result<(&'a Arc<Upstream>, upstream::Request, Terms<'static>), Problem> {
    let upstream = route.upstream.as_ref().ok_or(Problem::NoRoute)?;
    request.stage("forward");
    upstream.require_own_connection(request)?;
    let has_editors = route.plan.editors.iter().any(|plugin| plugin.sees_bodies());
    if route.plan.is_guarded || has_editors {
        // What passed through a WebSocket would pass no guard and no plugin.
        request.head.extensions.remove::<WantsWebSocket>();
    }
    let terms = Terms {
        timeout: route.timeout,
        keep: (has_editors || (route.reads_answer && !route.config.track.is_empty()))
            .then_some(route.max_body),
        charset: route.dialect.as_ref().and_then(|dialect| dialect.charset),
        is_repeatable: request.head.method.is_safe() && request.method_overrides().next().is_none(),
        is_batched: !route.plan.is_guarded,
        affinity: upstream.affinity(request)?,
        server: *server,
        ..upstream.terms(0)
    };
    let is_read_later = route.forms.is_some() || !route.config.response_headers.set.is_empty();
    let mut sent = outgoing(&route.config, request, is_read_later)?;
    if route.forms.is_some() || has_editors {
        Request::ask_for_whole_page(sent.headers_mut());
    } else if route.reads_answer && !route.config.request_headers.sets(&ACCEPT_ENCODING) {
        sent.headers_mut().remove(ACCEPT_ENCODING);
    }
    Ok((upstream, sent, terms))
}
