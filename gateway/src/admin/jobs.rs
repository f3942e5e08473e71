//! Listing, retrying, cancelling and pausing jobs.

use axum::Json;
use axum::extract::{Path, Query, State};
use engine::jobs::{Job, JobRecord};
use engine::pipeline::Gateway;
use serde_json::{Value, json};
use store::{Key, Queue, Seen, Space, Store, Write};

use super::listing::{Filter, Source};
use super::{Admin, ApiError, Reply, Shared, describe_attempts, log_change, written};

pub(super) async fn list(State(admin): Shared, Query(filter): Query<Filter>) -> Reply {
    filter.require_state(&[
        "pending",
        "running",
        "verifying",
        "delivered",
        "skipped",
        "held",
        "dead",
        "cancelled",
    ])?;
    let gateway = admin.gateway.load_full();
    let named = gateway
        .edition
        .jobs
        .values()
        .filter(|job| filter.name.iter().all(|name| *name == job.name));
    let queues = |queue| named.map(|job| Source::Queue(job.group, queue)).collect();
    let sources: Vec<Source> = match filter.state.as_deref() {
        Some("pending" | "running" | "verifying") => queues(Queue::Active),
        Some("held" | "dead") => queues(Queue::Parked),
        _ => vec![Source::Scan(vec![Space::Job as u8])],
    };
    filter.page(&sources, &gateway.store, |seen| describe(seen, &gateway)).await
}

pub(super) async fn show(State(admin): Shared, Path(id): Path<String>) -> Reply {
    let gateway = admin.gateway.load_full();
    describe(&find(&gateway.store, &id).await?, &gateway).map(Json).ok_or(ApiError::missing("job"))
}

pub(super) async fn retry(State(admin): Shared, Path(id): Path<String>) -> Reply {
    change(&admin, &id, "retry job", |_, seen, record| Job::retry(seen, record)).await
}

pub(super) async fn cancel(State(admin): Shared, Path(id): Path<String>) -> Reply {
    change(&admin, &id, "cancel job", Job::cancel).await
}

pub(super) async fn pause<const PAUSED: bool>(
    State(admin): Shared,
    Path(name): Path<String>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    let job = gateway
        .edition
        .jobs
        .get(&name)
        .ok_or(ApiError::missing(&format!("table as [jobs.{name}]")))?;
    job.set_paused(PAUSED, &gateway.store).await?;
    log_change(if PAUSED { "pause jobs" } else { "resume jobs" }, &name);
    Ok(Json(json!({ "name": name, "paused": PAUSED })))
}

async fn change(
    admin: &Admin,
    id: &str,
    action: &str,
    write: impl FnOnce(&Job, &Seen<JobRecord>, JobRecord) -> Result<Write, &'static str>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    let seen = find(&gateway.store, id).await?;
    let record = seen.value.clone().ok_or(ApiError::missing("job"))?;
    let job =
        table_of(seen.key, &gateway).ok_or(ApiError::conflict("its table is not in the config"))?;
    let write = write(job, &seen, record).map_err(ApiError::conflict)?;
    if !gateway.store.replace(&seen, write, Vec::new()).await? {
        return Err(ApiError::conflict("it changed meanwhile"));
    }
    log_change(action, id);
    describe(&find(&gateway.store, id).await?, &gateway).map(Json).ok_or(ApiError::missing("job"))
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
fn describe(seen: &Seen<JobRecord>, gateway: &Gateway) -> Option<Value> {
    let record = seen.value.as_ref()?;
    let call = record.call.as_ref();
    let is_waiting =
        matches!(record.state, engine::jobs::State::Pending | engine::jobs::State::Verifying);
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
        "verify_attempts": record.verification.as_ref().map(|it| describe_attempts(&it.attempts)),
    }))
}
