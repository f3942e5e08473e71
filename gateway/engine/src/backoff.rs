//! Pauses that grow with each try.

use std::time::Duration;

pub(crate) fn doubled(first: Duration, times: u32, most: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times)).min(most)
}

/// Between half and all of it, so that tries which failed together come back apart.
pub(crate) fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + crate::chance::random::<f64>() / 2.0)
}
