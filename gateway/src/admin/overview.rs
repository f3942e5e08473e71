//! The gateway as a whole: its status, and reloading it.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use engine::pipeline::Gateway;
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use store::Time;
use tokio::sync::oneshot;

use super::access::Access;
use super::metrics::is_up;
use super::orders::{Noted, Order};
use super::{ApiError, ReloadRequest, Reply, Shared};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReloadOptions {
    #[serde(default)]
    force: bool,
    #[serde(default)]
    dry_run: bool,
}

pub(super) async fn reload(
    State(admin): Shared,
    Query(options): Query<ReloadOptions>,
    Noted(note): Noted,
) -> Result<Response, ApiError> {
    let stopping = || ApiError(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping".into());
    let (reply, report) = oneshot::channel();
    let ReloadOptions { force, dry_run } = options;
    if !dry_run {
        let action = if force { "forced reload" } else { "reload" };
        Order::new("config", note).record_as(action, &admin.gateway.load_full()).await;
    }
    admin.reloads.send(ReloadRequest { force, dry_run, reply }).await.map_err(|_| stopping())?;
    let report = report.await.map_err(|_| stopping())?;
    let status = if report.ok { StatusCode::OK } else { StatusCode::UNPROCESSABLE_ENTITY };
    Ok((status, Json(&*report)).into_response())
}

pub(super) async fn accept_loss(State(admin): Shared, Noted(note): Noted) -> Reply {
    let gateway = admin.gateway.load_full();
    gateway.store.accept_loss().await?;
    Order::new("store", note).record_as("accept loss", &gateway).await;
    Ok(Json(json!({})))
}

pub(super) async fn status(State(admin): Shared, Extension(access): Extension<Access>) -> Reply {
    let gateway = admin.gateway.load_full();
    let Gateway { edition, store, .. } = &*gateway;
    let routes = edition.config.routes.iter().map(|(name, route)| {
        let methods: Vec<&str> = route.methods.iter().map(|method| method.as_str()).collect();
        let (path, upstream) = (&route.path.text, &route.upstream);
        json!({ "name": name, "path": path, "methods": methods, "upstream": upstream })
    });
    let routes: Value = routes.collect();
    let upstreams = edition.parts.upstreams.iter().map(|(name, upstream)| {
        let servers = upstream.servers.iter();
        let servers = servers
            .map(|s| json!({ "url": s.url, "up": s.availability.is_up(), "in_flight": s.load() }));
        json!({ "name": name, "servers": servers.collect::<Value>() })
    });
    let upstreams: Value = upstreams.collect();
    let machines = edition.config.machines.iter().map(|(name, machine)| {
        let actions = machine.actions.iter();
        let actions = actions.map(
            |(name, a)| json!({ "name": name, "from": *a.from, "to": a.to, "roles": *a.roles }),
        );
        json!({ "name": name, "actions": actions.collect::<Value>() })
    });
    let machines: Value = machines.collect();
    let pauses = join_all(edition.jobs.values().map(|job| job.is_paused(store))).await;
    let jobs = edition
        .jobs
        .keys()
        .zip(pauses)
        .map(|(name, paused)| json!({ "name": name, "paused": paused.ok() }));
    let jobs: Value = jobs.collect();
    let kind = if store.is_exclusive() { "embedded" } else { "redis" };
    let is_up = is_up(store).await;
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "host": std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim(),
        "may_change": access == Access::Full,
        "history": gateway.history.is_on(),
        "started": Time::of(admin.started).to_string(),
        "store": { "kind": kind, "up": is_up, "full": store.is_full(), "reset": store.is_reset() },
        "routes": routes,
        "upstreams": upstreams,
        "plugins": edition.config.plugins.keys().collect::<Vec<_>>(),
        "machines": machines,
        "jobs": jobs,
        "last_reload": admin.last_reload.load().as_deref(),
    })))
}
