//! Asking the backend about a request now, and showing what it has said.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use engine::history::Event;
use engine::pipeline::{self, Gateway, Report};
use engine::verify::Finding;
use http::HeaderMap;
use http::header::SET_COOKIE;
use serde_json::{Value, json};
use store::StoreError;

use super::orders::{Noted, Order};
use super::requests::find;
use super::{ApiError, DryRun, Reply, Shared};

/// How much of a body a dry run shows.
const SHOWN: usize = 16 << 10;

pub(super) async fn verify(
    State(admin): Shared,
    Path(id): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Noted(note): Noted,
) -> Reply {
    ask(admin.gateway.load_full(), Order::new(&id, note), dry_run).await.map(Json)
}

/// In a task of its own: settling must not stop halfway because the operator's connection did.
pub(super) async fn ask(
    gateway: Arc<Gateway>,
    order: Order,
    dry_run: bool,
) -> Result<Value, ApiError> {
    let asking = gateway.store.tasks.clone().spawn(async move {
        let request = order.as_listed(find(&gateway, &order.id).await?)?;
        let event =
            request.value.iter().fold(order.event("verify request", &gateway), Event::about);
        let report =
            pipeline::verify(&gateway, request, dry_run).await?.map_err(ApiError::conflict)?;
        if !dry_run {
            order.record(event, &gateway).await;
        }
        Ok(describe(&order.id, &report, dry_run))
    });
    asking.await.map_err(StoreError::in_doubt)?
}

/// Only a dry run shows messages. The call has none of the upstream's `service_headers`.
fn describe(id: &str, Report { call, attempt, hearing }: &Report, dry_run: bool) -> Value {
    let headers = call.headers.iter().map(|(name, value)| (name.as_str(), text(value)));
    let call = json!({
        "method": call.method,
        "target": call.target,
        "headers": Value::from_iter(headers),
        "body": text(&call.body),
    });
    let heard = hearing.heard.as_ref().map(|answer| {
        let body = answer.plain().map_or(&[][..], |body| body);
        message(answer.status().as_u16(), answer.response.headers(), body)
    });
    let answer = match &hearing.finding {
        Finding::Found(proof) => {
            let it = &proof.answer;
            Some(message(it.status().as_u16(), it.headers(), it.body()))
        }
        Finding::NotFound | Finding::Undecided(_) | Finding::NoRoom => None,
    };
    json!({
        "id": id,
        "result": attempt.result,
        "note": attempt.note,
        "call": dry_run.then_some(call),
        "heard": heard.filter(|_| dry_run),
        "answer": answer.filter(|_| dry_run),
    })
}

/// With no cookie, which could be a session with the service's rights.
fn message(status: u16, headers: &HeaderMap, body: &[u8]) -> Value {
    let shown = headers.iter().filter(|(name, _)| *name != SET_COOKIE);
    let headers =
        Value::from_iter(shown.map(|(name, value)| (name.as_str(), text(value.as_bytes()))));
    json!({ "status": status, "headers": headers, "body": text(body) })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]).into()
}
