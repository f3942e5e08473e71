//! The kinds of body that `Content-Type` tells apart.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

#[derive(PartialEq)]
pub(super) enum MediaType {
    Json,
    Form,
    Multipart,
    Other,
}

impl MediaType {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let value = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        // PHP also ends the type at a comma or a space.
        let essence = value.split(|byte| b";, ".contains(byte)).next().unwrap_or_default();
        let is = |name: &str| essence.eq_ignore_ascii_case(name.as_bytes());
        let suffix = &essence[essence.len().saturating_sub(5)..];
        match () {
            () if is("application/json") || suffix.eq_ignore_ascii_case(b"+json") => Self::Json,
            () if is("application/x-www-form-urlencoded") => Self::Form,
            () if is("multipart/form-data") => Self::Multipart,
            () => Self::Other,
        }
    }
}

/// Whether it is some kind of XML or HTML.
pub(super) fn is_markup(headers: &HeaderMap) -> bool {
    let label = headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
    let label = label.unwrap_or_default().to_ascii_lowercase();
    label.contains("xml") || label.contains("html")
}
