//! Listing entities, and setting the state of one.

use axum::Json;
use axum::extract::{Path, Query, State};
use engine::guards::machines::{Entity, Machine};
use engine::history::cards;
use engine::pipeline::Gateway;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use store::{Queue, Seen, Space, Store};

use super::listing::{Filter, Page, Source};
use super::orders::Order;
use super::{ApiError, Reply, Shared, written};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Resolution {
    state: String,
    note: Option<String>,
}

pub(super) async fn list(State(admin): Shared, Query(filter): Query<Filter>) -> Reply<Page> {
    page(&admin.gateway.load_full(), filter).await.map(Json)
}

pub(super) async fn page(gateway: &Gateway, filter: Filter) -> Result<Page, ApiError> {
    let machines = gateway.edition.machines.values();
    let named = machines.filter(|machine| filter.machine.iter().all(|name| *name == machine.name));
    let by =
        |field, value| Source::Catalog(Space::Entity, vec![cards::by(Space::Entity, field, value)]);
    let source = match (filter.state.as_deref(), filter.machine.as_deref()) {
        (Some("uncertain" | "held" | "waiting"), _) => Source::Queues(
            named.flat_map(|it| [Queue::Active, Queue::Parked].map(|q| (it.group, q))).collect(),
        ),
        (Some(state), _) => by("state", state),
        (None, Some(machine)) => by("machine", machine),
        (None, None) => by("all", ""),
    };
    filter.page(&source, gateway, describe).await
}

pub(super) async fn show(
    State(admin): Shared,
    Path((machine, id)): Path<(String, String)>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    let machine = gateway.edition.machines.get(&machine).ok_or(ApiError::missing("machine"))?;
    read(machine, &id, &gateway.store).await
}

pub(super) async fn resolve(
    State(admin): Shared,
    Path((machine, id)): Path<(String, String)>,
    Json(Resolution { state, note }): Json<Resolution>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    let machine = gateway.edition.machines.get(&machine).ok_or(ApiError::missing("machine"))?;
    let states = machine.config.states();
    if !states.contains(&*state) {
        return Err(ApiError::invalid(format!(
            "`state` is one of: {}",
            Vec::from_iter(states).join(", ")
        )));
    }
    let order = Order::new(&format!("{}/{id}", machine.name), note);
    let event = order.event(&format!("resolve entity as {state}"), &gateway).with("entity", &id);
    if !machine.resolve(id_bytes(&id).into(), &state, &gateway.store).await? {
        return Err(ApiError::conflict(
            "a request is changing it, or may still be; try again once that has ended",
        ));
    }
    order.record(event, &gateway).await;
    read(machine, &id, &gateway.store).await
}

async fn read(machine: &Machine, id: &str, store: &Store) -> Reply {
    describe(&store.read(machine.key(&id_bytes(id))).await?)
        .map(Json)
        .ok_or(ApiError::missing("entity"))
}

pub(super) fn describe(seen: &Seen<Entity>) -> Option<Value> {
    let entity = seen.value.as_ref()?;
    Some(json!({
        "machine": entity.machine,
        "id": id_text(&entity.id),
        "state": entity.state,
        "version": entity.version,
        "uncertain": entity.doubt.is_some() && seen.has_lapsed(),
        "held": !seen.has_lapsed(),
        "waiting": entity.awaited.is_some() && entity.doubt.is_none(),
        "awaits": entity.awaited.as_ref().map(|awaited| &awaited.action),
        "time": written(seen).to_string(),
    }))
}

/// An id that is not UTF-8 is shown percent-encoded, and can be given back that way.
fn id_text(id: &[u8]) -> String {
    str::from_utf8(id).map_or_else(|_| percent_encode(id, NON_ALPHANUMERIC).to_string(), Into::into)
}

pub(super) fn id_bytes(text: &str) -> Vec<u8> {
    let decoded: Vec<u8> = percent_decode_str(text).collect();
    if str::from_utf8(&decoded).is_ok() { text.into() } else { decoded }
}
