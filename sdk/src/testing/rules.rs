//! The headers and URLs that the gateway takes from a plugin.

use crate::types::Header;

/// The most changes in a verdict, and headers in a message.
pub(super) const MAX_ITEMS: usize = 256;

const FRAMING: &str = "connection content-length expect keep-alive proxy-authenticate \
    proxy-authorization proxy-connection te trailer transfer-encoding upgrade";

pub(super) fn fault_of_headers(headers: &[Header]) -> Option<String> {
    if headers.len() > MAX_ITEMS {
        return Some(format!("a message has at most {MAX_ITEMS} headers"));
    }
    headers.iter().find_map(|(name, value)| fault_of_header(name, value))
}

pub(super) fn fault_of_header(name: &str, value: &[u8]) -> Option<String> {
    let name = name.to_ascii_lowercase();
    if plain(&name).starts_with("ordergate-") || FRAMING.split(' ').any(|framing| framing == name) {
        return Some(format!("the header `{name}` is the gateway's to set"));
    }
    let has_control = value.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t');
    (!is_token(&name) || has_control).then(|| format!("the header {name:?} is malformed"))
}

/// To PHP and CGI, `X_User` is `X-User`.
pub(super) fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

/// Makes the headers fit a new body.
pub(super) fn declare_body(headers: &mut Vec<Header>, body: &[u8]) {
    headers.retain(|(name, _)| name != "content-length" && name != "content-encoding");
    headers.push(("content-length".into(), body.len().to_string().into()));
}

pub(super) fn is_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(is_allowed)
}

pub(super) fn is_target(text: &str) -> bool {
    text.bytes().all(|byte| !byte.is_ascii_control() && !b" \"#<>".contains(&byte))
}
