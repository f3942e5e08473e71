//! State machines: an action holds its entity, must be legal in its state, and moves it on success.

mod admission;
mod entity;
mod hold;
mod intent;
mod lookup;
mod news;
mod stages;
mod stored;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use config::Action;
use proxy::request::Hasher;
use proxy::upstream::Upstream;
use store::{
    Fate, Group, Key, Lease, Queue, Reservation, Space, Store, StoreError, Stored, When, Write,
};

pub(crate) use self::entity::Holder;
pub use self::entity::{Awaited, Doubt, Entity};
pub(crate) use self::hold::Hold;
pub(crate) use self::intent::{Actor, Intent, Objection};
#[cfg(test)]
pub(crate) use self::news::News;
pub(crate) use self::stages::{Act, Acting, Name, Report};
use crate::settlement::Settlement;

pub struct Machine {
    pub name: String,
    pub config: config::Machine,
    pub group: Group,
    /// The upstream of its `lookup`.
    backend: Option<Arc<Upstream>>,
    /// The states from which no chain of actions leads to one with `release`.
    past_releasing: BTreeSet<String>,
}

impl Machine {
    pub(crate) fn new(
        name: &str,
        config: &config::Machine,
        backend: Option<Arc<Upstream>>,
    ) -> Self {
        Self {
            name: name.into(),
            config: config.clone(),
            group: Group::new(Space::Entity, name),
            backend,
            past_releasing: past_releasing(config),
        }
    }

    pub fn key(&self, id: &[u8]) -> Key {
        self.group.key(&Hasher::default().part(&self.name).part(id).finish())
    }

    /// Sets the state that an operator gives. False if the entity is held.
    pub async fn resolve(&self, id: Bytes, state: &str, store: &Store) -> Result<bool, StoreError> {
        let seen = store.read::<Entity>(self.key(&id)).await?;
        if !seen.has_lapsed() {
            return Ok(false);
        }
        let mut entity = seen.value.clone().unwrap_or_else(|| Entity::new(&self.name, id));
        let mut settlement = Settlement::default();
        settlement.give_back(self.learn(&mut entity, state.into()));
        entity.awaited = None;
        let write = self.at_rest(entity, seen.key);
        let Some(lease) = Lease::adopt(&seen) else {
            return store.replace(&seen, write, Vec::new()).await;
        };
        settlement.decision = Some((lease, write));
        settlement.apply(&[], store).await
    }

    /// The time that a lookup may take.
    pub(crate) fn lookup_time(&self) -> Duration {
        self.backend.as_ref().map(|to| to.time_to_call() + *to.config.timeout).unwrap_or_default()
    }

    /// Takes a state from the backend or an operator. If only releasing actions lead there, one of
    /// them has happened unseen, and this returns what it released.
    fn learn(&self, entity: &mut Entity, state: String) -> Vec<Reservation> {
        let releases = entity.state.as_ref() != Some(&state) && self.is_released(&state);
        entity.learn(state);
        if releases { std::mem::take(&mut entity.reservations) } else { Vec::new() }
    }

    /// Whether only releasing actions lead to this state.
    fn is_released(&self, state: &str) -> bool {
        let mut ways = self.actions().filter(|a| a.to.as_deref() == Some(state)).peekable();
        ways.peek().is_some() && ways.all(|action| action.release)
    }

    /// Whether anything could still give back what is reserved for the entity.
    fn may_release(&self, entity: &Entity) -> bool {
        let is_past = |state| entity.doubt.is_none() && self.past_releasing.contains(state);
        self.actions().any(|action| action.release) && !entity.state.as_ref().is_some_and(is_past)
    }

    /// The write that leaves the entity free.
    fn at_rest(&self, mut entity: Entity, key: Key) -> Write {
        if !self.may_release(&entity) {
            entity.reservations.clear();
        }
        if entity.doubt.is_some() || entity.awaited.is_some() {
            return entity.write(key, Fate::Due(Queue::Parked, When::In(Duration::ZERO)));
        }
        if entity.state.is_none() && entity.version.is_empty() && entity.reservations.is_empty() {
            return Write::delete(key);
        }
        entity.write(key, Fate::lasting(self.config.ttl.and_then(|ttl| *ttl)))
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.config.actions.values()
    }
}

fn past_releasing(machine: &config::Machine) -> BTreeSet<String> {
    let mut past: BTreeSet<String> = machine.states().into_iter().map(Into::into).collect();
    while let Some(state) = machine.actions.values().find_map(|action| {
        let leads_on = action.release || action.to.as_ref().is_some_and(|to| !past.contains(to));
        action.from.iter().find(|from| leads_on && past.contains(*from))
    }) {
        past.remove(state);
    }
    past
}
