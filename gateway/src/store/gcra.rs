//! The generic cell rate algorithm. A bucket is one number: the time when it will be full again.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Key;

#[derive(Clone, Copy)]
pub(crate) struct Bucket {
    pub key: Key,
    /// The time that one request costs.
    pub interval: Duration,
    /// The backlog of an empty bucket: `interval` times the burst.
    pub capacity: Duration,
    /// When it is empty the request is refused, and uses up no other bucket.
    pub binding: bool,
}

impl Bucket {
    pub(crate) fn admits(&self, backlog: Duration) -> bool {
        backlog + self.interval <= self.capacity
    }
}

/// Buckets in this process's memory: at most `SHARDS * SHARD_SIZE`, which take 36 MB.
pub(crate) struct Limiter {
    epoch: Instant,
    /// Microseconds from `epoch`, by the key's digest. Shards keep growing and evicting short.
    shards: Mutex<Vec<HashMap<u64, u64>>>,
}

const SHARDS: usize = 256;
/// Below what a table of 8,192 slots holds, so that it never doubles.
const SHARD_SIZE: usize = 6144;

impl Default for Limiter {
    fn default() -> Self {
        Self { epoch: Instant::now(), shards: Mutex::new(vec![HashMap::new(); SHARDS]) }
    }
}

impl Limiter {
    pub(crate) fn throttle(&self, buckets: &[Bucket]) -> Vec<Duration> {
        let place = |bucket: &Bucket| {
            let [.., shard, a, b, c, d, e, f, g, h] = bucket.key.0;
            (usize::from(shard), u64::from_be_bytes([a, b, c, d, e, f, g, h]))
        };
        let mut shards = self.shards.lock();
        let now = self.epoch.elapsed().as_micros() as u64;
        let backlog = |bucket: &Bucket| {
            let (shard, id) = place(bucket);
            let full_at = shards[shard].get(&id).copied().unwrap_or(0);
            // Capped, since a reload may have made the limit looser.
            Duration::from_micros(full_at.saturating_sub(now)).min(bucket.capacity)
        };
        let backlogs: Vec<Duration> = buckets.iter().map(backlog).collect();
        let all = || buckets.iter().zip(backlogs.iter().copied());
        let admitted = all().all(|(bucket, backlog)| !bucket.binding || bucket.admits(backlog));
        for (bucket, backlog) in all() {
            let cost =
                if admitted && bucket.admits(backlog) { bucket.interval } else { Duration::ZERO };
            if (backlog + cost).is_zero() {
                continue;
            }
            let (shard, id) = place(bucket);
            if shards[shard].len() >= SHARD_SIZE {
                evict(&mut shards[shard], now);
            }
            shards[shard].insert(id, now + (backlog + cost).as_micros() as u64);
        }
        backlogs
    }
}

/// Forgets the full buckets, and at least the fullest eighth: a flood of new keys can't free a
/// client that is at its limit.
fn evict(shard: &mut HashMap<u64, u64>, now: u64) {
    let mut times: Vec<u64> = shard.values().copied().collect();
    let cut = now.max(*times.select_nth_unstable(SHARD_SIZE / 8).1);
    // Built anew, since removing leaves markers that would make the table grow.
    *shard = shard.iter().filter(|(_, full_at)| **full_at > cut).map(|(k, v)| (*k, *v)).collect();
}
