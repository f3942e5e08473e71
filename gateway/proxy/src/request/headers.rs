//! The gateway's own headers, and the ones that must not pass through it.

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Version};

use super::trailers::Trailers;
use crate::problem::Problem;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub const FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
pub const BODY_OMITTED: HeaderName = HeaderName::from_static("ordergate-body-omitted");
pub const CALLER: HeaderName = HeaderName::from_static("ordergate-caller");
pub const ROLES: HeaderName = HeaderName::from_static("ordergate-roles");
pub const TOKEN: HeaderName = HeaderName::from_static("ordergate-token");
pub const STATE: HeaderName = HeaderName::from_static("ordergate-state");
pub const VERSION: HeaderName = HeaderName::from_static("ordergate-version");

/// The headers that hold a digest of the body.
pub const DIGESTS: [&str; 4] = ["content-md5", "content-digest", "repr-digest", "digest"];

pub const TRUE: HeaderValue = HeaderValue::from_static("true");

/// In a request's extensions: the client has asked for a WebSocket, and may have one.
#[derive(Clone)]
pub struct WantsWebSocket;

/// 128 random bits, in hex. Its clones allocate nothing.
pub fn random_id() -> HeaderValue {
    let mut text = [0; 32];
    let encoded = hex::encode_to_slice(rand::random::<u128>().to_ne_bytes(), &mut text).ok();
    encoded
        .and_then(|()| HeaderValue::from_maybe_shared(Bytes::from_owner(text)).ok())
        .expect("32 hex digits")
}

/// Any text as a header's value: bytes that are not printable ASCII, and `%`, are percent-encoded.
pub fn escaped(text: &[u8]) -> HeaderValue {
    const UNSAFE: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b'%').add(b' ').add(b',');
    let text = percent_encoding::percent_encode(text, UNSAFE).to_string();
    HeaderValue::try_from(text).expect("printable ASCII")
}

/// Each of `items`, escaped, with commas between; nothing for no items.
pub fn escaped_list(items: &[String]) -> Option<HeaderValue> {
    let items: Vec<HeaderValue> = items.iter().map(|item| escaped(item.as_bytes())).collect();
    let joined = items.iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
    HeaderValue::try_from(joined).ok().filter(|list| !list.is_empty())
}

/// A message has so few headers that going through them is quicker than a lookup.
#[inline(always)]
pub fn has(headers: &HeaderMap, name: &HeaderName) -> bool {
    headers.keys().any(|found| found == name)
}

/// Removes a header that is seldom there.
#[inline(always)]
pub(crate) fn remove(headers: &mut HeaderMap, name: &HeaderName) {
    if has(headers, name) {
        headers.remove(name);
    }
}

/// Whether the header is about one connection or one message's framing, not about the content.
pub fn is_framing(name: &HeaderName) -> bool {
    is_hop_by_hop(name) || name == CONTENT_LENGTH
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    // Most messages have none.
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        if name == TRANSFER_ENCODING {
            headers.remove(CONTENT_LENGTH);
        }
        if name == CONNECTION {
            let listed: Vec<HeaderName> = list(headers, &CONNECTION)
                .filter_map(|word| word.parse().ok())
                .filter(|name| name != HOST && !is_framing(name))
                .collect();
            listed.iter().for_each(|name| drop(headers.remove(name)));
        }
        headers.remove(name);
    }
}

/// The lines of a header in any spelling.
pub(super) fn spellings<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
    headers.iter().filter(move |(found, _)| is_spelling(found.as_str(), name.as_str()))
}

/// Removes a header in every spelling, and then gives it these lines.
pub fn replace(
    headers: &mut HeaderMap,
    name: &HeaderName,
    lines: impl IntoIterator<Item = HeaderValue>,
) {
    let found: Vec<HeaderName> = spellings(headers, name).map(|(name, _)| name.clone()).collect();
    found.iter().for_each(|name| drop(headers.remove(name)));
    headers.extend(lines.into_iter().map(|line| (name.clone(), line)));
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    const KIND: &[u8] = b"text/event-stream";
    let start =
        headers.get(http::header::CONTENT_TYPE).and_then(|it| it.as_bytes().get(..KIND.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(KIND))
}

/// Whether `X-Forwarded-Proto` says that the client has used HTTPS.
pub(crate) fn tells_https(headers: &HeaderMap) -> bool {
    let first = headers.get(FORWARDED_PROTO).and_then(|line| items(line).next());
    first.is_some_and(|first| first.eq_ignore_ascii_case(b"https"))
}

/// Whether the message has a transfer coding that dropping the header would leave on its body.
pub fn has_unknown_coding(headers: &HeaderMap) -> bool {
    !list(headers, &TRANSFER_ENCODING).all(|coding| coding.eq_ignore_ascii_case("chunked"))
}

/// The items of a comma-separated header, over all its lines.
#[inline(always)]
pub fn list<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
    let lines = has(headers, name).then(|| headers.get_all(name)).into_iter().flatten();
    // An item that is no text must not hide those beside it, which a proxy may have added.
    lines.flat_map(items).map(|item| str::from_utf8(item).unwrap_or("?"))
}

/// The same for one line, as bytes.
pub(crate) fn items(line: &HeaderValue) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

/// Whether a comma-separated line has this word, in any letter case.
pub(crate) fn has_word(line: &HeaderValue, word: &str) -> bool {
    items(line).any(|item| item.eq_ignore_ascii_case(word.as_bytes()))
}

/// Drops what a client may not tell the backend. Returns whether the head declared a body.
pub(super) fn screen_request(head: &mut Parts, is_proxied: bool) -> Result<bool, Problem> {
    let headers = &mut head.headers;
    if has_unknown_coding(headers) {
        return Err(Problem::bad_request("The only Transfer-Encoding understood is `chunked`."));
    }
    // The gateway and the backend could each pick another of the two, and so read another body.
    let mut types = headers.get_all(CONTENT_TYPE).iter();
    if types.next().is_some_and(|first| types.any(|other| other != first)) {
        return Err(Problem::bad_request("Send only one Content-Type."));
    }
    // After any other upgrade (h2c), requests would reach the backend unseen.
    if head.version == Version::HTTP_11
        && has(headers, &UPGRADE)
        && headers[UPGRADE].as_bytes().eq_ignore_ascii_case(b"websocket")
    {
        head.extensions.insert(WantsWebSocket);
    }
    let declares_body = has(headers, &CONTENT_LENGTH) || has(headers, &TRANSFER_ENCODING);
    if let Some(trailers) = Trailers::of(headers, |name| is_forged(name, false)) {
        head.extensions.insert(trailers);
    }
    strip_hop_by_hop(headers);
    let forged: Vec<HeaderName> =
        headers.keys().filter(|name| is_forged(name.as_str(), is_proxied)).cloned().collect();
    forged.iter().for_each(|name| drop(headers.remove(name)));
    Ok(declares_body)
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "expect"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}

fn is_forged(name: &str, is_proxied: bool) -> bool {
    // CGI would make `Proxy` the backend's own HTTP_PROXY; IIS and Symfony route by the URLs.
    const NEVER: [&str; 5] =
        ["ordergate-caller", "ordergate-roles", "proxy", "x-original-url", "x-rewrite-url"];
    const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
    let is = |known: &str| is_spelling(name, known);
    let is_disguised = || name.contains(['_', '.']);
    let is_for_proxies = has_prefix(name, "x-forwarded-") || is("forwarded") || is("x-real-ip");
    NEVER.into_iter().any(is)
        || (OVERRIDES.into_iter().any(is) && is_disguised())
        || (is_for_proxies && (!is_proxied || is_disguised()))
}

/// Whether a header's name starts with `prefix`, in any spelling.
pub fn has_prefix(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| is_spelling(start, prefix))
}

/// To PHP and CGI, `x_user` and `x.user` are `x-user`.
fn is_spelling(name: &str, of: &str) -> bool {
    let plain = |byte: u8| if matches!(byte, b'_' | b'.') { b'-' } else { byte };
    name.len() == of.len() && name.bytes().zip(of.bytes()).all(|(a, b)| plain(a) == plain(b))
}
