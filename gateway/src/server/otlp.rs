//! Posts finished traces to a collector, in batches, as OTLP JSON.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use proxy::upstream::{Network, Tcp, Trust, Upstream};
use serde_json::{Value, json};
use telemetry::{Trace, Tracer};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const QUEUE: usize = 4096;
const BATCH: usize = 256;
const GATHER: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A batch is dropped once its pauses would add up to more.
const RETRY_FOR: Duration = Duration::from_secs(60);

pub(super) struct Exporter {
    task: JoinHandle<()>,
    stop: CancellationToken,
}

pub(super) fn start(config: &config::Telemetry) -> anyhow::Result<(Arc<Tracer>, Exporter)> {
    let table = config::Upstream {
        service_headers: config.headers.clone(),
        ..config::Upstream::at(&config.otlp_url)
    };
    let collector = Arc::new(Upstream::new(
        "otlp",
        &table,
        &Trust::default(),
        &(Arc::new(Tcp) as Arc<dyn Network>),
    )?);
    collector.tend();
    let target =
        config.otlp_url.path_and_query().map(|t| t.as_str()).filter(|target| *target != "/");
    let target = target.unwrap_or("/v1/traces").to_owned();
    let service = config.service_name.clone().unwrap_or_else(|| "ordergate".into());
    let (finished, mut traces) = mpsc::channel::<Box<Trace>>(QUEUE);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    let task = tokio::spawn(async move {
        let mut was_taken = true;
        while !stopping.is_cancelled() || !traces.is_empty() {
            if traces.len() < BATCH {
                stopping.run_until_cancelled(tokio::time::sleep(GATHER)).await;
            }
            let batch = std::iter::from_fn(|| traces.try_recv().ok()).take(BATCH);
            let spans: Vec<Value> = batch.flat_map(|trace| trace.spans()).collect();
            if spans.is_empty() {
                continue;
            }
            let is_taken =
                post(&collector, &target, document(&service, spans), &stopping).await.is_some();
            if std::mem::replace(&mut was_taken, is_taken) && !is_taken {
                tracing::warn!(
                    "the collector at telemetry.otlp_url takes no traces; they are dropped"
                );
            }
        }
    });
    Ok((
        Arc::new(Tracer { sample: config.sample.unwrap_or(1.0), finished }),
        Exporter { task, stop },
    ))
}

impl Exporter {
    /// Gives the last traces a moment to leave.
    pub(super) async fn finish(self) {
        self.stop.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(2), self.task).await;
    }
}

fn document(service: &str, spans: Vec<Value>) -> Bytes {
    let name = json!({ "key": "service.name", "value": { "stringValue": service } });
    let document = json!({ "resourceSpans": [{
        "resource": { "attributes": [name] },
        "scopeSpans": [{ "scope": { "name": "ordergate" }, "spans": spans }],
    }] });
    document.to_string().into()
}

/// As OTLP says, it tries again only after no answer or one of four statuses, and waits for as long
/// as `Retry-After` asks, or else for longer each time.
async fn post(
    collector: &Arc<Upstream>,
    target: &str,
    body: Bytes,
    stopping: &CancellationToken,
) -> Option<()> {
    let (mut pause, mut left) = (FIRST_PAUSE, RETRY_FOR);
    loop {
        let request = http::Request::post(target).header(CONTENT_TYPE, "application/json");
        let outcome =
            collector.call(request.body(body.clone()).ok()?, &collector.terms(64 << 10)).await;
        let asked = match outcome.into_result() {
            Ok(answer) if answer.status().is_success() => return Some(()),
            Ok(answer) if ![429, 502, 503, 504].contains(&answer.status().as_u16()) => return None,
            answer => answer.ok().and_then(|answer| answer.retry_after()),
        };
        let wait = asked
            .filter(|it| !it.is_zero())
            .unwrap_or_else(|| pause.mul_f64(rand::random_range(0.5..1.5)));
        (pause, left) = (pause * 2, left.checked_sub(wait)?);
        stopping.run_until_cancelled(tokio::time::sleep(wait)).await?;
    }
}
