//! A backend's answer, and the `{response...}` values in it.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use config::Charset;
use config::template::{Condition, Placeholder, ResponseSource, Source};
use encoding_rs::Encoding;
use http::header::{DATE, LOCATION, RETRY_AFTER};

use super::document::{Document, Tree};
use super::json::Json;
use super::values::{Found, Reading, one, unreadable};
use super::xml::Xml;
use super::{Response, Truth, Values, coding, fields};
use crate::charset::{self, Labels};

pub struct Answer {
    /// Its body is whole, unless it was too large to keep.
    pub response: Response,
    /// Which of its upstream's servers gave it.
    pub server: Option<usize>,
    /// For an answer that declares none.
    charset: Option<Charset>,
    /// The most that its body may be decoded to.
    limit: usize,
    readings: OnceLock<Box<Readings>>,
}

/// Each is made when it is first needed. An error says why it can't be.
#[derive(Default)]
struct Readings {
    plain: OnceLock<Result<Bytes, String>>,
    json: OnceLock<Result<Document<Json>, String>>,
    xml: OnceLock<Result<Document<Xml>, String>>,
}

/// For an answer that is no backend's, and so is plain UTF-8.
impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        Self::new(response, None, 0)
    }
}

impl Answer {
    pub fn new(response: Response, charset: Option<Charset>, limit: usize) -> Self {
        Self { response, server: None, charset, limit, readings: OnceLock::new() }
    }

    pub fn status(&self) -> http::StatusCode {
        self.response.status()
    }

    /// The body as it came.
    pub fn body(&self) -> Option<&Bytes> {
        self.response.body().whole()
    }

    /// A body that is not in hand stays with the original.
    pub fn copy(&self) -> Response {
        let mut copy = Response::new(self.response.body().stand_in());
        (*copy.status_mut(), *copy.headers_mut()) =
            (self.status(), self.response.headers().clone());
        copy
    }

    /// The body with its `Content-Encoding` undone. An error says why it can't be read.
    pub fn plain(&self) -> Result<&Bytes, &str> {
        let decode = || {
            let body = self.body().ok_or("the answer is over `max_body`")?;
            coding::decode(self.response.headers(), body, self.limit)
                .map_err(|why| format!("the answer {why}"))
        };
        self.readings().plain.get_or_init(decode).as_ref().map_err(String::as_str)
    }

    /// What `success` says of it; by default, whether it is a 2xx.
    pub fn meets(&self, success: Option<&Condition>, values: &impl Values) -> Truth {
        match success {
            None => self.status().is_success().into(),
            Some(it) if self.status().as_u16() < 400 => Truth::of(it, values),
            Some(it) => Truth::of(&it.for_an_error(values.vars()), values),
        }
    }

    /// The wait that `Retry-After` asks for. A date goes by the sender's clock, if it tells that.
    pub fn retry_after(&self) -> Option<Duration> {
        let header = |name| Some(self.response.headers().get(name)?.to_str().ok()?.trim());
        let date = |text| httpdate::parse_http_date(text).ok();
        let text = header(RETRY_AFTER)?;
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(text.parse().map_or(Duration::MAX, Duration::from_secs));
        }
        date(text)?.duration_since(header(DATE).and_then(date).unwrap_or_else(SystemTime::now)).ok()
    }

    fn readings(&self) -> &Readings {
        self.readings.get_or_init(Box::default)
    }

    fn charset(&self, body: &[u8]) -> &'static Encoding {
        Labels::of(self.response.headers(), body).charset(self.charset)
    }

    fn document<'a, T: Tree>(
        &'a self,
        cell: &'a OnceLock<Result<Document<T>, String>>,
    ) -> Result<&'a Document<T>, &'a str> {
        let body = self.plain()?;
        let parse = || match Document::<T>::parse(body, self.charset(body)) {
            Ok(document) if document.labelled.is_empty() => Err("the answer is empty".into()),
            parsed => parsed.map_err(|it| format!("the answer is not {} ({})", T::NAME, it.why)),
        };
        cell.get_or_init(parse).as_ref().map_err(String::as_str)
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
    fn source(&self, only: &Placeholder, reading: Reading) -> Found<'_> {
        let Source::Response(source) = &only.source else { return Ok(None) };
        let unreadable = |why: &str| unreadable(only, why);
        let decoded = |bytes, charset| match reading {
            Reading::Identity => bytes,
            Reading::Text | Reading::Compared => charset::to_text(bytes, charset),
        };
        // A body's label says nothing of a URL.
        let in_url = |bytes| decoded(bytes, self.charset.map_or(encoding_rs::UTF_8, |it| it.0));
        match source {
            ResponseSource::Status => Ok(Some(self.status().as_str().as_bytes().to_vec().into())),
            ResponseSource::Header(name) => {
                one(only, self.response.headers().get_all(name).iter().map(|v| v.as_bytes().into()))
            }
            ResponseSource::Text => {
                let body = self.plain().map_err(unreadable)?;
                let text = match decoded(body[..].into(), self.charset(body)) {
                    Cow::Borrowed(text) => text.trim_ascii().into(),
                    Cow::Owned(text) => text.trim_ascii().to_vec().into(),
                };
                one(only, [text])
            }
            ResponseSource::Json(path) => {
                self.document(&self.readings().json).map_err(unreadable)?.value(only, path, reading)
            }
            ResponseSource::Xml(path) => {
                self.document(&self.readings().xml).map_err(unreadable)?.value(only, path, reading)
            }
            ResponseSource::LocationQuery(name) => {
                one(only, fields::named(self.location().1, name).map(in_url))
            }
            ResponseSource::LocationPath(index) => {
                let segments = self.location().0.split(|byte| *byte == b'/');
                let mut segments = segments.filter(|segment| !segment.is_empty());
                let segment = match usize::try_from(*index) {
                    Ok(index) => segments.nth(index),
                    Err(_) => segments.nth_back(index.unsigned_abs() - 1),
                };
                let name = segment.and_then(|segment| segment.split(|byte| *byte == b';').next());
                one(only, name.map(|name| in_url(percent_encoding::percent_decode(name).into())))
            }
        }
    }
}
