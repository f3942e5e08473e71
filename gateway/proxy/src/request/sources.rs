//! Where each of a request's values is found.

use std::borrow::Cow;

use config::template::{Phase, Placeholder, Source};
use serde_json::Value;

use super::values::{Found, one};
use super::{Content, Request, Values, claim, fields, path};
use crate::problem::Problem;

impl Values for Request {
    fn value(&self, placeholder: &Placeholder) -> Found<'_> {
        let headers = &self.head.headers;
        let form = |name: &str| {
            let fields = self.content.form(headers)?.iter();
            let found = fields.filter(|(found, _)| fields::is_named(found, name));
            Ok::<Vec<_>, Problem>(found.map(|(_, value)| Cow::from(value)).collect())
        };
        let text = |text: String| Some(Cow::from(text.into_bytes()));
        let only = placeholder;
        match &placeholder.source {
            Source::Caller => one(only, self.identity.required()?.map(|c| Cow::from(&c.text))),
            Source::ClientIp => Ok(text(self.client.ip.to_string())),
            Source::Path(name) => one(only, latest(&self.params, name)),
            Source::Var(name) => one(only, latest(&self.vars, name)),
            Source::Query(name) => one(only, fields::named(self.query(), name)),
            Source::Form(name) => one(only, form(name)?),
            Source::Param(name) => one(only, fields::named(self.query(), name).chain(form(name)?)),
            Source::Header(name) => one(
                only,
                super::headers::spellings(headers, name).map(|(_, value)| value.as_bytes().into()),
            ),
            Source::Cookie(name) => one(only, fields::cookies(headers, name)),
            Source::Json(path) => one(only, self.content.json()?.values(path)),
            Source::Jwt(name) => match self.identity.claims.as_ref().and_then(|c| claim(c, name)) {
                None | Some(Value::Null) => Ok(None),
                Some(Value::String(value)) => one(only, [value.as_bytes().into()]),
                Some(value) => Ok(text(value.to_string())),
            },
            Source::Fingerprint => Ok(text(hex::encode(self.fingerprint()?))),
            Source::EntityId | Source::Response(_) => Ok(None),
        }
    }

    fn tested(&self, placeholder: &Placeholder) -> Found<'_> {
        if self.is_in_body(placeholder) {
            self.content.require_readable(&self.head.headers)?;
        }
        if matches!(placeholder.source, Source::Json(_)) && self.content.json()?.is_empty() {
            return Err(Problem::bad_request("The body is empty. Send JSON."));
        }
        self.value(placeholder)
    }

    fn key_part(&self, placeholder: &Placeholder) -> Found<'_> {
        match placeholder.source {
            Source::Caller => Ok(self.identity.required()?.map(|caller| caller.id[..].into())),
            Source::ClientIp => Ok(Some(self.client.network().to_string().into_bytes().into())),
            _ => self.value(placeholder),
        }
    }
}

impl Request {
    /// Whether the body must be read to tell the value.
    pub fn is_in_body(&self, placeholder: &Placeholder) -> bool {
        match placeholder.source {
            Source::Form(_) | Source::Param(_) => Content::is_form(&self.head.headers),
            ref source => source.phase() == Phase::Body,
        }
    }

    /// Sets the path's parameters, from parts of the canonical path.
    pub fn set_params(&mut self, params: Vec<(String, String)>) {
        self.params = params;
        for (_, value) in self.params.iter_mut().filter(|(_, v)| v.contains(path::ENCODED_SLASH)) {
            *value = path::decoded(value);
        }
    }
}

fn latest<'a>(pairs: &'a [(String, String)], name: &str) -> Option<Cow<'a, [u8]>> {
    pairs.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_bytes().into())
}
