//! A backend's answer, and the `{response...}` values in it.

use std::borrow::Cow;
use std::sync::OnceLock;

use bytes::Bytes;
use http::header::LOCATION;

use super::json::Json;
use super::values::{Found, one};
use super::{Response, Values, fields};
use crate::problem::Problem;
use crate::template::{Condition, Placeholder, ResponseSource, Source};

pub(crate) struct Answer {
    /// Its body is whole, unless it was too large to keep.
    pub response: Response,
    json: OnceLock<Json>,
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        Self { response, json: OnceLock::new() }
    }
}

impl Answer {
    pub(crate) fn status(&self) -> http::StatusCode {
        self.response.status()
    }

    pub(crate) fn body(&self) -> Option<&Bytes> {
        self.response.body().whole()
    }

    /// Whether `success` holds, which by default is any 2xx.
    pub(crate) fn is_success(&self, success: Option<&Condition>, values: &impl Values) -> bool {
        success.map_or(self.status().is_success(), |test| values.holds(test).unwrap_or(false))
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
        if self.body().is_none() && only.source.is_response_body() {
            let why = format!("{} can't be read: the answer is over `max_body`.", only.name);
            return Err(Problem::bad_request(why));
        }
        let body = self.body().map_or(&[][..], |body| body);
        match source {
            ResponseSource::Status => Ok(Some(self.status().as_str().as_bytes().to_vec().into())),
            ResponseSource::Header(name) => {
                one(only, self.response.headers().get_all(name).iter().map(|v| v.as_bytes().into()))
            }
            ResponseSource::Text => one(only, [body.trim_ascii().into()]),
            ResponseSource::Json(path) => {
                // A message in GBK may stand beside the code that is wanted. A value that it
                // damages counts as missing.
                let parse =
                    || Json::parse(String::from_utf8_lossy(body).as_bytes()).unwrap_or_default();
                let found = one(only, self.json.get_or_init(parse).values(path))?;
                let is_damaged =
                    |value: &[u8]| value.windows(3).any(|c| c == "\u{fffd}".as_bytes());
                Ok(found.filter(|value| !is_damaged(value)))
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
