//! Header lines, into a map and out of it, in the letter case that their sender used.

use bytes::Bytes;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue};

use super::names;

/// The gateway adds about so many to a message.
const ADDED: usize = 4;

/// In a message's extensions: the names that were not in `Title-Case`, each with the number of earlier
/// lines that had the same name. Most messages have none.
#[derive(Clone, Default)]
struct Spellings(Vec<(HeaderName, usize, Bytes)>);

/// `lines` were parsed from `head`, whose bytes the values share.
pub(super) fn read(head: &Bytes, lines: &[httparse::Header]) -> Option<(HeaderMap, Extensions)> {
    let (mut headers, mut odd) = (HeaderMap::with_capacity(lines.len() + ADDED), Vec::new());
    for line in lines {
        let name = names::usual(line.name).or_else(|| {
            let name = HeaderName::from_bytes(line.name.as_bytes()).ok()?;
            if !names::title_case(&name).eq(line.name.bytes()) {
                let earlier = headers.get_all(&name).iter().count();
                odd.push((name.clone(), earlier, head.slice_ref(line.name.as_bytes())));
            }
            Some(name)
        })?;
        let value = HeaderValue::from_maybe_shared(head.slice_ref(line.value));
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
    let odd = extensions.get().map_or(&[][..], |Spellings(odd)| odd);
    let mut last = None;
    for (name, value) in headers {
        let earlier = last.filter(|(last, _)| *last == name).map_or(0, |(_, count)| count + 1);
        last = Some((name, earlier));
        match odd.iter().find(|odd| (&odd.0, odd.1) == (name, earlier)) {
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
