//! A request's way through the gateway:
//!
//! ```text
//! route ─ admit ─ take ─ forward ─ judge ─ settle ─ respond
//!                  │                          ▲
//!                  └── what is owed, stored ──┴── a late answer, `verify`, an operator, the reconciler
//! ```

mod background;
mod cors;
mod editing;
mod edition;
mod exchange;
mod forward;
mod inquiries;
mod outgoing;
mod own_answers;
mod parts;
mod plan;
mod preview;
mod read_after;
mod reads;
mod resolve;
mod results;
mod route;
mod router;
mod settle;
mod telling;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::future::{FutureExt, poll_immediate};
use proxy::problem::Problem;
use proxy::request::{Body, Response, WithVars};
use proxy::upstream::Outcome;
use room::Rank;
use tokio::sync::oneshot;
use tokio::time::Instant;

pub use self::edition::{Edition, Gateway};
pub use self::exchange::Exchange;
use self::forward::Forwarded;
pub use self::inquiries::{Report, is_being_verified, verify};
pub use self::parts::Parts;
pub use self::plan::Plan;
pub use self::preview::{Preview, needs, preview};
pub use self::resolve::resolve;
pub use self::route::Route;
pub use self::router::Router;
use self::settle::{Settled, Unsettled, settle};
use crate::guards::idempotency::polling;
use crate::stage::{Passage, Reply, Stop};

pub async fn serve(mut exchange: Box<Exchange>) -> Response {
    let reply = match admit(&mut exchange).await {
        Ok(route) if route.plan.is_guarded => return detach(exchange, route).await,
        Ok(route) => stream(&mut exchange, &route).await,
        Err(stop) => stop.into_reply(),
    };
    exchange.respond(reply)
}

/// Finds the route, and runs the stages that replays pass too.
async fn admit(exchange: &mut Exchange) -> Result<Arc<Route>, Stop> {
    let Exchange { gateway, request, .. } = exchange;
    request.admit()?;
    if let Some(tls) = &gateway.edition.config.tls
        && let Some(reply) = own_answers::for_tls(gateway, tls, request).await
    {
        return Err(Stop::answer(reply));
    }
    if let Some(preflight) = gateway.edition.cors.as_ref().and_then(|c| c.preflight(&request.head))
    {
        return Err(Stop::answer(Ok(preflight)));
    }
    if request.path.starts_with(polling::PREFIX) {
        return Err(Stop::answer(Box::pin(results::poll(gateway, request)).await));
    }
    let mut tried = None;
    let route = gateway.edition.router.choose(request, &mut tried).await.cloned();
    if let Some(tried) = tried.cloned() {
        exchange.set_route(tried);
    }
    let route = route?;
    let Exchange { gateway, request, .. } = exchange;
    let mut passage = route.passage(request.started, request, gateway);
    route.plan.admit(&mut passage).await?;
    (exchange.visits, exchange.postponed) = (passage.visits, passage.postponed);
    Ok(route)
}

/// Nothing is taken, so nothing needs settling, and the answer streams unless a plugin sees it.
async fn stream(Exchange { gateway, request, visits, .. }: &mut Exchange, route: &Route) -> Reply {
    let mut passage = route.passage(request.started, request, gateway);
    passage.visits = std::mem::take(visits);
    if let Err(stop) = plan::run(&route.plan.take, &mut passage).await {
        return stop.into_reply();
    }
    // Forwarding takes the request's body and headers away.
    let mut trail = std::mem::take(&mut passage.request.trail);
    telling::track(route, &*passage.request, &mut trail);
    passage.request.trail = trail;
    let mut answer = forward::streaming(route, &mut passage).await.into_result()?;
    telling::track(route, &WithVars(&answer, &route.config.vars), &mut passage.request.trail);
    if route.plan.editors.is_empty() {
        return Ok(answer.response);
    }
    let (id, values) = (passage.request.id(), &mut passage.holdings.memo.values);
    let asker = (id, Some(&mut passage.visits));
    let showing = Box::pin(editing::run(gateway, route, asker, &answer, values)).await;
    showing.apply(&mut answer.response);
    Ok(answer.response)
}

/// Goes on in a task that outlives the client's connection, and that shutdown waits for.
async fn detach(mut exchange: Box<Exchange>, route: Arc<Route>) -> Response {
    let on_connection = match &exchange.streams {
        Some(streams) => Some(Box::pin(streams.take(1, Rank::Live)).await),
        None => None,
    };
    let Some(in_gateway) = exchange.gateway.edition.parts.guarded.try_take(1, Rank::Live) else {
        let reply = Box::pin(turn_away(&mut exchange, &route)).await;
        return exchange.respond(reply);
    };
    let (client, response) = oneshot::channel();
    let tasks = exchange.gateway.store.tasks.clone();
    let mut work = Box::pin(async move {
        let Settled { reply, rest } = guard(&mut exchange, route).await;
        let is_answer = reply.is_ok();
        // If the client has left, its retry will get the stored answer.
        let is_delivered = client.send(exchange.respond(reply)).is_ok();
        // A client that has had its 202 may send the next request.
        let _seats = (in_gateway, on_connection.filter(|_| !(is_answer && is_delivered)));
        if let Some(rest) = rest {
            rest.await;
        }
    });
    // A replay from the embedded store waits for nothing, and so needs no task.
    if poll_immediate(AssertUnwindSafe(&mut work).catch_unwind()).await.is_none() {
        tasks.spawn(work);
    }
    response.await.unwrap_or_else(|_| Problem::OutcomeUnknown.response("").map(Body::from))
}

/// The reply when there is no seat. A limit still counts the request, and its refusal comes first.
async fn turn_away(
    Exchange { gateway, request, postponed, .. }: &mut Exchange,
    route: &Route,
) -> Reply {
    if let Some(limits) = postponed.take()
        && let Err(stop) = limits.judge(&mut route.passage(request.started, request, gateway)).await
    {
        return stop.into_reply();
    }
    Err(Problem::Overloaded("The gateway has as many guarded requests as it can take."))
}

/// Takes what the route's guards need, sends the request at most once, and settles.
async fn guard(
    Exchange { gateway, request, visits, postponed, .. }: &mut Exchange,
    route: Arc<Route>,
) -> Settled {
    // The upload may have taken any time, and nothing has been taken so far.
    let mut passage = route.passage(Instant::now(), request, gateway);
    (passage.visits, passage.postponed) = (std::mem::take(visits), postponed.take());
    let passed = plan::run(&route.plan.take, &mut passage).await;
    let follow_up = route.read_after.as_ref().map(|_| passage.request.follow_up());
    let forwarded = match passed {
        Ok(()) => forward::once(&route, &mut passage).await,
        Err(Stop::Refused(problem)) => Forwarded::Ended(Outcome::NotSent(problem)),
        Err(Stop::Answered(reply)) => return Settled { reply: *reply, rest: None },
    };
    let Passage { holdings, visits, .. } = passage;
    let (gateway, request_id) = (gateway.clone(), request.id.clone());
    let unsettled = Unsettled { gateway, route, request_id, holdings, visits, follow_up };
    match forwarded {
        Forwarded::Ended(outcome) => {
            request.stage("settle");
            settle(unsettled, outcome, Some(request)).await
        }
        Forwarded::Listening(reply, outcome) => {
            request.trail.note("outcome", if reply.is_ok() { "accepted" } else { "unknown" });
            let rest = async move {
                if let Some(rest) = settle(unsettled, outcome.await, None).await.rest {
                    rest.await;
                }
            };
            Settled { reply, rest: Some(Box::pin(rest)) }
        }
    }
}
