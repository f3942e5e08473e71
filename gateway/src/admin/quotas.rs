//! What is left of a quota, for one key.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use config::Named;
use engine::guards::quotas::{Quota, Standing};
use serde::Deserialize;
use serde_json::json;
use store::Store;

use super::orders::Order;
use super::{ApiError, Reply, Shared};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    #[serde(default)]
    key: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    #[serde(default)]
    key: String,
    left: u64,
    note: Option<String>,
}

pub(super) async fn show(
    State(admin): Shared,
    Path(name): Path<String>,
    Query(Which { key }): Query<Which>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    describe(find(&gateway.edition.quotas, &name, &key)?, &key, &gateway.store).await
}

pub(super) async fn set(
    State(admin): Shared,
    Path(name): Path<String>,
    Json(Change { key, left, note }): Json<Change>,
) -> Reply {
    let gateway = admin.gateway.load_full();
    let quota = find(&gateway.edition.quotas, &name, &key)?;
    if !quota.set_left(&key, left, &gateway.store).await? {
        return Err(ApiError::invalid("`left` must be below 2^53"));
    }
    // A key may have a session's id in it.
    Order::new(&name, note)
        .record_as(&format!("set what is left of a quota to {left}"), &gateway)
        .await;
    describe(quota, &key, &gateway.store).await
}

/// Any text is some key's, so a key that no request could have would go unnoticed.
fn find<'a>(quotas: &'a Named<Arc<Quota>>, name: &str, key: &str) -> Result<&'a Quota, ApiError> {
    let quota = quotas.get(name).ok_or(ApiError::missing("quota"))?;
    let form = quota.config.key.outline();
    let is_sound = if quota.config.key.placeholders().next().is_some() {
        !key.is_empty()
    } else {
        key == form
    };
    match (is_sound, &*form) {
        (true, _) => Ok(quota),
        (false, "") => Err(ApiError::invalid("this quota has one count, so give no key")),
        (false, form) => Err(ApiError::invalid(format!("give a key, in the form `{form}`"))),
    }
}

async fn describe(quota: &Quota, key: &str, store: &Store) -> Reply {
    let Standing { left, until } = quota.standing(key, store).await?;
    let (limit, until) = (quota.config.limit, until.map(|time| time.to_string()));
    Ok(Json(
        json!({ "name": quota.name, "key": key, "limit": limit, "left": left, "until": until }),
    ))
}
