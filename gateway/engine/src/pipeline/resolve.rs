//! An operator's word on an unknown or unclear request, which is then settled like any other.

use std::sync::Arc;

use proxy::problem::Problem;
use proxy::request::Answer;
use proxy::upstream::Outcome;
use store::{Seen, StoreError};

use super::settle::decide;
use super::{Gateway, Plan, Route};
use crate::requests::{Claim, RequestRecord};
use crate::stage::Holdings;

/// Settles the request as an operator says: as answered, or with no answer as never sent. The inner
/// error says why that can't be.
pub async fn resolve(
    gateway: &Gateway,
    seen: Seen<RequestRecord>,
    answer: Option<Answer>,
) -> Result<Result<(), String>, StoreError> {
    let Gateway { rules, store, .. } = gateway;
    let (claim, memo) = match Claim::adopt(&seen, store).await? {
        Ok(adopted) => adopted,
        Err(why) => return Ok(Err(why.into())),
    };
    let no_plan = Plan::default();
    let plan = match route_of(&claim, gateway) {
        Some(route) => &route.plan,
        None if answer.is_none() => &no_plan,
        None => return Ok(Err("its route is not in the config, so it can only be freed".into())),
    };
    let mut outcome = answer.map_or(Outcome::NotSent(Problem::OutcomeUnknown), Outcome::Answered);
    let judgement = plan.criteria.judge(&outcome, &memo.values);
    if let Err(why) = claim.require_lapsed(&judgement) {
        return Ok(Err(why));
    }
    let mut holdings = Holdings { claim: Some(claim), memo, held: Vec::new() };
    for step in &plan.take {
        step.stage.recover(&mut holdings, store).await?;
    }
    let settlement = decide(plan, holdings, &judgement, &mut outcome, true);
    let is_settled = settlement.apply(&rules.payers, store).await?;
    Ok(if is_settled { Ok(()) } else { Err("it changed meanwhile".into()) })
}

/// A route that was renamed still has its keys, by `scope`.
fn route_of<'a>(claim: &Claim, gateway: &'a Gateway) -> Option<&'a Arc<Route>> {
    let routes = &gateway.rules.routes;
    let named = routes.get(&claim.origin().route);
    let Some(key) = claim.key() else { return named };
    let has_key = |route: &&Arc<Route>| route.idempotency.iter().any(|k| k.group == key.group());
    named.into_iter().chain(routes.values()).find(has_key)
}
