//! Sending requests, and whole responses that are easy to assert on.

use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{ClientBuilder, RequestBuilder};
use serde_json::Value;

use crate::wait::LONGEST_WAIT;

/// A client that follows no redirect, never retries, and trusts no authority until given one.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .tls_certs_only([])
        .timeout(LONGEST_WAIT)
}

pub trait RequestExt {
    /// Sets `Idempotency-Key`.
    fn key(self, key: &str) -> Self;
    /// Sets a body that is already form-encoded.
    fn form_body(self, body: impl Into<reqwest::Body>) -> Self;
    /// Sets a body that claims to be JSON, byte for byte.
    fn json_body(self, body: impl Into<reqwest::Body>) -> Self;
    fn try_answer(self) -> impl Future<Output = reqwest::Result<Answer>> + Send + 'static;
    /// Sends the request and reads the whole response. Can be given to `tokio::spawn`.
    fn answer(self) -> impl Future<Output = Answer> + Send + 'static;
}

impl RequestExt for RequestBuilder {
    fn key(self, key: &str) -> Self {
        self.header("idempotency-key", key)
    }

    fn form_body(self, body: impl Into<reqwest::Body>) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").body(body)
    }

    fn json_body(self, body: impl Into<reqwest::Body>) -> Self {
        self.header("content-type", "application/json").body(body)
    }

    async fn try_answer(self) -> reqwest::Result<Answer> {
        let response = self.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Answer { status, headers, body: response.bytes().await? })
    }

    async fn answer(self) -> Answer {
        self.try_answer().await.expect("a whole response")
    }
}

/// Sends the requests concurrently. The answers are in the same order.
pub async fn all_at_once(requests: impl IntoIterator<Item = RequestBuilder>) -> Vec<Answer> {
    futures_util::future::join_all(requests.into_iter().map(RequestExt::answer)).await
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The problem's `code`; empty if the response has none.
    pub fn code(&self) -> String {
        let problem: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        problem["code"].as_str().unwrap_or_default().into()
    }

    pub fn replayed(&self) -> bool {
        self.header("idempotent-replayed") == Some("true")
    }

    /// Fails the test unless the status is this one.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    /// Fails the test unless this is that refusal, as a problem document.
    #[track_caller]
    pub fn expect_problem(self, status: u16, code: &str) -> Self {
        assert_eq!((self.status, &*self.code()), (status, code), "{self:?}");
        assert_eq!(self.header("content-type"), Some("application/problem+json"), "{self:?}");
        self
    }

    /// Fails the test unless this replays `first`.
    #[track_caller]
    pub fn expect_replay_of(self, first: &Self) -> Self {
        assert!(self.replayed(), "not a replay: {self:?}");
        assert_eq!((self.status, &self.body), (first.status, &first.body));
        self
    }
}
