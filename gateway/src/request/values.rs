//! Gives templates and conditions their values.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answer, Digest, Hasher, Request, claim, fields, path};
use crate::problem::Problem;
use crate::template::{Condition, Part, Placeholder, Source, Template};

pub(super) type Found<'a> = Result<Option<Cow<'a, [u8]>>, Problem>;

pub(crate) trait Values {
    /// `None` if the value is missing, null or empty.
    fn value(&self, placeholder: &Placeholder) -> Found<'_>;

    /// The value as a part of a key.
    fn key_part(&self, placeholder: &Placeholder) -> Found<'_> {
        self.value(placeholder)
    }

    /// Joins the template's parts, letting `put` escape each value for where it lands.
    fn render(
        &self,
        template: &Template,
        mut put: impl FnMut(&mut Vec<u8>, &[u8]) -> Option<()>,
    ) -> Result<Vec<u8>, Problem> {
        let mut out = Vec::new();
        for part in &template.parts {
            match part {
                Part::Text(text) => out.extend_from_slice(text.as_bytes()),
                Part::Value(placeholder) => {
                    put(&mut out, &required(self.value(placeholder), placeholder)?).ok_or_else(
                        || {
                            Problem::bad_request(format!(
                                "{} can't be sent on as it is.",
                                placeholder.name
                            ))
                        },
                    )?;
                }
            }
        }
        Ok(out)
    }

    fn text(&self, template: &Template) -> Result<Vec<u8>, Problem> {
        self.render(template, |out, value| {
            out.extend_from_slice(value);
            Some(())
        })
    }

    /// The template as a header's value. Control characters are percent-encoded.
    fn header(&self, template: &Template) -> Result<http::HeaderValue, Problem> {
        let text = self.render(template, |out, value| {
            for byte in value {
                match byte.is_ascii_control() {
                    true => out.extend(percent_encoding::percent_encode_byte(*byte).bytes()),
                    false => out.push(*byte),
                }
            }
            Some(())
        })?;
        text.try_into().map_err(|_| Problem::bad_request("A configured header has a line break."))
    }

    /// Adds the template's parts to `hasher`, and finishes it.
    fn key(&self, template: &Template, hasher: &mut Hasher) -> Result<Digest, Problem> {
        for part in &template.parts {
            match part {
                Part::Text(text) => hasher.part(text),
                Part::Value(value) => hasher.part(required(self.key_part(value), value)?),
            };
        }
        Ok(hasher.finish())
    }

    /// In a condition, a missing value equals "".
    fn holds(&self, condition: &Condition) -> Result<bool, Problem> {
        'tables: for table in &condition.any_of {
            for (template, expected) in table {
                let text = unless_missing(self.text(template))?.unwrap_or_default();
                if !expected.iter().any(|expected| expected.admits(&text)) {
                    continue 'tables;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }
}

/// Makes a missing value `None`, for templates that may have none.
pub(crate) fn unless_missing<T>(result: Result<T, Problem>) -> Result<Option<T>, Problem> {
    match result {
        Err(Problem::MissingValue(_)) => Ok(None),
        result => result.map(Some),
    }
}

impl<V: Values> Values for &V {
    fn value(&self, placeholder: &Placeholder) -> Found<'_> {
        V::value(self, placeholder)
    }

    fn key_part(&self, placeholder: &Placeholder) -> Found<'_> {
        V::key_part(self, placeholder)
    }
}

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

    fn key_part(&self, placeholder: &Placeholder) -> Found<'_> {
        match placeholder.source {
            Source::Caller => Ok(self.identity.required()?.map(|caller| caller.id[..].into())),
            Source::ClientIp => Ok(Some(self.client.network().to_string().into_bytes().into())),
            _ => self.value(placeholder),
        }
    }
}

impl Request {
    /// Sets the path's parameters, from parts of the canonical path.
    pub(crate) fn set_params(&mut self, params: Vec<(String, String)>) {
        self.params = params;
        for (_, value) in self.params.iter_mut().filter(|(_, v)| v.contains(path::ENCODED_SLASH)) {
            *value = path::decoded(value);
        }
    }
}

/// The request's values that are needed once there is an answer, by their placeholders' names.
/// A claim stores them, so that an operator's answer can be settled like the backend's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot(Vec<(String, Bytes)>);

impl Snapshot {
    /// Adds those of `wanted` that the request has now and the snapshot has not.
    pub(crate) fn capture<'a>(
        &mut self,
        request: &Request,
        wanted: impl IntoIterator<Item = &'a Placeholder>,
    ) -> Result<(), Problem> {
        for placeholder in wanted {
            let value = match placeholder.source {
                Source::Caller => request.identity.known().map(|c| c.storable()),
                _ => request.value(placeholder)?.map(Cow::into_owned),
            };
            if let (Some(value), Ok(None)) = (value, self.value(placeholder)) {
                self.0.push((placeholder.name.clone(), value.into()));
            }
        }
        Ok(())
    }

    /// The values of a lookup.
    pub(crate) fn of_entity(id: Bytes) -> Self {
        Self(vec![("{id}".into(), id)])
    }
}

impl Values for Snapshot {
    fn value(&self, placeholder: &Placeholder) -> Found<'_> {
        let found = self.0.iter().find(|(name, _)| *name == placeholder.name);
        Ok(found.map(|(_, value)| value[..].into()))
    }
}

/// An answer, with the values of the request that it answers.
pub(crate) struct Within<'a>(pub &'a Snapshot, pub &'a Answer);

impl Values for Within<'_> {
    fn value(&self, placeholder: &Placeholder) -> Found<'_> {
        match placeholder.source {
            Source::Response(_) => self.1.value(placeholder),
            _ => self.0.value(placeholder),
        }
    }
}

/// The one value among `values`. If they differ, the backend might pick another than a guard did.
pub(super) fn one<'a>(
    placeholder: &Placeholder,
    values: impl IntoIterator<Item = Cow<'a, [u8]>>,
) -> Found<'a> {
    let mut values = values.into_iter();
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        let name = &placeholder.name;
        return Err(Problem::bad_request(format!("{name} is given twice, with different values.")));
    }
    Ok(first.filter(|value| !value.is_empty()))
}

fn required<'a>(found: Found<'a>, placeholder: &Placeholder) -> Result<Cow<'a, [u8]>, Problem> {
    found?.ok_or_else(|| Problem::MissingValue(placeholder.name.clone()))
}

fn latest<'a>(pairs: &'a [(String, String)], name: &str) -> Option<Cow<'a, [u8]>> {
    pairs.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_bytes().into())
}
