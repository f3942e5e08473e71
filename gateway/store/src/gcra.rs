//! The generic cell rate algorithm. A bucket's level is the time when it will be full again.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Key;

#[derive(Clone, Copy)]
pub struct Bucket {
    pub key: Key,
    /// The time that one request costs.
    pub interval: Duration,
    /// The backlog of an empty bucket: `interval` times the burst.
    pub capacity: Duration,
    /// When it is empty the request is refused, and uses up no other bucket.
    pub binding: bool,
}

impl Bucket {
    pub fn admits(&self, backlog: Duration) -> bool {
        backlog + self.interval <= self.capacity
    }

    pub(super) fn refuses(&self, backlog: Duration) -> bool {
        self.binding && !self.admits(backlog)
    }
}

/// Buckets in this process's memory: at most `SHARDS * SHARD_SIZE`, which take 44 MB.
pub struct Limiter {
    epoch: Instant,
    /// Shards keep growing and evicting short.
    shards: Mutex<Vec<Shard>>,
}

/// By the end of the key's digest.
type Shard = HashMap<[u8; 8], Level>;

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Level {
    /// Microseconds from the limiter's `epoch`.
    full_at: u64,
    /// The seconds that a request cost when this was written.
    interval: f32,
}

impl Level {
    /// After a reload has changed the rate, the same number of requests count at the new one.
    fn backlog(self, bucket: &Bucket, now: u64) -> Duration {
        let scale = f64::from(bucket.interval.as_secs_f32()) / f64::from(self.interval);
        let micros = self.full_at.saturating_sub(now) as f64 * scale;
        Duration::from_micros(micros as u64).min(bucket.capacity)
    }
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
    pub fn throttle(&self, buckets: &[Bucket]) -> Vec<Duration> {
        let place = |bucket: &Bucket| {
            let [.., shard, a, b, c, d, e, f, g, h] = bucket.key.0;
            (usize::from(shard), [a, b, c, d, e, f, g, h])
        };
        let mut shards = self.shards.lock();
        let now = self.epoch.elapsed().as_micros() as u64;
        let backlog = |bucket: &Bucket| {
            let (shard, id) = place(bucket);
            shards[shard].get(&id).map(|level| level.backlog(bucket, now)).unwrap_or_default()
        };
        let backlogs: Vec<Duration> = buckets.iter().map(backlog).collect();
        let all = || buckets.iter().zip(backlogs.iter().copied());
        let admitted = !all().any(|(bucket, backlog)| bucket.refuses(backlog));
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
            let full_at = now + (backlog + cost).as_micros() as u64;
            shards[shard].insert(id, Level { full_at, interval: bucket.interval.as_secs_f32() });
        }
        backlogs
    }
}

/// Forgets the full buckets, and at least the fullest eighth: a flood of new keys can't free a
/// client that is at its limit.
fn evict(shard: &mut Shard, now: u64) {
    let mut times: Vec<u64> = shard.values().map(|level| level.full_at).collect();
    let cut = now.max(*times.select_nth_unstable(SHARD_SIZE / 8).1);
    // Built anew, since removing leaves markers that would make the table grow.
    *shard = shard.iter().filter(|(_, level)| level.full_at > cut).map(|(k, v)| (*k, *v)).collect();
}
