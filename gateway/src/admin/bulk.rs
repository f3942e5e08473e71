//! One action on many records. A dry run stores what it has listed, and the action takes only that.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use bytes::Bytes;
use engine::pipeline::Gateway;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::{Encoded, Expect, Fate, Group, Key, Space, StoreError, Stored, Version};

use super::jobs::Change;
use super::listing::Filter;
use super::orders::Order;
use super::{ApiError, Reply, Shared, jobs, requests, verify};

const MAX_SELECTED: usize = 10_000;
const LIFE: Duration = Duration::from_secs(3600);
/// How many one call acts on, and how many of those at once.
const PORTION: usize = 50;
const AT_ONCE: usize = 8;
const SAMPLE: usize = 10;

/// None supplies an answer: that would give every customer the same receipt. Their places are stored.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Free,
    Verify,
    Retry,
    Cancel,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Choice {
    action: Action,
    filter: Option<Filter>,
    /// In place of a filter, as a list has given them.
    items: Option<Vec<Item>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    id: String,
    revision: String,
}

#[derive(Serialize, Deserialize)]
struct Selection(Action, Vec<Item>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    /// How many are done already.
    #[serde(default)]
    from: usize,
    note: Option<String>,
}

pub(super) async fn select(
    State(admin): Shared,
    Json(Choice { action, filter, items }): Json<Choice>,
) -> Reply {
    let gateway = &*admin.gateway.load_full();
    let (listed, has_more, items) = match (filter, items) {
        (None, Some(items)) if items.len() <= MAX_SELECTED => (Vec::new(), false, items),
        (Some(filter), None) => {
            let (listed, has_more) = list(action, filter, gateway).await?;
            let items = listed.iter().filter_map(|item| Item::deserialize(item).ok()).collect();
            (listed, has_more, items)
        }
        _ => {
            return Err(ApiError::invalid(format!(
                "give a `filter`, or up to {MAX_SELECTED} `items`"
            )));
        }
    };
    let (count, mut digest) = (items.len(), [0; 32]);
    digest[..16].copy_from_slice(&Version::random().0);
    let key = Group::new(Space::Selection, "").key(&digest);
    let write = Selection(action, items).write(key, Fate::lasting(Some(LIFE)));
    gateway.store.commit_if(Expect::Anything, write, Vec::new()).await?;
    let sample = &listed[..listed.len().min(SAMPLE)];
    Ok(Json(json!({ "id": key.to_string(), "count": count, "more": has_more, "sample": sample })))
}

async fn list(
    action: Action,
    filter: Filter,
    gateway: &Gateway,
) -> Result<(Vec<Value>, bool), ApiError> {
    let states: &[&str] = match action {
        Action::Free | Action::Verify => &["unknown", "unclear"],
        Action::Retry => &["dead", "held", "pending", "skipped", "cancelled"],
        Action::Cancel => &["dead", "held", "pending", "verifying"],
    };
    if !filter.state.as_deref().is_some_and(|state| states.contains(&state)) {
        return Err(ApiError::invalid(format!(
            "the filter needs a `state`, one of: {}",
            states.join(", ")
        )));
    }
    match action {
        Action::Free | Action::Verify => {
            filter.all(MAX_SELECTED, |it| requests::page(gateway, it)).await
        }
        Action::Retry | Action::Cancel => {
            filter.all(MAX_SELECTED, |it| jobs::page(gateway, it)).await
        }
    }
}

/// Acts on the next portion.
pub(super) async fn apply(
    State(admin): Shared,
    Path(id): Path<String>,
    Json(Step { from, note }): Json<Step>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    let missing = || ApiError::missing("selection; one lasts for an hour");
    let key =
        id.parse().ok().filter(|key: &Key| key.is_in(Space::Selection)).ok_or_else(missing)?;
    let Selection(action, items) = gateway.store.read(key).await?.value.ok_or_else(missing)?;
    // Each of its calls may wait out the backend's timeout.
    let size = if matches!(action, Action::Verify) { AT_ONCE } else { PORTION };
    let portion = Vec::from_iter(items.iter().skip(from).take(size).cloned());
    let acts = stream::iter(portion).map(|item| act(action, item, note.clone(), gateway.clone()));
    let results: Vec<Value> = acts.buffered(AT_ONCE).collect().await;
    let done = from.saturating_add(results.len());
    Ok(Json(
        json!({ "results": results, "count": items.len(), "next": (done < items.len()).then_some(done) }),
    ))
}

async fn act(
    action: Action,
    Item { id, revision }: Item,
    note: Option<String>,
    gateway: Arc<Gateway>,
) -> Value {
    let order = Order { revision: Some(revision), ..Order::new(&id, note) };
    let result = match action {
        Action::Free => requests::resolve_one(gateway, order, None).await.map(|_| "freed".into()),
        Action::Verify => {
            verify::ask(gateway, order, false).await.map(|mut it| it["result"].take())
        }
        Action::Retry => {
            jobs::change(&gateway, order, Change::Retry).await.map(|_| "due now".into())
        }
        Action::Cancel => {
            jobs::change(&gateway, order, Change::Cancel).await.map(|_| "cancelled".into())
        }
    };
    json!({ "id": id, "result": result.as_ref().ok(), "error": result.as_ref().err().map(|it| &it.1) })
}

impl Stored for Selection {
    fn encode(&self) -> Bytes {
        store::encode(2, self)
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        value.fields(2)
    }
}
