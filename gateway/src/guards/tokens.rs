//! One-time tokens. A token is the record of an idempotency key, written before its first use.

use std::time::Duration;

use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};

use super::Origin;
use super::idempotency::{KeyRecord, State};
use crate::config;
use crate::problem::{Problem, whole_seconds};
use crate::request::{Caller, Hasher, Request, Response, headers};
use crate::store::{Expect, Fate, Group, Key, Space, Store, Stored, Write};

#[derive(Clone)]
pub(crate) struct Tokens {
    pub group: Group,
    ttl: Duration,
}

impl Tokens {
    pub(crate) fn new(name: &str, config: &config::Token) -> Self {
        Self { group: Group::new(Space::Request, &format!("token {name}")), ttl: *config.ttl }
    }

    /// The answer of a route that has no upstream.
    pub(crate) async fn answer(
        &self,
        request: &Request,
        route: &str,
        store: &Store,
    ) -> Result<Response, Problem> {
        let token = self.issue(request, route, store).await?;
        let body = serde_json::json!({ "token": token, "expires_in": whole_seconds(self.ttl) });
        let mut response = Response::new(bytes::Bytes::from(format!("{body}\n")).into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response.headers_mut().insert(CACHE_CONTROL, NO_STORE);
        Ok(response)
    }

    /// Adds a token to the backend's response. A visitor with no session yet, or one who comes
    /// while the store is down, still gets the page.
    pub(crate) async fn attach(&self, request: &mut Request, route: &str, store: &Store) {
        if let Ok(token) = self.issue(request, route, store).await {
            request.reply_headers.insert(headers::TOKEN, headers::escaped(token.as_bytes()));
            request.reply_headers.insert(CACHE_CONTROL, NO_STORE);
        }
    }

    pub(super) fn key(&self, caller: Option<&Caller>, token: &[u8]) -> Key {
        let caller = caller.map_or(&[][..], |caller| &caller.id);
        self.group.key(&Hasher::default().part(self.group.0).part(caller).part(token).finish())
    }

    /// Makes the token live, for the first time or again.
    pub(super) fn issued(&self, key: Key, origin: Origin) -> Write {
        KeyRecord::new(State::Issued, origin).write(key, Fate::lasting(Some(self.ttl)))
    }

    async fn issue(
        &self,
        request: &Request,
        route: &str,
        store: &Store,
    ) -> Result<String, Problem> {
        let token = hex::encode(crate::chance::random::<[u8; 16]>());
        let key = self.key(request.identity.required()?, token.as_bytes());
        store
            .commit_if(Expect::Absent, self.issued(key, Origin::of(request, route)), Vec::new())
            .await?;
        Ok(token)
    }
}

const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");
