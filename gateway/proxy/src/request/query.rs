//! `"`, `<` and `>` in a query. Old browsers and scripts send them raw, and `http::Uri` can't hold
//! them. So the URI has a stand-in of the same length for each, and the query travels beside it.

use std::sync::Arc;

/// The query as it was written, in a request's extensions.
#[derive(Clone)]
pub struct RawQuery(pub Arc<str>);

impl RawQuery {
    pub fn mask(byte: u8) -> u8 {
        if matches!(byte, b'"' | b'<' | b'>') { b'~' } else { byte }
    }

    /// `None` if a URI can hold it as it is.
    pub fn of(query: &[u8]) -> Option<Self> {
        let needs_mask = query.iter().any(|byte| Self::mask(*byte) != *byte);
        needs_mask.then(|| str::from_utf8(query).ok()).flatten().map(|query| Self(query.into()))
    }

    /// The same query, spelled as a URI can hold it.
    pub fn encoded(&self) -> String {
        self.0.replace('"', "%22").replace('<', "%3C").replace('>', "%3E")
    }

    /// What the URI has in its place.
    pub fn masked(&self) -> String {
        self.0.chars().map(|c| if c.is_ascii() { Self::mask(c as u8).into() } else { c }).collect()
    }
}
