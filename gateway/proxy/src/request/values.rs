//! Gives templates and conditions their values.

use std::borrow::Cow;
use std::fmt::Display;

use config::template::{Condition, Part, Placeholder, Template};

use super::{Digest, Hasher};
use crate::problem::Problem;

pub type Found<'a> = Result<Option<Cow<'a, [u8]>>, Problem>;

pub trait Values {
    /// `None` if the value is missing, null or empty.
    fn value(&self, placeholder: &Placeholder) -> Found<'_>;

    /// The value for a condition, which must not take it as missing from a body that was not read.
    fn tested(&self, placeholder: &Placeholder) -> Found<'_> {
        self.value(placeholder)
    }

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

    /// Within a table "no" beats "can't tell", and among tables "yes" does.
    fn test(&self, condition: &Condition) -> Truth {
        let mut doubt = None;
        'tables: for table in &condition.any_of {
            let mut unreadable = None;
            for (template, expected) in table {
                match tested_text(self, template) {
                    Ok(text) if expected.iter().any(|expected| expected.admits(&text)) => {}
                    Ok(_) => continue 'tables,
                    Err(why) => unreadable = unreadable.or(Some(why)),
                }
            }
            let Some(why) = unreadable else { return Truth::Yes };
            doubt = doubt.or(Some(why));
        }
        doubt.map_or(Truth::No, Truth::CantTell)
    }
}

/// What a condition says.
pub enum Truth {
    Yes,
    No,
    /// A value that it needs can't be read, for this reason.
    CantTell(Problem),
}

impl Truth {
    pub fn is_yes(&self) -> bool {
        matches!(self, Self::Yes)
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// A template with a missing value equals "".
fn tested_text(values: &(impl Values + ?Sized), template: &Template) -> Result<Vec<u8>, Problem> {
    let (mut text, mut is_whole) = (Vec::new(), true);
    for part in &template.parts {
        match part {
            Part::Text(literal) => text.extend_from_slice(literal.as_bytes()),
            Part::Value(placeholder) => match unless_missing(values.tested(placeholder))?.flatten()
            {
                Some(value) => text.extend_from_slice(&value),
                None => is_whole = false,
            },
        }
    }
    Ok(if is_whole { text } else { Vec::new() })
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

fn required<'a>(found: Found<'a>, placeholder: &Placeholder) -> Result<Cow<'a, [u8]>, Problem> {
    found?.ok_or_else(|| Problem::MissingValue(placeholder.name.clone()))
}
