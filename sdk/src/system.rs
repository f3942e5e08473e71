//! The clock and random bytes, which the standard library lacks on this Wasm target.

use std::time::{Duration, SystemTime};

use crate::imports::host;

/// The gateway's time, to the millisecond. Use it in place of `SystemTime::now`, which panics in
/// a plugin.
///
/// ```
/// let seconds = ordergate_sdk::now().duration_since(std::time::UNIX_EPOCH)?.as_secs();
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(host::now())
}

/// Bytes fit for secrets. Asking for more than 65,536 fails the plugin.
///
/// ```
/// assert_ne!(ordergate_sdk::random(16), ordergate_sdk::random(16));
/// ```
pub fn random(length: u32) -> Vec<u8> {
    host::random(length)
}
