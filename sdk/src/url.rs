//! Escaping for the parts of a URL.
//!
//! ```
//! use ordergate_sdk::url;
//!
//! assert_eq!(url::decode(&url::encode("a+b c")), "a+b c");
//! ```

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Escapes text for one path segment, or for one name or value of a query.
///
/// ```
/// assert_eq!(ordergate_sdk::url::encode("a/b c-1"), "a%2Fb%20c-1");
/// ```
pub fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Reads one name or value of a query. Bytes that aren't UTF-8 become U+FFFD.
///
/// ```
/// assert_eq!(ordergate_sdk::url::decode("caf%C3%A9+noir"), "café noir");
/// ```
pub fn decode(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}
