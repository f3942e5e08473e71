//! Listing, retrying, cancelling and pausing jobs.

use axum::Json;
use axum::extract::{Path, Query, State};
use engine::history::cards;
use engine::jobs::{self, Job, JobRecord};
use engine::pipeline::Gateway;
use serde_json::{Value, json};
use store::{Key, Queue, Seen, Space, Store};

use super::listing::{Filter, Page, Source};
use super::orders::{Noted, Order, revision};
use super::{ApiError, Reply, Shared, describe_attempts, written};

pub(super) async fn list(State(admin): Shared, Query(filter): Query<Filter>) -> Reply<Page> {
    page(&admin.gateway.load_full(), filter).await.map(Json)
}

pub(super) async fn page(gateway: &Gateway, filter: Filter) -> Result<Page, ApiError> {
    filter.require_state(&jobs::State::NAMES)?;
    let named = gateway
        .edition
        .jobs
        .values()
        .filter(|job| filter.name.iter().all(|name| *name == job.name));
    let queues = |queue| Source::Queues(named.map(|job| (job.group, queue)).collect());
    let by = |field, values: &[&str]| {
        Source::Catalog(
            Space::Job,
            values.iter().map(|it| cards::by(Space::Job, field, it)).collect(),
        )
    };
    let source =
        match (filter.state.as_deref(), filter.rare_terms(Space::Job), &filter.name, &filter.route)
        {
            (Some("held" | "dead"), ..) => queues(Queue::Parked),
            (Some("pending" | "running" | "verifying"), ..) if !gateway.history.is_on() => {
                queues(Queue::Active)
            }
            (_, Some(terms), ..) => Source::Catalog(Space::Job, terms),
            (None | Some("delivered"), _, Some(name), _) => by("name", &[name]),
            (None | Some("delivered"), _, _, Some(route)) => by("route", &[route]),
            (Some(state), ..) => by("state", &[state]),
            (None, ..) => by("state", &jobs::State::NAMES),
        };
    filter.page(&source, gateway, |seen| describe(seen, gateway)).await
}

pub(super) async fn show(State(admin): Shared, Path(id): Path<String>) -> Reply {
    let gateway = admin.gateway.load_full();
    describe(&find(&gateway.store, &id).await?, &gateway).map(Json).ok_or(ApiError::missing("job"))
}

pub(super) async fn retry(
    State(admin): Shared,
    Path(id): Path<String>,
    Noted(note): Noted,
) -> Reply {
    change(&admin.gateway.load_full(), Order::new(&id, note), Change::Retry).await.map(Json)
}

pub(super) async fn cancel(
    State(admin): Shared,
    Path(id): Path<String>,
    Noted(note): Noted,
) -> Reply {
    change(&admin.gateway.load_full(), Order::new(&id, note), Change::Cancel).await.map(Json)
}

pub(super) async fn pause<const PAUSED: bool>(
    State(admin): Shared,
    Path(name): Path<String>,
    Noted(note): Noted,
) -> Reply {
    let gateway = admin.gateway.load_full();
    let job = gateway
        .edition
        .jobs
        .get(&name)
        .ok_or(ApiError::missing(&format!("table as [jobs.{name}]")))?;
    job.set_paused(PAUSED, &gateway.store).await?;
    Order::new(&name, note)
        .record_as(if PAUSED { "pause jobs" } else { "resume jobs" }, &gateway)
        .await;
    Ok(Json(json!({ "name": name, "paused": PAUSED })))
}

pub(super) enum Change {
    Retry,
    Cancel,
}

pub(super) async fn change(
    gateway: &Gateway,
    order: Order,
    change: Change,
) -> Result<Value, ApiError> {
    let seen = order.as_listed(find(&gateway.store, &order.id).await?)?;
    let record = seen.value.clone().ok_or(ApiError::missing("job"))?;
    let job = table_of(seen.key, gateway);
    let name = job.map_or(&record.name, |job| &job.name).clone();
    let request_id = record.origin.request_id.clone();
    let (action, write) = match change {
        Change::Retry if job.is_none() => ("retry job", Err("its table is not in the config")),
        Change::Retry => ("retry job", Job::retry(&seen, record)),
        Change::Cancel => ("cancel job", Job::cancel(job, &seen, record)),
    };
    let event = order.event(action, gateway).with("name", name).with("request_id", request_id);
    if !gateway.store.replace(&seen, write.map_err(ApiError::conflict)?, Vec::new()).await? {
        return Err(ApiError::conflict("it changed meanwhile"));
    }
    order.record(event, gateway).await;
    describe(&find(&gateway.store, &order.id).await?, gateway).ok_or(ApiError::missing("job"))
}

async fn find(store: &Store, id: &str) -> Result<Seen<JobRecord>, ApiError> {
    let key = id.parse().ok().filter(|key: &Key| key.is_in(Space::Job));
    Ok(store.read(key.ok_or(ApiError::missing("job"))?).await?)
}

/// By its key, since a record that can't be read tells no name.
fn table_of(key: Key, gateway: &Gateway) -> Option<&Job> {
    gateway.edition.jobs.values().map(|job| &**job).find(|job| job.group == key.group())
}

/// With no query, header or body: any of them may hold a secret.
pub(super) fn describe(seen: &Seen<JobRecord>, gateway: &Gateway) -> Option<Value> {
    let record = seen.value.as_ref()?;
    let call = record.call.as_ref();
    let is_waiting = matches!(record.state, jobs::State::Pending | jobs::State::Verifying);
    Some(json!({
        "id": seen.key.to_string(),
        "name": table_of(seen.key, gateway).map_or(&record.name, |job| &job.name),
        "state": record.state.name(),
        "route": record.origin.route,
        "caller": record.origin.caller,
        "request_id": record.origin.request_id,
        "method": call.map(|call| &call.method),
        "path": call.and_then(|call| call.target.split('?').next()),
        "entity": record.entity.as_deref().map(String::from_utf8_lossy),
        "attempts": record.attempts,
        "time": written(seen).to_string(),
        "due": seen.record.as_ref()?.due().filter(|_| is_waiting).map(|time| time.to_string()),
        "note": record.note,
        "revision": revision(seen),
        "verify_attempts": record.verification.as_ref().map(|it| describe_attempts(&it.attempts)),
    }))
}
