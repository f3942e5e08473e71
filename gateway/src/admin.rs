//! The admin listener: health checks, metrics, the API and the dashboard.

mod access;
mod entities;
mod jobs;
mod listing;
mod metrics;
mod overview;
mod quotas;
mod requests;
mod verify;

use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::{ArcSwap, ArcSwapOption};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use engine::pipeline::Gateway;
use engine::verify::{Attempt, Attempts};
use serde::Serialize;
use serde_json::{Value, json};
use store::{StoreError, Time};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

/// What the server shares with the admin listener.
pub(crate) struct Admin {
    pub gateway: Arc<ArcSwap<Gateway>>,
    pub token: ArcSwapOption<String>,
    pub reloads: mpsc::Sender<ReloadRequest>,
    pub last_reload: ArcSwapOption<Reload>,
    pub stopping: CancellationToken,
    pub started: SystemTime,
}

pub(crate) struct ReloadRequest {
    pub force: bool,
    pub dry_run: bool,
    pub reply: oneshot::Sender<Arc<Reload>>,
}

/// How a reload went. It names settings, and never shows their values.
#[derive(Default, Serialize)]
pub(crate) struct Reload {
    pub time: String,
    pub ok: bool,
    pub changes: Vec<String>,
    pub needs_restart: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

macro_rules! files {
    ($router:expr, $($path:literal => $file:literal as $kind:literal,)*) => {
        $router$(.route($path, get(async || ([(CONTENT_TYPE, $kind)], include_str!($file)))))*
    };
}

pub(crate) fn router(admin: Arc<Admin>) -> Router {
    let api = Router::new()
        .route("/status", get(overview::status))
        .route("/reload", post(overview::reload))
        .route("/store/accept-loss", post(overview::accept_loss))
        .route("/requests", get(requests::list))
        .route("/requests/resolve", post(requests::resolve_many))
        .route("/requests/{id}", get(requests::show))
        .route("/requests/{id}/resolve", post(requests::resolve))
        .route("/requests/{id}/verify", post(verify::verify))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(jobs::show))
        .route("/jobs/{id}/retry", post(jobs::retry))
        .route("/jobs/{id}/cancel", post(jobs::cancel))
        .route("/queues/{name}/pause", post(jobs::pause::<true>))
        .route("/queues/{name}/resume", post(jobs::pause::<false>))
        .route("/quotas/{name}", get(quotas::show).post(quotas::set))
        .route("/entities", get(entities::list))
        .route("/entities/{machine}/{id}", get(entities::show))
        .route("/entities/{machine}/{id}/resolve", post(entities::resolve));
    let api = files!(api, "/openapi.json" => "admin/openapi.json" as "application/json",);
    let guarded = Router::new()
        .nest("/api/v1", api)
        .route("/metrics", get(metrics::metrics))
        .route_layer(middleware::from_fn_with_state(admin.clone(), access::admit));
    let open = files!(
        guarded,
        "/" => "admin/dashboard/index.html" as "text/html; charset=utf-8",
        "/style.css" => "admin/dashboard/style.css" as "text/css",
        "/api.js" => "admin/dashboard/api.js" as "text/javascript",
        "/app.js" => "admin/dashboard/app.js" as "text/javascript",
        "/dom.js" => "admin/dashboard/dom.js" as "text/javascript",
        "/health.js" => "admin/dashboard/health.js" as "text/javascript",
        "/lists.js" => "admin/dashboard/lists.js" as "text/javascript",
        "/machines.js" => "admin/dashboard/machines.js" as "text/javascript",
        "/metrics.js" => "admin/dashboard/metrics.js" as "text/javascript",
        "/traffic.js" => "admin/dashboard/traffic.js" as "text/javascript",
    );
    open.route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .layer(middleware::map_response(access::finish))
        .with_state(admin)
}

type Shared = State<Arc<Admin>>;
type Reply<T = Value> = Result<Json<T>, ApiError>;

struct ApiError(StatusCode, String);

impl ApiError {
    fn invalid(why: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, why.into())
    }

    fn missing(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    fn conflict(why: impl Into<String>) -> Self {
        Self(StatusCode::CONFLICT, why.into())
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("the store: {error}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

async fn ready(State(admin): Shared) -> (StatusCode, &'static str) {
    match admin.stopping.is_cancelled() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

fn log_change(action: &str, target: &str) {
    tracing::info!(action, target, "admin change");
}

/// The calls of `verify` about a request or a job.
fn describe_attempts(attempts: &Attempts) -> Value {
    let describe = |Attempt { time, status, result, note }: &Attempt| json!({ "time": time.to_string(), "status": status, "result": result, "note": note });
    attempts.kept.iter().map(describe).collect()
}

fn written<T>(seen: &store::Seen<T>) -> Time {
    seen.record.as_ref().map_or(seen.now, |record| record.written)
}
