//! Lines for the gateway's log, which adds the plugin's name and the request id.
//!
//! Of one check, the first 32 lines are kept, each cut at 2 KiB.
//!
//! ```
//! # let host = ordergate_sdk::testing::Host::new();
//! ordergate_sdk::log::info(format!("{} items", 3));
//! assert_eq!(host.logs(), ["info: 3 items"]);
//! ```

use crate::__private::wit::ordergate::plugin::host::Level;
use crate::imports::host;

/// Logs something ordinary.
///
/// ```
/// ordergate_sdk::log::info("first order of this caller");
/// ```
pub fn info(message: impl AsRef<str>) {
    host::log(Level::Info, message.as_ref());
}

/// Logs something that may need a look.
///
/// ```
/// ordergate_sdk::log::warn("the inventory is down; allowing the order");
/// ```
pub fn warn(message: impl AsRef<str>) {
    host::log(Level::Warn, message.as_ref());
}

/// Logs a fault.
///
/// ```
/// ordergate_sdk::log::error("the price list is empty");
/// ```
pub fn error(message: impl AsRef<str>) {
    host::log(Level::Error, message.as_ref());
}
