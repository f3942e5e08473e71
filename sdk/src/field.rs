//! JSON read by names that a plugin's config gives, with numbers that stay exact.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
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
    raw: &'a RawValue,
    name: String,
}

impl Request {
    /// The body as JSON, to be read by the names of its fields.
    pub fn fields(&self) -> Result<Field<'_>> {
        self.json().map(Field::root)
    }
}

impl<'a> Field<'a> {
    pub(crate) fn root(raw: &'a RawValue) -> Self {
        Self { raw, name: String::new() }
    }

    /// A member. Dots go into objects. One that is given twice must have the same value both times.
    pub fn get(&self, path: &str) -> Result<Self> {
        let dot = if self.name.is_empty() { "" } else { "." };
        let mut field = Self { raw: self.raw, name: [&self.name, dot, path].concat() };
        for step in path.split('.') {
            let found =
                serde_json::Deserializer::from_str(field.raw.get()).deserialize_map(Member(step));
            field.raw = match found {
                Ok((Some(raw), false)) => raw,
                Ok((_, true)) => return Err(field.refuse("is given twice, with different values")),
                _ => return Err(field.refuse("is missing")),
            };
        }
        Ok(field)
    }

    /// The items of a list.
    pub fn items(&self) -> Result<Vec<Self>> {
        let all: Vec<&RawValue> =
            serde_json::from_str(self.raw.get()).map_err(|_| self.refuse("must be a list"))?;
        let item = |(place, raw)| Self { raw, name: format!("{}[{place}]", self.name) };
        Ok(all.into_iter().enumerate().map(item).collect())
    }

    /// A string, or a number as it was written.
    pub fn text(&self) -> Result<Cow<'a, str>> {
        let raw = self.raw.get();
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
        Error::bad_request(format!("The JSON body is not as expected: {} {why}.", self.name))
    }
}

/// Finds the member of this name, and whether another of that name differs from it.
struct Member<'n>(&'n str);

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Member<'_> {
    type Value = (Option<&'a RawValue>, bool);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut found, mut differs) = (None, false);
        while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
            if name == self.0 {
                differs |= found.replace(value).is_some_and(|earlier| earlier.get() != value.get());
            }
        }
        Ok((found, differs))
    }
}
