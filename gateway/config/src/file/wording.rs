//! Libraries' messages, put into an operator's words.

use crate::template::did_you_mean;

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
pub(super) fn reword(message: &str) -> String {
    let message = message.replacen("unknown field", "unknown key", 1);
    let message = message.replacen("missing field", "missing key", 1);
    let message = message.replacen("unknown variant", "unknown choice", 1);
    let message = with_plain_numbers(without_value(&message));
    let Some((unknown, _)) =
        message.split_once(", expected").filter(|_| message.starts_with("unknown"))
    else {
        return message;
    };
    let mut quoted = message.split('`').skip(1).step_by(2);
    match did_you_mean(quoted.next().unwrap_or_default(), quoted) {
        hint if hint.is_empty() => message,
        hint => format!("{unknown}{hint}"),
    }
}

/// Rust's names for numbers mean nothing to an operator.
fn with_plain_numbers(message: String) -> String {
    let plain = |kind: &str| match kind {
        "u8" => Some("a whole number from 0 to 255"),
        "u16" => Some("a whole number from 0 to 65535"),
        "usize" => Some("a whole number"),
        "a nonzero u16" => Some("a whole number from 1 to 65535"),
        "a nonzero u32" | "a nonzero usize" => Some("a whole number above zero"),
        "f64" => Some("a number"),
        _ => None,
    };
    let reworded = message
        .rsplit_once("expected ")
        .and_then(|(before, kind)| Some(format!("{before}expected {}", plain(kind)?)));
    reworded.unwrap_or(message)
}

/// Takes the value out of serde's `invalid type: string "…", expected …`: it may be a secret.
pub fn without_value(message: &str) -> String {
    let cut = || {
        let (before, rest) = message.split_once("invalid type: ")?;
        let (found, expected) = rest.rsplit_once(", expected ")?;
        let kind = found.split(['"', '`']).next()?.trim_end();
        Some(format!("{before}invalid type: {kind}, expected {expected}"))
    };
    cut().unwrap_or_else(|| message.into())
}

/// `form` is what a file that is no text should have been.
pub(super) fn unreadable(error: &std::io::Error, form: &str) -> String {
    match error.kind() {
        std::io::ErrorKind::InvalidData => format!("can't be read: save it as {form}"),
        _ => format!("can't be read: {error}"),
    }
}
