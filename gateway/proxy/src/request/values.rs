//! Gives templates their values.

use std::borrow::Cow;
use std::fmt::Display;

use config::template::{Part, Placeholder, Template, Var, Vars};

use super::{Digest, Hasher, html};
use crate::escape::{put_as_it_is, put_in_header};
use crate::problem::Problem;

/// `None` if the value is missing, null or empty.
pub type Found<'a> = Result<Option<Cow<'a, [u8]>>, Problem>;

/// What a value is read for. For ASCII text the three are the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// To name something that is stored, so these bytes may never change.
    Identity,
    /// Decoded from its character set.
    Text,
    /// Decoded, and with `19.0` as `19`. It is never taken as missing from a body that wasn't read.
    Compared,
}

pub trait Values {
    /// A value that is not one of `vars`.
    fn source(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_>;

    fn vars(&self) -> &Vars {
        Vars::NONE
    }

    fn value(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        derive(self, placeholder, reading)
    }

    /// The value as a part of a key.
    fn key_part(&self, placeholder: &Placeholder) -> Found<'_> {
        self.value(placeholder, Reading::Identity)
    }

    /// Joins the template's parts, letting `put` escape each value for where it lands.
    fn render(
        &self,
        template: &Template,
        reading: impl Fn(&Placeholder) -> Reading,
        mut put: impl FnMut(&mut Vec<u8>, &[u8]) -> Option<()>,
    ) -> Result<Vec<u8>, Problem> {
        let mut out = Vec::new();
        for part in &template.parts {
            match part {
                Part::Text(text) => out.extend_from_slice(text.as_bytes()),
                Part::Value(it) => {
                    let value = required(self.value(it, reading(it)), it)?;
                    let unfit = || format!("{} can't be sent on as it is.", it.name);
                    put(&mut out, &value).ok_or_else(|| Problem::bad_request(unfit()))?;
                }
            }
        }
        Ok(out)
    }

    fn text(&self, template: &Template) -> Result<Vec<u8>, Problem> {
        self.render(template, Reading::as_text, put_as_it_is)
    }

    /// The template as a key's text, a caller or an entity's id.
    fn identity(&self, template: &Template) -> Result<Vec<u8>, Problem> {
        self.render(template, |_| Reading::Identity, put_as_it_is)
    }

    /// A template with a missing value equals "".
    fn or_empty(&self, template: &Template, reading: Reading) -> Result<Vec<u8>, Problem> {
        let (mut text, mut is_whole) = (Vec::new(), true);
        for part in &template.parts {
            match part {
                Part::Text(literal) => text.extend_from_slice(literal.as_bytes()),
                Part::Value(it) => match unless_missing(self.value(it, reading))?.flatten() {
                    Some(value) => text.extend_from_slice(&value),
                    None => is_whole = false,
                },
            }
        }
        Ok(if is_whole { text } else { Vec::new() })
    }

    /// The template as a header's value. Control characters are percent-encoded.
    fn header(&self, template: &Template) -> Result<http::HeaderValue, Problem> {
        let text = self.render(template, Reading::as_bytes, put_in_header)?;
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
}

/// Some values, and more `vars` that are made of them.
pub struct WithVars<'a, V>(pub &'a V, pub &'a Vars);

impl<V: Values> Values for WithVars<'_, V> {
    fn source(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        self.0.value(placeholder, reading)
    }

    fn vars(&self) -> &Vars {
        self.1
    }
}

impl Reading {
    /// For a place that holds text, such as JSON or XML.
    pub(super) fn as_text(_: &Placeholder) -> Self {
        Self::Text
    }

    /// For a URL, a form or a header: there a backend gets a form's value in its own bytes.
    pub(super) fn as_bytes(placeholder: &Placeholder) -> Self {
        if placeholder.source.is_field() { Self::Identity } else { Self::Text }
    }
}

/// Makes a missing value `None`, for templates that may have none.
pub fn unless_missing<T>(result: Result<T, Problem>) -> Result<Option<T>, Problem> {
    match result {
        Err(Problem::MissingValue(_)) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn unreadable(placeholder: &Placeholder, why: impl Display) -> Problem {
    Problem::bad_request(format!("{} can't be read: {why}.", placeholder.name))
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

pub(super) fn required<'a>(
    found: Found<'a>,
    placeholder: &Placeholder,
) -> Result<Cow<'a, [u8]>, Problem> {
    found?.ok_or_else(|| Problem::MissingValue(placeholder.name.clone()))
}

/// The value of a placeholder, whether it is one of `vars` or not.
pub(super) fn derive<'a>(
    values: &'a (impl Values + ?Sized),
    placeholder: &Placeholder,
    reading: Reading,
) -> Found<'a> {
    let Some(Var { from, select, attribute, matches }) = values.vars().named_by(placeholder) else {
        return values.source(placeholder, reading);
    };
    let reading = if reading == Reading::Identity { Reading::Text } else { reading };
    let bytes = values.or_empty(from, reading)?;
    let whole = String::from_utf8_lossy(&bytes);
    let is_damaged = matches!(whole, Cow::Owned(_));
    let text = match select {
        Some(selector) => html::select(&whole, &selector.0, attribute.as_deref())
            .map_err(|why| unreadable(placeholder, why))?
            .unwrap_or_default()
            .into(),
        None => whole,
    };
    let found = matches.as_ref().map_or(Some(&*text), |pattern| {
        let all = pattern.0.captures(&text)?;
        Some(all.iter().skip(1).flatten().next().or(all.get(0))?.as_str())
    });
    let seeks_other_text = matches.iter().any(|pattern| !pattern.0.as_str().is_ascii());
    if is_damaged && found.map_or(seeks_other_text, |found| found.contains('\u{fffd}')) {
        return Err(unreadable(placeholder, "its text is in a character set that is not declared"));
    }
    Ok(found.filter(|found| !found.is_empty()).map(|found| found.as_bytes().to_vec().into()))
}
