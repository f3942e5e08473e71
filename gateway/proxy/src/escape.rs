//! Puts a value into a URL or a document so that it stays text there. Each function is given the
//! output so far, and returns `None` for a value that the place can't hold.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::Value;

pub(crate) type Put = fn(&mut Vec<u8>, &[u8]) -> Option<()>;

/// Everything but RFC 3986's unreserved characters.
pub(crate) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn put_as_it_is(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    out.extend_from_slice(value);
    Some(())
}

/// Control characters are percent-encoded.
pub(crate) fn put_in_header(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    for byte in value {
        match byte.is_ascii_control() {
            true => out.extend(percent_encoding::percent_encode_byte(*byte).bytes()),
            false => out.push(*byte),
        }
    }
    Some(())
}

pub(crate) fn put_in_url(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    out.extend(percent_encode(value, RESERVED).flat_map(str::bytes));
    Some(())
}

/// For HTML, attributes included.
pub(crate) fn put_in_markup(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    out.extend(escape_markup(str::from_utf8(value).ok()?).bytes());
    Some(())
}

/// Line breaks and tabs are escaped too, since a parser would change them in an attribute. A CDATA
/// section has no escapes, so it is left for the length of the value.
pub(crate) fn put_in_xml(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    let text = str::from_utf8(value).ok().filter(|text| text.chars().all(is_xml_character))?;
    let escaped = [("\t", "&#9;"), ("\n", "&#10;"), ("\r", "&#13;")]
        .iter()
        .fold(escape_markup(text), |text, (plain, reference)| text.replace(plain, reference));
    let last = |mark: &[u8]| out.windows(mark.len()).rposition(|window| window == mark);
    let is_in_cdata = last(b"<![CDATA[") > last(b"]]>");
    out.extend(if is_in_cdata { format!("]]>{escaped}<![CDATA[") } else { escaped }.bytes());
    Some(())
}

/// Inside quotes a value is escaped. Outside them a number or boolean stands bare, and anything
/// else becomes a string.
pub(crate) fn put_in_json(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    let (in_string, _) = out.iter().fold((false, false), |(inside, escaped), byte| {
        (inside ^ (*byte == b'"' && !escaped), *byte == b'\\' && !escaped)
    });
    let quoted = Value::from(str::from_utf8(value).ok()?).to_string();
    out.extend_from_slice(match serde_json::from_slice(value) {
        _ if in_string => &quoted.as_bytes()[1..quoted.len() - 1],
        Ok(Value::Number(_) | Value::Bool(_)) => value,
        _ => quoted.as_bytes(),
    });
    Some(())
}

pub(crate) fn is_xml_character(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

fn escape_markup(text: &str) -> String {
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")]
        .iter()
        .fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}
