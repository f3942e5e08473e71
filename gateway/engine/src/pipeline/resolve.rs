//! The word of an operator or of `verify` on an unknown or unclear request, which is then settled
//! like any other.

use proxy::problem::Problem;
use proxy::request::{Answer, Reading, Scope, Snapshot, Values};
use proxy::upstream::Outcome;
use store::{Seen, StoreError};

use super::editing::{self, Showing};
use super::settle::decide;
use super::{Gateway, Plan, telling};
use crate::history::{Event, Kind};
use crate::judgement::Judgement;
use crate::requests::{Claim, Inquiry, RequestRecord, Resolution, Resolver, State};
use crate::stage::Holdings;
use crate::verify::Proof;

pub(super) const NO_ROUTE: &str =
    "its route is not in the config; give that its old name again, or free the request";

/// The inner error says why a request can't be resolved.
pub(super) type Resolved<T> = Result<Result<T, String>, StoreError>;

/// Settles the request as an operator says: as answered, or with no answer as never sent. Gives the name
/// of its outcome.
pub async fn resolve(
    gateway: &Gateway,
    seen: Seen<RequestRecord>,
    answer: Option<Answer>,
) -> Resolved<&'static str> {
    if RequestRecord::state_now(&seen, &gateway.store).is_none_or(|it| it.in_doubt().is_none()) {
        return Ok(Err("its outcome is not unknown or unclear".into()));
    }
    let inquiry = Inquiry::of(&seen, &gateway.store).await?.and_then(|inquiry| inquiry.value);
    let attempts = inquiry.map(|inquiry| inquiry.attempts).unwrap_or_default();
    settle_as(gateway, &seen, answer, None, Resolution { by: Resolver::Operator, attempts }).await
}

/// It takes effect only if the record is still as it was `seen`. What the answer lacks for the jobs
/// and the entity is taken from the `proof`.
pub(super) async fn settle_as(
    gateway: &Gateway,
    seen: &Seen<RequestRecord>,
    answer: Option<Answer>,
    proof: Option<&Proof>,
    resolution: Resolution,
) -> Resolved<&'static str> {
    let Gateway { edition, store, .. } = gateway;
    let (mut claim, mut memo) = match Claim::adopt(seen, store).await? {
        Ok(adopted) => adopted,
        Err(why) => return Ok(Err(why.into())),
    };
    let no_plan = Plan::default();
    let route = edition.route_of(seen);
    let plan = match route {
        Some(route) => {
            // Its client may be polling, and must learn that it is to send it again.
            claim.is_async = route.config.respond_async;
            &route.plan
        }
        None if answer.is_none() => &no_plan,
        None => return Ok(Err(NO_ROUTE.into())),
    };
    // A success that is stored has been through the plugins already.
    let is_new = |record: &&RequestRecord| !matches!(record.state, State::Succeeded(..));
    let showing = match (route, &answer, seen.value.as_ref().filter(is_new)) {
        (Some(route), Some(answer), Some(record)) => {
            editing::run(
                gateway,
                route,
                (&record.origin.request_id, None),
                answer,
                &mut memo.values,
            )
            .await
        }
        _ => Showing::Unchanged,
    };
    if let (Some(answer), Some(proof)) = (&answer, proof) {
        supply(plan, &mut memo.values, answer, proof);
    }
    let mut outcome = answer.map_or(Outcome::NotSent(Problem::OutcomeUnknown), Outcome::Answered);
    let resolver = resolution.by;
    let judgement = match (resolver, &outcome) {
        (Resolver::Verify, Outcome::Answered(_)) => Judgement::Success,
        _ => plan.criteria.judge(&outcome, &memo.values),
    };
    if let (Resolver::Operator, Err(why)) = (resolver, claim.require_lapsed(&judgement)) {
        return Ok(Err(why));
    }
    if resolver == Resolver::Operator
        && let Some(objection) = plan.criteria.objection(&outcome, &judgement, &memo.values)
    {
        return Ok(Err(objection));
    }
    if !judgement.is_in_doubt() {
        claim.note(resolution);
    }
    let trail = route.map(|route| telling::outcome(route, &judgement, &outcome, &memo.values));
    let mut trail = trail.unwrap_or_default();
    trail.facts.extend((!trail.has("outcome")).then(|| ("outcome", "freed".into())));
    trail.note("by", if resolver == Resolver::Verify { "verify" } else { "operator" });
    let event = telling::with_trail(
        Event::new(Kind::Request, store.time_of_day()).about(claim.record()),
        trail,
    );
    let mut holdings = Holdings { claim: Some(claim), memo, held: Vec::new() };
    for step in &plan.take {
        step.stage.recover(&mut holdings, store).await?;
    }
    let settlement = decide(plan, holdings, &judgement, (&mut outcome, &showing), Some(resolver));
    let is_settled = settlement.apply(&edition.payers, store).await?;
    if !is_settled {
        return Ok(Err("it changed meanwhile".into()));
    }
    gateway.history.note(event);
    Ok(Ok(judgement.name()))
}

fn supply(plan: &Plan, values: &mut Snapshot, answer: &Answer, proof: &Proof) {
    let (vars, stand_in) = (&plan.criteria.vars, proof.answer.clone().map(Into::into).into());
    let supplied = Scope { request: &proof.values, answer: Some(&stand_in), vars };
    for needed in &plan.needs {
        let own = Scope { request: values, answer: Some(answer), vars };
        if !matches!(own.value(needed, Reading::Text), Ok(Some(_)))
            && let Ok(Some(value)) = supplied.value(needed, Reading::Text)
        {
            values.set(needed, Some(&value));
        }
    }
}
