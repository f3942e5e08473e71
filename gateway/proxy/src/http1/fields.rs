//! Header lines, into a map and out of it, in the letter case that their sender used.

use bytes::Bytes;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Version};

use super::names;

/// The gateway adds about so many to a message.
const ADDED: usize = 4;

/// In a message's extensions: the names that were not in `Title-Case`, each with the number of earlier
/// lines that had the same name. Most messages have none.
#[derive(Clone, Default)]
struct Spellings(Vec<(HeaderName, usize, Bytes)>);

/// The values are copies: for so few bytes, that costs less than counting who shares the buffer.
pub(super) fn read(
    lines: &[httparse::Header],
    version: Version,
) -> Option<(HeaderMap, Extensions)> {
    let (mut headers, mut odd) = (HeaderMap::with_capacity(lines.len() + ADDED), Vec::new());
    // Most senders say this, although HTTP/1.1 does so anyway.
    let is_needless = |line: &httparse::Header| {
        (line.name, line.value, version) == ("Connection", b"keep-alive", Version::HTTP_11)
    };
    for line in lines.iter().filter(|line| !is_needless(line)) {
        let name = names::usual(line.name).or_else(|| {
            let name = HeaderName::from_bytes(line.name.as_bytes()).ok()?;
            if !names::title_case(&name).eq(line.name.bytes()) {
                let earlier = headers.get_all(&name).iter().count();
                odd.push((name.clone(), earlier, Bytes::copy_from_slice(line.name.as_bytes())));
            }
            Some(name)
        })?;
        let value = HeaderValue::from_bytes(line.value);
        headers.append(name, value.or_else(|_| unfolded(line.value)).ok()?);
    }
    let mut extensions = Extensions::new();
    if !odd.is_empty() {
        extensions.insert(Spellings(odd));
    }
    Some((headers, extensions))
}

/// Writes the lines, and the empty one that ends them.
pub(super) fn write(headers: &HeaderMap, extensions: &Extensions, out: &mut Vec<u8>) {
    let (odd, mut last) = (extensions.get::<Spellings>(), None);
    for (name, value) in headers {
        let spelled = odd.and_then(|Spellings(odd)| {
            let earlier = last.filter(|(last, _)| *last == name).map_or(0, |(_, count)| count + 1);
            last = Some((name, earlier));
            odd.iter().find(|odd| (&odd.0, odd.1) == (name, earlier))
        });
        match spelled {
            Some((.., spelled)) => out.extend_from_slice(spelled),
            None => names::write(name, out),
        }
        out.extend_from_slice(b": ");
        out.extend_from_slice(value.as_bytes());
        out.extend_from_slice(b"\r\n");
    }
    out.extend_from_slice(b"\r\n");
}

/// A value that an old backend has spread over several lines.
fn unfolded(value: &[u8]) -> Result<HeaderValue, http::header::InvalidHeaderValue> {
    let lines = value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    Vec::from_iter(lines).join(&b' ').try_into()
}
