//! `[jobs.NAME]`: a call that a route's success schedules.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};

use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{FieldName, Lifetime, Pause, Span, Verb};
use super::{Call, CallBody, Document, Named, OnUnknown, Verify};
use crate::template::{Condition, Placeholder, Source, Template};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    pub upstream: String,
    pub method: Verb,
    /// The path and query.
    pub path: Template,
    pub headers: BTreeMap<FieldName, Template>,
    /// A JSON body, whose strings are templates.
    pub json: Option<Document>,
    /// A form body.
    pub form: Option<Named<Template>>,
    /// An XML body; values are escaped for it.
    pub xml: Option<Template>,
    /// Any other body; values are escaped as its `Content-Type` asks.
    pub body: Option<Template>,
    /// The delay after the route's success.
    pub after: Pause,
    /// Schedule the job only if this holds.
    pub when: Option<Condition>,
    /// Jobs with one key run once in all.
    pub key: Option<Template>,
    /// How long a key stays used.
    pub key_ttl: Lifetime,
    /// The action that the call performs.
    pub entity: Option<JobEntity>,
    /// The call was delivered; any 2xx by default.
    pub success: Option<Condition>,
    /// Tries before the job is listed as dead: a number, or "forever".
    pub attempts: Attempts,
    /// The pause after the first failure; it doubles with each.
    pub backoff: Span,
    pub max_backoff: Span,
    pub on_unknown: OnUnknown,
    /// With `on_unknown = "hold"`: how to ask whether an attempt took effect.
    pub verify: Option<Verify>,
    /// The most calls in flight from one gateway.
    pub concurrency: NonZeroU16,
    /// How long delivered, skipped and cancelled jobs stay listed.
    pub keep: Span,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            upstream: String::new(),
            method: Verb(Method::POST),
            path: Template::default(),
            headers: BTreeMap::new(),
            json: None,
            form: None,
            xml: None,
            body: None,
            after: Pause::default(),
            when: None,
            key: None,
            key_ttl: Lifetime(None),
            entity: None,
            success: None,
            attempts: Attempts::AtMost(const { NonZeroU32::new(25).unwrap() }),
            backoff: Span::seconds(1),
            max_backoff: Span::seconds(600),
            on_unknown: OnUnknown::Resend,
            verify: None,
            concurrency: const { NonZeroU16::new(32).unwrap() },
            keep: Span::seconds(86_400),
        }
    }
}

impl Job {
    /// The values that scheduling it reads. Those of a login are filled in at each attempt.
    pub(super) fn reads(&self) -> Vec<&Placeholder> {
        let others = self.key.iter().chain(self.entity.as_ref().map(|entity| &entity.id));
        let sent = self.call().templates().into_iter().flat_map(Template::placeholders);
        (sent.filter(|value| !matches!(value.source, Source::Login(_))))
            .chain(others.flat_map(Template::placeholders))
            .chain(self.when.iter().flat_map(Condition::placeholders))
            .chain(self.verify.iter().flat_map(Verify::reads))
            .collect()
    }

    pub fn call(&self) -> Call<'_> {
        let bodies = CallBody::given(&self.json, &self.form, &self.xml, &self.body);
        Call { method: self.method.0.clone(), path: &self.path, headers: &self.headers, bodies }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobEntity {
    pub machine: String,
    pub id: Template,
    pub action: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number above zero, or \"forever\"")]
pub enum Attempts {
    AtMost(NonZeroU32),
    Unbounded(Forever),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Forever {
    Forever,
}

impl Attempts {
    pub fn used_up(&self, made: u32) -> bool {
        matches!(self, Self::AtMost(most) if made >= most.get())
    }
}
