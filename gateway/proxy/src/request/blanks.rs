//! `{login...}` in a call that is rendered now and sent later. Each leaves a blank, which is filled
//! in at every attempt.
//!
//! A blank is `~MARK~NAME~`. Its mark is drawn for this one call, so no customer's value can hold it.

use bytes::Bytes;
use config::Charset;
use config::template::{Placeholder, Source};
use http::{HeaderName, HeaderValue};

use super::media_type::{MediaType, is_markup};
use super::values::{Found, Reading};
use super::{Values, headers};
use crate::charset;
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
/// `charset` is the upstream's, for the URL and a form.
pub(crate) fn fill(
    mut call: http::Request<Bytes>,
    charset: Option<Charset>,
    value_of: impl Fn(&str) -> Option<Vec<u8>>,
) -> Option<http::Request<Bytes>> {
    let Some(mark) = call.headers_mut().remove(MARK) else { return Some(call) };
    let opening = [b"~", mark.as_bytes(), b"~"].concat();
    let filled = |mut rest: &[u8], (put, charset): (Put, Option<Charset>)| {
        let mut out = Vec::new();
        while let Some(at) = rest.windows(opening.len()).position(|window| window == opening) {
            out.extend_from_slice(&rest[..at]);
            let mut halves = rest[at + opening.len()..].splitn(2, |byte| *byte == b'~');
            let value = value_of(str::from_utf8(halves.next()?).ok()?)?;
            let text = str::from_utf8(&value).map(|text| charset::encode(text, charset));
            put(&mut out, text.as_deref().unwrap_or(&value))?;
            rest = halves.next()?;
        }
        Some([&out, rest].concat())
    };
    let in_url = (put_in_url as Put, charset);
    let in_body: (Put, _) = match MediaType::of(call.headers()) {
        MediaType::Json => (put_in_json, None),
        MediaType::Form => in_url,
        _ if is_markup(call.headers()) => (put_in_xml, None),
        _ => (put_as_it_is, None),
    };
    *call.body_mut() = filled(call.body(), in_body)?.into();
    *call.uri_mut() = filled(call.uri().to_string().as_bytes(), in_url)?.try_into().ok()?;
    for value in call.headers_mut().values_mut() {
        *value = filled(value.as_bytes(), (put_in_header, None))?.try_into().ok()?;
    }
    Some(call)
}
