//! A held entity, and what each ending makes of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::entity::Doubt;
use super::{Entity, Intent, Machine};
use crate::config::Action;
use crate::guards::Ending;
use crate::plugins::Reservation;
use crate::store::{Fate, Lease, Queue, Seen, Store, StoreError, Stored, Time, When};

#[must_use = "a hold is released"]
pub(crate) struct Hold {
    /// As it will be written.
    pub entity: Entity,
    machine: Arc<Machine>,
    lease: Lease,
    lapse: Time,
    action: Action,
    holder: String,
    /// An observer took it from a holder whose request may still be running.
    pub(super) is_contested: bool,
    /// The action was legal, so its success says what the state is.
    pub(super) applies: bool,
    /// The hold stays until it lapses.
    stays: bool,
    /// The reservations that the action has released.
    pub(super) released: Vec<Reservation>,
    /// The version that the client expected.
    expected: Option<String>,
}

impl Hold {
    pub(super) fn new(
        machine: &Arc<Machine>,
        lease: Lease,
        lasting: Duration,
        entity: Entity,
        intent: &Intent,
        is_contested: bool,
    ) -> Self {
        Self {
            entity,
            machine: machine.clone(),
            lapse: lease.taken_at + lasting,
            lease,
            action: intent.action.clone(),
            holder: intent.holder.clone(),
            is_contested,
            applies: false,
            stays: is_contested,
            released: Vec::new(),
            expected: intent.version.clone().filter(|version| version.parse::<u64>().is_ok()),
        }
    }

    /// Changes `entity` as the ending says. `reserved` is what the request's plugins reserved.
    pub(crate) fn decide(&mut self, ending: Ending, reserved: &[Reservation]) {
        let entity = &mut self.entity;
        match ending {
            _ if self.is_contested => entity.doubt = Some(Doubt::Several),
            Ending::Unchanged => {}
            Ending::Uncertain => (*entity, self.stays) = (entity.in_doubt(&self.holder), true),
            Ending::Succeeded if !self.applies => entity.doubt = Some(Doubt::Several),
            Ending::Succeeded => {
                if entity.version.is_empty() {
                    // The backend, which knew the entity first, has accepted the client's number.
                    entity.version = self.expected.take().unwrap_or_default();
                }
                entity.advance(&self.action);
                if self.action.release {
                    self.released.append(&mut entity.reservations);
                }
            }
        }
        if ending != Ending::Unchanged && self.machine.releases() {
            entity.reservations.extend_from_slice(reserved);
        }
    }

    /// Writes the entity, unless the hold has passed to someone else.
    pub(crate) async fn release(self, store: &Store) -> Result<(), StoreError> {
        // First, since after a crash the entity would be all that knows of them.
        Reservation::give_back(&self.released, store).await?;
        let key = self.lease.key;
        let write = match self.stays {
            true => self.entity.write(key, Fate::Due(Queue::Active, When::At(self.lapse))),
            false => self.entity.at_rest(&self.machine, key),
        };
        self.lease.settle(store, write, Vec::new()).await.map(drop)
    }
}

impl Machine {
    /// The entity that `action` makes, where only its answer tells the id.
    pub(crate) fn newborn(&self, id: Bytes, action: &Action, reserved: &[Reservation]) -> Entity {
        let mut entity = Entity::new(&self.name, id);
        entity.advance(action);
        if self.releases() {
            entity.reservations = reserved.into();
        }
        entity
    }

    /// Stores a new entity. If another action has reached it first, that one's state stands.
    pub(crate) async fn create(&self, newborn: Entity, store: &Store) -> Result<(), StoreError> {
        const WAIT: Duration = Duration::from_secs(5);
        let mut seen = Seen::<Entity>::absent(self.key(&newborn.id));
        let mut waiter = store.waiter(seen.key, Instant::now() + WAIT);
        loop {
            let Some(entity) = newborn.merged_into(seen.value.clone()) else { return Ok(()) };
            if seen.has_lapsed() || !waiter.look_again().await {
                // A holder that is this slow loses its hold, and leaves the entity uncertain.
                let write = match seen.has_lapsed() {
                    true => entity.at_rest(self, seen.key),
                    false => entity.write(seen.key, Fate::due_in(seen.lease_left())),
                };
                if store.replace(&seen, write, Vec::new()).await? {
                    return Ok(());
                }
            }
            seen = store.read(seen.key).await?;
        }
    }

    /// The hold that an unknown request left, if that request is all that the entity is unsure of.
    pub(crate) async fn adopt(
        self: &Arc<Self>,
        intent: &Intent<'_>,
        store: &Store,
    ) -> Result<Option<Hold>, StoreError> {
        let seen = store.read::<Entity>(self.key(&intent.id)).await?;
        let lease = Lease::adopt(&seen);
        let is_theirs =
            |entity: &Entity| entity.doubt.as_ref().is_some_and(|d| d.is_due_to(&intent.holder));
        Ok(seen.value.filter(is_theirs).zip(lease).map(|(entity, lease)| {
            let entity = Entity { doubt: None, ..entity };
            let applies = super::judge(&entity, intent).is_ok();
            Hold { applies, ..Hold::new(self, lease, Duration::ZERO, entity, intent, false) }
        }))
    }

    /// Sets the state that an operator gives. False if the entity is held.
    pub(crate) async fn resolve(
        &self,
        id: Bytes,
        state: &str,
        store: &Store,
    ) -> Result<bool, StoreError> {
        let seen = store.read::<Entity>(self.key(&id)).await?;
        let mut entity = seen.value.clone().unwrap_or_else(|| Entity::new(&self.name, id));
        let released = self.learn(&mut entity, state.into());
        let write = entity.at_rest(self, seen.key);
        let is_written = seen.has_lapsed() && store.replace(&seen, write, Vec::new()).await?;
        if is_written {
            Reservation::give_back(&released, store).await?;
        }
        Ok(is_written)
    }

    /// Takes a state from the backend or an operator. If only releasing actions lead there, one of
    /// them has happened unseen, and this returns what it released.
    pub(super) fn learn(&self, entity: &mut Entity, state: String) -> Vec<Reservation> {
        let mut ways =
            self.config.actions.values().filter(|a| a.to.as_ref() == Some(&state)).peekable();
        let releases = entity.state.as_ref() != Some(&state)
            && ways.peek().is_some()
            && ways.all(|a| a.release);
        entity.learn(state);
        if releases { std::mem::take(&mut entity.reservations) } else { Vec::new() }
    }

    fn releases(&self) -> bool {
        self.config.actions.values().any(|action| action.release)
    }
}
