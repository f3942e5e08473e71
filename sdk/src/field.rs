//! JSON read by names that a plugin's config gives, with numbers that stay exact.

mod outline;

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::IgnoredAny;

use self::outline::Outline;
use crate::request::parse_json;
use crate::{Decimal, Error, Result};

/// A place in a JSON body. Every error names it. In the client's request, that error is a 400
/// `bad-request`. In an upstream's reply or the backend's answer, it is the plugin's failure.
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
    document: Arc<Outline<'a>>,
    /// Which of the document's parts it is.
    at: usize,
    /// Makes an error of a message.
    blame: fn(String) -> Error,
}

impl<'a> Field<'a> {
    /// The error says why the body is no JSON.
    pub(crate) fn root(body: &'a [u8], blame: fn(String) -> Error) -> Result<Self, String> {
        parse_json::<IgnoredAny>(body)?;
        let text = str::from_utf8(body).map_err(|why| why.to_string())?;
        let document = Arc::new(Outline::of(text.trim_start_matches('\u{feff}')));
        Ok(Self { document, at: 0, blame })
    }

    /// A member. Dots go into objects. One that is given twice must have the same value both times.
    pub fn get(&self, path: &str) -> Result<Self> {
        let (document, mut at) = (&*self.document, self.at);
        for step in path.as_bytes().split(|byte| *byte == b'.') {
            let mut values = document.named(at, step);
            at = match values.next() {
                None => return Err(self.refuse_member(path, "is missing")),
                Some(first) if values.all(|it| document.text(it) == document.text(first)) => first,
                Some(_) => {
                    return Err(self.refuse_member(path, "is given twice, with different values"));
                }
            };
        }
        Ok(self.part(at))
    }

    /// The items of a list.
    pub fn items(&self) -> Result<Vec<Self>> {
        match self.document.text(self.at).starts_with('[') {
            true => Ok(self.document.inside(self.at).map(|at| self.part(at)).collect()),
            false => Err(self.refuse("must be a list")),
        }
    }

    /// A string, or a number as it was written.
    pub fn text(&self) -> Result<Cow<'a, str>> {
        let raw = self.document.text(self.at);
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

    fn part(&self, at: usize) -> Self {
        Self { at, ..self.clone() }
    }

    fn refuse(&self, why: &str) -> Error {
        self.refuse_member("", why)
    }

    fn refuse_member(&self, path: &str, why: &str) -> Error {
        let name = format!("{}.{path}", self.document.way_to(self.at));
        (self.blame)(format!("The JSON body is not as expected: {} {why}.", name.trim_matches('.')))
    }
}
