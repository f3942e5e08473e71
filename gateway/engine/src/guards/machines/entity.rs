//! What is known of an entity.

use bytes::Bytes;
use config::Action;
use http::HeaderMap;
use proxy::request::headers;
use store::{Key, Reservation, Time};

/// It is held until its record's due time. It is written as in doubt from the moment that it is
/// held, so that a hold which lapses leaves it uncertain with no further write.
#[derive(Clone, PartialEq)]
pub struct Entity {
    pub machine: String,
    pub id: Bytes,
    /// `None` while the gateway has not learnt it.
    pub state: Option<String>,
    /// Empty while the gateway has not learnt it.
    pub version: String,
    pub doubt: Option<Doubt>,
    pub awaited: Option<Awaited>,
    /// What its actions have reserved, for an action with `release` to give back.
    pub(crate) reservations: Vec<Reservation>,
}

#[derive(Clone, PartialEq)]
pub enum Doubt {
    /// Whether this holder's action took effect.
    About(Holder),
    /// More than one outcome is open.
    Several,
}

#[derive(Clone, PartialEq)]
pub struct Holder {
    /// The request's key, or the job's id: the same for every try of one operation.
    pub(crate) name: Option<String>,
    /// Tells one use of a key from another.
    pub(crate) serial: u64,
}

/// A notice that has not got through to the backend. The entity's jobs wait for it.
#[derive(Clone, PartialEq)]
pub struct Awaited {
    pub action: String,
    pub since: Time,
}

impl Holder {
    pub(crate) fn job(id: Key) -> Self {
        Self { name: Some(id.to_string()), serial: 0 }
    }
}

impl Doubt {
    pub(super) fn is_due_to(&self, holder: &Holder) -> bool {
        let Self::About(cause) = self else { return false };
        cause == holder || (cause.name.is_some() && cause.name == holder.name)
    }
}

impl Entity {
    pub(super) fn new(machine: &str, id: Bytes) -> Self {
        let (state, version, doubt, awaited, reservations) = Default::default();
        Self { machine: machine.into(), id, state, version, doubt, awaited, reservations }
    }

    /// Sets `Ordergate-State` and `Ordergate-Version` to what is known.
    pub(super) fn announce(&self, to: &mut HeaderMap) {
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

    pub(super) fn in_doubt(&self, holder: &Holder) -> Self {
        let doubt = match &self.doubt {
            Some(earlier) if !earlier.is_due_to(holder) => Doubt::Several,
            _ => Doubt::About(holder.clone()),
        };
        Self { doubt: Some(doubt), ..self.clone() }
    }

    pub(super) fn add_reservations(&mut self, reserved: &[Reservation]) {
        let missing: Vec<_> = reserved.iter().filter(|r| !self.reservations.contains(r)).collect();
        self.reservations.extend(missing);
    }

    pub(super) fn begin_awaiting(&mut self, action: &str, now: Time) {
        self.awaited.get_or_insert_with(|| Awaited { action: action.into(), since: now });
    }

    pub(super) fn end_awaiting(&mut self, action: &str) {
        self.awaited.take_if(|awaited| awaited.action == action);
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
