//! `verify`, on a route or a job: how to ask the backend whether it acted.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{FieldName, Pause, Span, Verb};
use super::{Call, CallBody, Document, Named};
use crate::template::{Condition, Phase, Placeholder, Source, Template, Vars};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    pub upstream: String,
    /// GET by default.
    pub method: Option<Verb>,
    pub path: Template,
    #[serde(default)]
    pub headers: BTreeMap<FieldName, Template>,
    pub json: Option<Document>,
    pub form: Option<Named<Template>>,
    pub xml: Option<Template>,
    pub body: Option<Template>,
    /// Values that patterns take out of the request, or out of this call's answer.
    #[serde(default)]
    pub vars: Vars,
    /// The backend did act. It needs a 2xx too, unless it names the status.
    pub found: Condition,
    /// The backend plainly did not, with the same rule. Without it, nothing is ever freed.
    pub not_found: Option<Condition>,
    /// What retries get once it is found, and what jobs and the entity read. A job needs none.
    pub answer: Option<VerifyAnswer>,
    /// How long after the end of the lease `not_found` is first believed.
    #[serde(default = "a_minute")]
    pub free_after: Pause,
    /// After this long it waits for a person.
    #[serde(default = "a_day")]
    pub give_up_after: Span,
    /// The most calls in flight from one gateway. A job's calls count against its own.
    #[serde(default = "eight")]
    pub concurrency: NonZeroU16,
}

/// Its templates read the request, and as `{response...}` the answer to the call.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyAnswer {
    /// 200 by default.
    #[serde(default = "ok")]
    pub status: u16,
    #[serde(default)]
    pub headers: BTreeMap<FieldName, Template>,
    pub json: Option<Document>,
    pub xml: Option<Template>,
    pub body: Option<Template>,
}

impl Verify {
    pub fn call(&self) -> Call<'_> {
        let method = self.method.as_ref().map_or(http::Method::GET, |method| method.0.clone());
        let bodies = CallBody::given(&self.json, &self.form, &self.xml, &self.body);
        Call { method, path: &self.path, headers: &self.headers, bodies }
    }

    /// The values that its call is made of, but for those of a login.
    pub fn sent(&self) -> Vec<&Placeholder> {
        let sent = self.call().templates().into_iter().flat_map(Template::placeholders);
        self.vars.sources(sent.filter(|value| !matches!(value.source, Source::Login(_))))
    }

    /// The values by which it tells this request's order from others.
    pub(super) fn sought(&self) -> Vec<&Placeholder> {
        [self.sent(), self.vars.sources(self.found.placeholders())].concat()
    }

    /// The values from before the call that are read once it has an answer.
    pub fn remembered(&self) -> Vec<&Placeholder> {
        let tested = self.not_found.iter().chain([&self.found]).flat_map(Condition::templates);
        let templates = tested.chain(self.answer.iter().flat_map(VerifyAnswer::templates));
        let mut values = self.vars.sources(templates.flat_map(Template::placeholders));
        values.retain(|value| value.source.phase() != Phase::Response);
        values
    }

    /// Every value that it reads from outside itself.
    pub(super) fn reads(&self) -> Vec<&Placeholder> {
        [self.sent(), self.remembered()].concat()
    }
}

impl VerifyAnswer {
    /// At most one, once the config is checked.
    pub fn bodies(&self) -> Vec<CallBody<'_>> {
        CallBody::given(&self.json, &None, &self.xml, &self.body)
    }

    fn templates(&self) -> Vec<&Template> {
        self.headers.values().chain(self.bodies().iter().flat_map(CallBody::templates)).collect()
    }
}

fn a_minute() -> Pause {
    Pause(*Span::seconds(60))
}

fn a_day() -> Span {
    Span::seconds(86_400)
}

fn eight() -> NonZeroU16 {
    const { NonZeroU16::new(8).unwrap() }
}

fn ok() -> u16 {
    200
}
