//! Posts finished traces to a collector, in batches, as OTLP JSON.

use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use proxy::upstream::{Network, Tcp, Upstream};
use serde_json::{Value, json};
use telemetry::{Trace, Tracer};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const QUEUE: usize = 4096;
const BATCH: usize = 256;
const GATHER: Duration = Duration::from_millis(500);

pub(super) struct Exporter {
    task: JoinHandle<()>,
    stop: CancellationToken,
}

pub(super) fn start(config: &config::Telemetry) -> anyhow::Result<(Arc<Tracer>, Exporter)> {
    let table = config::Upstream {
        service_headers: config.headers.clone(),
        ..config::Upstream::at(&config.otlp_url)
    };
    let collector =
        Arc::new(Upstream::new("otlp", &table, None, &(Arc::new(Tcp) as Arc<dyn Network>))?);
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
            let is_taken = post(&collector, &target, &service, spans).await.is_some();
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

async fn post(
    collector: &Arc<Upstream>,
    target: &str,
    service: &str,
    spans: Vec<Value>,
) -> Option<()> {
    let name = json!({ "key": "service.name", "value": { "stringValue": service } });
    let body = json!({ "resourceSpans": [{
        "resource": { "attributes": [name] },
        "scopeSpans": [{ "scope": { "name": "ordergate" }, "spans": spans }],
    }] });
    let request = http::Request::post(target).header(CONTENT_TYPE, "application/json");
    let outcome = collector
        .call(request.body(body.to_string().into()).ok()?, &collector.terms(64 << 10))
        .await;
    outcome.into_result().ok()?.status().is_success().then_some(())
}
