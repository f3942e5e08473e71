//! The terms under which each kind of record is filed.

use store::{Card, Fate, Key, Space, Stored, Term, Time};

use super::{Event, Kind, Sheet};
use crate::guards::machines::Entity;
use crate::jobs::JobRecord;
use crate::requests::{RequestRecord, State};

/// The classes of a request's states. Time alone turns a running one into an unknown one.
pub const REQUEST_CLASSES: [&str; 3] = ["issued", "open", "done"];

/// For a list of `kind` that is filtered by a field.
pub fn by(kind: Space, field: &str, value: &str) -> Term {
    Term(Term::of(field, value.as_bytes()).0.wrapping_add(kind as u64))
}

/// For what `find` takes, in whichever field it is.
pub fn sought(kind: Space, value: &str) -> Term {
    by(kind, "", value)
}

pub(super) enum Filed {
    Request(RequestRecord),
    Job(JobRecord),
    Entity(Entity),
    Events(Sheet),
    Tally,
}

impl Filed {
    pub(super) fn is_kind_of(key: Key) -> bool {
        [Space::Request, Space::Job, Space::Entity, Space::Event, Space::Tally]
            .iter()
            .any(|it| key.is_in(*it))
    }

    pub(super) fn read(key: Key, value: &[u8]) -> Option<Self> {
        match key {
            _ if key.is_in(Space::Request) => Stored::read(value).ok()?.map(Self::Request),
            _ if key.is_in(Space::Job) => Stored::read(value).ok()?.map(Self::Job),
            _ if key.is_in(Space::Entity) => Stored::read(value).ok()?.map(Self::Entity),
            _ if key.is_in(Space::Event) => Stored::read(value).ok()?.map(Self::Events),
            _ => key.is_in(Space::Tally).then_some(Self::Tally),
        }
    }

    pub(super) fn card(&self, key: Key, written: Time, fate: Fate<Time>) -> Card {
        let (mut terms, expires) =
            (self.terms(), if let Fate::Expire(time) = fate { Some(time) } else { None });
        terms.sort_unstable();
        terms.dedup();
        Card { key, time: written, terms, expires }
    }

    fn terms(&self) -> Vec<Term> {
        let terms = |kind, fields: &[(&str, &str)], values: &[Option<&str>]| {
            let values = values.iter().flatten().filter(|value| !value.is_empty());
            let of_fields = fields.iter().map(|(field, value)| by(kind, field, value));
            of_fields.chain(values.map(|value| sought(kind, value))).collect()
        };
        match self {
            Self::Request(RequestRecord { state, origin, key, .. }) => {
                let class = match state {
                    // It is listed under the id that can outlive its key.
                    State::Done(_, Some(_)) => return Vec::new(),
                    State::Issued => "issued",
                    State::Running(_) | State::Unknown(_) => "open",
                    _ => "done",
                };
                let fields = [("state", class), ("route", &origin.route)];
                let name = if key.is_empty() { &origin.request_id } else { key };
                terms(Space::Request, &fields, &[Some(name), origin.caller.as_deref()])
            }
            Self::Job(JobRecord { name, state, origin, entity, .. }) => {
                let fields = [("state", state.name()), ("name", name), ("route", &origin.route)];
                let entity = entity.as_deref().map(String::from_utf8_lossy);
                terms(
                    Space::Job,
                    &fields,
                    &[origin.caller.as_deref(), Some(&origin.request_id), entity.as_deref()],
                )
            }
            Self::Entity(Entity { machine, state, .. }) => {
                let fields = [
                    ("all", ""),
                    ("machine", machine),
                    ("state", state.as_deref().unwrap_or_default()),
                ];
                terms(Space::Entity, &fields, &[])
            }
            Self::Events(Sheet(events)) => {
                let is_action = events.iter().any(|event| event.kind == Kind::Operator);
                let fields = if is_action { &[("kind", "operator")][..] } else { &[] };
                let values = events.iter().flat_map(Event::values);
                terms(Space::Event, fields, &Vec::from_iter(values.map(Some)))
            }
            Self::Tally => terms(Space::Tally, &[("all", "")], &[]),
        }
    }
}

/// The card that takes a record out.
pub fn removal(key: Key, time: Time) -> Card {
    Card { key, time, terms: Vec::new(), expires: None }
}
