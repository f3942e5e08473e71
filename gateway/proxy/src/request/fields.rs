//! Queries, forms and cookies, as bytes: a form may come in any character set.

use std::borrow::Cow;
use std::convert::Infallible;

use bytes::Bytes;
use futures_util::FutureExt;
use http::HeaderMap;
use http::header::COOKIE;

use crate::problem::Problem;

/// A form with more is refused. Tomcat and PHP stop at this many or fewer by default.
const MAX_FIELDS: usize = 10_000;

pub(super) type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// The decoded names and values of a query or a URL-encoded form.
pub(super) fn pairs(text: &[u8]) -> impl Iterator<Item = (Cow<'_, [u8]>, Cow<'_, [u8]>)> {
    let pairs = text.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty());
    pairs.map(split_pair).map(|(name, value)| (decode(name), decode(value)))
}

pub(super) fn named<'a>(text: &'a [u8], name: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
    pairs(text).filter(move |(found, _)| is_named(found, name)).map(|(_, value)| value)
}

/// Whether some backend takes `found` for `name`. PHP drops spaces before a name and quotes around
/// it, ends it at a NUL, and reads `.`, `[` and a space as `_`.
pub(super) fn is_named(found: &[u8], name: &str) -> bool {
    fn as_php(name: &[u8]) -> impl Iterator<Item = u8> {
        let name = name.strip_prefix(b"'").and_then(|name| name.strip_suffix(b"'")).unwrap_or(name);
        let is_array = name.contains(&b']');
        let kept =
            name.iter().copied().skip_while(|byte| *byte == b' ').take_while(|byte| *byte != 0);
        kept.map(
            move |byte| {
                if b". ".contains(&byte) || (byte == b'[' && !is_array) { b'_' } else { byte }
            },
        )
    }
    as_php(found).eq(as_php(name.as_bytes()))
}

pub(super) fn collect(text: &[u8]) -> Result<Fields, Problem> {
    let fields = pairs(text).map(|(name, value)| (name.into_owned(), value.into_owned()));
    within_limit(fields.take(MAX_FIELDS + 1).collect())
}

/// The parts of a multipart form. A file's name is joined to its field's name.
pub(super) fn multipart(content_type: &str, body: Bytes) -> Result<Fields, Problem> {
    let read = async {
        let body = futures_util::stream::iter([Ok::<_, Infallible>(body)]);
        let mut parts = multer::Multipart::new(body, multer::parse_boundary(content_type)?);
        let mut fields = Fields::new();
        while fields.len() <= MAX_FIELDS
            && let Some(part) = parts.next_field().await?
        {
            // A backend might find a name where this parser finds none.
            let name = part.name().ok_or(multer::Error::UnknownField { field_name: None })?;
            let names: Vec<&str> = [name].into_iter().chain(part.file_name()).collect();
            fields.push((names.join("\0").into(), part.bytes().await?.into()));
        }
        Ok(fields)
    };
    // With the whole body in hand the parser never waits.
    let fields = read.now_or_never().unwrap_or(Err(multer::Error::IncompleteStream));
    let refuse = |why| match why {
        multer::Error::UnknownField { .. } => {
            Problem::bad_request("Each part of a multipart form needs a name, in UTF-8.")
        }
        why => Problem::bad_request(format!("The body is not a valid form: {why}.")),
    };
    within_limit(fields.map_err(refuse)?)
}

pub(super) fn cookies<'a>(
    headers: &'a HeaderMap,
    name: &str,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let lines = headers.get_all(COOKIE).into_iter();
    let crumbs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';')).map(split_pair);
    let named = crumbs.filter(move |(found, _)| found.trim_ascii() == name.as_bytes());
    named.map(|(_, value)| unquoted(value.trim_ascii()).into())
}

pub(super) fn unquoted(value: &[u8]) -> &[u8] {
    value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value)
}

/// The memory that they take.
pub(super) fn size(fields: &Fields) -> usize {
    let texts = fields.iter().map(|(name, value)| name.capacity() + value.capacity());
    fields.capacity() * size_of::<(Vec<u8>, Vec<u8>)>() + texts.sum::<usize>()
}

fn within_limit(fields: Fields) -> Result<Fields, Problem> {
    if fields.len() > MAX_FIELDS {
        return Err(Problem::bad_request(format!("Send at most {MAX_FIELDS} fields.")));
    }
    Ok(fields)
}

pub(super) fn split_pair(pair: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = pair.splitn(2, |byte| *byte == b'=');
    (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
}

fn decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_encoding::percent_decode(text).into();
    }
    let spaced: Vec<u8> =
        text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
    percent_encoding::percent_decode(&spaced).collect()
}
