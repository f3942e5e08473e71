//! What a route answers by itself: `redirect` and `respond`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{FieldName, FieldValue, TextOr, same_schema};
use crate::template::{Part, Template};

#[derive(Clone, Deserialize)]
#[serde(try_from = "TextOr<RedirectTable>")]
pub struct Redirect {
    pub to: Template,
    pub status: u16,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RedirectTable {
    /// A URL, or a path on the same host.
    to: String,
    /// 301, 302, 303, 307 or 308, which is the default.
    status: Option<u16>,
}

same_schema!(Redirect, TextOr<RedirectTable>);

impl TryFrom<TextOr<RedirectTable>> for Redirect {
    type Error = String;

    fn try_from(written: TextOr<RedirectTable>) -> Result<Self, String> {
        let (to, status) = match written {
            TextOr::Text(to) => (to, None),
            TextOr::Table(RedirectTable { to, status }) => (to, status),
        };
        let (to, status): (Template, _) = (to.trim().parse()?, status.unwrap_or(308));
        if ![301, 302, 303, 307, 308].contains(&status) {
            return Err("`status` must be 301, 302, 303, 307 or 308".into());
        }
        if !fixes_the_host(&to) {
            return Err(
                "it must start like `/` or `https://shop.example/`, before any `{value}`: \
                        otherwise a client could choose the host"
                    .into(),
            );
        }
        Ok(Self { to, status })
    }
}

fn fixes_the_host(to: &Template) -> bool {
    let Some(Part::Text(start)) = to.parts.first() else { return false };
    let lower = start.to_ascii_lowercase();
    match ["https://", "http://"].iter().find_map(|scheme| lower.strip_prefix(scheme)) {
        Some(rest) => rest
            .find(['/', '?', '#'])
            .map_or(to.parts.len() == 1 && !rest.is_empty(), |end| end > 0),
        None => start.starts_with('/') && !start[1..].starts_with(['/', '\\']),
    }
}

/// A fixed response.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { status = 404 }")]
pub struct Respond {
    /// 200 by default.
    pub status: Option<u16>,
    #[serde(default)]
    pub headers: BTreeMap<FieldName, FieldValue>,
    /// Plain text, sent as it is.
    pub body: Option<String>,
    pub json: Option<serde_json::Value>,
    /// A file, whose name gives its `Content-Type`.
    pub file: Option<PathBuf>,
}
