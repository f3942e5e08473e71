//! Prometheus metrics. Every label is a name from the config or a filter, or one of a fixed set of words.

use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
pub type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const RESOLUTION_BOUNDS: [f64; 10] = [0.25, 1., 5., 15., 60., 150., 300., 900., 3600., 21_600.];

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

pub struct Metrics {
    requests: Counters,
    request_seconds: Histograms,
    replays: Counters,
    pub refusals: Counters,
    pub shadow_refusals: Counters,
    pub unclear_answers: Counters,
    plugin_seconds: Histograms,
    plugin_failures: Counters,
    pub(crate) filter_events: Counters,
    pub(crate) filter_value: Family<Labels, Gauge>,
    pub(crate) filter_samples: Histograms,
    pub jobs: Counters,
    pub verifications: Counters,
    pub verify_seconds: Histograms,
    pub logins: Counters,
    pub certificate_orders: Counters,
    pub certificate_expiry: Gauges,
    pub store_errors: Counter,
    pub connections: Gauge,
    pub connections_refused: Counter,
    pub reloads: Counters,
    pub reload_failed: Gauge,
    pub log_lines_dropped: Counter,
    pub history_dropped: Counter,
    // These are read from the store and the upstreams when someone asks.
    pub store_up: Gauge,
    pub store_full: Gauge,
    pub store_reset: Gauge,
    pub buffered_bytes: Gauge,
    pub guarded_requests: Gauge,
    pub oldest_orphaned_job_seconds: Gauges,
    pub upstream_up: Gauges,
    pub login_failing: Gauges,
    pub oldest_unknown_seconds: Gauges,
    pub oldest_unclear_seconds: Gauges,
    pub oldest_due_job_seconds: Gauges,
    pub oldest_parked_job_seconds: Gauges,
    registry: Mutex<Registry>,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        fn new<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            add(registry, name, help, M::default())
        }
        fn timer(registry: &mut Registry, name: &str, help: &str) -> Histograms {
            const BOUNDS: [f64; 15] = [
                1e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 10.,
                30.,
            ];
            add(registry, name, help, Histograms::new_with_constructor(|| Histogram::new(BOUNDS)))
        }
        let mut registry = Registry::with_prefix("ordergate");
        let r = &mut registry;
        let orders: Counters = new(r, "certificate_orders", "Orders of `tls.acme`, by result");
        // An alert on an increase needs the series from before its first count.
        orders.get_or_create_owned(&labels([("result", "failed")]));
        Self {
            requests: new(r, "requests", "Responses, by class of status"),
            request_seconds: timer(r, "request_duration_seconds", "Time to the response's head"),
            replays: new(r, "replays", "Stored responses sent again"),
            refusals: new(r, "refusals", "Problems that the gateway answered with"),
            shadow_refusals: new(r, "shadow_refusals", "Refusals that shadow mode let pass"),
            unclear_answers: new(r, "unclear_answers", "Answers that were no success or failure"),
            plugin_seconds: timer(r, "plugin_duration_seconds", "Time of a plugin's check"),
            plugin_failures: new(r, "plugin_failures", "Checks that ended with no verdict"),
            filter_events: new(r, "filter_events", "The counters that Proxy-Wasm filters define"),
            filter_value: new(r, "filter_value", "The gauges that Proxy-Wasm filters define"),
            filter_samples: add(
                r,
                "filter_samples",
                "The histograms that Proxy-Wasm filters define",
                Histograms::new_with_constructor(|| {
                    Histogram::new(exponential_buckets(1., 4., 12))
                }),
            ),
            jobs: new(r, "jobs", "Turns that jobs took, by the state that they ended in"),
            verifications: new(r, "verifications", "Calls of `verify`, by what they found"),
            verify_seconds: add(
                r,
                "verify_resolution_seconds",
                "Time from an unknown or unclear outcome until `verify` resolved it",
                Histograms::new_with_constructor(|| Histogram::new(RESOLUTION_BOUNDS)),
            ),
            logins: new(r, "logins", "The gateway's own logins, by result"),
            certificate_orders: orders,
            certificate_expiry: new(
                r,
                "certificate_expiry_timestamp_seconds",
                "When that of `tls.acme` ends",
            ),
            store_errors: new(r, "store_errors", "Store calls that failed"),
            connections: new(r, "connections", "Open client connections"),
            connections_refused: new(r, "connections_refused", "Connections over the limit"),
            reloads: new(r, "reloads", "Reloads, by result"),
            reload_failed: new(r, "last_reload_failed", "1 if the last reload was refused"),
            log_lines_dropped: new(r, "log_lines_dropped", "Lines lost to a stalled reader"),
            history_dropped: new(r, "history_dropped", "Events that the history had no room for"),
            store_up: new(r, "store_up", "1 if the store answers, and has room"),
            store_full: new(r, "store_full", "1 while the store has no room for new requests"),
            store_reset: new(r, "store_reset", "1 from a loss of data until it is accepted"),
            buffered_bytes: new(r, "buffered_bytes", "What is in use of max_buffered"),
            guarded_requests: new(r, "guarded_requests", "What is in use of max_guarded"),
            oldest_orphaned_job_seconds: new(r, "oldest_orphaned_job_seconds", "Due, and not ours"),
            upstream_up: new(r, "upstream_up", "1 if the server is in turn"),
            login_failing: new(
                r,
                "login_failing",
                "1 while the gateway can't log in to the server",
            ),
            oldest_unknown_seconds: new(r, "oldest_unknown_seconds", "Wait for an operator"),
            oldest_unclear_seconds: new(r, "oldest_unclear_seconds", "Wait for an operator"),
            oldest_due_job_seconds: new(r, "oldest_due_job_seconds", "How late delivery is"),
            oldest_parked_job_seconds: new(r, "oldest_parked_job_seconds", "Dead or held, since"),
            registry: Mutex::new(registry),
        }
    }

    /// Prometheus's text format, after `refresh` has set the gauges that are read on demand.
    pub fn encode(&self, refresh: impl FnOnce()) -> String {
        let registry = self.registry.lock();
        refresh();
        let mut text = String::new();
        prometheus_client::encoding::text::encode_registry(&mut text, &registry).expect("a string");
        // Unlike OpenMetrics, it describes a counter under the name that its samples have.
        let counters =
            text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        counters.fold(text.clone(), |text, name| {
            text.replace(&format!(" {name} "), &format!(" {name}_total "))
        })
    }
}

/// A route's series, each looked up once, when it is first needed.
#[derive(Default)]
pub struct RouteMeter {
    by_class: [OnceLock<Counter>; 5],
    seconds: OnceLock<Histogram>,
    replays: OnceLock<Counter>,
}

impl RouteMeter {
    pub fn record(&self, route: &str, status: StatusCode, time: Duration, replayed: bool) {
        let class = usize::from(status.as_u16() / 100).min(5);
        let by_route = || labels([("route", route)]);
        let by_class = || labels([("route", route), ("status", &format!("{class}xx"))]);
        self.by_class[class - 1]
            .get_or_init(|| METRICS.requests.get_or_create_owned(&by_class()))
            .inc();
        let seconds = || METRICS.request_seconds.get_or_create_owned(&by_route());
        self.seconds.get_or_init(seconds).observe(time.as_secs_f64());
        if replayed {
            self.replays.get_or_init(|| METRICS.replays.get_or_create_owned(&by_route())).inc();
        }
    }
}

pub struct PluginMeter {
    pub seconds: Histogram,
    pub failures: Counter,
}

impl PluginMeter {
    pub fn new(plugin: &str) -> Self {
        let labels = labels([("plugin", plugin)]);
        Self {
            seconds: METRICS.plugin_seconds.get_or_create_owned(&labels),
            failures: METRICS.plugin_failures.get_or_create_owned(&labels),
        }
    }
}
