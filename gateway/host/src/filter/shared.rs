//! What all of a filter's instances in one gateway share: its data and its metrics.

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use telemetry::{FilterMetric, FilterMetricKind};

/// Of one filter. It may define more, but they are all counted under one name.
const MAX_METRICS: usize = 1000;
/// What an entry costs beside its key and its value.
const OVERHEAD: usize = 96;

#[derive(Default)]
pub(crate) struct Shared {
    data: Mutex<Data>,
    metrics: RwLock<Metrics>,
}

#[derive(Default)]
struct Data {
    /// Each value with its version, which is never zero.
    entries: HashMap<Vec<u8>, (Bytes, u32)>,
    size: usize,
}

#[derive(Default)]
struct Metrics {
    ids: HashMap<(FilterMetricKind, String), u32>,
    all: Vec<FilterMetric>,
}

impl Shared {
    pub(super) fn get(&self, key: &[u8]) -> Option<(Bytes, u32)> {
        self.data.lock().entries.get(key).cloned()
    }

    /// Sets it, unless it has a version and `expected` is another one than that or zero.
    pub(super) fn set(
        &self,
        key: &[u8],
        value: &[u8],
        expected: u32,
        room: usize,
    ) -> anyhow::Result<bool> {
        let data = &mut *self.data.lock();
        let (freed, version) = match data.entries.get(key) {
            Some((_, version)) if ![0, *version].contains(&expected) => return Ok(false),
            Some((old, version)) => (OVERHEAD + key.len() + old.len(), *version),
            None => (0, 0),
        };
        let size = data.size - freed + OVERHEAD + key.len() + value.len();
        anyhow::ensure!(size <= room.max(data.size), "its shared data would pass `max_storage`");
        data.size = size;
        data.entries.insert(key.into(), (Bytes::copy_from_slice(value), version % u32::MAX + 1));
        Ok(true)
    }

    pub(super) fn define_metric(&self, plugin: &str, kind: FilterMetricKind, name: &[u8]) -> u32 {
        let Metrics { ids, all } = &mut *self.metrics.write();
        let mut key = (kind, FilterMetric::label(name));
        if all.len() >= MAX_METRICS && !ids.contains_key(&key) {
            key.1 = "(others)".into();
        }
        *ids.entry(key).or_insert_with_key(|(kind, name)| {
            all.push(FilterMetric::new(plugin, *kind, name));
            all.len() as u32
        })
    }

    pub(super) fn metric(&self, id: u32) -> Option<FilterMetric> {
        self.metrics.read().all.get((id as usize).checked_sub(1)?).cloned()
    }
}
