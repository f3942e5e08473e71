//! Masks named fields in a JSON or XML answer, and removes named headers. All other bytes stay.

mod json;
mod xml;

use std::borrow::Cow;
use std::ops::Range;

use ordergate_sdk::{Answer, Changes, Error, Request, Result, Verdict, answer, plugin};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    /// Members, elements and attributes of these names, at any depth.
    fields: Vec<String>,
    /// How many of a value's last characters stay, if it has more than twice as many.
    keep: usize,
    headers: Vec<String>,
}

/// A part of the body, and what takes its place.
type Masked = (Range<usize>, String);

#[plugin]
fn check(_: &Request, _: &Config) -> Result<Verdict> {
    Ok(Verdict::allow())
}

#[answer]
fn see(answer: &Answer, config: &Config) -> Result<Changes> {
    let changes = config.headers.iter().fold(Changes::none(), Changes::remove_header);
    if !config.may_be_in(answer.body(), answer.header("content-type").unwrap_or_default()) {
        return Ok(changes);
    }
    // What can't be read can't be masked, so it must not pass.
    let unreadable =
        || Error::failure("the answer may have one of the fields, and is not JSON or XML in UTF-8");
    let body = str::from_utf8(answer.body()).map_err(|_| unreadable())?;
    let masked =
        json::find(body, config).or_else(|| xml::find(body, config)).ok_or_else(unreadable)?;
    let (mut new, mut done) = (String::new(), 0);
    for (place, mask) in &masked {
        new.extend([&body[done..place.start], mask]);
        done = place.end;
    }
    Ok(if masked.is_empty() { changes } else { changes.set_body(new + &body[done..]) })
}

impl Config {
    /// UTF-16 could spell any name, and another character set any that is not ASCII.
    fn may_be_in(&self, body: &[u8], label: &str) -> bool {
        let is_wide = label.to_ascii_lowercase().contains("utf-16")
            || matches!(body, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
            || matches!(body, [b'{' | b'[' | b'<', 0, ..] | [0, b'{' | b'[' | b'<', ..]);
        let text = String::from_utf8_lossy(body);
        let spelled = if text.contains("\\u") { unescaped(&text) } else { String::new() };
        let is_foreign = matches!(text, Cow::Owned(_));
        let may_be_hidden = |name: &str| is_wide || (is_foreign && !name.is_ascii());
        self.fields.iter().any(|it| may_be_hidden(it) || text.contains(it) || spelled.contains(it))
    }

    /// Only letters and digits stay, so that the mask needs no escaping.
    fn mask(&self, value: &str) -> String {
        let length = value.chars().count();
        let hidden = if length > self.keep.saturating_mul(2) { length - self.keep } else { length };
        let kept = value.chars().skip(hidden).filter(|c| c.is_alphanumeric());
        "****".chars().chain(kept).collect()
    }
}

/// The text with each of JSON's `\uXXXX` replaced by its character.
fn unescaped(text: &str) -> String {
    let mut pieces = text.split("\\u");
    let mut units = Vec::from_iter(pieces.next().unwrap_or_default().encode_utf16());
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(4).unwrap_or(("", piece));
        match u16::from_str_radix(digits, 16) {
            Ok(unit) => units.extend([unit].into_iter().chain(rest.encode_utf16())),
            Err(_) => units.extend(piece.encode_utf16()),
        }
    }
    String::from_utf16_lossy(&units)
}

/// Where in `whole` its `part` is.
fn place(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

#[cfg(test)]
mod tests {
    use ordergate_sdk::testing::{Host, json};

    use super::*;

    fn shown(body: &str) -> Result<String, String> {
        let host = Host::new()
            .with_config(json!({ "fields": ["card", "cvv"], "keep": 4, "headers": ["X-Debug"] }));
        let answer = Answer::to(&Request::get("/"), 200, body).with_header("X-Debug", "1");
        let shown = host.show(see, &answer)?;
        assert_eq!(shown.header("x-debug"), None);
        Ok(String::from_utf8_lossy(shown.body()).into())
    }

    #[test]
    fn json_keeps_every_other_byte() {
        let body = r#"{"id": 1.10, "pay": [{"c\u0061rd": "4111111111111111", "cvv": 123, "card": null}], "card": {"a": 1}}"#;
        let masked = r#"{"id": 1.10, "pay": [{"c\u0061rd": "****1111", "cvv": "****", "card": null}], "card": "****"}"#;
        assert_eq!(shown(body).unwrap(), masked);
    }

    #[test]
    fn xml_has_its_elements_and_attributes_masked() {
        let body = "<a x:cvv='123'><p:card>4111111111111111</p:card><cvv/><card><n>41111111111</n></card></a>";
        let masked = "<a x:cvv='****'><p:card>****1111</p:card><cvv/><card>****</card></a>";
        assert_eq!(shown(body).unwrap(), masked);
        let input = |value| format!("<form><input value='{value}' name='cvv'/></form>");
        assert_eq!(shown(&input("123")).unwrap(), input("****"));
    }

    #[test]
    fn a_name_that_is_not_ascii_may_be_in_any_body_that_is_not_utf_8() {
        let config = |name: &str| Config { fields: vec![name.into()], ..Config::default() };
        let in_gbk = b"{\"\xBF\xA8\xBA\xC5\": \"4111\"}";
        assert_eq!(["卡号", "card"].map(|name| config(name).may_be_in(in_gbk, "")), [true, false]);
        assert!(config("card").may_be_in(b"\n\0{\0", "application/json; charset=UTF-16LE"));
    }

    #[test]
    fn what_cannot_be_read_passes_only_if_it_has_none_of_the_names() {
        for body in ["<b>Bad gateway", r#"<script>x = "\u00a0\ué"</script><br>"#] {
            assert_eq!(shown(body).unwrap(), body);
        }
        assert!(shown(r#"Notice {"c\u0061rd": "4111"}"#).is_err());
        for body in [r#"<b>Notice</b> {"card": "4111"}"#, "card=4111", r#"{"card": "4111""#] {
            assert!(shown(body).is_err(), "{body}");
        }
        assert!(shown("{\0\"\0c\0v\0v\0\"\0:\x004\0}\0").is_err());
        assert!(shown(r#"<HTML><input name="card" value="4111"/></HTML>"#).is_err());
    }
}
