//! The description of an HTTP call that the gateway makes by itself.

use std::collections::BTreeMap;

use http::Method;
use serde::Deserialize;
use serde_json::Value;

use super::Named;
use super::units::{FieldName, same_schema};
use crate::template::Template;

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
    Xml(&'a Template),
    Text(&'a Template),
}

impl<'a> Call<'a> {
    pub fn templates(&self) -> Vec<&'a Template> {
        let in_bodies = self.bodies.iter().flat_map(CallBody::templates);
        std::iter::once(self.path).chain(self.headers.values()).chain(in_bodies).collect()
    }
}

impl<'a> CallBody<'a> {
    /// Those of a table's settings `json`, `form`, `xml` and `body` that it has.
    pub(super) fn given(
        json: &'a Option<Document>,
        form: &'a Option<Named<Template>>,
        xml: &'a Option<Template>,
        body: &'a Option<Template>,
    ) -> Vec<Self> {
        (json.iter().map(Self::Json))
            .chain(form.iter().map(Self::Form))
            .chain(xml.iter().map(Self::Xml))
            .chain(body.iter().map(Self::Text))
            .collect()
    }

    pub(super) fn templates(&self) -> Vec<&'a Template> {
        match *self {
            Self::Json(document) => document.templates(),
            Self::Form(fields) => fields.values().collect(),
            Self::Xml(template) | Self::Text(template) => vec![template],
        }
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
