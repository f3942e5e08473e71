//! Write ordergate plugins in Rust, and test them with plain `cargo test`.
//!
//! A plugin is one function from a [`Request`] to a [`Verdict`]:
//!
//! ```
//! use ordergate_sdk::{Request, Result, Verdict, plugin};
//! use serde::Deserialize;
//!
//! #[derive(Deserialize)]
//! struct Config {
//!     max_total: u64,
//! }
//!
//! #[derive(Deserialize)]
//! struct Order {
//!     total: u64,
//! }
//!
//! #[plugin]
//! fn check(request: &Request, config: &Config) -> Result<Verdict> {
//!     let order: Order = request.json()?; // a malformed body becomes a 400 that names the field
//!     if order.total > config.max_total {
//!         return Ok(Verdict::deny(422, "total-too-high", "Split this into smaller orders."));
//!     }
//!     Ok(Verdict::allow())
//! }
//!
//! use ordergate_sdk::testing::{Host, json};
//!
//! let host = Host::new().with_config(json!({ "max_total": 100 }));
//! let order = Request::post("/orders").with_json(json!({ "total": 101 }));
//! assert_eq!(host.run(check, &order).unwrap().code(), Some("total-too-high"));
//! ```
//!
//! Build it as a `cdylib` with `cargo build --release --target wasm32-unknown-unknown`. There it
//! reaches the gateway through [`storage`], [`http`], [`log`], [`now`] and [`random`]. On any other
//! target these reach the fake gateway of [`testing`].

#![warn(missing_docs)]

#[cfg(any(target_arch = "wasm32", test))]
mod allocator;
mod config;
mod entry;
mod error;
pub mod http;
pub mod log;
mod request;
pub mod storage;
mod system;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
pub mod url;
mod verdict;

pub use config::Span;
pub use entry::Plugin;
pub use error::{Error, HostError, Result};
/// Makes a function the crate's plugin. A crate has one.
///
/// The function takes the request and, if it has settings, a reference to any type that serde can
/// read from the `config` of its table. A setting that the type doesn't have fails the load.
///
/// ```
/// use ordergate_sdk::{Request, Result, Verdict, plugin};
///
/// #[plugin]
/// fn check(request: &Request) -> Result<Verdict> {
///     Ok(Verdict::allow().set_header("X-Route", request.route()))
/// }
/// ```
pub use ordergate_sdk_macros::plugin;
pub use request::{Entity, Request};
pub use system::{now, random};
pub use verdict::Verdict;

#[cfg(target_arch = "wasm32")]
use __private::wit::ordergate::plugin as imports;
use __private::wit::ordergate::plugin::types;
#[cfg(not(target_arch = "wasm32"))]
use testing::fake as imports;

/// What `#[plugin]` expands to.
#[doc(hidden)]
pub mod __private {
    pub use wit::exports::ordergate::plugin::guest::{Guest, Request, Verdict};

    pub use crate::entry::{check, configure};

    pub mod wit {
        wit_bindgen::generate!({
            world: "plugin",
            pub_export_macro: true,
            additional_derives: [PartialEq],
        });
    }
}
