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
mod answer;
mod config;
mod entry;
mod error;
mod field;
pub mod http;
pub mod log;
mod request;
pub mod storage;
mod system;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
pub mod url;
mod verdict;

pub use answer::{Answer, Changes};
pub use config::Span;
pub use entry::{AnswerPlugin, Plugin};
pub use error::{Error, HostError, Result};
pub use field::Field;
/// Makes a function see the backend's answers, beside the crate's [`plugin`].
///
/// The function takes the [`Answer`] and, if it needs the settings, a reference to them. Give them the
/// type that the [`plugin`] takes, since a load checks the settings only against that.
///
/// ```
/// use ordergate_sdk::{Answer, Changes, Result, answer};
///
/// #[answer]
/// fn see(answer: &Answer) -> Result<Changes> {
///     let is_refusal = answer.fields()?.get("code")?.text()? != "0";
///     Ok(if is_refusal { Changes::none().set_status(422) } else { Changes::none() })
/// }
/// ```
pub use ordergate_sdk_macros::answer;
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
/// An exact number of up to 28 digits, for money.
pub use rust_decimal::Decimal;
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

    /// What `#[answer]` expands to.
    pub mod answering {
        pub use wit::exports::ordergate::plugin::answers::{AnswerChange, BackendAnswer, Guest};

        pub use crate::entry::answer;

        pub mod wit {
            wit_bindgen::generate!({
                world: "answering",
                pub_export_macro: true,
                export_macro_name: "export_answers",
                additional_derives: [PartialEq],
            });
        }
    }
}
