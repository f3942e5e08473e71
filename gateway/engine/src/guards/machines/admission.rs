//! Taking the hold on an entity, and finding out whether an action applies to it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use config::{Action, EntityMode};
use proxy::problem::Problem;
use room::Rank;
use store::{Fate, Lease, Seen, Store, StoreError};

use super::hold::{Fit, Hold};
use super::{Actor, Doubt, Entity, Holder, Intent, Machine, Objection};
use crate::deadline::Deadline;
use crate::judgement::Judgement;
use crate::settlement::Settlement;

impl Machine {
    /// Holds the entity, putting the hold in `held`, where it stays whatever the result.
    ///
    /// In any mode but `Enforce` the caller goes on despite an objection.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        intent: &Intent<'_>,
        held: &mut Option<Hold>,
        store: &Store,
        deadline: &Deadline,
    ) -> Result<(), Objection> {
        let hold = held.insert(self.hold(intent, store, deadline).await?);
        if hold.fit == Fit::Contested {
            return Err(Objection::Held);
        }
        let mut verdict = intent.check(&hold.entity);
        let is_worth_asking = intent.actor == Actor::Job
            || !hold.entity.is_known()
            || match &verdict {
                Err(Objection::Refused(Problem::StaleVersion(_), _)) => self.reads_versions(),
                verdict => verdict.is_err(),
            };
        if is_worth_asking && self.backend.is_some() {
            let rank = if intent.actor == Actor::Job { Rank::Background } else { Rank::Live };
            verdict = match self.look_up(hold, deadline, rank).await {
                Ok(()) => intent.check(&hold.entity),
                Err(problem) => Err(Objection::Failed(problem)),
            };
        }
        if verdict.is_ok() || intent.mode == EntityMode::Shadow {
            hold.fit = Fit::Applies;
        }
        verdict
    }

    /// The entity, for a route that only reports on it, unless its state is in doubt.
    pub(super) async fn report(self: &Arc<Self>, id: Bytes, store: &Store) -> Option<Entity> {
        let seen = store.read::<Entity>(self.key(&id)).await.ok()?;
        if !seen.has_lapsed() || seen.value.as_ref().is_some_and(Entity::is_known) {
            return seen.value.filter(Entity::is_known_but_for_holder);
        }
        self.backend.as_ref()?;
        // In a task of its own, so that a client that leaves can't leave the entity held.
        let (machine, task_store) = (self.clone(), store.clone());
        let ask = async move {
            let deadline = Deadline::new(machine.lookup_time(), Duration::ZERO);
            let action = Action::default();
            let holder = Holder { name: None, serial: crate::chance::random() };
            let intent = Intent::retry(id, "", &action, holder);
            let mut hold = machine.hold(&intent, &task_store, &deadline).await.ok()?;
            let known = machine.look_up(&mut hold, &deadline, Rank::Live).await.ok();
            let entity = known.map(|()| hold.entity.clone());
            let mut settlement = Settlement::default();
            hold.settle(&Judgement::NotSent, &[], &mut settlement);
            settlement.apply(&[], &task_store.retrying()).await.ok()?;
            entity
        };
        store.tasks.spawn(ask).await.ok()?
    }

    /// The hold that a request left, if that very request is all that the entity is unsure of.
    pub(super) async fn adopt(
        self: &Arc<Self>,
        intent: &Intent<'_>,
        store: &Store,
    ) -> Result<Option<Hold>, StoreError> {
        let seen = store.read::<Entity>(self.key(&intent.id)).await?;
        let lease = Lease::adopt(&seen);
        let is_theirs = |entity: &Entity| entity.doubt == Some(Doubt::About(intent.holder.clone()));
        Ok(seen.value.filter(is_theirs).zip(lease).map(|(entity, lease)| {
            let entity = Entity { doubt: None, ..entity };
            let fit = if intent.check(&entity).is_ok() { Fit::Applies } else { Fit::Unproven };
            Hold::new(self, lease, Duration::ZERO, entity, intent, fit)
        }))
    }

    /// Ends the doubt about a job's attempt that `verify` did not find. All attempts have one holder, so
    /// the doubt is known to be that attempt's only while the `job` is still leased for the call.
    pub(crate) async fn rule_out(
        self: &Arc<Self>,
        id: Bytes,
        action: &str,
        job: &Lease,
        store: &Store,
    ) -> Result<(), StoreError> {
        let intent = Intent::retry(id, action, &self.config.actions[action], Holder::job(job.key));
        if let Some(hold) = self.adopt(&intent, store).await?
            && job.is_ours(store).await?
        {
            let mut settlement = Settlement::default();
            hold.settle(&Judgement::NotSent, &[], &mut settlement);
            settlement.apply(&[], store).await?;
        }
        Ok(())
    }

    async fn hold(
        self: &Arc<Self>,
        intent: &Intent<'_>,
        store: &Store,
        deadline: &Deadline,
    ) -> Result<Hold, Objection> {
        let key = self.key(&intent.id);
        let mut waiter = store.waiter(key, deadline.after_waiting(intent.wait)).lined_up();
        let mut seen: Seen<Entity> = store.read(key).await?;
        loop {
            let entity =
                seen.value.clone().unwrap_or_else(|| Entity::new(&self.name, intent.id.clone()));
            if let (Actor::Job, Some(awaited)) = (intent.actor, &entity.awaited) {
                let waited = seen.now.since(awaited.since);
                return Err(Objection::Awaiting(awaited.action.clone(), waited));
            }
            // A repeated notice takes over from its own earlier try, which has left the gateway.
            let is_heir = intent.mode == EntityMode::Observe && intent.repeats_doubt_of(&entity);
            let is_contested = !seen.has_lapsed() && !is_heir;
            let is_behind = !is_heir && waiter.is_behind();
            if (is_contested || is_behind) && waiter.look_again().await {
                seen = store.read(key).await?;
                continue;
            }
            // Who goes on regardless takes the hold over, so that the entity ends up uncertain. In
            // shadow mode that is worth the harm only if no lookup will put the state right.
            let takes_over = intent.mode == EntityMode::Observe
                || (intent.mode == EntityMode::Shadow && self.backend.is_none());
            if (is_contested || is_behind) && !takes_over {
                return Err(Objection::Held);
            }
            if intent.mode == EntityMode::Enforce && self.backend.is_none() {
                // With nobody to ask, a refusal needs no hold.
                intent.check(&entity)?;
            }
            let mut while_held = entity.in_doubt(&intent.holder);
            if intent.actor == Actor::Notifier {
                while_held.begin_awaiting(intent.name, seen.now);
            }
            let lasting = deadline.lease().max(seen.lease_left());
            match store.take(&seen, &while_held, Fate::due_in(lasting)).await? {
                Ok(lease) => {
                    let fit = if is_contested { Fit::Contested } else { Fit::Unproven };
                    let mut hold = Hold::new(self, lease, lasting, entity, intent, fit);
                    hold.inherited = (!seen.has_lapsed()).then(|| seen.now + seen.lease_left());
                    return Ok(hold);
                }
                Err(current) => seen = current,
            }
        }
    }

    fn reads_versions(&self) -> bool {
        self.config.lookup.as_ref().is_some_and(|lookup| lookup.version.is_some())
    }
}
