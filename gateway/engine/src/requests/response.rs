//! A response that is kept for replays.

use std::time::Duration;

use bytes::Bytes;
use config::ReplayCookies;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, SET_COOKIE};
use http::{HeaderName, HeaderValue, StatusCode};
use proxy::request::{Response, headers};

#[derive(Clone)]
pub struct StoredResponse {
    pub status: u16,
    /// A line of `name:value` for each. Neither can hold a line feed.
    pub(super) headers: Bytes,
    /// `None` if it was too large to keep.
    pub(super) body: Option<Bytes>,
}

impl StoredResponse {
    pub(crate) fn of(response: &Response, cookies: ReplayCookies) -> Self {
        let with_cookies = !matches!(cookies, ReplayCookies::Whether(false));
        let body = response.body().whole().cloned();
        let is_kept = |name: &HeaderName| match *name {
            SET_COOKIE => with_cookies,
            CONTENT_LENGTH | CONTENT_ENCODING => body.is_some(),
            _ => true,
        };
        let mut lines = Vec::with_capacity(256);
        for (name, value) in response.headers().iter().filter(|(name, _)| is_kept(name)) {
            for part in [name.as_ref(), &b":"[..], value.as_bytes(), b"\n"] {
                lines.extend_from_slice(part);
            }
        }
        Self { status: response.status().as_u16(), headers: lines.into(), body }
    }

    /// The response, once it has been stored for `age`.
    pub(crate) fn after(&self, age: Duration, cookies: ReplayCookies) -> Response {
        let mut response = self.response();
        if matches!(cookies, ReplayCookies::For(time) if age >= *time) {
            response.headers_mut().remove(SET_COOKIE);
        }
        response
    }

    pub(crate) fn response(&self) -> Response {
        let mut response = Response::new(self.body.clone().unwrap_or_default().into());
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or_default();
        let mut start = 0;
        let header = |end: usize| {
            let line = &self.headers[std::mem::replace(&mut start, end + 1)..end];
            let (name, value) = line.split_at(memchr::memchr(b':', line)?);
            let value = HeaderValue::from_maybe_shared(self.headers.slice_ref(&value[1..]));
            Some((HeaderName::from_bytes(name).ok()?, value.ok()?))
        };
        let all = response.headers_mut();
        all.reserve(12);
        for (name, value) in memchr::memchr_iter(b'\n', &self.headers).filter_map(header) {
            all.append(name, value);
        }
        all.extend(self.body.is_none().then_some((headers::BODY_OMITTED, headers::TRUE)));
        response
    }
}
