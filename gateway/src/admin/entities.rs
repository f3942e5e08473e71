//! Listing entities, and setting the state of one.

use axum::Json;
use axum::extract::{Path, Query, State};
use engine::guards::machines::{Entity, Machine};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use store::{Queue, Seen, Space, Store};

use super::listing::{Filter, Source};
use super::{ApiError, Reply, Shared, log_change, written};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Resolution {
    state: String,
}

pub(super) async fn list(State(admin): Shared, Query(filter): Query<Filter>) -> Reply {
    let gateway = admin.gateway.load_full();
    let machines = gateway.edition.machines.values();
    let named = machines.filter(|machine| filter.machine.iter().all(|name| *name == machine.name));
    let sources: Vec<Source> = match filter.state.as_deref() {
        Some("uncertain" | "held") => named
            .flat_map(|machine| {
                [Queue::Active, Queue::Parked].map(|q| Source::Queue(machine.group, q))
            })
            .collect(),
        _ => vec![Source::Scan(vec![Space::Entity as u8])],
    };
    filter.page(&sources, &gateway.store, describe).await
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
    Json(Resolution { state }): Json<Resolution>,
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
    if !machine.resolve(id_bytes(&id).into(), &state, &gateway.store).await? {
        return Err(ApiError::conflict("it is held, so the backend may still be at work"));
    }
    log_change(&format!("resolve entity as {state}"), &format!("{}/{id}", machine.name));
    read(machine, &id, &gateway.store).await
}

async fn read(machine: &Machine, id: &str, store: &Store) -> Reply {
    describe(&store.read(machine.key(&id_bytes(id))).await?)
        .map(Json)
        .ok_or(ApiError::missing("entity"))
}

fn describe(seen: &Seen<Entity>) -> Option<Value> {
    let entity = seen.value.as_ref()?;
    Some(json!({
        "machine": entity.machine,
        "id": id_text(&entity.id),
        "state": entity.state,
        "version": entity.version,
        "uncertain": entity.doubt.is_some() && seen.has_lapsed(),
        "held": !seen.has_lapsed(),
        "awaits": entity.awaited.as_ref().map(|awaited| &awaited.action),
        "time": written(seen).to_string(),
    }))
}

/// An id that is not UTF-8 is shown percent-encoded, and can be given back that way.
fn id_text(id: &[u8]) -> String {
    str::from_utf8(id).map_or_else(|_| percent_encode(id, NON_ALPHANUMERIC).to_string(), Into::into)
}

fn id_bytes(text: &str) -> Vec<u8> {
    let decoded: Vec<u8> = percent_decode_str(text).collect();
    if str::from_utf8(&decoded).is_ok() { text.into() } else { decoded }
}
