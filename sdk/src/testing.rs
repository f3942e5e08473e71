//! A fake gateway for plain `cargo test`: storage, clock, upstreams and log, all in memory.
//!
//! It has the real gateway's grants, limits and kinds of error, but no bound on processor time or
//! memory. Each thread has its own, so tests run in parallel.
//!
//! ```
//! use std::time::Duration;
//!
//! use ordergate_sdk::testing::Host;
//! use ordergate_sdk::{Request, Result, Verdict, storage};
//!
//! const HOUR: Duration = Duration::from_secs(3600);
//!
//! fn check(request: &Request) -> Result<Verdict> {
//!     if storage::reserve(request.client_ip(), 1, 1, HOUR)? {
//!         return Ok(Verdict::allow());
//!     }
//!     Ok(Verdict::deny(429, "one-an-hour", "Come back later."))
//! }
//!
//! let host = Host::new().with_storage();
//! let request = Request::post("/samples");
//! assert!(host.run(check, &request)?.is_allowed());
//! assert_eq!(host.run(check, &request)?.code(), Some("one-an-hour"));
//! host.advance(HOUR);
//! assert!(host.run(check, &request)?.is_allowed());
//! # Ok::<(), String>(())
//! ```

mod answers;
mod builders;
pub(crate) mod fake;
mod outcome;
mod rules;

use std::marker::PhantomData;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

#[doc(no_inline)]
pub use serde_json::json;

use crate::http::Reply;
use crate::{Plugin, Request, Verdict, config, entry};
use fake::State;

/// This thread's fake gateway. Its `with_` methods are the lines of a plugin's table.
///
/// ```
/// # use ordergate_sdk::testing::{Host, json};
/// let host = Host::new().with_config(json!({ "limit": 3 })).with_storage();
/// ```
pub struct Host {
    config: String,
    /// The state is the thread's.
    not_send: PhantomData<*const ()>,
}

impl Host {
    /// Starts afresh: nothing granted, nothing stored, an empty config, the business stage.
    ///
    /// ```
    /// assert!(ordergate_sdk::testing::Host::new().logs().is_empty());
    /// ```
    #[expect(clippy::new_without_default, reason = "it resets the thread's state")]
    pub fn new() -> Self {
        State::with(|state| *state = State::default());
        Self { config: "{}".into(), not_send: PhantomData }
    }

    /// Like `config = { ... }`.
    ///
    /// ```
    /// # use ordergate_sdk::testing::{Host, json};
    /// let host = Host::new().with_config(json!({ "window": "1h" }));
    /// ```
    pub fn with_config(self, config: serde_json::Value) -> Self {
        Self { config: config.to_string(), ..self }
    }

    /// Like `stage = "auth"`.
    ///
    /// ```
    /// # use ordergate_sdk::{Request, Verdict, testing::Host};
    /// let sign_in = |_: &Request| Ok(Verdict::allow().set_caller("ada", &[]));
    /// assert!(Host::new().with_auth_stage().run(sign_in, &Request::get("/")).is_ok());
    /// ```
    pub fn with_auth_stage(self) -> Self {
        State::with(|state| state.is_auth_stage = true);
        self
    }

    /// Like `storage = true`. The test can then call [`storage`](crate::storage) too.
    ///
    /// ```
    /// let host = ordergate_sdk::testing::Host::new().with_storage();
    /// ordergate_sdk::storage::set("blocked:eve", "", None).unwrap();
    /// ```
    pub fn with_storage(self) -> Self {
        self.with_max_storage(256 << 20)
    }

    /// Like `storage = true` with `max_storage`, in bytes.
    ///
    /// ```
    /// # use ordergate_sdk::{HostError, storage, testing::Host};
    /// let host = Host::new().with_max_storage(10);
    /// assert!(matches!(storage::set("a", [0; 99], None), Err(HostError::OverQuota(_))));
    /// ```
    pub fn with_max_storage(self, bytes: usize) -> Self {
        State::with(|state| state.max_storage = Some(bytes));
        self
    }

    /// Like `storage = true` with a store that gives no answer.
    ///
    /// ```
    /// # use ordergate_sdk::{HostError, storage, testing::Host};
    /// let host = Host::new().with_store_down();
    /// assert!(matches!(storage::get("a"), Err(HostError::Unavailable(_))));
    /// ```
    pub fn with_store_down(self) -> Self {
        State::with(|state| state.is_store_down = true);
        self.with_storage()
    }

    /// Like `upstreams = [name]`. `answer` plays the upstream; `None` is no answer at all.
    ///
    /// ```
    /// # use ordergate_sdk::{http::Reply, testing::Host};
    /// let host = Host::new().with_upstream("stock", |call| match call.path() {
    ///     "/stock/A-1" => Some(Reply::new(200, r#"{ "available": 2 }"#)),
    ///     _ => Some(Reply::new(404, "")),
    /// });
    /// ```
    pub fn with_upstream(
        self,
        name: &str,
        answer: impl Fn(&Request) -> Option<Reply> + 'static,
    ) -> Self {
        State::with(|state| state.upstreams.insert(name.into(), Rc::new(answer)));
        self
    }

    /// Checks the config as a load does, then the request.
    ///
    /// The error is what the gateway would log: a bad config, the plugin's failure, or a verdict
    /// that breaks the contract. A request that isn't allowed gives its reservations back.
    ///
    /// ```
    /// # use ordergate_sdk::{Request, Verdict, testing::{Host, json}};
    /// let host = Host::new().with_config(json!({ "lmit": 3 }));
    /// let outcome = host.run(|_: &Request| Ok(Verdict::allow()), &Request::get("/"));
    /// assert_eq!(outcome.unwrap_err(), "unknown setting `lmit`");
    /// ```
    pub fn run<Form, P: Plugin<Form>>(
        &self,
        plugin: P,
        request: &Request,
    ) -> Result<Verdict, String> {
        let config = config::parse(&self.config)?;
        State::with(State::begin_check);
        let verdict = entry::judge(&plugin, request, &config).and_then(outcome::validate);
        if !verdict.as_ref().is_ok_and(Verdict::is_allowed) {
            self.give_back();
        }
        verdict
    }

    /// Gives back the last request's reservations, as when the backend refuses it.
    ///
    /// ```
    /// # use ordergate_sdk::{storage, testing::Host};
    /// let host = Host::new().with_storage();
    /// assert_eq!(storage::reserve("seats", 1, 1, None), Ok(true));
    /// host.give_back();
    /// assert_eq!(storage::reserve("seats", 1, 1, None), Ok(true));
    /// ```
    pub fn give_back(&self) {
        State::with(fake::storage::give_back);
    }

    /// Sets the clock. It starts at 2030-01-01 00:00 UTC, and moves only when told to.
    ///
    /// ```
    /// # use std::time::{Duration, UNIX_EPOCH};
    /// let noon = UNIX_EPOCH + Duration::from_secs(12 * 3600);
    /// let host = ordergate_sdk::testing::Host::new().with_time(noon);
    /// assert_eq!(ordergate_sdk::now(), noon);
    /// ```
    pub fn with_time(self, time: SystemTime) -> Self {
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        State::with(|state| state.now = since_1970.as_millis() as u64);
        self
    }

    /// Moves the clock on, so that stored values expire.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let host = ordergate_sdk::testing::Host::new();
    /// let start = ordergate_sdk::now();
    /// host.advance(Duration::from_secs(60));
    /// assert_eq!(ordergate_sdk::now(), start + Duration::from_secs(60));
    /// ```
    pub fn advance(&self, time: Duration) {
        State::with(|state| state.now += time.as_millis() as u64);
    }

    /// What the last check logged, each line as `level: text`.
    ///
    /// ```
    /// let host = ordergate_sdk::testing::Host::new();
    /// ordergate_sdk::log::warn("slow");
    /// assert_eq!(host.logs(), ["warn: slow"]);
    /// ```
    pub fn logs(&self) -> Vec<String> {
        State::with(|state| state.logs.clone())
    }
}
