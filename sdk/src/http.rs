//! Calls to the upstreams that the plugin's table names in `upstreams = [...]`.
//!
//! A call looks blocking. The gateway suspends the plugin meanwhile, within its `timeout`.
//!
//! ```
//! use ordergate_sdk::http::{Call, Reply};
//! # use ordergate_sdk::testing::Host;
//! # let _host = Host::new().with_upstream("stock", |_| Some(Reply::new(200, "7")));
//!
//! let available: u64 = Call::get("/stock/A-1").send("stock")?.json()?;
//! assert_eq!(available, 7);
//! # Ok::<(), ordergate_sdk::Error>(())
//! ```

use serde::{Deserialize, Serialize};

use crate::__private::wit::ordergate::plugin::http as wit;
use crate::request::{find_header, parse_json};
use crate::{Error, HostError, Result, imports};

/// A request to an upstream.
///
/// ```
/// # use ordergate_sdk::http::Call;
/// let call = Call::post("/score").header("Content-Type", "text/plain").body("ada");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Call(wit::Call);

/// An upstream's answer, of any status. Its body is at most 1 MiB.
///
/// ```
/// # use ordergate_sdk::http::Reply;
/// fn is_listed(reply: &Reply) -> bool {
///     reply.status() != 404
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Reply(pub(crate) wit::Reply);

impl Call {
    /// `target` is the path and query, already [encoded](crate::url::encode). It starts with `/`.
    ///
    /// ```
    /// let call = ordergate_sdk::http::Call::new("DELETE", "/holds/7");
    /// ```
    pub fn new(method: impl Into<String>, target: impl Into<String>) -> Self {
        let (method, target) = (method.into(), target.into());
        Self(wit::Call { method, target, headers: Vec::new(), body: Vec::new() })
    }

    /// A GET.
    ///
    /// ```
    /// # use ordergate_sdk::{http::Call, url};
    /// let call = Call::get(format!("/stock?sku={}", url::encode("A&B")));
    /// ```
    pub fn get(target: impl Into<String>) -> Self {
        Self::new("GET", target)
    }

    /// A POST.
    ///
    /// ```
    /// let call = ordergate_sdk::http::Call::post("/holds");
    /// ```
    pub fn post(target: impl Into<String>) -> Self {
        Self::new("POST", target)
    }

    /// Adds a header. The upstream's `service_headers` are added by the gateway.
    ///
    /// ```
    /// let call = ordergate_sdk::http::Call::get("/stock").header("Accept", "application/json");
    /// ```
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    ///
    /// ```
    /// let call = ordergate_sdk::http::Call::post("/audit").body("ada ordered");
    /// ```
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.0.body = body.into();
        self
    }

    /// Sets a JSON body and its `Content-Type`.
    ///
    /// ```
    /// let call = ordergate_sdk::http::Call::post("/stock").json(&["A-1", "B-2"])?;
    /// # Ok::<(), ordergate_sdk::Error>(())
    /// ```
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.header("Content-Type", "application/json").body(serde_json::to_vec(value)?))
    }

    /// Sends the call to the upstream of this name, and waits for the whole answer.
    ///
    /// ```
    /// # use ordergate_sdk::{HostError, http::Call};
    /// assert!(matches!(Call::get("/").send("payroll"), Err(HostError::NotGranted(_))));
    /// ```
    pub fn send(&self, upstream: &str) -> Result<Reply, HostError> {
        imports::http::send(upstream, &self.0).map(Reply).map_err(HostError::new)
    }
}

impl Reply {
    /// The status code.
    ///
    /// ```
    /// assert_eq!(ordergate_sdk::http::Reply::new(404, "").status(), 404);
    /// ```
    pub fn status(&self) -> u16 {
        self.0.status
    }

    /// The first header of this name, in any letter case; `None` too if it isn't UTF-8.
    ///
    /// ```
    /// let reply = ordergate_sdk::http::Reply::new(200, "").with_header("ETag", "7");
    /// assert_eq!(reply.header("etag"), Some("7"));
    /// ```
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.0.headers, name)
    }

    /// The whole body.
    ///
    /// ```
    /// assert_eq!(ordergate_sdk::http::Reply::new(200, "OK").body(), b"OK");
    /// ```
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The body as JSON. The error is the plugin's failure: the client is not at fault.
    ///
    /// ```
    /// let reply = ordergate_sdk::http::Reply::new(200, "[1, 2]");
    /// assert_eq!(reply.json::<Vec<u8>>()?, [1, 2]);
    /// # Ok::<(), ordergate_sdk::Error>(())
    /// ```
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse_json(self.body()).map_err(|why| self.unexpected(&why))
    }

    /// The body as JSON, to be read by the names of its fields.
    ///
    /// ```
    /// let reply = ordergate_sdk::http::Reply::new(200, r#"{ "price": 19.99 }"#);
    /// assert_eq!(reply.fields()?.get("price")?.decimal()?.to_string(), "19.99");
    /// # Ok::<(), ordergate_sdk::Error>(())
    /// ```
    pub fn fields(&self) -> Result<crate::Field<'_>> {
        crate::Field::root(self.body(), Error::failure).map_err(|why| self.unexpected(&why))
    }

    fn unexpected(&self, why: &str) -> Error {
        Error::failure(format!("unexpected JSON in a {} reply: {why}", self.0.status))
    }
}
