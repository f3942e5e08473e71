//! Finding an order: the events that have a value, and those that are tied to them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use proxy::request::Caller;
use store::{Key, Lookup, Seen, Space, Store, StoreError, Time};

use super::{Event, Kind, Sheet, cards};

/// The most events that are read for one value.
const MAX_EVENTS: usize = 200;
/// A value that is tied to more than this, as a caller's is, is no one order's, so ties aren't followed.
const MAX_TIES: usize = 40;
/// From a job to its request, to that one's entity, and to the entity's other requests.
const STEPS: usize = 3;

/// Where an event is: its sheet, and its number there.
type Place = (Key, usize);

#[derive(Default)]
pub struct Story {
    /// In time order.
    pub events: Vec<Event>,
    /// There are older events that were not read.
    pub is_cut: bool,
    /// The value itself, and the ids and keys that it has led to.
    pub ties: BTreeSet<Tie>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tie {
    /// In any field.
    Sought(String),
    Request(String),
    Entity(String),
    /// With its caller and its route: others may have the same key.
    Key(String, Option<String>, Option<String>),
}

pub async fn find(sought: &str, store: &Store) -> Result<Story, StoreError> {
    // A secret, such as a session id, is stored masked and found by its text.
    let mut next =
        BTreeSet::from([sought.into(), Caller::mask(sought.as_bytes())].map(Tie::Sought));
    let (mut story, mut events) = (Story::default(), BTreeMap::<Place, Event>::new());
    for _ in 0..=STEPS {
        for (found, is_cut) in try_join_all(next.iter().map(|tie| read(tie, store))).await? {
            events.extend(found);
            story.is_cut |= is_cut;
        }
        story.ties.append(&mut next);
        next =
            events.values().flat_map(Tie::all_of).filter(|tie| !story.ties.contains(tie)).collect();
        if next.is_empty() || story.ties.len() + next.len() > MAX_TIES {
            break;
        }
    }
    let mut events = Vec::from_iter(events.into_values());
    events.sort_by_key(turn);
    for event in events {
        let is_repeat = |last: &&mut Event| {
            last.is_like(&event) && (event.kind.is_noise() || last.facts == event.facts)
        };
        match story.events.last_mut().filter(is_repeat) {
            Some(last) if event.kind.is_noise() || event.kind == Kind::Verification => {
                last.count += event.count
            }
            Some(_) if event.kind == Kind::State => {}
            _ => story.events.push(event),
        }
    }
    Ok(story)
}

/// Times are in whole milliseconds, so the kinds decide within one.
fn turn(event: &Event) -> (Time, bool, u8) {
    (event.time, event.kind.causes_nothing(), event.kind as u8)
}

async fn read(tie: &Tie, store: &Store) -> Result<(Vec<(Place, Event)>, bool), StoreError> {
    let found = store
        .look_up(&Lookup::newest(cards::sought(Space::Event, tie.value()), MAX_EVENTS))
        .await?;
    let view = |Seen { key, value, .. }: Seen<Sheet>| {
        let events = value?.0.into_iter().enumerate().filter(|(_, event)| tie.holds(event));
        Some(Vec::from_iter(events.map(|(number, event)| ((key, number), event))))
    };
    let sheets = store.view_all(found.iter().map(|(_, key)| *key), view).await?;
    let mut events = Vec::from_iter(sheets.into_iter().flatten().flatten());
    let is_cut = found.len() == MAX_EVENTS || events.len() > MAX_EVENTS;
    events.sort_by_key(|(_, event)| Reverse(event.time));
    events.truncate(MAX_EVENTS);
    Ok((events, is_cut))
}

impl Tie {
    pub fn value(&self) -> &str {
        let (Self::Sought(value)
        | Self::Request(value)
        | Self::Entity(value)
        | Self::Key(value, ..)) = self;
        value
    }

    fn all_of(event: &Event) -> impl Iterator<Item = Self> {
        let fact = |name| event.fact(name).map(String::from);
        let key = fact("key").map(|key| Self::Key(key, fact("caller"), fact("route")));
        [fact("request_id").map(Self::Request), fact("entity").map(Self::Entity), key]
            .into_iter()
            .flatten()
    }

    fn holds(&self, event: &Event) -> bool {
        match self {
            Self::Sought(sought) => event.values().any(|value| value == sought),
            tie => Self::all_of(event).any(|own| own == *tie),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_follows_a_change_of_state_in_the_same_millisecond() {
        let told = [(Kind::Refusal, 1), (Kind::Request, 2), (Kind::State, 2), (Kind::Refusal, 2)];
        let mut events = told.map(|(kind, time)| Event::new(kind, Time(time)));
        events.reverse();
        events.sort_by_key(turn);
        assert!(events.map(|event| (event.kind, event.time.0)) == told);
    }
}
