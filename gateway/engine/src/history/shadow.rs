//! What checks in shadow mode would have refused. It is counted in full, however few events are kept.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use proxy::request::Hasher;
use serde::{Deserialize, Serialize};
use store::{Encoded, Fate, Group, Lookup, Space, Store, StoreError, Stored, Time};

use super::{Event, cards};

const HOUR: u64 = 3_600_000;
const MAX_EXAMPLES: usize = 3;
/// A plugin can make up any number of codes. Those past this many count as "other".
const MAX_CODES: usize = 16;

/// These structs are stored as they are, and a released format may never change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub route: String,
    pub check: String,
    /// By the refusal's code.
    pub reasons: BTreeMap<String, Reason>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reason {
    pub count: u64,
    /// The latest few.
    pub examples: Vec<Example>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Example {
    pub time: u64,
    pub request_id: String,
    pub detail: String,
}

/// By route and check.
#[derive(Default)]
pub(super) struct Tallies(BTreeMap<(String, String), Tally>);

impl Tallies {
    pub(super) fn count(&mut self, event: &Event) {
        let fact = |name| event.fact(name).unwrap_or_default().to_owned();
        let example =
            Example { time: event.time.0, request_id: fact("request_id"), detail: fact("reason") };
        let reasons = [(fact("code"), Reason { count: 1, examples: vec![example] })].into();
        self.add(Tally { route: fact("route"), check: fact("check"), reasons });
    }

    pub(super) fn add(&mut self, more: Tally) {
        self.0.entry((more.route.clone(), more.check.clone())).or_default().add(more);
    }

    /// Returns those that it could not store. One that may have been stored is not among them, or it might
    /// count twice.
    pub(super) async fn store(self, keep: Duration, store: &Store) -> Vec<Tally> {
        let mut unstored = Vec::new();
        for tally in self.0.into_values() {
            if store.is_crowded() || tally.store(keep, store).await.is_err_and(|it| !it.in_doubt) {
                unstored.push(tally);
            }
        }
        unstored
    }
}

impl Tally {
    /// Adds it to this hour's.
    async fn store(&self, keep: Duration, store: &Store) -> Result<(), StoreError> {
        let hour = (store.time_of_day().0 / HOUR).to_be_bytes();
        let digest = Hasher::default().part(&self.route).part(&self.check).part(hour).finish();
        let key = Group::new(Space::Tally, "").key(&digest);
        loop {
            let seen = store.read::<Self>(key).await.map_err(StoreError::refused)?;
            let mut sum = seen.value.clone().unwrap_or_default();
            sum.add(self.clone());
            if store.replace(&seen, sum.write(key, Fate::lasting(Some(keep))), Vec::new()).await? {
                return Ok(());
            }
        }
    }

    fn add(&mut self, more: Self) {
        (self.route, self.check) = (more.route, more.check);
        for (code, more) in more.reasons {
            let has_room = self.reasons.len() < MAX_CODES || self.reasons.contains_key(&code);
            let Reason { count, examples } =
                self.reasons.entry(if has_room { code } else { "other".into() }).or_default();
            *count += more.count;
            examples.extend(more.examples);
            examples.sort_by_key(|example| example.time);
            examples.drain(..examples.len().saturating_sub(MAX_EXAMPLES));
        }
    }
}

/// One for each check, from the start of the hour that `since` is in.
pub async fn report(since: Time, store: &Store) -> Result<Vec<Tally>, StoreError> {
    let lookup = Lookup::newest(cards::by(Space::Tally, "all", ""), 256);
    let (mut lookup, mut all) =
        (Lookup { since: Time(since.0 / HOUR * HOUR), ..lookup }, Tallies::default());
    loop {
        let found = store.look_up(&lookup).await?;
        let Some(last) = found.last() else { return Ok(all.0.into_values().collect()) };
        let tallies = store.view_all(found.iter().map(|(_, key)| *key), |seen| seen.value).await?;
        tallies.into_iter().flatten().for_each(|tally| all.add(tally));
        lookup.before = *last;
    }
}

impl Stored for Tally {
    fn encode(&self) -> Bytes {
        store::encode(2, self)
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        value.fields(2)
    }
}
