//! Finds the parts of JSON that is known to be valid. That is several times quicker than parsing it
//! again for each field, and takes no memory.

use std::borrow::Cow;

/// The items of a list, or the names and the values of an object in turn.
pub(super) fn parts(container: &str) -> impl Iterator<Item = &str> {
    let mut rest = container.get(1..).unwrap_or_default();
    std::iter::from_fn(move || {
        let start = rest.bytes().position(|byte| byte > b' ' && byte != b',' && byte != b':')?;
        let part;
        (part, rest) = rest[start..].split_at(length(&rest.as_bytes()[start..])?);
        Some(part)
    })
}

/// Each name, still in its quotes, with its value. Only an object has any.
pub(super) fn members(value: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut parts = parts(if value.starts_with('{') { value } else { "" });
    std::iter::from_fn(move || parts.next().zip(parts.next()))
}

pub(super) fn spells(quoted: &str, name: &str) -> bool {
    // An escape is longer than what it stands for.
    quoted.len() >= name.len() + 2 && unquoted(quoted) == name
}

/// Such as `.items[2].qty`, for a `part` that is a slice of `document`.
pub(super) fn way_to(part: &str, mut document: &str) -> String {
    let holds = |value: &str| value.as_bytes().as_ptr_range().contains(&part.as_ptr());
    let mut way = String::new();
    while document.as_ptr() != part.as_ptr() {
        let named = members(document).find(|(_, value)| holds(value));
        let step =
            named.map(|(name, value)| (format!(".{}", unquoted(name)), value)).or_else(|| {
                let (place, item) = parts(document).enumerate().find(|(_, item)| holds(item))?;
                Some((format!("[{place}]"), item))
            });
        let Some((step, inner)) = step else { break };
        (way, document) = (way + &step, inner);
    }
    way
}

fn unquoted(quoted: &str) -> Cow<'_, str> {
    match quoted.bytes().any(|byte| byte == b'\\') {
        true => serde_json::from_str::<String>(quoted).map_or(quoted.into(), Cow::Owned),
        false => quoted[1..quoted.len() - 1].into(),
    }
}

/// That of the value at the start of `text`; `None` at the end of a container.
fn length(text: &[u8]) -> Option<usize> {
    if !matches!(text.first()?, b'"' | b'[' | b'{') {
        let end = text.iter().position(|byte| matches!(byte, 0..=b' ' | b',' | b']' | b'}'));
        return end.filter(|end| *end > 0);
    }
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match text.get(at)? {
            b'"' => loop {
                at += 1;
                match text.get(at)? {
                    b'"' => break,
                    b'\\' => at += 1,
                    _ => {}
                }
            },
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return Some(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_spaces_hide_no_part_and_make_up_none() {
        let list = "[ \"]\\\"\\\\\",\r\n\t-1.5e3 ,{\"}\" : [null]},[],true]";
        let document = format!(r#"{{"a\"":"é,:{{", "l\u0069st" :{list} }}"#);
        let all = Vec::from_iter(members(&document));
        assert_eq!(all, [(r#""a\"""#, r#""é,:{""#), (r#""l\u0069st""#, list)]);
        assert!(spells(all[0].0, "a\"") && spells(all[1].0, "list") && !spells(all[1].0, "lis"));
        let items = Vec::from_iter(parts(all[1].1));
        assert_eq!(items, [r#""]\"\\""#, "-1.5e3", r#"{"}" : [null]}"#, "[]", "true"]);
        let (_, inner) = members(items[2]).next().unwrap();
        assert_eq!(way_to(parts(inner).next().unwrap(), &document), ".list[2].}[0]");
        assert_eq!(members(list).count() + parts(items[3]).count(), 0);
    }
}
