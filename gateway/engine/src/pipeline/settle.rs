//! Settling: what one judgement makes of everything that a request holds.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use host::Visits;
use http::{HeaderValue, StatusCode};
use proxy::problem::Problem;
use proxy::request::{Request, Scope};
use proxy::upstream::Outcome;
use telemetry::{METRICS, labels};

use super::editing::{self, Showing};
use super::{Gateway, Plan, Route, read_after, telling};
use crate::history::{Event, Kind};
use crate::judgement::Judgement;
use crate::requests::{Ending, Resolver, StoredResponse};
use crate::settlement::Settlement;
use crate::stage::{Holdings, Reply};

pub(super) struct Settled {
    pub reply: Reply,
    /// The work that goes on after the reply.
    pub rest: Option<BoxFuture<'static, ()>>,
}

/// A guarded request that has been sent or refused, with all that it has taken.
pub(super) struct Unsettled {
    pub gateway: Arc<Gateway>,
    pub route: Arc<Route>,
    pub request_id: HeaderValue,
    pub holdings: Holdings,
    pub visits: Visits,
    /// For `read_after`.
    pub follow_up: Option<Box<Request>>,
}

/// Returns once all is stored, or as soon as the store has failed once. `request` is there unless its
/// client has been answered already.
pub(super) async fn settle(
    Unsettled { gateway, route, request_id, mut holdings, mut visits, follow_up }: Unsettled,
    mut outcome: Outcome,
    request: Option<&mut Request>,
) -> Settled {
    let showing = match &outcome {
        Outcome::Answered(answer) if !route.plan.editors.is_empty() => {
            let (id, values) = (request_id.to_str().unwrap_or_default(), &mut holdings.memo.values);
            Box::pin(editing::run(&gateway, &route, (id, Some(&mut visits)), answer, values)).await
        }
        _ => Showing::Unchanged,
    };
    drop(visits);
    let judgement = judge(&route, &holdings, &mut outcome);
    if let (Judgement::Success, Some(mut visit), Outcome::Answered(answer)) =
        (&judgement, follow_up, &mut outcome)
    {
        let reading =
            read_after::run(&gateway, &route, &mut visit, &mut holdings, answer, &showing);
        Box::pin(reading).await;
    }
    let trail = (gateway.history.is_on())
        .then(|| telling::outcome(&route, &judgement, &outcome, &holdings.memo.values));
    let late = holdings.claim.as_ref().filter(|_| request.is_none()).map(|claim| claim.record());
    let late =
        late.map(|record| Event::new(Kind::Request, gateway.store.time_of_day()).about(record));
    let mut settlement = decide(&route.plan, holdings, &judgement, (&mut outcome, &showing), None);
    match (request, trail.unwrap_or_default(), late) {
        (Some(request), mut trail, _) => {
            // What the guards have to tell a client who is refused.
            request.reply_headers.extend(std::mem::take(&mut settlement.headers));
            request.trail.facts.append(&mut trail.facts);
            request.trail.tracked = trail.tracked;
        }
        (None, trail, Some(event)) if trail.has("outcome") => {
            gateway.history.note(telling::with_trail(event, trail))
        }
        _ => {}
    }
    // What was parsed of the answer is not kept while the store is waited for.
    let reply = outcome.into_result().map(|answer| answer.response);
    let (store, is_verified) = (gateway.store.retrying(), route.verifying.is_some());
    let retries = store.clone();
    let mut storing: BoxFuture<()> = Box::pin(async move {
        let stored = settlement.apply(&gateway.edition.payers, &store).await;
        let (route, request_id) = (&route.name, request_id.to_str().unwrap_or_default());
        match stored {
            Ok(true) => {}
            // `verify` is meant to come first.
            Ok(false) if is_verified => {}
            Ok(false) => tracing::warn!(route, request_id, "settled too late"),
            Err(error) => tracing::error!(route, request_id, %error, "gave up settling"),
        }
    });
    let is_stored = retries.unless_retrying(&mut storing).await.is_some();
    Settled { reply, rest: (!is_stored).then_some(storing) }
}

fn judge(route: &Route, holdings: &Holdings, outcome: &mut Outcome) -> Judgement {
    let request = &holdings.memo.values;
    let mut judgement = route.plan.criteria.judge(outcome, request);
    if holdings.is_resend() && (judgement == Judgement::NotSent || judgement.is_turned_away()) {
        // The try before it stays unknown. Any other refusal would say that nothing has happened.
        *outcome = Outcome::NotSent(Problem::OutcomeUnknown);
        return Judgement::NotSent;
    }
    // A backend that detects duplicates may refuse this try because it took the one before.
    if let (true, Judgement::Failure(_), Outcome::Answered(answer)) =
        (holdings.is_resend(), &judgement, &*outcome)
        && (answer.status() == StatusCode::CONFLICT || route.config.verify.is_some())
        && !route.plan.keys.names(&Scope {
            request,
            answer: Some(answer),
            vars: &route.config.vars,
        })
    {
        judgement = Judgement::Unclear(
            "the backend refused a second try, and may have taken the first".into(),
        );
    }
    if let Judgement::Unclear(_) = judgement {
        METRICS.unclear_answers.get_or_create(&labels([("route", &route.name)])).inc();
    }
    judgement
}

/// The writes that the judgement calls for. They no longer need the answer, which can go to the
/// client: it is left as `showing` has it.
pub(super) fn decide(
    plan: &Plan,
    Holdings { claim, memo, held }: Holdings,
    judgement: &Judgement,
    (outcome, showing): (&mut Outcome, &Showing),
    resolver: Option<Resolver>,
) -> Settlement {
    // What was never sent is given back even if someone else has since settled the record, unless they
    // have found it there.
    let is_unconditional = *judgement == Judgement::NotSent && resolver.is_none();
    let mut settlement = Settlement { is_unconditional, ..Settlement::default() };
    let (vars, key) = (&plan.criteria.vars, claim.as_ref().and_then(|claim| claim.key()));
    let mut ending =
        Ending { judgement, outcome, memo: &memo, vars, key, resolver, is_partial: false };
    let can_ask = resolver.is_none() && memo.verification.iter().any(|it| it.question.is_some());
    let is_partial = *judgement == Judgement::Success
        && can_ask
        && ending.values().is_some_and(|values| plan.lacks_a_value(&values));
    ending.is_partial = is_partial;
    match claim.iter().any(|claim| claim.has_reservations) {
        true => settlement.recorded = ending.reservations_to_give_back(),
        false => settlement.give_back(ending.reservations_to_give_back()),
    }
    held.into_iter().rev().for_each(|held| held.settle(&ending, &mut settlement));

    // Before the answer is stored, so that its replays say the same.
    if let Outcome::Answered(answer) = outcome {
        answer.response.headers_mut().extend(std::mem::take(&mut settlement.headers));
    }
    let ending = Ending { judgement, outcome, memo: &memo, vars, key, resolver, is_partial };
    let answer = if let Outcome::Answered(answer) = ending.outcome { Some(answer) } else { None };
    let shown = answer.and_then(|answer| showing.of(answer));
    match (claim, answer) {
        (Some(claim), Some(answer)) if is_partial => {
            let mut memo = memo.clone();
            showing.note_needs(answer, plan, &mut memo.values);
            let response = shown.as_ref().unwrap_or(&answer.response);
            let stored = StoredResponse::of(response, plan.keys.config.replay_cookies);
            claim.settle_in_part(stored, &memo, &mut settlement);
        }
        (Some(claim), _) => {
            if let (Judgement::Success, Some(values)) = (judgement, ending.values()) {
                let jobs = plan.jobs.iter();
                let writes =
                    jobs.filter_map(|job| job.schedule(&values, claim.origin(), claim.id()));
                settlement.with.extend(writes);
            }
            claim.settle(&ending, shown.as_ref(), &plan.keys, &mut settlement);
        }
        (None, _) => {}
    }
    if let Outcome::Answered(answer) = outcome {
        showing.apply(&mut answer.response);
    }
    settlement
}
