//! A held entity, and what each judgement makes of it.

use std::sync::Arc;
use std::time::Duration;

use config::Action;
use store::{Fate, Lease, Queue, Reservation, Store, Stored, Time, When};

use super::{Doubt, Entity, Holder, Intent, Machine};
use crate::judgement::Judgement;
use crate::settlement::{Debt, Settlement};

#[must_use = "a hold is settled"]
pub(crate) struct Hold {
    /// As it will be written.
    pub entity: Entity,
    pub(super) fit: Fit,
    /// When the lease ends that it was taken over from.
    pub(super) inherited: Option<Time>,
    /// What a lookup has found to be released.
    pub(super) released: Vec<Reservation>,
    machine: Arc<Machine>,
    lease: Lease,
    lapse: Time,
    name: String,
    action: Action,
    holder: Holder,
    /// The latest version that the client expected.
    expected: Option<u64>,
}

/// What the action's success would say of the entity's state.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    /// The action is legal, so its success tells the state.
    Applies,
    /// It is not known to be legal, so its success leaves the state in doubt.
    Unproven,
    /// The hold was taken from a request that may still be running: the state is in doubt anyhow.
    Contested,
}

impl Hold {
    pub(super) fn new(
        machine: &Arc<Machine>,
        lease: Lease,
        lasting: Duration,
        entity: Entity,
        intent: &Intent,
        fit: Fit,
    ) -> Self {
        Self {
            entity,
            fit,
            inherited: None,
            released: Vec::new(),
            machine: machine.clone(),
            lapse: lease.taken_at + lasting,
            lease,
            name: intent.name.into(),
            action: intent.action.clone(),
            holder: intent.holder.clone(),
            expected: intent.versions.iter().filter_map(|version| version.parse().ok()).max(),
        }
    }

    /// Drops the reservations that have expired, or keeps them all if the store can't say which.
    pub(super) async fn forget_expired(&mut self, store: &Store) {
        if let Ok(outstanding) = store.outstanding(&self.entity.reservations).await {
            self.entity.reservations = outstanding;
        }
    }

    pub(super) fn begin_awaiting(&mut self) {
        self.end_needless_wait();
        self.entity.begin_awaiting(&self.name, self.lease.taken_at);
    }

    /// Nothing need wait for a notice of what the entity already knows.
    fn end_needless_wait(&mut self) {
        let (entity, machine) = (&mut self.entity, &self.machine.config);
        entity.awaited.take_if(|awaited| {
            let known = entity.state.as_ref().zip(machine.actions.get(&awaited.action));
            known.is_some_and(|(state, action)| machine.is_past(state, action))
        });
    }

    /// `reserved` is what the request's plugins reserved.
    pub(crate) fn settle(
        mut self,
        judgement: &Judgement,
        reserved: &[Reservation],
        settlement: &mut Settlement,
    ) {
        let held_until = self.apply(judgement);
        self.end_needless_wait();
        let Self { mut entity, machine, lease, released, .. } = self;
        if !judgement.changed_nothing() && machine.may_release(&entity) {
            entity.add_reservations(reserved);
        }
        if entity.doubt.is_none() {
            entity.announce(&mut settlement.headers);
        }
        let write = match held_until {
            Some(time) => entity.write(lease.key, Fate::Due(Queue::Active, When::At(time))),
            None => machine.at_rest(entity, lease.key),
        };
        // First, since the entity is all that knows of them.
        settlement.give_back(released);
        settlement.debts.push(Debt::Write(Some(lease.into_version()), write));
    }

    /// Changes the entity, and returns until when the backend may still be at work on it.
    fn apply(&mut self, judgement: &Judgement) -> Option<Time> {
        let entity = &mut self.entity;
        if *judgement == Judgement::Success {
            entity.end_awaiting(&self.name);
        }
        match (self.fit, judgement) {
            (Fit::Contested, _) => {
                entity.doubt = Some(Doubt::Several);
                // Or a steady flow of observed events would keep it held for ever.
                return if judgement.is_in_doubt() { Some(self.lapse) } else { self.inherited };
            }
            (_, Judgement::Unclear(_) | Judgement::Unknown) => {
                *entity = entity.in_doubt(&self.holder);
                return Some(self.lapse);
            }
            (_, Judgement::NotSent | Judgement::Failure(_)) => return self.inherited,
            (Fit::Unproven, Judgement::Success) => entity.doubt = Some(Doubt::Several),
            (Fit::Applies, Judgement::Success) => {
                if entity.version.is_empty() {
                    // The backend, which knew the entity first, has accepted the client's number.
                    entity.version = self.expected.map(|it| it.to_string()).unwrap_or_default();
                }
                entity.advance(&self.action);
                if self.action.release {
                    self.released.append(&mut entity.reservations);
                }
            }
        }
        None
    }
}
