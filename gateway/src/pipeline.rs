//! A request's way through the gateway, top to bottom.

mod cors;
mod entity;
mod exchange;
mod outgoing;
mod resolve;
mod results;
mod route;
mod router;
mod rules;
mod settle;
mod stages;

use std::sync::Arc;

use tokio::sync::oneshot;

pub(crate) use self::exchange::Exchange;
pub(crate) use self::resolve::resolve;
pub(crate) use self::route::Route;
pub(crate) use self::router::Router;
pub(crate) use self::rules::{Gateway, Parts, Rules};
use self::settle::Taken;
use crate::boxed::boxed;
use crate::config::Stage;
use crate::guards::Deadline;
use crate::problem::Problem;
use crate::request::{Body, Response};
use crate::template::Phase;
use crate::upstream::Outcome;

pub(crate) async fn serve(mut exchange: Box<Exchange>) -> Response {
    let reply = match admit(&mut exchange).await {
        Ok(Next::Forward(route)) if route.is_guarded => {
            // In a task that outlives the client's connection, and that shutdown waits for.
            let (client, response) = oneshot::channel();
            exchange.client = Some(client);
            exchange.gateway.store.tasks.clone().spawn(boxed(|| guarded(exchange, route)));
            return response
                .await
                .unwrap_or_else(|_| Problem::OutcomeUnknown.response("").map(Body::from));
        }
        Ok(Next::Forward(route)) => unguarded(&mut exchange, &route).await,
        Ok(Next::Respond(response)) => Ok(response),
        Err(problem) => Err(problem),
    };
    exchange.finish(reply)
}

enum Next {
    Forward(Arc<Route>),
    Respond(Response),
}

/// The stages that replays pass too. Each limit applies as early as its key is known, so that a
/// flood costs as little as it can.
async fn admit(exchange: &mut Exchange) -> Result<Next, Problem> {
    exchange.request.admit()?;
    if let Some(response) = exchange.answer_at_once().await? {
        return Ok(Next::Respond(response));
    }
    let route = exchange.route().await?;
    exchange.throttle(&route, Phase::Head).await?;
    exchange.authenticate(&route).await?;
    exchange.throttle(&route, Phase::Authenticated).await?;
    exchange.read_body(&route).await?;
    exchange.throttle(&route, Phase::Body).await?;
    exchange.run_plugins(&route, Stage::Auth, None, &mut Vec::new()).await?;
    exchange.throttle(&route, Phase::AuthPlugins).await?;
    exchange.request.identity.require_role(&route.config.roles)?;
    Ok(exchange.issue_token(&route).await?.map_or(Next::Forward(route), Next::Respond))
}

/// Nothing is taken, so nothing needs settling, and the answer streams.
async fn unguarded(exchange: &mut Exchange, route: &Route) -> Result<Response, Problem> {
    let entity = exchange.report_entity(route).await?;
    exchange.run_plugins(route, Stage::Business, entity, &mut Vec::new()).await?;
    Ok(exchange.forward(route).await.into_result()?.response)
}

async fn guarded(mut exchange: Box<Exchange>, route: Arc<Route>) {
    let deadline = Deadline::new(route.patience, route.timeout + route.late_answer);
    let mut taken = Taken::default();
    let outcome = match take(&mut exchange, &route, &mut taken, &deadline).await {
        Ok(Some(replay)) => return exchange.respond(Ok(replay)),
        Ok(None) => boxed(|| exchange.forward_once(&route, &mut taken, &deadline)).await,
        Err(problem) => Outcome::NotSent(problem),
    };
    boxed(|| exchange.settle(&route, taken, outcome)).await;
}

/// The key comes before the state, so that a retried payment gets its receipt and not "already
/// paid". Plugins come last, so that guards go by the request as the client sent it.
async fn take(
    exchange: &mut Exchange,
    route: &Route,
    taken: &mut Taken,
    deadline: &Deadline,
) -> Result<Option<Response>, Problem> {
    if let Some(replay) = exchange.claim_key(route, taken, deadline).await? {
        return Ok(Some(replay));
    }
    exchange.lock(route, taken, deadline).await?;
    let entity = exchange.hold_entity(route, taken, deadline).await?;
    exchange.run_plugins(route, Stage::Business, entity, &mut taken.pending.reservations).await?;
    exchange.prepare_to_settle(route, taken).await?;
    Ok(None)
}
