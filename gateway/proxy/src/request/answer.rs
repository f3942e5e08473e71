//! A backend's answer, and the `{response...}` values in it.

use std::borrow::Cow;
use std::sync::OnceLock;

use bytes::Bytes;
use config::template::{Condition, Placeholder, ResponseSource, Source};
use http::header::LOCATION;

use super::content::is_compressed;
use super::json::Json;
use super::values::{Found, one, unreadable};
use super::{Response, Snapshot, Truth, Values, fields};

pub struct Answer {
    /// Its body is whole, unless it was too large to keep.
    pub response: Response,
    json: OnceLock<Result<Json, String>>,
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        Self { response, json: OnceLock::new() }
    }
}

impl Answer {
    pub fn status(&self) -> http::StatusCode {
        self.response.status()
    }

    pub fn body(&self) -> Option<&Bytes> {
        self.response.body().whole()
    }

    /// What `success` says of it; by default, whether it is a 2xx.
    pub fn meets(&self, success: Option<&Condition>, values: &impl Values) -> Truth {
        success.map_or_else(|| self.status().is_success().into(), |success| values.test(success))
    }

    fn readable_body(&self) -> Result<&[u8], &'static str> {
        if is_compressed(self.response.headers()) {
            return Err("the answer is compressed");
        }
        self.body().map(|body| &body[..]).ok_or("the answer is over `max_body`")
    }

    fn json(&self) -> Result<&Json, &str> {
        // A message in GBK may stand beside the code that is wanted.
        let body = self.readable_body()?;
        let parse = || match Json::parse(String::from_utf8_lossy(body).as_bytes()) {
            Ok(json) if json.is_empty() => Err("the answer is empty".into()),
            json => json.map_err(|why| format!("the answer is not JSON ({why})")),
        };
        self.json.get_or_init(parse).as_ref().map_err(String::as_str)
    }

    /// The path and the query of `Location`.
    fn location(&self) -> (&[u8], &[u8]) {
        let location = self.response.headers().get(LOCATION).map_or(&[][..], |l| l.as_bytes());
        let target = location.split(|byte| *byte == b'#').next().unwrap_or_default();
        let mut halves = target.splitn(2, |byte| *byte == b'?');
        let (url, query) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        let has_host = url.starts_with(b"//") || url.windows(3).any(|three| three == b"://");
        let path = if has_host { url.splitn(4, |byte| *byte == b'/').nth(3) } else { Some(url) };
        (path.unwrap_or_default(), query)
    }
}

impl Values for Answer {
    fn value(&self, only: &Placeholder) -> Found<'_> {
        let Source::Response(source) = &only.source else { return Ok(None) };
        let unreadable = |why: &str| unreadable(only, why);
        match source {
            ResponseSource::Status => Ok(Some(self.status().as_str().as_bytes().to_vec().into())),
            ResponseSource::Header(name) => {
                one(only, self.response.headers().get_all(name).iter().map(|v| v.as_bytes().into()))
            }
            ResponseSource::Text => {
                one(only, [self.readable_body().map_err(unreadable)?.trim_ascii().into()])
            }
            ResponseSource::Json(path) => {
                let found = one(only, self.json().map_err(unreadable)?.values(path))?;
                let is_damaged = |value: &[u8]| {
                    value.windows(3).any(|c| c == "\u{fffd}".as_bytes())
                        && self.body().is_some_and(|body| str::from_utf8(body).is_err())
                };
                match found {
                    Some(value) if is_damaged(&value) => Err(unreadable("it is not UTF-8")),
                    found => Ok(found),
                }
            }
            ResponseSource::LocationQuery(name) => {
                one(only, fields::named(self.location().1, name))
            }
            ResponseSource::LocationPath(index) => {
                let segments = self.location().0.split(|byte| *byte == b'/');
                let mut segments = segments.filter(|segment| !segment.is_empty());
                let segment = match usize::try_from(*index) {
                    Ok(index) => segments.nth(index),
                    Err(_) => segments.nth_back(index.unsigned_abs() - 1),
                };
                let name = segment.and_then(|segment| segment.split(|byte| *byte == b';').next());
                one(only, name.map(|name| Cow::from(percent_encoding::percent_decode(name))))
            }
        }
    }
}

/// An answer, with the values of the request that it answers.
pub struct Within<'a>(pub &'a Snapshot, pub &'a Answer);

impl Values for Within<'_> {
    fn value(&self, placeholder: &Placeholder) -> Found<'_> {
        match placeholder.source {
            Source::Response(_) => self.1.value(placeholder),
            _ => self.0.value(placeholder),
        }
    }

    fn tested(&self, placeholder: &Placeholder) -> Found<'_> {
        self.0.tested(placeholder).and_then(|_| self.value(placeholder))
    }
}
