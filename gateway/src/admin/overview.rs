//! The gateway as a whole: its status, its metrics, and reloading it.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Failure, ReloadRequest, Reply, Shared, log_change, written};
use crate::config;
use crate::guards::idempotency::Standing;
use crate::pipeline::Gateway;
use crate::store::{DueQuery, Group, Key, Listed, Queue, Seen, Store, Time};
use crate::telemetry::{Gauges, METRICS, labels};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReloadOptions {
    #[serde(default)]
    force: bool,
}

pub(super) async fn reload(
    State(admin): Shared,
    Query(options): Query<ReloadOptions>,
) -> Result<Response, Failure> {
    let stopping = || Failure(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping".into());
    let (reply, report) = oneshot::channel();
    log_change(if options.force { "forced reload" } else { "reload" }, "config");
    admin
        .reloads
        .send(ReloadRequest { force: options.force, reply })
        .await
        .map_err(|_| stopping())?;
    let report = report.await.map_err(|_| stopping())?;
    let status = if report.ok { StatusCode::OK } else { StatusCode::UNPROCESSABLE_ENTITY };
    Ok((status, Json(&*report)).into_response())
}

pub(super) async fn status(State(admin): Shared) -> Reply {
    let gateway = admin.gateway.load_full();
    let Gateway { rules, store, .. } = &*gateway;
    let routes = rules.config.routes.iter().map(|(name, route)| {
        let methods: Vec<&str> = route.methods.iter().map(|method| method.as_str()).collect();
        let (path, upstream) = (&route.path.text, &route.upstream);
        json!({ "name": name, "path": path, "methods": methods, "upstream": upstream })
    });
    let routes: Value = routes.collect();
    let upstreams = rules.parts.upstreams.iter().map(|(name, upstream)| {
        let servers = upstream.servers.iter();
        let servers = servers
            .map(|s| json!({ "url": s.url, "up": s.standing.is_up(), "in_flight": s.load() }));
        json!({ "name": name, "servers": servers.collect::<Value>() })
    });
    let upstreams: Value = upstreams.collect();
    let machines = rules.config.machines.iter().map(|(name, machine)| {
        let actions = machine.actions.iter();
        let actions = actions.map(
            |(name, a)| json!({ "name": name, "from": *a.from, "to": a.to, "roles": *a.roles }),
        );
        json!({ "name": name, "actions": actions.collect::<Value>() })
    });
    let machines: Value = machines.collect();
    let pauses = join_all(rules.jobs.values().map(|job| job.is_paused(store))).await;
    let jobs = rules
        .jobs
        .keys()
        .zip(pauses)
        .map(|(name, paused)| json!({ "name": name, "paused": paused.unwrap_or(false) }));
    let jobs: Value = jobs.collect();
    let kind =
        if matches!(rules.config.store, config::Store::Embedded(_)) { "embedded" } else { "redis" };
    let is_up = is_up(store).await;
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": Time::of(admin.started).to_string(),
        "store": { "kind": kind, "up": is_up },
        "routes": routes,
        "upstreams": upstreams,
        "plugins": rules.config.plugins.keys().collect::<Vec<_>>(),
        "machines": machines,
        "jobs": jobs,
        "last_reload": admin.last_reload.load().as_deref(),
    })))
}

pub(super) async fn metrics(State(admin): Shared) -> impl IntoResponse {
    let gateway = admin.gateway.load_full();
    let Gateway { rules, store, .. } = &*gateway;
    let keys = rules
        .routes
        .iter()
        .filter_map(|(name, route)| Some((name, route.idempotency.as_ref()?.group)));
    let jobs: Vec<_> = rules.jobs.iter().map(|(name, job)| (name, job.group)).collect();
    let (unknown, due, parked, is_up) = tokio::join!(
        unknown_ages(keys.collect(), store),
        ages(jobs.clone(), Queue::Active, store),
        ages(jobs, Queue::Parked, store),
        is_up(store),
    );
    let text = METRICS.encode(|| {
        fill(&METRICS.oldest_unknown_seconds, "route", unknown);
        fill(&METRICS.oldest_due_job_seconds, "name", due);
        fill(&METRICS.oldest_parked_job_seconds, "name", parked);
        METRICS.store_up.set(is_up.into());
        METRICS.upstream_up.clear();
        for (name, upstream) in &rules.parts.upstreams {
            for server in &upstream.servers {
                let labels = labels([("upstream", name), ("server", &server.url)]);
                METRICS
                    .upstream_up
                    .get_or_create(&labels)
                    .set(u8::from(server.standing.is_up()).into());
            }
        }
    });
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

/// Asks for a queue, which on the embedded store also fails once its writer has.
async fn is_up(store: &Store) -> bool {
    let nobody = Key(Default::default()).group();
    store.due(&DueQuery::first(nobody, Queue::Parked, 1)).await.is_ok()
}

/// How long each group's oldest unknown request has been so. It is among the first to lapse.
async fn unknown_ages<'a>(
    groups: Vec<(&'a String, Group)>,
    store: &Store,
) -> Vec<(&'a String, f64)> {
    let age = |(name, group)| async move {
        let first = DueQuery { include_future: true, ..DueQuery::first(group, Queue::Active, 16) };
        let Listed { now, records } = store.due(&first).await.ok()?;
        let seen =
            records.into_iter().filter_map(|(key, record)| Seen::new(key, Some(record), now).ok());
        let unknown =
            seen.filter(|seen| matches!(Standing::of(seen, store), Some(Standing::Unknown(_))));
        Some((
            name,
            now.since(unknown.map(|seen| written(&seen)).min().unwrap_or(now)).as_secs_f64(),
        ))
    };
    join_all(groups.into_iter().map(age)).await.into_iter().flatten().collect()
}

/// How long the first record of each group's queue has been due.
async fn ages<'a>(
    groups: Vec<(&'a String, Group)>,
    queue: Queue,
    store: &Store,
) -> Vec<(&'a String, f64)> {
    let age = |(name, group)| async move {
        let listed = store.due(&DueQuery::first(group, queue, 1)).await.ok()?;
        let due = listed.records.first().and_then(|(_, record)| record.due());
        Some((name, listed.now.since(due.unwrap_or(listed.now)).as_secs_f64()))
    };
    join_all(groups.into_iter().map(age)).await.into_iter().flatten().collect()
}

fn fill(gauges: &Gauges, label: &'static str, values: Vec<(&String, f64)>) {
    gauges.clear();
    for (name, value) in values {
        gauges.get_or_create(&labels([(label, name)])).set(value);
    }
}
