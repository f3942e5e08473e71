//! Between a success and its settling: store it, and read the page that it leads to.

use http::header::LOCATION;
use http::{HeaderMap, HeaderValue};
use proxy::problem::Problem;
use proxy::request::{Answer, Request, Scope, Values, links, render_target};

use super::editing::Showing;
use super::reads::Reader;
use super::{Gateway, Route};
use crate::requests::StoredResponse;
use crate::stage::Holdings;

/// Puts the page's values into the memo, and its cookies into the answer. `visit` is the follow-up
/// of the request.
pub(super) async fn run(
    gateway: &Gateway,
    route: &Route,
    visit: &mut Request,
    Holdings { claim, memo, .. }: &mut Holdings,
    answer: &mut Answer,
    showing: &Showing,
) {
    let Some((reader, verifying)) = route.read_after.as_ref().zip(route.verifying.as_ref()) else {
        return;
    };
    reader.page.vars.placeholders().for_each(|var| memo.values.set(&var, None));
    memo.verification.get_or_insert_with(|| verifying.verification());
    if let Some(claim) = claim {
        showing.note_needs(answer, &route.plan, &mut memo.values);
        let shown = showing.of(answer);
        let stored = StoredResponse::of(
            shown.as_ref().unwrap_or(&answer.response),
            route.plan.keys.config.replay_cookies,
        );
        claim.declare_success(stored, memo, &gateway.store).await;
    }

    visit.jar.learn(answer.response.headers());
    let order = Scope { request: &memo.values, answer: Some(answer), vars: &route.config.vars };
    let page = get(gateway, route, reader, visit, &order).await;
    for (var, value) in reader.values(&page, &order) {
        if let Err(why) = &value {
            tracing::warn!(route = route.name, request_id = visit.id(), why, "`read_after` failed");
        }
        memo.values.set(&var, value.as_deref().ok());
    }
    visit.jar.set_in(answer.response.headers_mut());
}

async fn get(
    gateway: &Gateway,
    route: &Route,
    reader: &Reader,
    visit: &mut Request,
    order: &Scope<'_>,
) -> Result<Answer, Problem> {
    let (path, server) = (&reader.page.path, order.answer.and_then(|answer| answer.server));
    if path.sole().is_none() {
        return reader.get(visit, render_target(path, order, reader.charset)?, server).await;
    }
    // A client can steer a redirect, so it gets no further than that client's own GET would.
    let refused = || Problem::bad_request("it leads to another upstream, or past other checks");
    let mut headers = HeaderMap::new();
    headers.insert(LOCATION, HeaderValue::try_from(order.text(path)?).map_err(|_| refused())?);
    route.make_public(&mut headers, Some(visit.host()));
    let target = links::follow(visit.site(), visit.head.uri.path(), headers[LOCATION].as_bytes());
    visit.redirect(target.ok_or_else(refused)?)?;
    match gateway.edition.router.choose(visit, &mut None).await {
        Ok(next) if next.asks_no_more_than(route) => {
            reader.get_by(&next.config, visit, server).await
        }
        _ => Err(refused()),
    }
}
