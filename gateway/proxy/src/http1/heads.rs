//! Reading and writing the head of a request or of a response.

use std::io;
use std::mem::MaybeUninit;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::{Method, StatusCode, Uri, Version, request, response};
use httparse::{Header, ParserConfig, Status};

use super::fields;
use super::wire::Reader;
use crate::request::RawQuery;

const REQUEST_LINES: usize = 100;
const RESPONSE_LINES: usize = 512;
const RESPONSE_BYTES: usize = 408 << 10;
/// The most that `Uri` can hold.
const MAX_TARGET: usize = u16::MAX as usize - 1;
/// Of a head that is not yet whole, this much is looked at, to tell HTTP from other protocols.
const START: usize = 1 << 10;

/// Why there is no head.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HeadError {
    #[error("the connection closed before the answer")]
    Closed,
    #[error(transparent)]
    Broken(#[from] io::Error),
    #[error("the head is not valid HTTP")]
    Malformed,
    #[error("the head is too large")]
    TooLarge,
    #[error("the URL is too long")]
    LongTarget,
}

/// In a response's extensions: the words after its status, if they are not the usual ones.
#[derive(Clone)]
struct Reason(Bytes);

pub(super) fn poll_request(
    reader: &mut Reader,
    max_bytes: usize,
    cx: &mut Context,
) -> Poll<Result<request::Parts, HeadError>> {
    let may_be = |start: &[u8]| {
        let mut lines = [const { MaybeUninit::uninit() }; REQUEST_LINES];
        httparse::Request::new(&mut []).parse_with_uninit_headers(start, &mut lines).is_ok()
    };
    poll_head(reader, (max_bytes, REQUEST_LINES), may_be, cx).map(|head| request(&head?))
}

/// Passes over interim responses, such as 103.
pub(super) fn poll_response(
    reader: &mut Reader,
    cx: &mut Context,
) -> Poll<Result<response::Parts, HeadError>> {
    let may_be =
        |start: &[u8]| start.trim_ascii_start().iter().zip(b"HTTP/1.").all(|(a, b)| a == b);
    loop {
        let head = ready!(poll_head(reader, (RESPONSE_BYTES, RESPONSE_LINES), may_be, cx))?;
        let head = response(&head).ok_or(HeadError::Malformed)?;
        if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
            return Poll::Ready(Ok(head));
        }
    }
}

fn poll_head(
    reader: &mut Reader,
    (max_bytes, max_headers): (usize, usize),
    may_be: impl Fn(&[u8]) -> bool,
    cx: &mut Context,
) -> Poll<Result<Bytes, HeadError>> {
    loop {
        // Old clients and backends send a line's end after a body.
        let buffer = &mut reader.buffer;
        while let [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] = &buffer[..] {
            buffer.advance(buffer.len() - rest.len());
        }
        if let Some(length) = length_of_lines(buffer, max_bytes, 1 + max_headers)? {
            return Poll::Ready(Ok(buffer.split_to(length).freeze()));
        }
        if !buffer.is_empty() && !may_be(&buffer[..buffer.len().min(START)]) {
            return Poll::Ready(Err(HeadError::Malformed));
        }
        if !ready!(reader.poll_fill(cx))? {
            return Poll::Ready(Err(HeadError::Closed));
        }
    }
}

/// How many bytes there are up to and with the first empty line, if that has come.
pub(super) fn length_of_lines(
    bytes: &[u8],
    max_bytes: usize,
    max_lines: usize,
) -> Result<Option<usize>, HeadError> {
    let mut start = 0;
    for (lines, end) in memchr::memchr_iter(b'\n', &bytes[..bytes.len().min(max_bytes)]).enumerate()
    {
        match &bytes[start..end] {
            b"" | b"\r" => return Ok(Some(end + 1)),
            _ if lines == max_lines => return Err(HeadError::TooLarge),
            _ => start = end + 1,
        }
    }
    if bytes.len() < max_bytes { Ok(None) } else { Err(HeadError::TooLarge) }
}

fn request(bytes: &Bytes) -> Result<request::Parts, HeadError> {
    let mut lines = [const { MaybeUninit::<Header>::uninit() }; REQUEST_LINES];
    let mut parsed = httparse::Request::new(&mut []);
    if parsed.parse_with_uninit_headers(bytes, &mut lines) != Ok(Status::Complete(bytes.len())) {
        return Err(HeadError::Malformed);
    }
    if parsed.path.is_some_and(|target| target.len() > MAX_TARGET) {
        return Err(HeadError::LongTarget);
    }
    let convert = || {
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.method = Method::from_bytes(parsed.method?.as_bytes()).ok()?;
        head.version = version(parsed.version?);
        (head.headers, head.extensions) = fields::read(bytes, parsed.headers)?;
        let target = parsed.path?;
        head.uri =
            Uri::from_maybe_shared(bytes.slice_ref(target.as_bytes())).ok().or_else(|| {
                let (path, query) = target.split('#').next()?.split_once('?')?;
                let raw = RawQuery::of(query.as_bytes())?;
                let uri = format!("{path}?{}", raw.masked()).parse().ok();
                head.extensions.insert(raw);
                uri
            })?;
        Some(head)
    };
    convert().ok_or(HeadError::Malformed)
}

/// It forgives what browsers forgive.
fn response(bytes: &Bytes) -> Option<response::Parts> {
    let mut lines = [const { MaybeUninit::<Header>::uninit() }; RESPONSE_LINES];
    let mut parsed = httparse::Response::new(&mut []);
    let status = ParserConfig::default()
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .ignore_invalid_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut parsed, bytes, &mut lines);
    status.ok().filter(|status| *status == Status::Complete(bytes.len()))?;
    let (mut head, ()) = http::Response::new(()).into_parts();
    head.status = StatusCode::from_u16(parsed.code?).ok()?;
    head.version = version(parsed.version?);
    (head.headers, head.extensions) = fields::read(bytes, parsed.headers)?;
    if parsed.reason != head.status.canonical_reason() {
        head.extensions.insert(Reason(Bytes::copy_from_slice(parsed.reason?.as_bytes())));
    }
    Some(head)
}

fn version(minor: u8) -> Version {
    if minor == 0 { Version::HTTP_10 } else { Version::HTTP_11 }
}

pub(super) fn write_request<B>(request: &http::Request<B>, out: &mut Vec<u8>) {
    let (uri, raw) = (request.uri(), request.extensions().get().map(|RawQuery(query)| &**query));
    let (mark, query) = raw.or(uri.query()).map_or(("", ""), |query| ("?", query));
    for part in [request.method().as_str(), " ", uri.path(), mark, query, " HTTP/1.1\r\n"] {
        out.extend_from_slice(part.as_bytes());
    }
    fields::write(request.headers(), request.extensions(), out);
}

pub(super) fn write_response(head: &response::Parts, out: &mut Vec<u8>) {
    let version = if head.version == Version::HTTP_10 { b"HTTP/1.0 " } else { b"HTTP/1.1 " };
    let usual = head.status.canonical_reason().unwrap_or_default().as_bytes();
    let reason = head.extensions.get().map_or(usual, |Reason(words)| words);
    for part in [version, head.status.as_str().as_bytes(), b" ", reason, b"\r\n"] {
        out.extend_from_slice(part);
    }
    fields::write(&head.headers, &head.extensions, out);
}
