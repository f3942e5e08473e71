//! Every refusal, and the response that it becomes.

mod pages;

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};

pub use pages::Pages;

/// Why the gateway answers by itself. The message is the `detail`: it says what to do next.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    BadRequest(Cow<'static, str>),
    #[error("The request has no value for {0}. Send it again with one.")]
    MissingValue(String),
    #[error(
        "Send an Idempotency-Key header: a new value for each operation, the same for its retries."
    )]
    KeyRequired,
    #[error("Send one Idempotency-Key of 1 to 255 printable ASCII characters.")]
    KeyInvalid,
    #[error(
        "The token has expired, or was not issued to this caller. Get a new one and submit again."
    )]
    TokenInvalid,
    #[error("{why} Send a valid credential.")]
    Unauthenticated { why: &'static str, scheme: &'static str },
    #[error("The caller has none of the roles that this needs. Use a credential that has one.")]
    Forbidden,
    #[error("Requests from your network address are not taken here.")]
    AddressRefused,
    #[error("Nothing is served at this address. Check the host and the path.")]
    NoRoute,
    #[error("This path takes only {0}.")]
    MethodNotAllowed(String),
    #[error("The request's body came too slowly. Send it again.")]
    RequestTimeout,
    #[error("A request with this key is still running. Send it again shortly to get its answer.")]
    InProgress,
    #[error("Another request is changing the same thing. Try again shortly.")]
    Locked,
    #[error("{0}")]
    WrongState(String),
    #[error("It has changed and is now at version {0}. Read it again, then repeat the change.")]
    StaleVersion(String),
    #[error("The body is over this route's limit of {0} bytes. Send less.")]
    BodyTooLarge(usize),
    #[error(
        "This key was used for a different request. Repeat that request exactly, or use a new key."
    )]
    KeyReused,
    #[error("Too many requests. Try again in {} s.", whole_seconds(*.0))]
    RateLimited(Duration),
    #[error("The backend could not be reached. Nothing was sent, so it is safe to try again.")]
    UpstreamUnreachable,
    #[error("The backend's answer broke off. It may have acted: check before trying again.")]
    UpstreamFailed,
    #[error("The gateway's store is unavailable. Nothing was sent; try again shortly.")]
    StoreUnavailable,
    #[error("{0} Nothing was sent; try again shortly.")]
    Overloaded(&'static str),
    #[error("A check on this request failed to run. Nothing was sent; try again later.")]
    PluginFailed,
    #[error(
        "The backend could not say what state this is in. Nothing was sent; try again shortly."
    )]
    LookupFailed,
    /// Only the gateway's own calls meet this.
    #[error("The gateway could not log in to the backend. Nothing was done.")]
    LoginFailed,
    #[error("The keys that sign tokens could not be fetched. Nothing was sent; try again shortly.")]
    AuthUnavailable,
    #[error("The backend did not answer in time. It may have acted: check before trying again.")]
    UpstreamTimeout,
    #[error(
        "The request may have reached the backend and taken effect, but no answer came. \
         Try again with the same key, never a new one."
    )]
    OutcomeUnknown,
    #[error("There is not that much left. Ask for less, or for something else.")]
    QuotaExceeded,
    #[error("This depends on something that has not happened yet. Send it again later.")]
    TooEarly,
    #[error(
        "The request was sent and the backend answered, but the answer could not be passed on. \
         Don't send it as a new request: check what became of it."
    )]
    AnswerFailed,
    #[error("{}", .0.detail)]
    Breached(Box<Breach>),
    #[error("{}", .0.detail)]
    Denied(Box<Denial>),
}

/// A rule's refusal.
#[derive(Clone, Debug)]
pub struct Breach {
    pub status: StatusCode,
    pub code: String,
    pub detail: String,
    /// What a schema has found.
    pub errors: Vec<rule::Violation>,
}

/// A plugin's refusal.
#[derive(Clone, Debug)]
pub struct Denial {
    pub status: StatusCode,
    pub code: String,
    pub detail: String,
    /// Headers and a body to send in place of a problem.
    pub own: Option<(http::HeaderMap, Bytes)>,
}

impl Problem {
    /// The codes that the gateway gives, for checking the names in `[errors]`.
    pub const CODES: &str = "bad-request missing-value idempotency-key-required \
        idempotency-key-invalid submit-token-invalid unauthenticated forbidden no-route \
        method-not-allowed request-timeout in-progress locked wrong-state stale-version \
        body-too-large idempotency-key-reused rate-limited upstream-unreachable upstream-failed \
        store-unavailable overloaded plugin-failed lookup-failed auth-unavailable \
        upstream-timeout outcome-unknown quota-exceeded too-early answer-failed";

    pub fn bad_request(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::BadRequest(detail.into())
    }

    pub fn kind(&self) -> (StatusCode, &str) {
        use StatusCode as S;
        match self {
            Self::BadRequest(_) => (S::BAD_REQUEST, "bad-request"),
            Self::MissingValue(_) => (S::BAD_REQUEST, "missing-value"),
            Self::KeyRequired => (S::BAD_REQUEST, "idempotency-key-required"),
            Self::KeyInvalid => (S::BAD_REQUEST, "idempotency-key-invalid"),
            Self::TokenInvalid => (S::BAD_REQUEST, "submit-token-invalid"),
            Self::Unauthenticated { .. } => (S::UNAUTHORIZED, "unauthenticated"),
            Self::Forbidden | Self::AddressRefused => (S::FORBIDDEN, "forbidden"),
            Self::NoRoute => (S::NOT_FOUND, "no-route"),
            Self::MethodNotAllowed(_) => (S::METHOD_NOT_ALLOWED, "method-not-allowed"),
            Self::RequestTimeout => (S::REQUEST_TIMEOUT, "request-timeout"),
            Self::InProgress => (S::CONFLICT, "in-progress"),
            Self::Locked => (S::CONFLICT, "locked"),
            Self::WrongState(_) => (S::CONFLICT, "wrong-state"),
            Self::StaleVersion(_) => (S::PRECONDITION_FAILED, "stale-version"),
            Self::BodyTooLarge(_) => (S::PAYLOAD_TOO_LARGE, "body-too-large"),
            Self::KeyReused => (S::UNPROCESSABLE_ENTITY, "idempotency-key-reused"),
            Self::RateLimited(_) => (S::TOO_MANY_REQUESTS, "rate-limited"),
            Self::UpstreamUnreachable => (S::BAD_GATEWAY, "upstream-unreachable"),
            Self::UpstreamFailed => (S::BAD_GATEWAY, "upstream-failed"),
            Self::StoreUnavailable => (S::SERVICE_UNAVAILABLE, "store-unavailable"),
            Self::Overloaded(_) => (S::SERVICE_UNAVAILABLE, "overloaded"),
            Self::PluginFailed => (S::SERVICE_UNAVAILABLE, "plugin-failed"),
            Self::LookupFailed => (S::SERVICE_UNAVAILABLE, "lookup-failed"),
            Self::LoginFailed => (S::SERVICE_UNAVAILABLE, "login-failed"),
            Self::AuthUnavailable => (S::SERVICE_UNAVAILABLE, "auth-unavailable"),
            Self::UpstreamTimeout => (S::GATEWAY_TIMEOUT, "upstream-timeout"),
            // A 5xx on purpose: clients answer a 4xx with a new key, which would be the duplicate.
            Self::OutcomeUnknown => (S::GATEWAY_TIMEOUT, "outcome-unknown"),
            Self::QuotaExceeded => (S::UNPROCESSABLE_ENTITY, "quota-exceeded"),
            Self::TooEarly => (S::SERVICE_UNAVAILABLE, "too-early"),
            Self::AnswerFailed => (S::BAD_GATEWAY, "answer-failed"),
            Self::Breached(breach) => (breach.status, &breach.code),
            Self::Denied(denial) => (denial.status, &denial.code),
        }
    }

    pub fn code(&self) -> &str {
        self.kind().1
    }

    /// The code as a metric's label. Plugins can make up any number of codes, so theirs are one.
    pub fn label(&self) -> &str {
        if matches!(self, Self::Denied(_)) { "plugin-denied" } else { self.code() }
    }

    /// The refusal as `application/problem+json` (RFC 9457), unless a plugin gave its own body.
    pub fn response(&self, request_id: &str) -> Response<Bytes> {
        let (status, code) = self.kind();
        let mut response = Response::default();
        *response.status_mut() = status;
        if let Self::Denied(denial) = self
            && let Some(own) = &denial.own
        {
            (*response.headers_mut(), *response.body_mut()) = own.clone();
            return response;
        }
        let mut body = serde_json::json!({
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "code": code,
            "detail": self.to_string(),
            "request_id": request_id,
        });
        if let Self::Breached(breach) = self
            && !breach.errors.is_empty()
        {
            let describe = |it: &rule::Violation| serde_json::json!({ "pointer": it.pointer, "detail": it.detail });
            body["errors"] = breach.errors.iter().map(describe).collect();
        }
        *response.body_mut() = format!("{body}\n").into();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        headers.extend(self.header());
        response
    }

    fn header(&self) -> Option<(HeaderName, HeaderValue)> {
        Some(match self {
            Self::Unauthenticated { scheme, .. } => (WWW_AUTHENTICATE, scheme.parse().ok()?),
            Self::MethodNotAllowed(methods) => (ALLOW, methods.parse().ok()?),
            Self::RateLimited(wait) => (RETRY_AFTER, whole_seconds(*wait).into()),
            Self::TooEarly => (RETRY_AFTER, 5.into()),
            Self::InProgress | Self::Locked | Self::StoreUnavailable | Self::Overloaded(_) => {
                (RETRY_AFTER, 1.into())
            }
            _ => return None,
        })
    }
}

/// Rounded up, so that a client that waits this long is not early.
pub fn whole_seconds(time: Duration) -> u64 {
    time.as_secs() + u64::from(time.subsec_nanos() > 0)
}
