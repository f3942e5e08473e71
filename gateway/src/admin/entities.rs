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

/// `state` may also name a flag, such as `held`. If a machine has a state of that name, it means both.
pub(super) async fn list(State(admin): Shared, Query(filter): Query<Filter>) -> Reply<Page> {
    let gateway = &*admin.gateway.load_full();
    let is_own = |word| machines(gateway, &filter).any(|it| it.config.states().contains(word));
    let is_flag = |word: &&str| ["uncertain", "held", "waiting"].contains(word);
    let state = filter.state.as_deref();
    if state.filter(is_flag).is_some_and(|word| !is_own(word)) {
        return flagged(gateway, filter).await.map(Json);
    }
    let (field, value) = match (state.filter(|it| !is_flag(it)), filter.machine.as_deref()) {
        (Some(state), _) => ("state", state),
        (None, Some(machine)) => ("machine", machine),
        (None, None) => ("all", ""),
    };
    let source = Source::Catalog(Space::Entity, vec![cards::by(Space::Entity, field, value)]);
    filter.page(&source, gateway, describe).await.map(Json)
}

/// Those with the flag that the filter's `state` names.
pub(super) async fn flagged(gateway: &Gateway, filter: Filter) -> Result<Page, ApiError> {
    let queues = |machine: &Machine| [Queue::Active, Queue::Parked].map(|it| (machine.group, it));
    let source = Source::Queues(machines(gateway, &filter).flat_map(queues).collect());
    filter.page(&source, gateway, describe).await
}

fn machines<'a>(gateway: &'a Gateway, filter: &'a Filter) -> impl Iterator<Item = &'a Machine> {
    let all = gateway.edition.machines.values().map(|machine| &**machine);
    all.filter(|machine| filter.machine.iter().all(|name| *name == machine.name))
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
    let bytes = id_of(machine, &id, &gateway.store).await?;
    if !machine.resolve(bytes.into(), &state, &gateway.store).await? {
        return Err(ApiError::conflict(
            "a request is changing it, or may still be; try again once that has ended",
        ));
    }
    order.record(event, &gateway).await;
    read(machine, &id, &gateway.store).await
}

async fn read(machine: &Machine, id: &str, store: &Store) -> Reply {
    describe(&store.read(machine.key(&id_of(machine, id, store).await?)).await?)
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

/// The ids that are shown as this text. The second may be the same as the first.
pub(super) fn ids_shown_as(text: &str) -> [Vec<u8>; 2] {
    let decoded: Vec<u8> = percent_decode_str(text).collect();
    [text.into(), if str::from_utf8(&decoded).is_ok() { text.into() } else { decoded }]
}

/// The text itself, if an entity has that id.
async fn id_of(machine: &Machine, text: &str, store: &Store) -> Result<Vec<u8>, ApiError> {
    let [plain, decoded] = ids_shown_as(text);
    let is_plain = plain == decoded || store.get(machine.key(&plain)).await?.1.is_some();
    Ok(if is_plain { plain } else { decoded })
}
