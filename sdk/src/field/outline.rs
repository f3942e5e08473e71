//! Where the parts of a JSON document are. The document is known to be valid, so one quick pass
//! finds them all, and no field needs another.

use std::borrow::Cow;

#[derive(Debug)]
pub(super) struct Outline<'a> {
    text: &'a str,
    /// The document is the first. A list is followed by its items, and an object by its names and
    /// their values in turn.
    parts: Vec<Part>,
}

#[derive(Debug)]
struct Part {
    start: usize,
    end: usize,
    /// The part that follows this one and all that it holds.
    next: usize,
    /// Whether it is a string with a backslash.
    has_escapes: bool,
}

impl<'a> Outline<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        let (bytes, mut start) = (text.as_bytes(), 0);
        let (mut parts, mut open) = (Vec::with_capacity(text.len().min(1024) / 4), Vec::new());
        while let Some(&byte) = bytes.get(start) {
            let (mut end, mut has_escapes) = (start + 1, false);
            if byte == b'"' {
                (end, has_escapes) = end_of_string(bytes, end);
            } else if byte == b']' || byte == b'}' {
                if let Some(at) = open.pop() {
                    parts[at] = Part { end, next: parts.len(), ..parts[at] };
                }
                start = end;
                continue;
            } else if is_between(byte) {
                start = end;
                continue;
            } else if byte == b'[' || byte == b'{' {
                open.push(parts.len());
            } else {
                end += bytes[end..].iter().take_while(|byte| !is_between(**byte)).count();
            }
            parts.push(Part { start, end, next: parts.len() + 1, has_escapes });
            // Most parts have a comma or a colon after them, which then takes no turn of its own.
            start = end + usize::from(matches!(bytes.get(end), Some(b',' | b':')));
        }
        Self { text, parts }
    }

    pub(super) fn text(&self, at: usize) -> &'a str {
        &self.text[self.parts[at].start..self.parts[at].end]
    }

    /// The items of a list, or the names and the values of an object in turn.
    pub(super) fn inside(&self, at: usize) -> impl Iterator<Item = usize> {
        let end = self.parts[at].next;
        let within = move |part: usize| (part < end).then_some(part);
        std::iter::successors(within(at + 1), move |part| within(self.parts[*part].next))
    }

    /// The values of the members with this name. Only an object has any.
    pub(super) fn named(&self, at: usize, name: &[u8]) -> impl Iterator<Item = usize> {
        let end = if self.bytes(at)[0] == b'{' { self.parts[at].next } else { 0 };
        let mut member = at + 1;
        std::iter::from_fn(move || {
            while member < end {
                let (found, value) = (member, member + 1);
                member = self.parts[value].next;
                if self.spells(found, name) {
                    return Some(value);
                }
            }
            None
        })
    }

    /// Such as `.items[2].qty`.
    pub(super) fn way_to(&self, part: usize) -> String {
        let (mut way, mut at) = (String::new(), 0);
        let step = |at| self.inside(at).enumerate().take_while(|(_, it)| *it <= part).last();
        while let Some((place, inner)) = step(at) {
            way += &match self.bytes(at)[0] {
                b'{' => format!(".{}", unquoted(self.bytes(inner - 1))),
                _ => format!("[{place}]"),
            };
            at = inner;
        }
        way
    }

    #[inline(always)]
    fn spells(&self, at: usize, name: &[u8]) -> bool {
        let Part { start, end, has_escapes, .. } = self.parts[at];
        if has_escapes {
            return unquoted(self.bytes(at)).as_bytes() == name;
        }
        end - start == name.len() + 2 && self.bytes(at)[1..].iter().zip(name).all(|(a, b)| a == b)
    }

    fn bytes(&self, at: usize) -> &'a [u8] {
        &self.text.as_bytes()[self.parts[at].start..self.parts[at].end]
    }
}

/// Whether the byte, outside a string, starts no part and belongs to no number or word.
fn is_between(byte: u8) -> bool {
    byte <= b' ' || byte == b',' || byte == b':' || byte == b']' || byte == b'}'
}

/// The place after the closing quote of the string that `at` is in, and whether it has escapes.
fn end_of_string(bytes: &[u8], mut at: usize) -> (usize, bool) {
    let mut has_escapes = false;
    loop {
        at += bytes[at..].first_chunk().map_or(0, plain_start);
        match bytes.get(at) {
            Some(b'"') | None => return (at + 1, has_escapes),
            Some(b'\\') => (at, has_escapes) = (at + 2, true),
            Some(_) => at += 1,
        }
    }
}

/// How many of the bytes come before the first quote or backslash. It looks at all of them at once,
/// because a plugin checks its time limit in every turn of a loop.
fn plain_start(bytes: &[u8; 8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Its lowest set bit is in the first byte that is `wanted`.
    let marks = |wanted: u8| {
        let differences = u64::from_le_bytes(*bytes) ^ (ONES * u64::from(wanted));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    (marks(b'"') | marks(b'\\')).trailing_zeros() as usize / 8
}

/// A name that is no text, for half a surrogate pair, stays as it was written.
fn unquoted(quoted: &[u8]) -> Cow<'_, str> {
    serde_json::from_slice(quoted).map_or_else(|_| String::from_utf8_lossy(quoted), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_spaces_hide_no_part_and_make_up_none() {
        let list = "[ \"]\\\"\\\\\",\r\n\t-1.5e3 ,{\"}\" : [null]},[],true]";
        let document = format!(r#"{{"a\"":"é,:{{", "l\u0069st" :{list} }}"#);
        let outline = Outline::of(&document);
        let texts = |at| Vec::from_iter(outline.inside(at).map(|part| outline.text(part)));
        let named = |at, name: &str| outline.named(at, name.as_bytes()).next();
        assert_eq!(texts(0), [r#""a\"""#, r#""é,:{""#, r#""l\u0069st""#, list]);
        let names = ["a\"", "list", "a", "a\\\"", "lis", "lists", "é,:{", ""];
        assert_eq!(names.map(|name| named(0, name))[..3], [Some(2), Some(4), None]);
        assert!(names[3..].iter().all(|name| named(0, name).is_none()));
        assert_eq!(texts(4), [r#""]\"\\""#, "-1.5e3", r#"{"}" : [null]}"#, "[]", "true"]);
        let items = Vec::from_iter(outline.inside(4));
        assert_eq!(outline.way_to(named(items[2], "}").unwrap() + 1), ".list[2].}[0]");
        assert_eq!([0, 4, items[3]].map(|at| outline.way_to(at)), ["", ".list", ".list[3]"]);
        assert!(named(4, "]\"\\").is_none() && texts(items[3]).is_empty());
    }

    #[test]
    fn a_string_ends_at_its_quote_wherever_its_escapes_are() {
        let lengths = || (0..18).flat_map(|before| (0..18).map(move |after| (before, after)));
        for middle in ["", "é", "\"", "\\", "\\\"", "#!]["] {
            for (before, after) in lengths() {
                let name = format!("{}{middle}{}", "a".repeat(before), "¢".repeat(after));
                let quoted = serde_json::to_string(&name).unwrap();
                let document = format!("{{{quoted}:{quoted}}}");
                let outline = Outline::of(&document);
                let found = outline.named(0, name.as_bytes()).map(|at| outline.text(at));
                assert_eq!(Vec::from_iter(found), [&quoted]);
            }
        }
    }

    #[test]
    fn a_document_may_be_one_value() {
        for text in ["12", "null", r#""a b""#, "{}"] {
            let outline = Outline::of(text);
            assert_eq!((outline.text(0), outline.inside(0).count()), (text, 0));
        }
    }
}
