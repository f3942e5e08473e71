//! A poll for the result of an asynchronous request.

use http::header::CACHE_CONTROL;
use http::{HeaderValue, Method};
use proxy::problem::Problem;
use proxy::request::Request;
use store::Key;

use super::Gateway;
use super::plan::{self, Purpose};
use crate::guards::idempotency::polling::PREFIX;
use crate::stage::Reply;

/// The caller proves who they are as on the route itself, but a poll that finds its result uses up
/// no limit.
pub(super) async fn poll(gateway: &Gateway, request: &mut Request) -> Reply {
    let (name, key) = request.path[PREFIX.len()..].split_once('/').ok_or(Problem::NoRoute)?;
    let key: Key = key.trim_end_matches('/').parse().map_err(|_| Problem::NoRoute)?;
    let route = gateway.edition.routes.get(name).filter(|route| route.config.respond_async);
    let (route, keys) = route
        .and_then(|route| Some((route, route.idempotency.as_ref()?)))
        .ok_or(Problem::NoRoute)?;
    if !matches!(request.head.method, Method::GET | Method::HEAD) {
        return Err(Problem::MethodNotAllowed("GET, HEAD".into()));
    }
    request.reply_headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    request.read_as(route.dialect.as_ref());
    let identify = route.plan.only(&[Purpose::Screen, Purpose::Identify, Purpose::Authenticate]);
    let mut passage = route.passage(request.started, request, gateway);
    let mut reply = match plan::run(&identify, &mut passage).await {
        Ok(()) => keys.result(key, passage.request, &gateway.store).await,
        Err(stop) => stop.into_reply(),
    };
    if let Ok(response) = &mut reply {
        route.make_public(response.headers_mut(), Some(passage.request.host()));
    }
    // Otherwise this would be a place to try credentials without limit.
    if matches!(&reply, Err(problem) if problem.kind().0.is_client_error())
        && let Err(stop) = plan::run(&route.plan.only(&[Purpose::EarlyLimit]), &mut passage).await
    {
        return stop.into_reply();
    }
    reply
}
