//! Filtered pages of records: from the catalog, from due-time queues, or else from a scan.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use engine::history::cards;
use engine::pipeline::Gateway;
use futures_util::future::try_join_all;
use proxy::request::Caller;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::{
    DueQuery, Group, Key, Listed, Lookup, Position, Queue, Record, Seen, Space, Store, Stored,
    Term, Time,
};
use tokio::time::Instant;

use super::{ApiError, written};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
const BATCH: usize = 256;
/// A search that has looked for this long returns what it has, and a cursor.
const EFFORT: Duration = Duration::from_millis(500);

/// The query of any list. An item matches a field's filter if it has that field with that value.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    pub state: Option<String>,
    pub name: Option<String>,
    pub machine: Option<String>,
    pub route: Option<String>,
    caller: Option<String>,
    key: Option<String>,
    since: Option<String>,
    until: Option<String>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

pub(super) enum Source {
    /// They are written with their records, so nothing that needs a person can be missing from them.
    /// Earliest first.
    Queues(Vec<(Group, Queue)>),
    /// The records of this kind with any of the terms, newest first. With no catalog, all are scanned.
    Catalog(Space, Vec<Term>),
}

#[derive(Serialize)]
pub(super) struct Page {
    pub items: Vec<Value>,
    pub next: Option<String>,
}

/// Where a listing goes on.
#[derive(Clone)]
enum Cursor {
    After(Option<Position>),
    /// At this batch of a scan. If some of it has been returned: the last such key, and the batch's end
    /// as it was then. If that has moved, a record may come twice, but is never left out.
    Scan(String, Option<(Key, String)>),
}

/// Some items, each with the cursor that follows it, and the cursor that follows them all.
struct Batch(Vec<(Value, Cursor)>, Option<Cursor>);

impl Filter {
    pub(super) fn require_state(&self, known: &[&str]) -> Result<(), ApiError> {
        match self.state.as_deref().filter(|state| !known.contains(state)) {
            Some(_) => Err(ApiError::invalid(format!("`state` is one of: {}", known.join(", ")))),
            None => Ok(()),
        }
    }

    /// For records that are always in the catalog.
    pub(super) fn never_scan(&mut self) {
        self.cursor.get_or_insert_with(|| Cursor::After(None).encode());
    }

    /// The terms for its key or its caller, which few records share.
    pub(super) fn rare_terms(&self, kind: Space) -> Option<Vec<Term>> {
        let text = self.key.as_ref().or(self.caller.as_ref()).filter(|text| !text.is_empty())?;
        Some([text, &Caller::mask(text.as_bytes())].map(|it| cards::sought(kind, it)).into())
    }

    pub(super) async fn page<T: Stored>(
        &self,
        source: &Source,
        gateway: &Gateway,
        describe: impl Fn(&Seen<T>) -> Option<Value>,
    ) -> Result<Page, ApiError> {
        let (store, limit) =
            (&gateway.store, self.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE));
        let times = (moment(&self.since, Time(0))?, moment(&self.until, Lookup::END.0)?);
        let mut next = Some(match (&self.cursor, source) {
            (Some(text), _) => {
                Cursor::parse(text).ok_or(ApiError::invalid("the cursor is not from this list"))?
            }
            (None, Source::Catalog(..)) if !gateway.history.has_catalog(store).await? => {
                Cursor::Scan(String::new(), None)
            }
            _ => Cursor::After(None),
        });
        let view = |seen: Seen<T>| {
            let is_in_time = (times.0..=times.1).contains(&written(&seen));
            describe(&seen).filter(|item| is_in_time && self.admits(item))
        };
        let (mut items, started) = (Vec::new(), Instant::now());
        while let Some(cursor) = next.take_if(|_| items.len() < limit && started.elapsed() < EFFORT)
        {
            let size = (limit - items.len() + 1).clamp(32, BATCH);
            let Batch(matches, end) = source.read(cursor, times, size, store, &view).await?;
            next = end;
            let mut last = None;
            for (item, after) in matches {
                if items.len() == limit {
                    next = last;
                    break;
                }
                items.push(item);
                last = Some(after);
            }
        }
        if let Source::Queues(_) = source {
            // A queue goes by the ends of leases, whose lengths differ by route.
            items.sort_by(|a, b| a["time"].as_str().cmp(&b["time"].as_str()));
        }
        Ok(Page { items, next: next.map(|cursor| cursor.encode()) })
    }

    /// All its pages, up to `most` items, and whether there are more.
    pub(super) async fn all<F>(
        mut self,
        most: usize,
        page: impl Fn(Self) -> F,
    ) -> Result<(Vec<Value>, bool), ApiError>
    where
        F: Future<Output = Result<Page, ApiError>>,
    {
        let mut items = Vec::new();
        loop {
            self.limit = Some(most + 1 - items.len());
            let Page { items: some, next } = page(self.clone()).await?;
            items.extend(some);
            self.cursor = next;
            if items.len() > most || self.cursor.is_none() {
                let has_more = items.len() > most;
                items.truncate(most);
                return Ok((items, has_more));
            }
        }
    }

    pub(super) fn of_state(state: &str) -> Self {
        Self { state: Some(state.into()), ..Self::default() }
    }

    fn admits(&self, item: &Value) -> bool {
        let wanted = [
            ("name", &self.name),
            ("machine", &self.machine),
            ("route", &self.route),
            ("caller", &self.caller),
            ("key", &self.key),
        ];
        // A secret, such as a session id, is stored masked and found by its text.
        let has = |field: &str, text: &str| {
            item[field] == text || item[field] == Caller::mask(text.as_bytes())
        };
        self.state.as_deref().is_none_or(|state| item["state"] == state || item[state] == true)
            && wanted
                .iter()
                .all(|(field, text)| text.as_deref().is_none_or(|text| has(field, text)))
    }
}

impl Source {
    async fn read<T: Stored>(
        &self,
        cursor: Cursor,
        (since, until): (Time, Time),
        size: usize,
        store: &Store,
        view: &impl Fn(Seen<T>) -> Option<Value>,
    ) -> Result<Batch, ApiError> {
        let after = |position| Cursor::After(Some(position));
        let item = |(key, record), now| view(Seen::new(key, Some(record), now).ok()?);
        match (self, cursor) {
            (Self::Queues(queues), Cursor::After(from)) => {
                let ask = async |&(group, queue)| {
                    store
                        .due(&DueQuery {
                            include_future: true,
                            after: from,
                            ..DueQuery::first(group, queue, size)
                        })
                        .await
                };
                let lists = try_join_all(queues.iter().map(ask)).await?;
                let now = lists.iter().map(|listed| listed.now).max().unwrap_or_default();
                let position =
                    |(key, record): &(Key, Record)| (record.due().unwrap_or_default(), *key);
                let mut records =
                    Vec::from_iter(lists.into_iter().flat_map(|listed| listed.records));
                records.sort_by_key(position);
                records.truncate(size);
                let end = records.get(size - 1).map(position).map(after);
                let items = records.into_iter().filter_map(|record| {
                    let cursor = after(position(&record));
                    Some((item(record, now)?, cursor))
                });
                Ok(Batch(items.collect(), end))
            }
            (Self::Catalog(_, terms), Cursor::After(from)) => {
                let before = from.unwrap_or((until.min(Lookup::END.0), Lookup::END.1));
                let ask =
                    async |&term| store.look_up(&Lookup { term, since, before, limit: size }).await;
                let mut found = try_join_all(terms.iter().map(ask)).await?.concat();
                found.sort_unstable_by(|a, b| b.cmp(a));
                found.truncate(size);
                let (end, mut seen) = (found.get(size - 1).copied().map(after), HashSet::new());
                // A crash can leave an older entry of a record beside its newest.
                found.retain(|(_, key)| seen.insert(*key));
                let views = store.view_all(found.iter().map(|(_, key)| *key), view).await?;
                let items = found.iter().zip(views).filter_map(|(at, it)| Some((it?, after(*at))));
                Ok(Batch(items.collect(), end))
            }
            (Self::Catalog(kind, _), Cursor::Scan(batch, done)) => {
                let store::Page { listed: Listed { now, mut records }, next } =
                    store.scan(&[*kind as u8], &batch, BATCH).await?;
                let end = next.clone().unwrap_or_default();
                records.retain(|(key, _)| {
                    done.iter().all(|(last, as_it_was)| *as_it_was != end || key > last)
                });
                records.sort_by_key(|(key, _)| *key);
                let items = records.into_iter().filter_map(|record| {
                    let cursor = Cursor::Scan(batch.clone(), Some((record.0, end.clone())));
                    Some((item(record, now)?, cursor))
                });
                Ok(Batch(items.collect(), next.map(|next| Cursor::Scan(next, None))))
            }
            (Self::Queues(_), Cursor::Scan(..)) => {
                Err(ApiError::invalid("the cursor is not from this list"))
            }
        }
    }
}

impl Cursor {
    fn encode(&self) -> String {
        match self {
            Self::After(None) => "t".into(),
            Self::After(Some((time, key))) => format!("t.{}.{key}", time.0),
            Self::Scan(batch, None) => format!("s.{batch}"),
            Self::Scan(batch, Some((key, end))) => format!("s.{batch}.{key}.{end}"),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text.split('.').collect::<Vec<_>>()[..] {
            ["t"] => Self::After(None),
            ["t", time, key] => Self::After(Some((Time(time.parse().ok()?), key.parse().ok()?))),
            ["s", batch] => Self::Scan(batch.into(), None),
            ["s", batch, key, end] => {
                Self::Scan(batch.into(), Some((key.parse().ok()?, end.into())))
            }
            _ => return None,
        })
    }
}

/// A time in RFC 3339, or an age.
pub(super) fn moment(text: &Option<String>, default: Time) -> Result<Time, ApiError> {
    let Some(text) = text else { return Ok(default) };
    let ago =
        humantime::parse_duration(text).ok().and_then(|age| SystemTime::now().checked_sub(age));
    let time = ago.or_else(|| text.parse().ok().map(|config::Moment(time)| time));
    time.map(Time::of)
        .ok_or_else(|| ApiError::invalid("a time is like 2030-01-31T09:00:00Z, or an age like 2h"))
}
