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
/// Of a head that is not yet whole, only this much is parsed, to tell HTTP from other protocols. It is
/// also the least that `max_header` can be.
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

impl From<httparse::Error> for HeadError {
    fn from(error: httparse::Error) -> Self {
        if error == httparse::Error::TooManyHeaders { Self::TooLarge } else { Self::Malformed }
    }
}

/// In a response's extensions: the words after its status, if they are not the usual ones.
#[derive(Clone)]
struct Reason(Bytes);

/// What a parser makes of some bytes: a head and its length, or nothing if more must come.
type Parsed<Head> = Result<Option<(Head, usize)>, HeadError>;

pub(super) fn poll_request(
    reader: &mut Reader,
    max_bytes: usize,
    cx: &mut Context,
) -> Poll<Result<request::Parts, HeadError>> {
    poll_head(reader, (max_bytes, REQUEST_LINES), request, cx)
}

/// Passes over interim responses, such as 103.
pub(super) fn poll_response(
    reader: &mut Reader,
    cx: &mut Context,
) -> Poll<Result<response::Parts, HeadError>> {
    loop {
        let head = ready!(poll_head(reader, (RESPONSE_BYTES, RESPONSE_LINES), response, cx))?;
        if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
            return Poll::Ready(Ok(head));
        }
    }
}

fn poll_head<Head>(
    reader: &mut Reader,
    (max_bytes, max_headers): (usize, usize),
    parse: impl Fn(&[u8]) -> Parsed<Head>,
    cx: &mut Context,
) -> Poll<Result<Head, HeadError>> {
    // Old clients and backends send a line's end after a body.
    let buffer = &mut reader.buffer;
    while let [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] = &buffer[..] {
        buffer.advance(buffer.len() - rest.len());
    }
    let parsed = match buffer.len() {
        0 => None,
        1..START => parse(buffer)?,
        _ => match length_of_lines(buffer, max_bytes, 1 + max_headers)? {
            Some(length) => Some(parse(&buffer[..length])?.ok_or(HeadError::Malformed)?),
            None => parse(&buffer[..START])?,
        },
    };
    if let Some((head, length)) = parsed {
        buffer.advance(length);
        return Poll::Ready(Ok(head));
    }
    if !ready!(reader.poll_fill(cx))? {
        return Poll::Ready(Err(HeadError::Closed));
    }
    // As `let_others_go` does: the sockets that are ready are all read first, and their heads parsed after.
    cx.waker().wake_by_ref();
    Poll::Pending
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

fn request(bytes: &[u8]) -> Parsed<request::Parts> {
    let mut lines = [const { MaybeUninit::<Header>::uninit() }; REQUEST_LINES];
    let mut parsed = httparse::Request::new(&mut []);
    let Status::Complete(length) = parsed.parse_with_uninit_headers(bytes, &mut lines)? else {
        return Ok(None);
    };
    if parsed.path.is_some_and(|target| target.len() > MAX_TARGET) {
        return Err(HeadError::LongTarget);
    }
    let convert = || {
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.method = Method::from_bytes(parsed.method?.as_bytes()).ok()?;
        head.version = version(parsed.version?);
        (head.headers, head.extensions) = fields::read(parsed.headers, head.version)?;
        let target = parsed.path?;
        head.uri = Uri::try_from(target).ok().or_else(|| {
            let (path, query) = target.split('#').next()?.split_once('?')?;
            let raw = RawQuery::of(query.as_bytes())?;
            let uri = format!("{path}?{}", raw.masked()).parse().ok();
            head.extensions.insert(raw);
            uri
        })?;
        Some((head, length))
    };
    convert().map(Some).ok_or(HeadError::Malformed)
}

/// It forgives what browsers forgive.
fn response(bytes: &[u8]) -> Parsed<response::Parts> {
    let mut lines = [const { MaybeUninit::<Header>::uninit() }; RESPONSE_LINES];
    let mut parsed = httparse::Response::new(&mut []);
    let status = ParserConfig::default()
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .ignore_invalid_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut parsed, bytes, &mut lines)?;
    let Status::Complete(length) = status else { return Ok(None) };
    let convert = || {
        let (mut head, ()) = http::Response::new(()).into_parts();
        head.status = StatusCode::from_u16(parsed.code?).ok()?;
        head.version = version(parsed.version?);
        (head.headers, head.extensions) = fields::read(parsed.headers, head.version)?;
        if parsed.reason != head.status.canonical_reason() {
            head.extensions.insert(Reason(Bytes::copy_from_slice(parsed.reason?.as_bytes())));
        }
        Some((head, length))
    };
    convert().map(Some).ok_or(HeadError::Malformed)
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
