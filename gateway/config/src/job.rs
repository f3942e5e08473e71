//! `[jobs.NAME]`, and the description of an HTTP call that jobs share with lookups.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};

use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::units::{FieldName, Lifetime, Pause, Span, Verb, same_schema};
use super::{Named, OnUnknown};
use crate::template::{Condition, Template};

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
            concurrency: const { NonZeroU16::new(32).unwrap() },
            keep: Span::seconds(86_400),
        }
    }
}

impl Job {
    pub fn call(&self) -> Call<'_> {
        let bodies = (&self.json, &self.form, &self.body);
        Call::new(self.method.0.clone(), &self.path, &self.headers, bodies)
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

/// An HTTP call whose parts are templates.
pub struct Call<'a> {
    pub method: Method,
    pub path: &'a Template,
    pub headers: &'a BTreeMap<FieldName, Template>,
    /// At most one, once the config is checked.
    pub bodies: Vec<CallBody<'a>>,
}

pub enum CallBody<'a> {
    Json(&'a Document),
    Form(&'a Named<Template>),
    Text(&'a Template),
}

impl<'a> Call<'a> {
    pub(super) fn new(
        method: Method,
        path: &'a Template,
        headers: &'a BTreeMap<FieldName, Template>,
        (json, form, text): (
            &'a Option<Document>,
            &'a Option<Named<Template>>,
            &'a Option<Template>,
        ),
    ) -> Self {
        let bodies = (json.iter().map(CallBody::Json))
            .chain(form.iter().map(CallBody::Form))
            .chain(text.iter().map(CallBody::Text));
        Self { method, path, headers, bodies: bodies.collect() }
    }

    pub fn templates(&self) -> Vec<&'a Template> {
        let in_bodies = self.bodies.iter().flat_map(|body| match *body {
            CallBody::Json(document) => document.templates(),
            CallBody::Form(fields) => fields.values().collect(),
            CallBody::Text(template) => vec![template],
        });
        std::iter::once(self.path).chain(self.headers.values()).chain(in_bodies).collect()
    }
}

/// JSON whose strings are templates.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub enum Document {
    Text(Template),
    Array(Vec<Document>),
    Object(Vec<(String, Document)>),
    Literal(Value),
}

same_schema!(Document, Value);

impl Document {
    fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Text(template) => vec![template],
            Self::Array(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Object(members) => members.iter().flat_map(|(_, v)| v.templates()).collect(),
            Self::Literal(_) => Vec::new(),
        }
    }
}

impl TryFrom<Value> for Document {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) => Self::Text(text.parse()?),
            Value::Array(items) => {
                Self::Array(items.into_iter().map(Self::try_from).collect::<Result<_, _>>()?)
            }
            Value::Object(members) => {
                let parse = |(name, value)| Ok((name, Self::try_from(value)?));
                Self::Object(members.into_iter().map(parse).collect::<Result<_, String>>()?)
            }
            literal => Self::Literal(literal),
        })
    }
}
