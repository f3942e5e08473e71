//! The backend's answer, and what a plugin makes of it.

use serde::Deserialize;

use crate::__private::answering::{AnswerChange, BackendAnswer};
use crate::request::{find_header, find_last, parse_json};
use crate::{Error, Field, Result};

/// The backend's whole answer, as the route's earlier plugins have left it.
///
/// ```
/// # use ordergate_sdk::{Answer, Request};
/// let answer = Answer::to(&Request::post("/orders"), 201, r#"{ "id": 7 }"#);
/// assert_eq!((answer.path(), answer.status()), ("/orders", 201));
/// assert_eq!(answer.fields()?.get("id")?.whole()?, 7);
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Answer(pub(crate) BackendAnswer);

/// What clients get in place of the backend's own status, headers or body. Up to 256 changes apply,
/// in order. The gateway still judges by the backend's own answer, and by the variables.
///
/// ```
/// let changes = ordergate_sdk::Changes::none().set_status(422).remove_header("X-Debug");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Changes(pub(crate) Vec<AnswerChange>);

impl Answer {
    /// The request's id, as in `X-Request-Id` and the logs.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The route's name in the config.
    pub fn route(&self) -> &str {
        &self.0.route
    }

    /// The request's method.
    pub fn method(&self) -> &str {
        &self.0.method
    }

    /// The request's canonical path.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// Who called. A caller that comes from a credential, such as a session's id, is a digest here.
    pub fn caller(&self) -> Option<&str> {
        self.0.caller.as_deref()
    }

    /// A variable that a plugin has set, for the request or for this answer.
    pub fn var(&self, name: &str) -> Option<&str> {
        find_last(&self.0.vars, name)
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.0.status
    }

    /// The first header of this name, in any letter case; `None` too if it isn't UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.0.headers, name)
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.headers.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }

    /// The whole body, with its `Content-Encoding` undone.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The body as JSON. The error is the plugin's failure.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse_json(self.body()).map_err(unexpected)
    }

    /// The body as JSON, to be read by the names of its fields.
    pub fn fields(&self) -> Result<Field<'_>> {
        Field::root(self.body(), Error::failure).map_err(unexpected)
    }
}

/// The reason may quote the body, which must stay out of the log.
fn unexpected(_why: String) -> Error {
    Error::failure("the answer is not the expected JSON")
}

impl Changes {
    /// The answer stays as it is.
    pub fn none() -> Self {
        Self(Vec::new())
    }

    /// From 200 to 599.
    pub fn set_status(self, status: u16) -> Self {
        self.and(AnswerChange::SetStatus(status))
    }

    /// Replaces every header of this name. Framing, `Content-Encoding` and `Ordergate-*` can't be set.
    pub fn set_header(self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.and(AnswerChange::SetHeader((name.into(), value.into())))
    }

    /// Removes every header of this name.
    pub fn remove_header(self, name: impl Into<String>) -> Self {
        self.and(AnswerChange::RemoveHeader(name.into()))
    }

    /// Replaces the body. The gateway sets its length, and removes the old body's `ETag`.
    pub fn set_body(self, body: impl Into<Vec<u8>>) -> Self {
        self.and(AnswerChange::SetBody(body.into()))
    }

    /// Sets a variable, for `{var.NAME}` in `success`, `failure`, jobs and entities.
    pub fn set_var(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.and(AnswerChange::SetVar((name.into(), value.into())))
    }

    fn and(mut self, change: AnswerChange) -> Self {
        self.0.push(change);
        self
    }
}
