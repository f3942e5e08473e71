//! The history: one order's story, what shadow mode would have refused, and what operators have done.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Query, State};
use engine::history::shadow::{self, Example, Tally};
use engine::history::{self, Event, Sheet, Story, Tie, cards};
use engine::pipeline::Gateway;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use store::{Key, Lookup, Seen, Space, Stored, Time};

use super::listing::{Filter, Page, Source, moment};
use super::{ApiError, Reply, Shared, entities, jobs, requests, written};

/// The most records of one kind that are read for one value.
const MAX_RECORDS: usize = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    q: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Period {
    since: Option<String>,
}

pub(super) async fn find(State(admin): Shared, Query(Search { q }): Query<Search>) -> Reply {
    let (gateway, sought) = (admin.gateway.load_full(), q.trim());
    if sought.is_empty() {
        return Err(ApiError::invalid("give something to find"));
    }
    let is_indexed = gateway.history.has_catalog(&gateway.store).await?;
    let Story { events, is_cut, ties } = history::find(sought, &gateway.store).await?;
    let ids = ties.iter().filter(|tie| matches!(tie, Tie::Sought(_) | Tie::Entity(_)));
    let machines = || gateway.edition.machines.values();
    let ids = ids.flat_map(|tie| entities::ids_shown_as(tie.value()));
    let keys = ids.flat_map(|id| machines().map(move |it| it.key(&id)));
    let keys = BTreeSet::from_iter(keys);
    // A digest may be another value's too, and a key another caller's.
    let is_tied = |item: &Value| {
        let has = |field: &str, value: &str| item[field] == value;
        ties.iter().any(|tie| match tie {
            Tie::Sought(value) => {
                ["id", "key", "caller", "request_id", "entity"].iter().any(|it| has(it, value))
            }
            Tie::Request(id) => has("request_id", id),
            Tie::Entity(id) => has("entity", id),
            Tie::Key(key, caller, route) => {
                has("key", key) && item["caller"] == json!(caller) && item["route"] == json!(route)
            }
        })
    };
    let (requests, jobs) = tokio::try_join!(
        tied(Space::Request, &ties, sought, &gateway),
        tied(Space::Job, &ties, sought, &gateway),
    )?;
    let (requests, jobs, entities) = tokio::try_join!(
        items(requests, &gateway, |it| requests::describe(it, &gateway).filter(is_tied)),
        items(jobs, &gateway, |it| jobs::describe(it, &gateway).filter(is_tied)),
        items(keys, &gateway, entities::describe),
    )?;
    Ok(Json(json!({
        "events": Value::from_iter(events.iter().map(describe)),
        "requests": requests,
        "jobs": jobs,
        "entities": entities,
        "cut": is_cut,
        "indexed": is_indexed,
    })))
}

/// The records of a kind that have one of the values, or `sought` as their id.
async fn tied(
    kind: Space,
    ties: &BTreeSet<Tie>,
    sought: &str,
    gateway: &Gateway,
) -> Result<BTreeSet<Key>, ApiError> {
    let terms = BTreeSet::from_iter(ties.iter().map(|tie| cards::sought(kind, tie.value())));
    let ask = async |term| gateway.store.look_up(&Lookup::newest(term, MAX_RECORDS)).await;
    let found =
        try_join_all(terms.into_iter().map(ask)).await?.into_iter().flatten().map(|(_, key)| key);
    Ok(found.chain(sought.parse().ok().filter(|key: &Key| key.is_in(kind))).collect())
}

/// In time order.
async fn items<T: Stored>(
    keys: BTreeSet<Key>,
    gateway: &Gateway,
    describe: impl Fn(&Seen<T>) -> Option<Value>,
) -> Result<Value, ApiError> {
    let view = |seen| Some((written(&seen), describe(&seen)?));
    let views = gateway.store.view_all(keys.into_iter(), view).await?;
    let mut items = Vec::from_iter(views.into_iter().flatten());
    items.sort_by_key(|(time, _)| *time);
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

pub(super) async fn actions(State(admin): Shared, Query(mut filter): Query<Filter>) -> Reply<Page> {
    let source = Source::Catalog(Space::Event, vec![cards::by(Space::Event, "kind", "operator")]);
    let gateway = admin.gateway.load_full();
    // They are filed even with the history off.
    gateway.history.catch_up(&gateway.store).await;
    filter.never_scan();
    // Each has a sheet to itself.
    let action = |seen: &Seen<Sheet>| seen.value.as_ref()?.0.first().map(describe);
    filter.page(&source, &gateway, action).await.map(Json)
}

pub(super) async fn shadow(State(admin): Shared, Query(Period { since }): Query<Period>) -> Reply {
    let gateway = admin.gateway.load_full();
    if !gateway.history.is_on() {
        return Err(ApiError::conflict(
            "the history is off, so only the log and the metrics have this",
        ));
    }
    if gateway.store.is_crowded() {
        return Err(ApiError::conflict(
            "the store has no room for the history, so only the log and the metrics are up to date",
        ));
    }
    gateway.history.flush(&gateway.store).await;
    let example = |Example { time, request_id, detail }: &Example| json!({ "time": Time(*time).to_string(), "request_id": request_id, "detail": detail });
    let check = |Tally { route, check, reasons }: &Tally| {
        let count: u64 = reasons.values().map(|reason| reason.count).sum();
        let reasons = reasons.iter().map(|(code, it)| {
            json!({ "code": code, "count": it.count, "examples": Value::from_iter(it.examples.iter().map(example)) })
        });
        json!({ "route": route, "check": check, "count": count, "reasons": Value::from_iter(reasons) })
    };
    let report = shadow::report(moment(&since, Time(0))?, &gateway.store).await?;
    Ok(Json(json!({ "checks": Value::from_iter(report.iter().map(check)) })))
}

fn describe(event: &Event) -> Value {
    let facts = Value::from_iter(event.facts.iter());
    json!({ "time": event.time.to_string(), "kind": event.kind, "count": event.count, "text": event.sentence(), "facts": facts })
}
