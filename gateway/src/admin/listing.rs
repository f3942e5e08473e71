//! Filtered pages of records, from a scan or from due-time queues.

use std::time::{Duration, SystemTime};

use axum::Json;
use proxy::request::Caller;
use serde::Deserialize;
use serde_json::{Value, json};
use store::{DueQuery, Group, Key, Listed, Queue, Seen, Store, Stored, Time};
use tokio::time::Instant;

use super::{ApiError, Reply, written};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
const BATCH: usize = 256;
/// A search that has looked for this long returns what it has, and a cursor.
const EFFORT: Duration = Duration::from_millis(500);

/// The query of any list. An item matches a field's filter if it has that field with that value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    pub state: Option<String>,
    pub name: Option<String>,
    pub machine: Option<String>,
    route: Option<String>,
    caller: Option<String>,
    key: Option<String>,
    since: Option<String>,
    until: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Clone)]
pub(super) enum Source {
    Scan(Vec<u8>),
    Queue(Group, Queue),
}

/// Where a listing goes on: in which source, at which of its batches, and after which record.
#[derive(Default)]
struct Cursor {
    source: usize,
    batch: String,
    /// The last key returned from that batch, and the batch's end as it was then. If that has
    /// moved the batch is read whole again: a record may come twice, but is never left out.
    within: Option<(Key, String)>,
}

impl Filter {
    pub(super) fn require_state(&self, known: &[&str]) -> Result<(), ApiError> {
        match self.state.as_deref().filter(|state| !known.contains(state)) {
            Some(_) => Err(ApiError::invalid(format!("`state` is one of: {}", known.join(", ")))),
            None => Ok(()),
        }
    }

    pub(super) async fn page<T: Stored>(
        &self,
        sources: &[Source],
        store: &Store,
        describe: impl Fn(&Seen<T>) -> Option<Value>,
    ) -> Reply {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
        let times = moment(&self.since, Time(0))?..=moment(&self.until, Time(u64::MAX))?;
        let cursor = self.cursor.as_deref().map_or(Some(Cursor::default()), Cursor::parse);
        let mut cursor =
            cursor.ok_or_else(|| ApiError::invalid("the cursor is not from this list"))?;
        let (mut items, started) = (Vec::new(), Instant::now());
        while let Some(source) = sources.get(cursor.source) {
            if items.len() == limit || started.elapsed() > EFFORT {
                return Ok(Json(json!({ "items": items, "next": cursor.encode() })));
            }
            let (Listed { now, mut records }, end) = source.read(&cursor.batch, store).await?;
            let end = end.unwrap_or_default();
            records.sort_by_key(|(key, _)| *key);
            let done = cursor.within.take().filter(|(_, as_it_was)| *as_it_was == end);
            let mut last = None;
            for (key, record) in
                records.into_iter().filter(|(key, _)| done.iter().all(|(d, _)| key > d))
            {
                let seen =
                    Seen::new(key, Some(record), now).ok().filter(|s| times.contains(&written(s)));
                let Some(item) = seen.as_ref().and_then(&describe).filter(|item| self.admits(item))
                else {
                    continue;
                };
                if items.len() == limit {
                    cursor.within = last.zip(Some(end.clone()));
                    break;
                }
                items.push(item);
                last = Some(key);
            }
            if cursor.within.is_none() {
                cursor.source += usize::from(end.is_empty());
                cursor.batch = end;
            }
        }
        Ok(Json(json!({ "items": items, "next": null })))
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
    /// One batch, and where the next begins.
    async fn read(&self, from: &str, store: &Store) -> Result<(Listed, Option<String>), ApiError> {
        let (group, queue) = match self {
            Self::Scan(prefix) => {
                return Ok(store.scan(prefix, from, BATCH).await.map(|p| (p.listed, p.next))?);
            }
            Self::Queue(group, queue) => (*group, *queue),
        };
        let after = from
            .split_once('-')
            .and_then(|(time, key)| Some((Time(time.parse().ok()?), key.parse().ok()?)));
        let query =
            DueQuery { include_future: true, after, ..DueQuery::first(group, queue, BATCH) };
        let listed = store.due(&query).await?;
        let end = listed
            .records
            .get(BATCH - 1)
            .and_then(|(key, record)| Some(format!("{}-{key}", record.due()?.0)));
        Ok((listed, end))
    }
}

impl Cursor {
    fn encode(&self) -> String {
        let within = self.within.as_ref().map(|(key, end)| format!(".{key}.{end}"));
        format!("{}.{}{}", self.source, self.batch, within.unwrap_or_default())
    }

    fn parse(text: &str) -> Option<Self> {
        let (source, batch, within) = match text.split('.').collect::<Vec<_>>()[..] {
            [source, batch] => (source, batch, None),
            [source, batch, key, end] => (source, batch, Some((key.parse().ok()?, end.into()))),
            _ => return None,
        };
        Some(Self { source: source.parse().ok()?, batch: batch.into(), within })
    }
}

/// A time in RFC 3339, or an age.
fn moment(text: &Option<String>, default: Time) -> Result<Time, ApiError> {
    let Some(text) = text else { return Ok(default) };
    let ago =
        humantime::parse_duration(text).ok().and_then(|age| SystemTime::now().checked_sub(age));
    let time = ago.or_else(|| humantime::parse_rfc3339_weak(text).ok());
    time.map(Time::of)
        .ok_or_else(|| ApiError::invalid("a time is like 2030-01-31T09:00:00Z, or an age like 2h"))
}
