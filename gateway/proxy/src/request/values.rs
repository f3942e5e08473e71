//! Gives templates their values.

use std::borrow::Cow;
use std::fmt::Display;

use config::template::{Part, Placeholder, Template, Var, Vars};

use super::{Digest, Hasher};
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
        match self.vars().named_by(placeholder) {
            Some(var) => extract(self, placeholder, var, reading),
            None => self.source(placeholder, reading),
        }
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
        let text = self.render(template, Reading::as_bytes, |out, value| {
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

pub(super) fn put_as_it_is(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    out.extend_from_slice(value);
    Some(())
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

fn required<'a>(found: Found<'a>, placeholder: &Placeholder) -> Result<Cow<'a, [u8]>, Problem> {
    found?.ok_or_else(|| Problem::MissingValue(placeholder.name.clone()))
}

fn extract(
    values: &(impl Values + ?Sized),
    placeholder: &Placeholder,
    Var { from, matches }: &Var,
    reading: Reading,
) -> Found<'static> {
    let reading = if reading == Reading::Identity { Reading::Text } else { reading };
    let bytes = values.or_empty(from, reading)?;
    let text = String::from_utf8_lossy(&bytes);
    let captures = matches.0.captures(&text);
    let found = captures.and_then(|all| all.iter().skip(1).flatten().next().or(all.get(0)));
    let is_in_doubt =
        found.map_or(!matches.0.as_str().is_ascii(), |it| it.as_str().contains('\u{fffd}'));
    if is_in_doubt && matches!(text, Cow::Owned(_)) {
        return Err(unreadable(placeholder, "its text is in a character set that is not declared"));
    }
    Ok(found.filter(|it| !it.is_empty()).map(|it| it.as_str().as_bytes().to_vec().into()))
}
