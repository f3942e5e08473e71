//! One-time tokens. A token is the record of an idempotency key, written before its first use.

use std::time::Duration;

use async_trait::async_trait;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use proxy::problem::whole_seconds;
use proxy::request::{Caller, Hasher, Response, headers};
use store::{Expect, Group, Key, Space};

use crate::origin::Origin;
use crate::requests::RequestRecord;
use crate::stage::{Passage, Stage, Stop};

const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

#[derive(Clone)]
pub(crate) struct Tokens {
    pub group: Group,
    pub ttl: Duration,
}

pub(crate) enum Issue {
    /// On a route that has no upstream.
    AsAnswer(Tokens),
    /// On the backend's response.
    AsHeader(Tokens),
}

#[async_trait]
impl Stage for Issue {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        match self {
            Self::AsAnswer(tokens) => {
                Err(Stop::answer(Ok(tokens.answer(&tokens.issue(passage).await?))))
            }
            // A visitor with no session yet, or one who comes while the store is down, still gets
            // the page.
            Self::AsHeader(tokens) => {
                if let Ok(token) = tokens.issue(passage).await {
                    let reply = &mut passage.request.reply_headers;
                    reply.insert(headers::TOKEN, headers::escaped(token.as_bytes()));
                    reply.insert(CACHE_CONTROL, NO_STORE);
                }
                Ok(())
            }
        }
    }
}

impl Tokens {
    pub(crate) fn new(name: &str, config: &config::Token) -> Self {
        Self { group: Group::new(Space::Request, &format!("token {name}")), ttl: *config.ttl }
    }

    /// A form's token is stored under its text alone, and its record names its caller. So a spent one
    /// is still found after the order has changed the session.
    pub(super) fn for_form() -> String {
        format!("f{}", hex::encode(crate::chance::random::<[u8; 16]>()))
    }

    pub(super) fn is_from_form(token: &[u8]) -> bool {
        token.len() == 33 && token[0] == b'f'
    }

    pub(super) fn key(&self, caller: Option<&Caller>, token: &[u8]) -> Key {
        let caller = caller.map_or(&[][..], |caller| &caller.id);
        self.group.key(&Hasher::default().part(self.group.0).part(caller).part(token).finish())
    }

    async fn issue(&self, passage: &Passage<'_>) -> Result<String, Stop> {
        let token = hex::encode(crate::chance::random::<[u8; 16]>());
        let key = self.key(passage.request.identity.required()?, token.as_bytes());
        let write =
            RequestRecord::token(key, Origin::of(passage.request, passage.route), None, self.ttl);
        passage.store.commit_if(Expect::Absent, write, Vec::new()).await?;
        Ok(token)
    }

    fn answer(&self, token: &str) -> Response {
        let body = serde_json::json!({ "token": token, "expires_in": whole_seconds(self.ttl) });
        let mut response = Response::new(bytes::Bytes::from(format!("{body}\n")).into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response.headers_mut().insert(CACHE_CONTROL, NO_STORE);
        response
    }
}
