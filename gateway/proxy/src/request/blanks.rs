//! `{login...}` in a call that is rendered now and sent later. Each leaves a blank, which is filled
//! in at every attempt.
//!
//! A blank is `~MARK~NAME~`. Its mark is drawn for this one call, so no customer's value can hold it.

use bytes::Bytes;
use config::template::{Placeholder, Source};
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue};

use super::media_type::MediaType;
use super::values::{Found, Reading};
use super::{Values, headers};
use crate::escape::{Put, put_as_it_is, put_in_header, put_in_json, put_in_url, put_in_xml};

/// Carries the mark with the call, and is never sent.
pub(crate) const MARK: HeaderName = HeaderName::from_static("ordergate-blanks");

pub(super) struct WithBlanks<'a, V> {
    values: &'a V,
    pub mark: HeaderValue,
}

impl<'a, V> WithBlanks<'a, V> {
    pub(super) fn new(values: &'a V) -> Self {
        Self { values, mark: headers::random_id() }
    }
}

impl<V: Values> Values for WithBlanks<'_, V> {
    fn source(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        let Source::Login(name) = &placeholder.source else {
            return self.values.value(placeholder, reading);
        };
        Ok(Some([b"~", self.mark.as_bytes(), b"~", name.as_bytes(), b"~"].concat().into()))
    }
}

/// Fills in the blanks, each escaped for where it stands. `None` if a value is missing or unfit.
pub(crate) fn fill(
    mut call: http::Request<Bytes>,
    value_of: impl Fn(&str) -> Option<Vec<u8>>,
) -> Option<http::Request<Bytes>> {
    let Some(mark) = call.headers_mut().remove(MARK) else { return Some(call) };
    let opening = [b"~", mark.as_bytes(), b"~"].concat();
    let filled = |mut rest: &[u8], put: Put| {
        let mut out = Vec::new();
        while let Some(at) = rest.windows(opening.len()).position(|window| window == opening) {
            out.extend_from_slice(&rest[..at]);
            let mut halves = rest[at + opening.len()..].splitn(2, |byte| *byte == b'~');
            put(&mut out, &value_of(str::from_utf8(halves.next()?).ok()?)?)?;
            rest = halves.next()?;
        }
        Some([&out, rest].concat())
    };
    let label = call.headers().get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
    let in_body: Put = match MediaType::of(call.headers()) {
        MediaType::Json => put_in_json,
        MediaType::Form => put_in_url,
        _ if label.is_some_and(|label| label.contains("xml") || label.contains("html")) => {
            put_in_xml
        }
        _ => put_as_it_is,
    };
    *call.body_mut() = filled(call.body(), in_body)?.into();
    *call.uri_mut() = filled(call.uri().to_string().as_bytes(), put_in_url)?.try_into().ok()?;
    for value in call.headers_mut().values_mut() {
        *value = filled(value.as_bytes(), put_in_header)?.try_into().ok()?;
    }
    Some(call)
}
