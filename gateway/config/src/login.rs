//! `[upstreams.NAME.login]`: how the gateway gets a session for its own calls.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{FieldName, List, Verb};
use super::{Call, CallBody, Document, Named};
use crate::template::{Condition, Template, Vars};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// Calls that are made in order. Cookies carry over from each to the next.
    pub steps: List<LoginStep>,
    /// Added to every call that uses the session.
    #[serde(default)]
    pub headers: BTreeMap<FieldName, Template>,
    /// The answer says that the session is over; 401 by default.
    pub expired: Option<Condition>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginStep {
    /// Another upstream to call, such as an OAuth issuer. It gets and sets no cookies.
    pub upstream: Option<String>,
    /// GET by default.
    pub method: Option<Verb>,
    pub path: Template,
    #[serde(default)]
    pub headers: BTreeMap<FieldName, Template>,
    pub json: Option<Document>,
    pub form: Option<Named<Template>>,
    pub xml: Option<Template>,
    pub body: Option<Template>,
    /// Values from its answer. From then on each is `{login.NAME}`.
    #[serde(default)]
    pub vars: Vars,
    /// Any 2xx by default.
    pub success: Option<Condition>,
}

impl Login {
    /// The upstreams other than `own` that its steps call.
    pub fn others<'a>(&'a self, own: &'a str) -> impl Iterator<Item = &'a String> {
        self.steps.iter().flat_map(|step| &step.upstream).filter(move |name| *name != own)
    }
}

impl LoginStep {
    pub fn call(&self) -> Call<'_> {
        let method = self.method.as_ref().map_or(http::Method::GET, |method| method.0.clone());
        let bodies = CallBody::given(&self.json, &self.form, &self.xml, &self.body);
        Call { method, path: &self.path, headers: &self.headers, bodies }
    }
}
