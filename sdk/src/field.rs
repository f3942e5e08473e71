//! JSON read by names that a plugin's config gives, with numbers that stay exact.

mod scan;

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::{Decimal, Error, Request, Result};

/// A place in a JSON body. Every error is a 400 `bad-request` that names it.
///
/// ```
/// # use ordergate_sdk::{Decimal, Request};
/// let request = Request::post("/").with_body(r#"{ "order": { "lines": [{ "n": "2", "p": 19.99 }] } }"#);
/// let lines = request.fields()?.get("order.lines")?.items()?;
/// let total = lines[0].get("n")?.decimal()? * lines[0].get("p")?.decimal()?;
/// assert_eq!(total, Decimal::new(3998, 2));
/// # Ok::<(), ordergate_sdk::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Field<'a> {
    /// All of it, from which an error works out the field's name.
    document: &'a str,
    raw: &'a str,
}

impl Request {
    /// The body as JSON, to be read by the names of its fields.
    pub fn fields(&self) -> Result<Field<'_>> {
        self.json().map(Field::root)
    }
}

impl<'a> Field<'a> {
    pub(crate) fn root(document: &'a RawValue) -> Self {
        Self { document: document.get(), raw: document.get() }
    }

    /// A member. Dots go into objects. One that is given twice must have the same value both times.
    pub fn get(&self, path: &str) -> Result<Self> {
        let mut raw = self.raw;
        for step in path.split('.') {
            let mut values = scan::members(raw).filter(|(name, _)| scan::spells(name, step));
            raw = match values.next() {
                None => return Err(self.refuse_member(path, "is missing")),
                Some((_, first)) if values.all(|(_, other)| other == first) => first,
                Some(_) => {
                    return Err(self.refuse_member(path, "is given twice, with different values"));
                }
            };
        }
        Ok(Self { raw, ..*self })
    }

    /// The items of a list.
    pub fn items(&self) -> Result<Vec<Self>> {
        match self.raw.starts_with('[') {
            true => Ok(scan::parts(self.raw).map(|raw| Self { raw, ..*self }).collect()),
            false => Err(self.refuse("must be a list")),
        }
    }

    /// A string, or a number as it was written.
    pub fn text(&self) -> Result<Cow<'a, str>> {
        let raw = self.raw;
        match raw.as_bytes() {
            [b'-' | b'0'..=b'9', ..] => Ok(raw.into()),
            [b'"', .., b'"'] if !raw.contains('\\') => Ok(raw[1..raw.len() - 1].into()),
            _ => serde_json::from_str(raw).map(Cow::Owned).map_err(|_| self.refuse("must be text")),
        }
    }

    /// A number that is not negative, or its text, with no rounding: `2`, `"2"`, `19.0` or `"19.99"`.
    pub fn decimal(&self) -> Result<Decimal> {
        let parse = |text: Cow<str>| match text.parse::<u64>() {
            Ok(whole) => Some(whole.into()),
            // Backends differ on exponents and separators.
            Err(_) if text.bytes().any(|byte| !byte.is_ascii_digit() && byte != b'.') => None,
            Err(_) => Decimal::from_str_exact(&text).ok(),
        };
        self.text()
            .ok()
            .and_then(parse)
            .ok_or_else(|| self.refuse("must be a plain number, zero or more"))
    }

    /// The same, if it is a whole number.
    pub fn whole(&self) -> Result<u64> {
        let whole =
            Some(self.decimal()?).filter(Decimal::is_integer).and_then(|it| it.try_into().ok());
        whole.ok_or_else(|| self.refuse("must be a whole number"))
    }

    fn refuse(&self, why: &str) -> Error {
        self.refuse_member("", why)
    }

    fn refuse_member(&self, path: &str, why: &str) -> Error {
        let name = format!("{}.{path}", scan::way_to(self.raw, self.document));
        Error::bad_request(format!(
            "The JSON body is not as expected: {} {why}.",
            name.trim_matches('.')
        ))
    }
}
