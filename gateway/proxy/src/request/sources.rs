//! Where each of a request's values is found.

use std::borrow::Cow;
use std::collections::BTreeSet;

use config::template::{Phase, Placeholder, Source, Vars};
use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;

use super::document::{Document, Tree};
use super::values::{Found, Reading, one};
use super::{Content, Request, Values, claim, fields, headers, path};
use crate::charset;
use crate::problem::Problem;

/// A request in which a cookie that is given several times is all its values, sorted. Browsers send
/// one for each path and domain that has set it.
pub struct AllCookies<'a>(pub &'a Request);

impl Values for Request {
    fn source(&self, only: &Placeholder, reading: Reading) -> Found<'_> {
        let headers = &self.head.headers;
        if reading == Reading::Compared && self.is_in_body(only) {
            self.content.require_readable(headers)?;
        }
        let text = |text: String| Some(Cow::from(text.into_bytes()));
        match &only.source {
            Source::Caller => one(only, self.identity.required()?.map(|c| Cow::from(&c.text))),
            Source::ClientIp => Ok(text(self.client.ip_text().into())),
            Source::Path(name) => one(only, latest(&self.params, name)),
            Source::Var(name) => one(only, latest(&self.vars, name)),
            Source::Query(name) => one(only, self.in_query(name, reading)),
            Source::Form(name) => one(only, self.in_form(name, reading)?),
            Source::Param(name) => {
                one(only, self.in_query(name, reading).chain(self.in_form(name, reading)?))
            }
            Source::Header(name) => one(
                only,
                headers::spellings(headers, name).map(|(_, value)| value.as_bytes().into()),
            ),
            Source::Cookie(name) => one(only, fields::cookies(headers, name)),
            Source::Json(path) => in_document(self.content.json(headers)?, only, path, reading),
            Source::Xml(path) => in_document(self.content.xml(headers)?, only, path, reading),
            Source::Jwt(name) => match self.identity.claims.as_ref().and_then(|c| claim(c, name)) {
                None | Some(Value::Null) => Ok(None),
                Some(Value::String(value)) => one(only, [value.as_bytes().into()]),
                Some(value) => Ok(text(value.to_string())),
            },
            Source::Fingerprint => Ok(text(hex::encode(self.fingerprint(Reading::Identity)?))),
            Source::Marker => Ok(text(hex::encode(self.marker.get_or_init(rand::random)))),
            Source::EntityId | Source::Item(_) | Source::Login(_) | Source::Response(_) => Ok(None),
        }
    }

    fn vars(&self) -> &Vars {
        self.dialect.as_ref().map_or(Vars::NONE, |dialect| &dialect.vars)
    }

    fn key_part(&self, placeholder: &Placeholder) -> Found<'_> {
        match placeholder.source {
            Source::Caller => Ok(self.identity.required()?.map(|caller| caller.id[..].into())),
            Source::ClientIp => Ok(Some(self.client.network().into_owned().into_bytes().into())),
            _ => self.value(placeholder, Reading::Identity),
        }
    }
}

impl Values for AllCookies<'_> {
    fn source(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        let Source::Cookie(name) = &placeholder.source else {
            return self.0.source(placeholder, reading);
        };
        let all = BTreeSet::from_iter(fields::cookies(&self.0.head.headers, name));
        one(placeholder, [Vec::from_iter(all).join(&b';').into()])
    }

    fn vars(&self) -> &Vars {
        self.0.vars()
    }

    fn key_part(&self, placeholder: &Placeholder) -> Found<'_> {
        match placeholder.source {
            Source::Cookie(_) | Source::Var(_) => self.value(placeholder, Reading::Identity),
            _ => self.0.key_part(placeholder),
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

    /// A body's label says nothing of the URL.
    pub(super) fn in_query(
        &self,
        name: &str,
        reading: Reading,
    ) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let charset = self.content.charset.map_or(UTF_8, |charset| charset.0);
        field(fields::pairs(self.query()), name, charset, reading)
    }

    pub(super) fn in_form(
        &self,
        name: &str,
        reading: Reading,
    ) -> Result<impl Iterator<Item = Cow<'_, [u8]>>, Problem> {
        let form = self.content.form(&self.head.headers)?;
        let charset =
            if form.is_empty() { UTF_8 } else { self.content.charset(&self.head.headers)? };
        let pairs = form.iter().map(|(name, value)| (name.into(), value.into()));
        Ok(field(pairs, name, charset, reading))
    }
}

fn field<'a>(
    pairs: impl Iterator<Item = (Cow<'a, [u8]>, Cow<'a, [u8]>)>,
    name: &str,
    charset: &'static Encoding,
    reading: Reading,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    // As browsers do, a form on a page in UTF-16 is sent in UTF-8.
    let charset = charset.output_encoding();
    let is_wanted = move |found: &[u8]| {
        fields::is_named(found, name)
            || (!found.is_ascii()
                && fields::is_named(&charset::to_text(found.into(), charset), name))
    };
    pairs.filter(move |(found, _)| is_wanted(found)).map(move |(_, value)| match reading {
        Reading::Identity => value,
        Reading::Text | Reading::Compared => charset::to_text(value, charset),
    })
}

fn in_document<'a, T: Tree>(
    document: &'a Document<T>,
    only: &Placeholder,
    path: &[String],
    reading: Reading,
) -> Found<'a> {
    if reading == Reading::Compared {
        document.labelled.require_content()?;
    }
    document.value(only, path, reading)
}

fn latest<'a>(pairs: &'a [(String, String)], name: &str) -> Option<Cow<'a, [u8]>> {
    pairs.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_bytes().into())
}
