//! Limits, tokens, and a route's `idempotency` and `lock`.

use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::units::{FieldName, Lifetime, List, Pause, Rate, Span};
use crate::template::{Condition, Placeholder, Source, Template};

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Enforce,
    /// Count and log what would be refused, and forward it.
    Shadow,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnUnknown {
    /// Wait for an operator.
    Hold,
    /// Send again: the backend deduplicates by itself.
    Resend,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub rate: Rate,
    /// How many requests may come at once; the rate's count by default.
    pub burst: Option<NonZeroU32>,
    /// Whose budget a request uses; `{client.ip}` by default, and "" for one budget in all.
    #[serde(default = "client_ip")]
    pub key: Template,
    #[serde(default)]
    pub mode: Mode,
}

fn client_ip() -> Template {
    Placeholder::new("client.ip", Source::ClientIp).into()
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Token {
    /// How long an issued token may wait to be used.
    pub ttl: Span,
}

impl Default for Token {
    fn default() -> Self {
        Self { ttl: Span::seconds(900) }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Idempotency {
    /// Where the key is; the `Idempotency-Key` header by default.
    pub key: Option<Template>,
    /// The key must be a live token of this name.
    pub token: Option<String>,
    /// Refuse requests that have no key.
    pub required: bool,
    /// Each caller has keys of their own.
    pub per_caller: bool,
    /// Headers whose values each have keys of their own, such as a tenant's.
    pub vary: List<FieldName>,
    /// The name that keys are stored under; the route's by default.
    pub scope: Option<String>,
    /// How long an answer is replayed.
    pub ttl: Lifetime,
    /// How long a duplicate waits for the first request's answer.
    pub wait: Pause,
    /// The values that make two requests the same, in place of query and body.
    pub fingerprint: Option<List<Template>>,
    /// Answers that free the key: a condition, or "failure". By default 401, 403 and 429.
    #[schemars(with = "serde_json::Value")]
    pub release_on: ReleaseOn,
    /// Store and replay `Set-Cookie` too: `true`, or for a time such as "1m".
    pub replay_cookies: ReplayCookies,
    pub on_unknown: OnUnknown,
    pub mode: Mode,
}

impl Default for Idempotency {
    fn default() -> Self {
        Self {
            key: None,
            token: None,
            required: true,
            per_caller: true,
            vary: List::default(),
            scope: None,
            ttl: Lifetime(Some(*Span::seconds(86_400))),
            wait: Pause::default(),
            fingerprint: None,
            release_on: ReleaseOn::NotAdmitted,
            replay_cookies: ReplayCookies::Whether(false),
            on_unknown: OnUnknown::Hold,
            mode: Mode::Enforce,
        }
    }
}

impl Idempotency {
    /// The headers of `vary` in one order, however they were written.
    pub fn varying(&self) -> BTreeSet<&FieldName> {
        self.vary.iter().collect()
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a time such as \"1m\"")]
pub enum ReplayCookies {
    Whether(bool),
    For(Span),
}

#[derive(Clone)]
pub enum ReleaseOn {
    /// 401, 403 and 429: the backend turned the request away at its door.
    NotAdmitted,
    /// Every failure, and no unclear answer.
    Failure,
    When(Condition),
}

impl<'de> Deserialize<'de> for ReleaseOn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ReleaseOnVisitor)
    }
}

struct ReleaseOnVisitor;

impl<'de> Visitor<'de> for ReleaseOnVisitor {
    type Value = ReleaseOn;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#""failure", or a condition such as { "{response.status}" = ["400", "422"] }"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ReleaseOn, E> {
        match text {
            "failure" => Ok(ReleaseOn::Failure),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ReleaseOn, A::Error> {
        Condition::deserialize(MapAccessDeserializer::new(map)).map(ReleaseOn::When)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<ReleaseOn, A::Error> {
        Condition::deserialize(SeqAccessDeserializer::new(seq)).map(ReleaseOn::When)
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    /// One key or several. Locks are shared by all routes and gateways.
    pub key: List<Template>,
    /// How long to wait for a lock that is taken.
    #[serde(default)]
    pub wait: Pause,
}
