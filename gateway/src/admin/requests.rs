//! Finding requests, and resolving those that are unknown or unclear.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use engine::history::{Event, cards};
use engine::pipeline::{self, Gateway, Preview};
use engine::requests::{self, Inquiry, RequestRecord, Resolver, Unclear};
use proxy::request::{Answer, Body, headers};
use serde::Deserialize;
use serde_json::{Value, json};
use store::{Key, Queue, Seen, Space};

use super::listing::{Filter, Page, Source};
use super::orders::{Order, revision};
use super::{ApiError, DryRun, Reply, Shared, describe_attempts, written};

const MAX_IDS: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Resolution {
    #[serde(default)]
    ids: Vec<String>,
    #[serde(default)]
    free: bool,
    response: Option<Supplied>,
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Supplied {
    status: u16,
    #[serde(default)]
    headers: BTreeMap<String, config::List<String>>,
    #[serde(default)]
    body: String,
}

pub(super) async fn list(State(admin): Shared, Query(filter): Query<Filter>) -> Reply<Page> {
    page(&admin.gateway.load_full(), filter).await.map(Json)
}

pub(super) async fn page(gateway: &Gateway, mut filter: Filter) -> Result<Page, ApiError> {
    filter.require_state(&["issued", "running", "done", "unknown", "unclear"])?;
    let (wanted, term) =
        (filter.state.take(), |field, value| cards::by(Space::Request, field, value));
    let source = match (wanted.as_deref(), filter.rare_terms(Space::Request), &filter.route) {
        (Some("running" | "unknown"), ..) => {
            let keys =
                gateway.edition.routes.values().filter_map(|route| route.idempotency.as_ref());
            let groups =
                BTreeSet::from_iter(keys.map(|keys| keys.group).chain([RequestRecord::KEYLESS]));
            Source::Queues(groups.into_iter().map(|group| (group, Queue::Active)).collect())
        }
        (Some("unclear"), ..) => Source::Queues(vec![(RequestRecord::KEYLESS, Queue::Parked)]),
        (_, Some(terms), _) => Source::Catalog(Space::Request, terms),
        (None | Some("done"), _, Some(route)) => {
            Source::Catalog(Space::Request, vec![term("route", route)])
        }
        (Some(class), ..) => Source::Catalog(Space::Request, vec![term("state", class)]),
        (None, ..) => Source::Catalog(
            Space::Request,
            cards::REQUEST_CLASSES.map(|it| term("state", it)).into(),
        ),
    };
    let is_wanted = |item: &Value| {
        let is = |state: &str| item["state"] == state;
        wanted.as_deref().is_none_or(|state| is(state) || (state == "done" && is("unclear")))
    };
    let describe = |seen: &Seen<RequestRecord>| match seen.value.as_ref()?.state {
        // It is listed once, under the id that can outlive the key.
        requests::State::Done(_, Some(_)) => None,
        _ => describe(seen, gateway).filter(is_wanted),
    };
    filter.page(&source, gateway, describe).await
}

pub(super) async fn show(State(admin): Shared, Path(id): Path<String>) -> Reply {
    let gateway = admin.gateway.load_full();
    let (key, store) = (parse(&id)?, &gateway.store);
    let mut seen = RequestRecord::find(key, store).await?;
    if seen.value.is_none() {
        seen = Seen { key, ..store.read(key.moved_to(Space::Resolved)).await? };
    }
    let mut request = describe(&seen, &gateway).ok_or(ApiError::missing("request"))?;
    if let Some(inquiry) = Inquiry::of(&seen, store).await?.and_then(|inquiry| inquiry.value) {
        request["verify_attempts"] = describe_attempts(&inquiry.attempts);
    }
    Ok(Json(request))
}

pub(super) async fn resolve(
    State(admin): Shared,
    Path(id): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Json(how): Json<Resolution>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    if !dry_run {
        let outcome =
            resolve_one(gateway, Order::new(&id, how.note.clone()), how.answer()?).await?;
        return Ok(Json(json!({ "id": id, "outcome": outcome, "error": null })));
    }
    let answer = how.answer()?.ok_or(ApiError::invalid("a dry run needs a `response`"))?;
    let preview = pipeline::preview(&gateway, &find(&gateway, &id).await?, answer);
    let Preview { outcome, reason, values, jobs, action, has_plugins } =
        preview.map_err(ApiError::conflict)?;
    let values = Value::from_iter(
        values.into_iter().map(|(name, value)| json!({ "name": name, "value": value })),
    );
    Ok(Json(json!({
        "outcome": outcome, "reason": reason, "values": values, "jobs": jobs, "action": action,
        "has_plugins": has_plugins,
    })))
}

pub(super) async fn resolve_many(State(admin): Shared, Json(how): Json<Resolution>) -> Reply {
    if !(1..=MAX_IDS).contains(&how.ids.len()) {
        return Err(ApiError::invalid(format!("give 1 to {MAX_IDS} `ids`")));
    }
    let mut results = Vec::new();
    for id in &how.ids {
        let result =
            resolve_one(admin.gateway.load_full(), Order::new(id, how.note.clone()), how.answer()?)
                .await;
        results.push(json!({ "id": id, "outcome": result.as_ref().ok(), "error": result.err().map(|it| it.1) }));
    }
    Ok(Json(json!({ "results": results })))
}

/// In a task of its own: settling must not stop halfway because the operator's connection did.
pub(super) async fn resolve_one(
    gateway: Arc<Gateway>,
    order: Order,
    answer: Option<Answer>,
) -> Result<&'static str, ApiError> {
    let settling = gateway.store.tasks.clone().spawn(async move {
        let action = if answer.is_some() { "resolve request" } else { "free request" };
        let seen = order.as_listed(find(&gateway, &order.id).await?)?;
        let event = seen.value.iter().fold(order.event(action, &gateway), Event::about);
        let outcome =
            pipeline::resolve(&gateway, seen, answer).await?.map_err(ApiError::conflict)?;
        order.record(event, &gateway).await;
        Ok(outcome)
    });
    settling.await.map_err(store::StoreError::in_doubt)?
}

impl Resolution {
    fn answer(&self) -> Result<Option<Answer>, ApiError> {
        let supplied = match (&self.response, self.free) {
            (None, true) => return Ok(None),
            (Some(supplied), false) if (200..600).contains(&supplied.status) => supplied,
            (Some(_), false) => return Err(ApiError::invalid("`status` is from 200 to 599")),
            _ => return Err(ApiError::invalid("give either `free` or a `response`")),
        };
        let start = http::Response::builder().status(supplied.status);
        let head = supplied.headers.iter().fold(start, |head, (name, values)| {
            values.iter().fold(head, |head, value| head.header(name, value.as_bytes()))
        });
        let response = head.body(Body::from(Bytes::from(supplied.body.clone())));
        let mut response =
            response.map_err(|error| ApiError::invalid(format!("`headers`: {error}")))?;
        headers::strip_hop_by_hop(response.headers_mut());
        response.headers_mut().remove(http::header::CONTENT_LENGTH);
        Ok(Some(response.into()))
    }
}

fn parse(id: &str) -> Result<Key, ApiError> {
    id.parse()
        .ok()
        .filter(|key: &Key| key.is_in(Space::Request))
        .ok_or(ApiError::missing("request"))
}

pub(super) async fn find(gateway: &Gateway, id: &str) -> Result<Seen<RequestRecord>, ApiError> {
    let seen = RequestRecord::find(parse(id)?, &gateway.store).await?;
    if seen.value.is_some() { Ok(seen) } else { Err(ApiError::missing("request")) }
}

/// Never the stored response: that is the customer's.
pub(super) fn describe(seen: &Seen<RequestRecord>, gateway: &Gateway) -> Option<Value> {
    let record = seen.value.as_ref()?;
    let (state, status, reason) = match RequestRecord::state_now(seen, &gateway.store)? {
        requests::State::Issued => ("issued", None, None),
        requests::State::Running(_) => ("running", None, None),
        requests::State::Unknown(_) => ("unknown", None, None),
        requests::State::Done(response, _) | requests::State::Succeeded(response, _) => {
            ("done", Some(response.status), None)
        }
        requests::State::Resolved(None) => ("freed", None, None),
        requests::State::Resolved(status) => ("done", status, None),
        requests::State::Unclear(Unclear { status, reason, .. }) => {
            ("unclear", Some(status), Some(reason))
        }
    };
    let resolver = record.resolution.as_ref().map(|resolution| match resolution.by {
        Resolver::Operator => "operator",
        Resolver::Verify => "verify",
    });
    Some(json!({
        "id": seen.key.to_string(),
        "route": record.origin.route,
        "caller": record.origin.caller,
        "key": record.key,
        "state": state,
        "method": record.method,
        "path": record.path,
        "request_id": record.origin.request_id,
        "time": written(seen).to_string(),
        "status": status,
        "reason": reason,
        "lease_ends": (!seen.has_lapsed()).then(|| (seen.now + seen.lease_left()).to_string()),
        "verifying": pipeline::is_being_verified(gateway, seen),
        "needs": pipeline::needs(gateway, seen),
        "revision": revision(seen),
        "resolved_by": resolver,
        "verify_attempts": record.resolution.as_ref().map(|it| describe_attempts(&it.attempts)),
    }))
}
