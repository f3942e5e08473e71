//! What `?` carries out of a plugin: a refusal for the client, or a failure for the log.

use std::fmt;

use crate::{Verdict, types};

/// The result of a plugin, and of its helpers.
///
/// ```
/// use ordergate_sdk::{Request, Result};
///
/// fn quantities(request: &Request) -> Result<Vec<u32>> {
///     request.json()
/// }
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Ends a check early.
///
/// Made from a [`Verdict`], it is that verdict. Made from any other error, it is the plugin's
/// failure: the gateway logs it and does what `on_error` says.
///
/// ```
/// use ordergate_sdk::{Request, Result, Verdict};
///
/// fn check(request: &Request) -> Result<Verdict> {
///     let caller = request.caller().ok_or(Verdict::deny(401, "unauthenticated", "Sign in."))?;
///     let number: u64 = caller.parse()?; // a failure: 503 by default
///     Ok(Verdict::allow().set_header("X-Shard", (number % 4).to_string()))
/// }
/// ```
#[derive(Debug)]
pub struct Error(Ending);

#[derive(Debug)]
enum Ending {
    Verdict(Verdict),
    Failure(String),
}

impl Error {
    /// A failure that is not the client's fault. Only the log gets the message.
    ///
    /// ```
    /// let error = ordergate_sdk::Error::failure("the inventory answered 500");
    /// assert_eq!(error.to_string(), "the inventory answered 500");
    /// ```
    pub fn failure(message: impl Into<String>) -> Self {
        Self(Ending::Failure(message.into()))
    }

    /// A refusal with 400 `bad-request`.
    ///
    /// ```
    /// let error = ordergate_sdk::Error::bad_request("Send at most 50 items.");
    /// assert_eq!(error.to_string(), "Send at most 50 items.");
    /// ```
    pub fn bad_request(detail: impl Into<String>) -> Self {
        Verdict::deny(400, "bad-request", detail).into()
    }

    pub(crate) fn into_verdict(self) -> Result<Verdict, String> {
        match self.0 {
            Ending::Verdict(verdict) => Ok(verdict),
            Ending::Failure(message) => Err(message),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match &self.0 {
            Ending::Verdict(verdict) => verdict.detail().unwrap_or("allowed"),
            Ending::Failure(message) => message,
        })
    }
}

impl From<Verdict> for Error {
    fn from(verdict: Verdict) -> Self {
        Self(Ending::Verdict(verdict))
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::failure(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

/// Why a call to [`storage`](crate::storage) or [`http`](crate::http) failed.
///
/// ```
/// use ordergate_sdk::{HostError, storage};
///
/// assert!(matches!(storage::get("visits"), Err(HostError::NotGranted(_))));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostError {
    /// The plugin's table doesn't grant it. The text names the line that would.
    NotGranted(String),
    /// An argument is malformed or over its limit.
    Invalid(String),
    /// The plugin has used up its share.
    OverQuota(String),
    /// The store or the upstream gave no answer.
    Unavailable(String),
}

impl HostError {
    pub(crate) fn new(error: types::Error) -> Self {
        match error {
            types::Error::NotGranted(text) => Self::NotGranted(text),
            types::Error::Invalid(text) => Self::Invalid(text),
            types::Error::OverQuota(text) => Self::OverQuota(text),
            types::Error::Unavailable(text) => Self::Unavailable(text),
        }
    }
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotGranted(text) => write!(f, "not granted: {text}"),
            Self::Invalid(text) => write!(f, "invalid: {text}"),
            Self::OverQuota(text) => write!(f, "over quota: {text}"),
            Self::Unavailable(text) => write!(f, "unavailable: {text}"),
        }
    }
}

impl std::error::Error for HostError {}
