//! The plugin's own namespace in the gateway's store, granted by `storage = true`.
//!
//! A key has 1 to 1,024 bytes and a value at most 65,536. A time to live is a `Duration` from 1 ms
//! to 100 years, or `None` for ever. A counter is a value in decimal digits, within 2^53 - 1 of
//! zero; it starts at 0, and its time to live counts from then.
//!
//! ```
//! # let _host = ordergate_sdk::testing::Host::new().with_storage();
//! use ordergate_sdk::storage;
//!
//! storage::add("visits", 2, None)?;
//! assert_eq!(storage::get("visits")?.unwrap(), b"2");
//! # Ok::<(), ordergate_sdk::Error>(())
//! ```

use std::time::Duration;

use crate::HostError;
use crate::imports::storage;

/// The key's value, unless it has none or has expired.
///
/// ```
/// # let _host = ordergate_sdk::testing::Host::new().with_storage();
/// assert_eq!(ordergate_sdk::storage::get("never-set")?, None);
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
pub fn get(key: &str) -> Result<Option<Vec<u8>>, HostError> {
    storage::get(key).map_err(HostError::new)
}

/// Replaces the key's value and its time to live.
///
/// ```
/// # let _host = ordergate_sdk::testing::Host::new().with_storage();
/// ordergate_sdk::storage::set("tier:ada", "gold", std::time::Duration::from_secs(60))?;
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
pub fn set(
    key: &str,
    value: impl AsRef<[u8]>,
    ttl: impl Into<Option<Duration>>,
) -> Result<(), HostError> {
    storage::set(key, value.as_ref(), millis(ttl.into())).map_err(HostError::new)
}

/// Removes the key, if it is there.
///
/// ```
/// # let _host = ordergate_sdk::testing::Host::new().with_storage();
/// ordergate_sdk::storage::delete("tier:ada")?;
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
pub fn delete(key: &str) -> Result<(), HostError> {
    storage::delete(key).map_err(HostError::new)
}

/// Adds to a counter, atomically, and returns its new total. This is never taken back.
///
/// ```
/// # let _host = ordergate_sdk::testing::Host::new().with_storage();
/// let tries = ordergate_sdk::storage::add("tries:ada", 1, std::time::Duration::from_secs(600))?;
/// assert_eq!(tries, 1);
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
pub fn add(key: &str, amount: i64, ttl: impl Into<Option<Duration>>) -> Result<i64, HostError> {
    storage::add(key, amount, millis(ttl.into())).map_err(HostError::new)
}

/// Adds `amount` to a counter and returns true, unless the total would pass `limit`.
///
/// The gateway takes it back if the request is refused, is not sent, or fails with a status below
/// 500. Only at the business stage, and at most 256 times in one request.
///
/// ```
/// # let _host = ordergate_sdk::testing::Host::new().with_storage();
/// use ordergate_sdk::storage;
///
/// assert!(storage::reserve("seats", 2, 3, None)?);
/// assert!(!storage::reserve("seats", 2, 3, None)?);
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
pub fn reserve(
    key: &str,
    amount: u64,
    limit: u64,
    ttl: impl Into<Option<Duration>>,
) -> Result<bool, HostError> {
    storage::reserve(key, amount, limit, millis(ttl.into())).map_err(HostError::new)
}

fn millis(ttl: Option<Duration>) -> Option<u64> {
    ttl.map(|ttl| ttl.as_millis().try_into().unwrap_or(u64::MAX))
}
