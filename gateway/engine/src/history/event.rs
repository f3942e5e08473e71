//! One thing that happened. It holds names, ids and reasons, and never a body or a credential.

use serde::{Deserialize, Serialize};
use store::{Group, Space, Time};

use super::facts::Facts;
use crate::requests::RequestRecord;

const MAX_FACT: usize = 255;
const MAX_NOTE: usize = 1000;

#[derive(Clone)]
pub struct Event {
    pub time: Time,
    pub kind: Kind,
    /// How many like it this stands for.
    pub count: u32,
    /// The names of those from a route's `track` start with `track.`.
    pub facts: Facts,
}

/// Their places are stored.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// One that was forwarded, with its outcome.
    Request,
    Replay,
    Refusal,
    /// What a check in shadow mode would have refused.
    Shadow,
    /// An entity's state.
    State,
    Job,
    Verification,
    Operator,
}

impl Kind {
    /// Whether a client can cause any number of them.
    pub(super) fn is_noise(self) -> bool {
        matches!(self, Self::Replay | Self::Refusal | Self::Shadow)
    }

    /// Such an event is told after whatever may have led to it.
    pub(crate) fn causes_nothing(self) -> bool {
        matches!(self, Self::Replay | Self::Refusal)
    }
}

impl Event {
    /// Where operators' actions are.
    pub(super) const OF_OPERATORS: Group = Group([Space::Event as u8, 0, 0, 0, 0]);

    pub fn new(kind: Kind, time: Time) -> Self {
        Self { time, kind, count: 1, facts: Facts::default() }
    }

    /// An empty value is left out.
    pub fn with(mut self, name: &str, value: impl AsRef<str>) -> Self {
        let (value, longest) = (value.as_ref(), if name == "note" { MAX_NOTE } else { MAX_FACT });
        if !value.is_empty() {
            self.facts.push(name, &value[..value.floor_char_boundary(longest)]);
        }
        self
    }

    /// With what ties it to that request.
    pub fn about(self, record: &RequestRecord) -> Self {
        self.with("route", &record.origin.route)
            .with("request_id", &record.origin.request_id)
            .with("caller", record.origin.caller.as_deref().unwrap_or_default())
            .with("key", &record.key)
    }

    pub fn fact(&self, name: &str) -> Option<&str> {
        self.facts.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// The values by which it is found.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        let is_sought = |name: &str| {
            matches!(name, "request_id" | "key" | "caller" | "entity") || name.starts_with("track.")
        };
        self.facts.iter().filter(move |(name, _)| is_sought(name)).map(|(_, value)| value)
    }

    /// Whether only their times and their requests' ids tell them apart.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let telling = |(name, _): &(&str, &str)| *name != "request_id";
        self.kind == other.kind
            && self.facts.iter().filter(telling).eq(other.facts.iter().filter(telling))
    }
}
