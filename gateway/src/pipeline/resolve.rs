//! An operator's word on an unknown request, which is then settled like any other.

use std::sync::Arc;

use super::settle::Taken;
use super::{Gateway, Route};
use crate::guards::idempotency::{Claim, KeyRecord};
use crate::guards::machines::Intent;
use crate::problem::Problem;
use crate::request::Answer;
use crate::store::{Seen, StoreError};
use crate::upstream::Outcome;

/// Settles an unknown request as an operator says: as answered, or with no answer as never sent.
/// The inner error says why that can't be.
pub(crate) async fn resolve(
    gateway: &Gateway,
    seen: Seen<KeyRecord>,
    answer: Option<Answer>,
) -> Result<Result<(), String>, StoreError> {
    let store = &gateway.store;
    let (claim, pending) = match Claim::adopt(&seen, store) {
        Ok(adopted) => adopted,
        Err(why) => return Ok(Err(why)),
    };
    // A route that was renamed still has its keys, by `scope`.
    let has_key = |route: &&Arc<Route>| {
        route.idempotency.iter().any(|keys| keys.group == claim.key().group())
    };
    let routes = &gateway.rules.routes;
    let Some(route) =
        routes.get(&claim.origin().route).into_iter().chain(routes.values()).find(has_key)
    else {
        return Ok(Err("no route has its keys any more".into()));
    };
    let hold = match (route.action(), pending.entity.clone()) {
        (Some((_, machine, action)), Some(id)) => {
            machine.adopt(&Intent::retry(id, action, claim.key().to_string()), store).await?
        }
        _ => None,
    };
    let origin = claim.origin().clone();
    let mut outcome = answer.map_or(Outcome::NotSent(Problem::OutcomeUnknown), Outcome::Answered);
    let taken = Taken { claim: Some(claim), hold: hold.map(Box::new), pending, ..Taken::default() };
    let is_settled = taken.decide(route, &mut outcome, || origin).apply(route, store).await?;
    Ok(if is_settled { Ok(()) } else { Err("it changed meanwhile".into()) })
}
