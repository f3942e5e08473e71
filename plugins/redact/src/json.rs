//! Finds the fields in JSON.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Config, Masked, place};

const MAX_DEPTH: usize = 64;

/// In the body's order. `None` if it is not JSON.
pub(crate) fn find(body: &str, config: &Config) -> Option<Vec<Masked>> {
    let root = serde_json::from_str(body.trim_start_matches('\u{feff}')).ok()?;
    let mut found = Vec::new();
    search(root, config, 0, &mut found)?;
    let mask = |raw: &str| {
        let text = if raw.starts_with(['{', '[']) { "" } else { raw.trim_matches('"') };
        (place(raw, body), format!("\"{}\"", config.mask(text)))
    };
    Some(found.into_iter().map(mask).collect())
}

fn search<'a>(
    value: &'a RawValue,
    config: &Config,
    depth: usize,
    found: &mut Vec<&'a str>,
) -> Option<()> {
    let inner = match value.get().as_bytes() {
        _ if depth > MAX_DEPTH => return None,
        [b'{', ..] => {
            serde_json::Deserializer::from_str(value.get()).deserialize_map(Members).ok()?
        }
        [b'[', ..] => {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            items.into_iter().map(|item| (String::new(), item)).collect()
        }
        _ => Vec::new(),
    };
    for (name, value) in inner {
        match config.fields.contains(&name) && value.get() != "null" {
            true => found.push(value.get()),
            false => search(value, config, depth + 1, found)?,
        }
    }
    Some(())
}

/// All of an object's members, repeated ones too.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
