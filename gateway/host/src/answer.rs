//! What a plugin of either kind sees of the backend's answer, and may change for clients.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, ETAG, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, StatusCode};
use proxy::request::headers::DIGESTS;
use proxy::request::{Answer, Response};

/// What a plugin is told of the request that an answer is for.
pub struct Asked {
    pub id: String,
    pub route: String,
    pub method: String,
    pub path: String,
    pub caller: Option<String>,
    pub vars: Vec<(String, String)>,
}

pub enum AnswerEdit {
    Status(StatusCode),
    /// All its lines, which may be none.
    Header(HeaderName, Vec<HeaderValue>),
    Body(Bytes),
    Var(String, String),
}

impl AnswerEdit {
    pub fn apply(edits: &[Self], response: &mut Response) {
        for edit in edits {
            let headers = response.headers_mut();
            match edit {
                Self::Status(status) => *response.status_mut() = *status,
                Self::Header(name, lines) => {
                    headers.remove(name);
                    headers.extend(lines.iter().map(|line| (name.clone(), line.clone())));
                }
                Self::Body(body) => {
                    // A digest of the old body could give away what was masked in it.
                    for name in DIGESTS {
                        headers.remove(name);
                    }
                    for name in [CONTENT_ENCODING, TRANSFER_ENCODING, ETAG] {
                        headers.remove(name);
                    }
                    headers.insert(CONTENT_LENGTH, body.len().into());
                    *response.body_mut() = body.clone().into();
                }
                Self::Var(..) => {}
            }
        }
    }
}

/// The answer after the `earlier` plugins' edits. If it comes `with_body`, that is decoded.
pub(super) fn shown<'a>(
    answer: &'a Answer,
    earlier: &[AnswerEdit],
    with_body: bool,
) -> Result<http::Response<Option<Bytes>>, &'a str> {
    let mut response = answer.copy();
    if with_body {
        let plain = answer.plain()?;
        if response.headers_mut().remove(CONTENT_ENCODING).is_some() {
            response.headers_mut().insert(CONTENT_LENGTH, plain.len().into());
        }
        *response.body_mut() = plain.clone().into();
    }
    AnswerEdit::apply(earlier, &mut response);
    Ok(response.map(|body| body.whole().filter(|body| with_body || body.is_empty()).cloned()))
}
