//! What needs a person: of each kind, how many and since when.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::listing::Filter;
use super::{Reply, Shared, entities, jobs, requests};

/// It counts this far, so that an incident's size can't make it slow.
const MAX_COUNTED: usize = 1000;

pub(super) async fn attention(State(admin): Shared) -> Reply {
    let gateway = &*admin.gateway.load_full();
    let of_requests =
        |state| Filter::of_state(state).all(MAX_COUNTED, |it| requests::page(gateway, it));
    let of_jobs = |state| Filter::of_state(state).all(MAX_COUNTED, |it| jobs::page(gateway, it));
    let of_entities =
        |state| Filter::of_state(state).all(MAX_COUNTED, |it| entities::flagged(gateway, it));
    let (unknown, unclear, dead, held, uncertain, waiting) = tokio::try_join!(
        of_requests("unknown"),
        of_requests("unclear"),
        of_jobs("dead"),
        of_jobs("held"),
        of_entities("uncertain"),
        of_entities("waiting"),
    )?;
    let kinds = [
        count("requests", "unknown", unknown),
        count("requests", "unclear", unclear),
        count("jobs", "dead", dead),
        count("jobs", "held", held),
        count("entities", "uncertain", uncertain),
        count("entities", "waiting", waiting),
    ];
    Ok(Json(json!({ "time": gateway.store.time_of_day().to_string(), "kinds": kinds })))
}

/// Those that `verify` is at work on need no person yet.
fn count(list: &str, state: &str, (items, has_more): (Vec<Value>, bool)) -> Value {
    let (verifying, waiting): (Vec<_>, Vec<_>) =
        items.iter().partition(|item| item["verifying"] == true);
    let oldest = waiting.iter().filter_map(|item| item["time"].as_str()).min();
    json!({
        "list": list, "state": state, "count": waiting.len(), "verifying": verifying.len(), "more": has_more,
        "oldest": oldest,
    })
}
