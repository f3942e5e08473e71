//! Where a body ends, and whether another message may follow it (RFC 9112, sections 6.3 and 9.3).

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, TE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};

use crate::request::headers::{has_word, items};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

/// What a head says about its body and its connection. One look at each header finds all of it.
#[derive(Default)]
pub(super) struct Declared {
    length: Length,
    /// What the last item of `Transfer-Encoding` means.
    coding: Option<Framing>,
    says_close: bool,
    says_keep_alive: bool,
    pub wants_trailers: bool,
    pub expects_continue: bool,
}

/// What all the lines of `Content-Length` say together.
#[derive(Clone, Copy, Default, PartialEq)]
enum Length {
    #[default]
    Absent,
    Once(u64),
    /// The same number stands on several lines.
    Repeated(u64),
    /// The same number stands several times on a line, as in `5, 5`. Only a backend may do that.
    Listed(u64),
    Doubtful,
}

impl Declared {
    pub(super) fn by(headers: &HeaderMap) -> Self {
        let mut declared = Self::default();
        for (name, line) in headers {
            match *name {
                CONTENT_LENGTH => declared.length = declared.length.and(Length::of(line)),
                TRANSFER_ENCODING => declared.coding = items(line).next_back().map(Framing::named),
                CONNECTION => {
                    declared.says_close |= has_word(line, "close");
                    declared.says_keep_alive |= has_word(line, "keep-alive");
                }
                TE => declared.wants_trailers |= has_word(line, "trailers"),
                EXPECT => declared.expects_continue |= has_word(line, "100-continue"),
                _ => {}
            }
        }
        declared
    }

    /// `None` if the head leaves any doubt.
    pub(super) fn request_framing(&self, version: Version) -> Option<Framing> {
        match (self.length, self.coding) {
            (Length::Listed(_) | Length::Doubtful, _) => None,
            (length, None) => Some(Framing::Length(length.number().unwrap_or(0))),
            (_, Some(Framing::Chunked)) if version == Version::HTTP_11 => self.coding,
            (_, Some(_)) => None,
        }
    }

    /// The same for a response that has a body.
    pub(super) fn response_framing(&self, version: Version) -> Option<Framing> {
        match (self.length, self.coding) {
            (_, Some(framing)) => (version == Version::HTTP_11).then_some(framing),
            (Length::Absent, None) => Some(Framing::UntilClose),
            (length, None) => length.number().map(Framing::Length),
        }
    }

    pub(super) fn has_length(&self) -> bool {
        self.length != Length::Absent
    }

    /// Whether the headers also give another end than `framing`. The sender, or a proxy, may have gone
    /// by that one, and then what follows is not the next message.
    pub(super) fn disputes(&self, framing: Framing) -> bool {
        framing == Framing::Chunked && self.has_length()
    }

    /// Whether a 204 announces a body, which an untidy backend may go on to send.
    pub(super) fn may_trail(&self, status: StatusCode) -> bool {
        status == StatusCode::NO_CONTENT
            && (self.coding.is_some() || (self.has_length() && self.length.number() != Some(0)))
    }

    /// Whether the sender will go on using the connection.
    pub(super) fn keeps_alive(&self, version: Version) -> bool {
        !self.says_close && (version == Version::HTTP_11 || self.says_keep_alive)
    }

    /// Makes the headers that have declared this declare `framing`.
    pub(super) fn change_to(&self, framing: Framing, headers: &mut HeaderMap) {
        if self.coding.is_some() {
            headers.remove(TRANSFER_ENCODING);
        }
        match framing {
            Framing::Length(length) if self.length == Length::Once(length) => {}
            Framing::Length(length) => drop(headers.insert(CONTENT_LENGTH, length.into())),
            Framing::Chunked | Framing::UntilClose => drop(headers.remove(CONTENT_LENGTH)),
        }
        if framing == Framing::Chunked {
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
    }
}

impl Framing {
    fn named(coding: &[u8]) -> Self {
        if coding.eq_ignore_ascii_case(b"chunked") { Self::Chunked } else { Self::UntilClose }
    }
}

impl Length {
    fn of(line: &HeaderValue) -> Self {
        let listed = || {
            let numbers = items(line).map(number);
            numbers.reduce(|first, next| first.filter(|_| next == first))?.map(Self::Listed)
        };
        number(line.as_bytes()).map(Self::Once).or_else(listed).unwrap_or(Self::Doubtful)
    }

    /// What it becomes with one more line.
    fn and(self, next: Self) -> Self {
        match (self, next, self.number().filter(|it| Some(*it) == next.number())) {
            (Self::Absent, ..) => next,
            (.., None) => Self::Doubtful,
            (Self::Listed(_), _, Some(same)) | (_, Self::Listed(_), Some(same)) => {
                Self::Listed(same)
            }
            (.., Some(same)) => Self::Repeated(same),
        }
    }

    fn number(self) -> Option<u64> {
        match self {
            Self::Once(number) | Self::Repeated(number) | Self::Listed(number) => Some(number),
            Self::Absent | Self::Doubtful => None,
        }
    }
}

pub(super) fn has_body(method: &Method, status: StatusCode) -> bool {
    method != Method::HEAD && !matches!(status.as_u16(), 204 | 304) && !ends_http(method, status)
}

/// Whether what follows the response's head is another protocol.
pub(super) fn ends_http(method: &Method, status: StatusCode) -> bool {
    status.is_informational() || (method == Method::CONNECT && status.is_success())
}

/// Digits only: no sign, and no space.
fn number(text: &[u8]) -> Option<u64> {
    let append = |number: u64, byte: &u8| {
        number.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    };
    text.iter().try_fold(0, append).filter(|_| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_lengths_must_be_one_number_and_only_a_backend_may_list_it() {
        let cases: [(&[&str], Option<u64>, Option<u64>); 11] = [
            (&["5"], Some(5), Some(5)),
            (&["05", "5"], Some(5), Some(5)),
            (&["5, 5"], None, Some(5)),
            (&["5", "5,5", "5"], None, Some(5)),
            (&["5", "6"], None, None),
            (&["5, 6, 5"], None, None),
            (&["x", "5"], None, None),
            (&["5,"], None, None),
            (&["+5"], None, None),
            (&[""], None, None),
            (&["18446744073709551616"], None, None),
        ];
        for (lines, request, response) in cases {
            let headers = lines.iter().map(|line| (CONTENT_LENGTH, line.parse().unwrap()));
            let (declared, version) = (Declared::by(&headers.collect()), Version::HTTP_11);
            let found = [declared.request_framing(version), declared.response_framing(version)];
            assert!(found == [request, response].map(|it| it.map(Framing::Length)), "{lines:?}");
        }
    }
}
