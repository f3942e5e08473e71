//! The metrics that Proxy-Wasm filters define. A filter's own name for one is the label `name`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use crate::{METRICS, labels};

const MAX_NAME: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FilterMetricKind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Clone)]
pub enum FilterMetric {
    Counter(Counter),
    Gauge(Gauge),
    Histogram(Histogram),
}

impl FilterMetric {
    /// A filter's text as a label: whatever could end the label, or is not printable, becomes `_`.
    pub fn label(name: &[u8]) -> String {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
        name.iter()
            .take(MAX_NAME)
            .map(|byte| if is_plain(byte) { *byte as char } else { '_' })
            .collect()
    }

    pub fn new(plugin: &str, kind: FilterMetricKind, name: &str) -> Self {
        let labels = labels([("plugin", plugin), ("name", name)]);
        match kind {
            FilterMetricKind::Counter => {
                Self::Counter(METRICS.filter_events.get_or_create_owned(&labels))
            }
            FilterMetricKind::Gauge => {
                Self::Gauge(METRICS.filter_value.get_or_create_owned(&labels))
            }
            FilterMetricKind::Histogram => {
                Self::Histogram(METRICS.filter_samples.get_or_create_owned(&labels))
            }
        }
    }

    /// Whether the amount could be added: a counter only rises, and a histogram takes samples.
    pub fn add(&self, amount: i64) -> bool {
        match self {
            Self::Counter(counter) => u64::try_from(amount).map(|it| counter.inc_by(it)).is_ok(),
            Self::Gauge(gauge) => {
                gauge.inc_by(amount);
                true
            }
            Self::Histogram(_) => false,
        }
    }

    /// As in Envoy, this adds to a counter.
    pub fn record(&self, value: u64) {
        match self {
            Self::Counter(counter) => drop(counter.inc_by(value)),
            Self::Gauge(gauge) => drop(gauge.set(value.cast_signed())),
            Self::Histogram(histogram) => histogram.observe(value as f64),
        }
    }

    pub fn value(&self) -> Option<u64> {
        match self {
            Self::Counter(counter) => Some(counter.get()),
            Self::Gauge(gauge) => Some(gauge.get().cast_unsigned()),
            Self::Histogram(_) => None,
        }
    }
}
