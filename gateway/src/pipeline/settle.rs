//! Settling: what the outcome makes of everything that the request has taken.

use std::pin::pin;

use super::{Exchange, Route};
use crate::boxed::boxed;
use crate::guards::idempotency::{Claim, Pending};
use crate::guards::locks::Locks;
use crate::guards::machines::{Entity, Hold};
use crate::guards::{Ending, Origin};
use crate::plugins::Reservation;
use crate::problem::Problem;
use crate::request::{Values, Within};
use crate::store::{Expect, Key, Store, StoreError, Write};
use crate::template::Source;
use crate::upstream::Outcome;

#[derive(Default)]
#[must_use = "what is taken is settled"]
pub(super) struct Taken {
    pub claim: Option<Box<Claim>>,
    pub locks: Locks,
    pub hold: Option<Box<Hold>>,
    pub pending: Pending,
}

/// The writes that an outcome calls for. They no longer need the answer, which can go to the
/// client.
pub(super) struct Settlement {
    taken: Taken,
    ending: Ending,
    was_answered: bool,
    jobs: Vec<Write>,
    newborn: Option<Box<Entity>>,
}

impl Exchange {
    /// Makes sure that a crash from here on loses nothing that settling needs, and that a request
    /// whose jobs can't be stored is not sent.
    pub(super) async fn prepare_to_settle(
        &mut self,
        route: &Route,
        taken: &mut Taken,
    ) -> Result<(), Problem> {
        let vars = route.remembered.iter().filter(|value| matches!(value.source, Source::Var(_)));
        taken.pending.values.capture(&self.request, vars.clone())?;
        let has_news = !taken.pending.reservations.is_empty() || vars.count() > 0;
        match &mut taken.claim {
            Some(claim) if has_news => {
                let store = self.gateway.store.patient();
                let mut amending = boxed(|| claim.amend(&taken.pending, &store));
                tokio::select! {
                    biased;
                    is_ours = &mut amending => {
                        return is_ours?.then_some(()).ok_or(Problem::StoreUnavailable);
                    }
                    () = store.retrying() => self.respond(Err(Problem::StoreUnavailable)),
                }
                // To its end, since only then is it known which version to give back.
                let _ = amending.await;
                Err(Problem::StoreUnavailable)
            }
            None if !route.jobs.is_empty() => {
                Ok(boxed(|| self.gateway.store.require_writable()).await?)
            }
            _ => Ok(()),
        }
    }

    /// The client is answered once all is stored, or as soon as the store has failed once.
    pub(super) async fn settle(&mut self, route: &Route, taken: Taken, mut outcome: Outcome) {
        self.request.stage("settle");
        if let (Outcome::NotSent(problem), true) = (&mut outcome, taken.is_resend()) {
            // Any other refusal would tell the client that nothing has happened.
            *problem = Problem::OutcomeUnknown;
        }
        let settlement =
            taken.decide(route, &mut outcome, || Origin::of(&self.request, &route.name));
        let store = self.gateway.store.patient();
        let mut storing = pin!(settlement.apply(route, &store));
        let stored = tokio::select! {
            biased;
            stored = &mut storing => Some(stored),
            () = store.retrying() => None,
        };
        self.respond(outcome.into_result().map(|answer| answer.response));
        let stored = match stored {
            Some(stored) => stored,
            None => storing.await,
        };
        let (route, request_id) = (&route.name, self.request.id());
        match stored {
            Ok(true) => {}
            Ok(false) => tracing::warn!(route, request_id, "settled too late"),
            Err(error) => {
                tracing::error!(route, request_id, %error, "gave up settling")
            }
        }
    }
}

impl Taken {
    pub(super) fn is_resend(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.earlier.is_some())
    }

    /// The reservations to give back. Once a resend is answered, the try before it counts for
    /// nothing.
    fn spare(&self, ending: Ending, was_answered: bool) -> Vec<Reservation> {
        let own = Some(&self.pending).filter(|_| ending == Ending::Unchanged);
        let earlier = self.claim.as_ref().and_then(|claim| claim.earlier.as_ref());
        let earlier = earlier.filter(|_| was_answered && ending != Ending::Uncertain);
        own.into_iter().chain(earlier).flat_map(|pending| pending.reservations.clone()).collect()
    }

    pub(super) fn decide(
        mut self,
        route: &Route,
        outcome: &mut Outcome,
        origin: impl FnOnce() -> Origin,
    ) -> Settlement {
        let Pending { values, reservations, .. } = &self.pending;
        let ending =
            Ending::of(outcome, route.config.success.as_ref(), |answer| Within(values, answer));
        if let Some(hold) = &mut self.hold {
            hold.decide(ending, reservations);
        }
        let (mut jobs, mut newborn) = (Vec::new(), None);
        if let Outcome::Answered(answer) = &*outcome {
            let values = Within(values, answer);
            let is_success = ending == Ending::Succeeded;
            // Too large to tell by, and no error: an operator decides on its jobs.
            let is_unjudged = ending == Ending::Uncertain && !answer.status().is_server_error();
            newborn = is_success.then(|| self::newborn(route, &values, reservations)).flatten();
            if !route.jobs.is_empty() && (is_success || is_unjudged) {
                let beside =
                    self.claim.as_deref().map_or_else(|| Key(crate::chance::random()), Claim::key);
                let origin = origin();
                jobs.extend(
                    route
                        .jobs
                        .iter()
                        .filter_map(|job| job.schedule(&values, &origin, beside, is_success)),
                );
            }
        }
        // Before the answer is stored, so that its replays say the same.
        let entity = self.hold.as_ref().map(|hold| &hold.entity).or(newborn.as_ref());
        if let (Outcome::Answered(answer), Some(entity)) =
            (&mut *outcome, entity.filter(|e| e.doubt.is_none()))
        {
            entity.announce(answer.response.headers_mut());
        }
        if let Some((claim, keys)) = self.claim.as_mut().zip(route.idempotency.as_ref()) {
            claim.decide(keys, outcome, ending, &self.pending);
        }
        Settlement {
            taken: self,
            ending,
            was_answered: matches!(outcome, Outcome::Answered(_)),
            jobs,
            newborn: newborn.map(Box::new),
        }
    }
}

impl Settlement {
    /// The answer and its jobs in one commit, then the entity, then the lock. False if the claim
    /// had passed to someone else, in which case an answer changes nothing.
    pub(super) async fn apply(self, route: &Route, store: &Store) -> Result<bool, StoreError> {
        let spare = self.taken.spare(self.ending, self.was_answered);
        let Self { taken: Taken { claim, locks, hold, .. }, ending, mut jobs, .. } = self;
        let is_ours = match (claim, jobs.pop()) {
            (Some(claim), last) => {
                claim.settle(store, jobs.into_iter().chain(last).collect()).await?
            }
            // A conflict could only be with this same commit, after a lost reply.
            (None, Some(last)) => {
                store.commit_if(Expect::Absent, last, jobs).await.map(|_| true)?
            }
            (None, None) => true,
        };
        if is_ours || !self.was_answered {
            if !spare.is_empty() {
                boxed(|| Reservation::give_back(&spare, store)).await?;
            }
            if let Some(hold) = hold {
                boxed(|| hold.release(store)).await?;
            }
            if let Some((machine, newborn)) = route.machine.as_ref().zip(self.newborn) {
                boxed(|| machine.create(*newborn, store)).await?;
            }
        }
        match ending {
            Ending::Uncertain => locks.leave(),
            Ending::Succeeded | Ending::Unchanged => boxed(|| locks.release(store)).await?,
        }
        Ok(is_ours)
    }
}

/// The entity that the route has created, where its id is in the answer.
fn newborn(route: &Route, values: &Within, reserved: &[Reservation]) -> Option<Entity> {
    let (entity, machine, action) =
        route.action().filter(|(entity, ..)| entity.id.reads_response())?;
    let warn =
        |why: &Problem| tracing::warn!(route = route.name, %why, "the answer names no entity");
    Some(machine.newborn(values.text(&entity.id).inspect_err(warn).ok()?.into(), action, reserved))
}
