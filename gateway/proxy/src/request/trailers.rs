//! Trailers: the fields that follow a body. On HTTP/1.1, only those that the head declares pass,
//! and only to a client that has asked for them.

use http::header::{CONNECTION, TE, TRAILER};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::headers;

/// What a client has said about them, in its request's extensions.
#[derive(Clone)]
pub(crate) struct Trailers {
    are_wanted: bool,
    declared: Option<HeaderValue>,
}

impl Trailers {
    pub(super) fn of(head: &HeaderMap, is_forged: impl Fn(&str) -> bool) -> Option<Self> {
        if !headers::has(head, &TE) && !headers::has(head, &TRAILER) {
            return None;
        }
        let are_wanted = head.get_all(TE).iter().any(|line| headers::has_word(line, "trailers"));
        let names =
            headers::list(head, &TRAILER).filter(|name| !is_forged(&name.to_ascii_lowercase()));
        let declared = Vec::from_iter(names).join(", ").parse::<HeaderValue>().ok();
        Some(Self { are_wanted, declared: declared.filter(|names| !names.is_empty()) })
    }

    /// Tells the backend, for those of the two bodies that stream.
    pub(crate) fn announce(
        self,
        head: &mut HeaderMap,
        request_streams: bool,
        answer_streams: bool,
    ) {
        if self.are_wanted && answer_streams {
            head.insert(TE, HeaderValue::from_static("trailers"));
            head.append(CONNECTION, HeaderValue::from_static("te"));
        }
        head.extend(self.declared.filter(|_| request_streams).map(|names| (TRAILER, names)));
    }
}

/// A field that is needed before the body is read may not follow it (RFC 9110, section 6.5.1).
pub(crate) fn may_be(name: &HeaderName) -> bool {
    let is_needed_first = matches!(
        name.as_str(),
        "authorization"
            | "cache-control"
            | "content-encoding"
            | "content-range"
            | "content-type"
            | "host"
            | "max-forwards"
            | "set-cookie"
    );
    !is_needed_first && !headers::is_framing(name)
}
