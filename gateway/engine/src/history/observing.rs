//! What the history learns from commits: each record's card, and what has become of entities and jobs.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use store::{Fate, Key, Observer, Queue, Time, Write};

use super::cards::{Filed, removal};
use super::{Event, History, Kind};
use crate::guards::machines::Entity;
use crate::jobs::{JobRecord, State};

const MAX_TOLD: usize = 20_000;

/// A digest of what was last told of each record. A refusal or a delay writes it again unchanged.
#[derive(Default)]
pub(super) struct Told(HashMap<Key, u64>, RandomState);

impl Observer for History {
    fn saw(&self, Write { key, put }: &Write, now: Time) {
        if !(Filed::is_kind_of(*key) && self.is_on()) && key.group() != Event::OF_OPERATORS {
            return;
        }
        let Some((filed, fate)) =
            put.as_ref().and_then(|(value, fate)| Some((Filed::read(*key, value)?, fate)))
        else {
            return self.file(removal(*key, now));
        };
        let fate = fate.map(|when| when.resolve(now));
        self.file(filed.card(*key, now, fate));
        let event = match &filed {
            Filed::Entity(entity) => of_entity(entity, fate, now),
            Filed::Job(job) if job.state != State::Running => Some(of_job(*key, job, fate, now)),
            _ => None,
        };
        if let Some(event) = event.filter(|event| self.told.lock().is_news(*key, event)) {
            self.note(event);
        }
    }
}

impl Told {
    fn is_news(&mut self, key: Key, event: &Event) -> bool {
        if self.0.len() >= MAX_TOLD {
            self.0.clear();
        }
        let digest =
            self.1.hash_one(Vec::from_iter(event.facts.iter().filter(|(name, _)| *name != "due")));
        self.0.insert(key, digest) != Some(digest)
    }
}

/// A hold is no news.
fn of_entity(entity: &Entity, fate: Fate<Time>, now: Time) -> Option<Event> {
    let event = Event::new(Kind::State, now)
        .with("machine", &entity.machine)
        .with("entity", String::from_utf8_lossy(&entity.id))
        .with("state", entity.state.as_deref().unwrap_or_default())
        .with("version", &entity.version)
        .with("reason", if entity.doubt.is_some() { "it is uncertain" } else { "" })
        .with("awaits", entity.awaited.as_ref().map_or("", |it| &it.action));
    (!matches!(fate, Fate::Due(Queue::Active, _))).then_some(event)
}

fn of_job(id: Key, job: &JobRecord, fate: Fate<Time>, now: Time) -> Event {
    let due =
        if let Fate::Due(Queue::Active, time) = fate { time.to_string() } else { String::new() };
    let asked = job.verification.iter().filter(|_| job.state == State::Verifying);
    let asked = asked
        .filter_map(|it| it.attempts.kept.last())
        .map(|it| format!("{}: {}", it.result, it.note));
    Event::new(Kind::Job, now)
        .with("name", &job.name)
        .with("job", id.to_string())
        .with("state", job.state.name())
        .with("attempts", job.attempts.to_string())
        .with("due", due)
        .with(
            "reason",
            Vec::from_iter([job.note.clone()].into_iter().chain(asked)).join("; `verify`: "),
        )
        .with("request_id", &job.origin.request_id)
        .with("entity", job.entity.as_deref().map(String::from_utf8_lossy).unwrap_or_default())
}
