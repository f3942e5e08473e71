//! The canonical path: what a servlet container would take the request's path to mean.

#[cfg(test)]
mod tests;

use percent_encoding::{percent_decode_str, utf8_percent_encode};

use crate::escape::RESERVED;
use crate::problem::Problem;

/// Stands for `%2F` in a canonical path. No path can hold it otherwise: controls are refused.
pub const ENCODED_SLASH: char = '\u{1f}';

/// Decodes the path, and drops its `;parameters`, empty segments and dot segments. Spellings that
/// backends disagree on are refused.
pub fn canonical(raw: &str) -> Result<String, Problem> {
    let refuse = |what: &str| Problem::bad_request(format!("The path {what}."));
    let rest = raw.strip_prefix('/').ok_or_else(|| refuse("must start with a slash"))?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'/' | b'-' | b'_');
    if raw.bytes().all(is_plain) && !raw.as_bytes().windows(2).any(|pair| pair == b"//") {
        return Ok(raw.into());
    }
    let mut path = String::with_capacity(raw.len());
    let mut segments = rest.split('/').peekable();
    while let Some(segment) = segments.next() {
        let is_last = segments.peek().is_none();
        let (encoded, parameters) = match segment.split_once(';') {
            Some((encoded, parameters)) => (encoded, Some(decode(parameters).map_err(refuse)?)),
            None => (segment, None),
        };
        let name = decode(encoded).map_err(refuse)?;
        if parameters.as_ref().is_some_and(|text| text.contains('/')) {
            return Err(refuse("has an encoded slash in a `;` parameter"));
        }
        let has_dots = name.split('/').any(|piece| piece == "." || piece == "..");
        if has_dots && (parameters.is_some() || name != encoded) {
            return Err(refuse("has a disguised `.` or `..` segment"));
        }
        match &*name {
            "" if is_last => path.push('/'),
            "" if parameters.is_some() => return Err(refuse("has `;` in an empty segment")),
            "" | "." => {}
            ".." => path.truncate(path.rfind('/').ok_or_else(|| refuse("climbs above the root"))?),
            name => {
                path.push('/');
                path.extend(name.chars().map(|c| if c == '/' { ENCODED_SLASH } else { c }));
            }
        }
    }
    if path.is_empty() {
        path.push('/');
    }
    Ok(path)
}

/// A canonical path, or a part of one, with its encoded slashes as slashes.
pub fn decoded(canonical: &str) -> String {
    canonical.replace(ENCODED_SLASH, "/")
}

/// The path less its first `count` segments, in the client's own spelling if that can be kept.
pub fn strip_segments(raw: &str, path: &str, count: usize) -> String {
    let (as_sent, meant) = (tail(raw, count), tail(path, count));
    match canonical(as_sent).is_ok_and(|canonical| canonical == meant) {
        true => as_sent.into(),
        false => encoded(meant),
    }
}

/// What follows the first `count` segments. It starts with a slash.
pub(super) fn tail(path: &str, count: usize) -> &str {
    path.match_indices('/').nth(count).map_or("/", |(at, _)| &path[at..])
}

/// A canonical path as a URL has it.
pub(super) fn encoded(canonical: &str) -> String {
    let encode = |segment| utf8_percent_encode(&decoded(segment), RESERVED).to_string();
    canonical.split('/').map(encode).collect::<Vec<_>>().join("/")
}

fn decode(text: &str) -> Result<std::borrow::Cow<'_, str>, &'static str> {
    let is_hex =
        |after: &str| after.get(..2).is_some_and(|d| d.bytes().all(|b| b.is_ascii_hexdigit()));
    if !text.split('%').skip(1).all(is_hex) {
        return Err("has a `%` without two hex digits");
    }
    let decoded = percent_decode_str(text).decode_utf8().map_err(|_| "is not UTF-8")?;
    if decoded.bytes().any(|byte| byte.is_ascii_control() || byte == b'\\') {
        return Err("has a control character or a backslash");
    }
    Ok(decoded)
}
