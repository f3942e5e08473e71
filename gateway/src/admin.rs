//! The admin listener: health checks, metrics, the API and the console.

mod access;
mod attention;
mod bulk;
mod entities;
mod find;
mod jobs;
mod listing;
mod metrics;
mod orders;
mod overview;
mod quotas;
mod requests;
mod verify;

use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::{ArcSwap, ArcSwapOption};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use engine::pipeline::Gateway;
use engine::verify::{Attempt, Attempts};
use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::{StoreError, Time};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

/// What the server shares with the admin listener.
pub(crate) struct Admin {
    pub gateway: Arc<ArcSwap<Gateway>>,
    /// The tokens.
    pub access: ArcSwap<config::Admin>,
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

static CONSOLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/admin/console");

pub(crate) fn router(admin: Arc<Admin>) -> Router {
    let api = Router::new()
        .route("/status", get(overview::status))
        .route("/attention", get(attention::attention))
        .route("/find", get(find::find))
        .route("/shadow", get(find::shadow))
        .route("/actions", get(find::actions))
        .route("/bulk", post(bulk::select))
        .route("/bulk/{id}", post(bulk::apply))
        .route("/store/accept-loss", post(overview::accept_loss))
        .route("/requests", get(requests::list))
        .route("/requests/resolve", post(requests::resolve_many))
        .route("/requests/{id}", get(requests::show))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(jobs::show))
        .route("/jobs/{id}/retry", post(jobs::retry))
        .route("/jobs/{id}/cancel", post(jobs::cancel))
        .route("/queues/{name}/pause", post(jobs::pause::<true>))
        .route("/queues/{name}/resume", post(jobs::pause::<false>))
        .route("/quotas/{name}", get(quotas::show).post(quotas::set))
        .route("/entities", get(entities::list))
        .route("/entities/{machine}/{id}", get(entities::show))
        .route("/entities/{machine}/{id}/resolve", post(entities::resolve))
        .route_layer(middleware::map_request(refuse_dry_run))
        .route("/reload", post(overview::reload))
        .route("/requests/{id}/resolve", post(requests::resolve))
        .route("/requests/{id}/verify", post(verify::verify));
    let openapi =
        async || ([(CONTENT_TYPE, "application/json")], include_str!("admin/openapi.json"));
    let api = api.route("/openapi.json", get(openapi));
    let guarded = Router::new()
        .nest("/api/v1", api)
        .route("/metrics", get(metrics::metrics))
        .route_layer(middleware::from_fn_with_state(admin.clone(), access::admit));
    let open = CONSOLE.files().fold(guarded, |router, file| {
        let (path, kind) = match file.path().to_str().unwrap_or_default() {
            "index.html" => ("", "text/html; charset=utf-8"),
            name if name.ends_with(".css") => (name, "text/css"),
            name if name.ends_with(".svg") => (name, "image/svg+xml"),
            name => (name, "text/javascript"),
        };
        router.route(
            &format!("/{path}"),
            get(async move || ([(CONTENT_TYPE, kind)], file.contents())),
        )
    });
    open.route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .layer(middleware::map_response(access::finish))
        .with_state(admin)
}

type Shared = State<Arc<Admin>>;
type Reply<T = Value> = Result<Json<T>, ApiError>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DryRun {
    #[serde(default)]
    dry_run: bool,
}

/// For the routes that have none, and would make the change for real.
async fn refuse_dry_run(request: Request) -> Result<Request, ApiError> {
    let mut pairs =
        url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    match pairs.any(|(name, value)| name == "dry_run" && value != "false") {
        true => Err(ApiError::invalid("this call has no dry run")),
        false => Ok(request),
    }
}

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

/// The calls of `verify` about a request or a job.
fn describe_attempts(attempts: &Attempts) -> Value {
    let describe = |Attempt { time, status, result, note }: &Attempt| json!({ "time": time.to_string(), "status": status, "result": result, "note": note });
    attempts.kept.iter().map(describe).collect()
}

fn written<T>(seen: &store::Seen<T>) -> Time {
    seen.record.as_ref().map_or(seen.now, |record| record.written)
}
