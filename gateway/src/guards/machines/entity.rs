//! What is stored for an entity.

use bytes::Bytes;
use http::HeaderMap;
use serde::{Deserialize, Serialize};

use super::Machine;
use crate::config::Action;
use crate::plugins::Reservation;
use crate::request::headers;
use crate::store::{Fate, Key, Queue, Stored, When, Write};

/// It is held until its record's due time. It is written as in doubt from the moment that it is
/// held, so that a hold which lapses leaves it uncertain with no further write.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entity {
    pub machine: String,
    pub id: Bytes,
    /// `None` while the gateway has not learnt it.
    pub state: Option<String>,
    /// Empty while the gateway has not learnt it.
    pub version: String,
    pub doubt: Option<Doubt>,
    /// What its actions have reserved, for an action with `release` to give back.
    pub(super) reservations: Vec<Reservation>,
}

impl Stored for Entity {
    const FORMAT: u8 = 1;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Doubt {
    /// Whether this holder's action took effect.
    About(String),
    /// More than one outcome is open.
    Several,
}

impl Doubt {
    pub(super) fn is_due_to(&self, holder: &str) -> bool {
        matches!(self, Self::About(cause) if cause == holder)
    }
}

impl Entity {
    pub(super) fn new(machine: &str, id: Bytes) -> Self {
        let (state, version, doubt, reservations) = Default::default();
        Self { machine: machine.into(), id, state, version, doubt, reservations }
    }

    /// Sets `Ordergate-State` and `Ordergate-Version` to what is known.
    pub(crate) fn announce(&self, to: &mut HeaderMap) {
        let known =
            [(headers::STATE, self.state.as_deref()), (headers::VERSION, Some(&self.version))];
        for (name, text) in known {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                to.insert(name, headers::escaped(text.as_bytes()));
            }
        }
    }

    pub(super) fn is_known(&self) -> bool {
        self.state.is_some() && self.doubt.is_none()
    }

    /// Of a held entity: whether this is how it was before the hold.
    pub(super) fn is_known_but_for_holder(&self) -> bool {
        self.doubt != Some(Doubt::Several)
    }

    pub(super) fn in_doubt(&self, holder: &str) -> Self {
        let doubt = match &self.doubt {
            Some(earlier) if !earlier.is_due_to(holder) => Doubt::Several,
            _ => Doubt::About(holder.into()),
        };
        Self { doubt: Some(doubt), ..self.clone() }
    }

    /// This new entity, with what an action that came first has made of it. `None` if it adds
    /// nothing.
    pub(super) fn merged_into(&self, found: Option<Self>) -> Option<Self> {
        let Some(mut found) = found else { return Some(self.clone()) };
        let missing: Vec<_> =
            self.reservations.iter().filter(|r| !found.reservations.contains(r)).cloned().collect();
        let adds = found.state.is_none() || !missing.is_empty();
        found.state = found.state.or(self.state.clone());
        found.reservations.extend(missing);
        adds.then_some(found)
    }

    /// If the state may be news, the version moves, so that clients read again.
    pub(super) fn learn(&mut self, state: String) {
        let had_doubt = self.doubt.take().is_some();
        if self.state.replace(state.clone()).is_some_and(|known| had_doubt || known != state) {
            self.count_version();
        }
    }

    pub(super) fn advance(&mut self, action: &Action) {
        let only_from = if let [only] = &*action.from { Some(only) } else { None };
        self.state = action.to.as_ref().or(self.state.as_ref()).or(only_from).cloned();
        self.doubt = None;
        self.count_version();
    }

    /// The write that leaves it free.
    pub(super) fn at_rest(&self, machine: &Machine, key: Key) -> Write {
        if self.doubt.is_some() {
            return self.write(key, Fate::Due(Queue::Parked, When::In(Default::default())));
        }
        if self.state.is_none() && self.version.is_empty() && self.reservations.is_empty() {
            return Write::delete(key);
        }
        self.write(key, Fate::lasting(machine.config.ttl.and_then(|ttl| *ttl)))
    }

    /// A backend's version that is no number can't be counted on: it is marked, so that it matches
    /// nothing until it has been looked up again.
    fn count_version(&mut self) {
        self.version = match self.version.parse::<u64>() {
            Ok(number) => number.wrapping_add(1).to_string(),
            Err(_) if self.version.is_empty() => "1".into(),
            Err(_) => format!("{}+", self.version.trim_end_matches('+')),
        };
    }
}
