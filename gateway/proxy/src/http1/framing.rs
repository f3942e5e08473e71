//! Where a body ends, and whether another message may follow it (RFC 9112, sections 6.3 and 9.3).

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version, request, response};

use crate::request::headers::{has_item, list, remove};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

impl Framing {
    /// `None` if the head leaves any doubt.
    pub(super) fn of_request(head: &request::Parts) -> Option<Self> {
        let lines = head.headers.get_all(CONTENT_LENGTH).iter().map(HeaderValue::as_bytes);
        let by_length = Self::by_length(lines, Self::Length(0))?;
        match last_coding(&head.headers) {
            Some(Self::Chunked) if head.version == Version::HTTP_11 => Some(Self::Chunked),
            Some(_) => None,
            None => Some(by_length),
        }
    }

    /// The same. Backends may also repeat a length on one line, as in `5, 5`.
    pub(super) fn of_response(head: &response::Parts, method: &Method) -> Option<Self> {
        if !has_body(method, head.status) {
            return Some(Self::Length(0));
        }
        let items = list(&head.headers, &CONTENT_LENGTH).map(str::as_bytes);
        match last_coding(&head.headers) {
            Some(framing) => (head.version == Version::HTTP_11).then_some(framing),
            None => Self::by_length(items, Self::UntilClose),
        }
    }

    /// All the lengths must be one number.
    fn by_length<'a>(lengths: impl Iterator<Item = &'a [u8]>, if_none: Self) -> Option<Self> {
        let mut lengths = lengths.map(number);
        let Some(first) = lengths.next() else { return Some(if_none) };
        first.filter(|_| lengths.all(|other| other == first)).map(Self::Length)
    }

    /// Whether the headers also give another end. The sender, or a proxy, may have gone by that one,
    /// and then what follows is not the next message.
    pub(super) fn is_disputed(self, headers: &HeaderMap) -> bool {
        self == Self::Chunked && headers.contains_key(CONTENT_LENGTH)
    }

    /// Makes the headers say this, whatever they said before.
    pub(super) fn declare(self, headers: &mut HeaderMap) {
        remove(headers, &TRANSFER_ENCODING);
        let Self::Length(length) = self else {
            headers.remove(CONTENT_LENGTH);
            if self == Self::Chunked {
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
            return;
        };
        let declared = headers.get_all(CONTENT_LENGTH).iter().map(|line| number(line.as_bytes()));
        if !declared.eq([Some(length)]) {
            headers.insert(CONTENT_LENGTH, length.into());
        }
    }
}

pub(super) fn has_body(method: &Method, status: StatusCode) -> bool {
    method != Method::HEAD && !matches!(status.as_u16(), 204 | 304) && !ends_http(method, status)
}

/// Whether a 204 announces a body, which an untidy backend may go on to send.
pub(super) fn may_trail(head: &response::Parts) -> bool {
    head.status == StatusCode::NO_CONTENT
        && (last_coding(&head.headers).is_some()
            || list(&head.headers, &CONTENT_LENGTH).any(|length| length != "0"))
}

/// Whether what follows the response's head is another protocol.
pub(super) fn ends_http(method: &Method, status: StatusCode) -> bool {
    status.is_informational() || (method == Method::CONNECT && status.is_success())
}

/// Whether the sender of these headers will go on using the connection.
pub(super) fn keeps_alive(version: Version, headers: &HeaderMap) -> bool {
    !has_item(headers, &CONNECTION, "close")
        && (version == Version::HTTP_11 || has_item(headers, &CONNECTION, "keep-alive"))
}

fn last_coding(headers: &HeaderMap) -> Option<Framing> {
    let last = list(headers, &TRANSFER_ENCODING).next_back()?;
    Some(if last.eq_ignore_ascii_case("chunked") { Framing::Chunked } else { Framing::UntilClose })
}

/// Digits only: no sign, and no space.
fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}
