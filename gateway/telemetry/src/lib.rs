//! Logs, metrics and traces. None of them can stall a request.

mod filters;
mod metrics;
mod output;
mod trace;

use std::fmt;
use std::io::IsTerminal;
use std::time::{Duration, SystemTime};

use output::{STDERR, STDOUT};
use serde::{Serialize, Serializer};

pub use filters::{FilterMetric, FilterMetricKind};
pub use metrics::{Gauges, METRICS, PluginMeter, RouteMeter, labels};
pub use trace::{Trace, Tracer};

/// Sends the gateway's own log to stderr: text on a terminal, otherwise a JSON line per event.
pub fn start_logging() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;

    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| &*STDERR);
    let lines = if std::io::stderr().is_terminal() {
        lines.boxed()
    } else {
        lines.json().flatten_event(true).boxed()
    };
    let ours = Targets::new().with_target("ordergate", LevelFilter::INFO);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// Gives buffered lines a moment to get out before the process ends.
pub fn flush() {
    STDERR.flush_within(Duration::from_secs(1));
    STDOUT.flush_within(Duration::from_secs(1));
}

/// One line of the access log. It has no query, header or body: any of them may hold a secret.
#[derive(Serialize)]
pub struct Access<'a> {
    #[serde(serialize_with = "timestamp")]
    pub time: SystemTime,
    pub request_id: &'a str,
    pub client: std::net::IpAddr,
    pub method: &'a str,
    pub path: &'a str,
    pub route: Option<&'a str>,
    pub status: u16,
    pub duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<std::borrow::Cow<'a, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
}

impl Access<'_> {
    pub fn log(&self) {
        let mut line = Vec::with_capacity(320);
        if serde_json::to_writer(&mut line, self).is_ok() {
            line.push(b'\n');
            STDOUT.push(&line);
        }
    }
}

/// Records that a guard in shadow mode would have refused a request.
pub fn shadow_refusal(route: &str, guard: &str, code: &str, request_id: &str) {
    METRICS.shadow_refusals.get_or_create(&labels([("route", route), ("guard", guard)])).inc();
    tracing::info!(route, guard, code, request_id, "shadow mode: would have refused");
}

/// Shows an error with all its causes, on one line.
pub struct Causes<'a>(pub &'a dyn std::error::Error);

impl fmt::Display for Causes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0)?;
        self.0.source().map_or(Ok(()), |cause| write!(f, ": {}", Causes(cause)))
    }
}

fn timestamp<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(*time))
}
