//! Where a placeholder's value comes from, and when it becomes known.

use std::str::FromStr;

use http::HeaderName;

use super::did_you_mean;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Caller,
    ClientIp,
    Path(String),
    Query(String),
    Form(String),
    Param(String),
    Header(HeaderName),
    Cookie(String),
    Json(Vec<String>),
    Xml(Vec<String>),
    Jwt(String),
    Var(String),
    Fingerprint,
    Marker,
    /// A variable of the upstream's `login`, or with `cookie.` before it one of that session's cookies.
    Login(String),
    /// The entity that a machine's `lookup` asks about.
    EntityId,
    /// The item that a quota is counting, or a part of it.
    Item(Vec<String>),
    Response(ResponseSource),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ResponseSource {
    Status,
    Header(HeaderName),
    Json(Vec<String>),
    Xml(Vec<String>),
    Text,
    LocationQuery(String),
    /// Counted from 0, or from the end if negative.
    LocationPath(isize),
}

/// The points on a request's way at which more values become known, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Head,
    Authenticated,
    Body,
    AuthPlugins,
    Response,
}

impl Source {
    /// The earliest phase with this value. A route may learn its `{caller}` later than that.
    pub fn phase(&self) -> Phase {
        match self {
            Self::ClientIp | Self::Path(_) | Self::Query(_) => Phase::Head,
            Self::Header(_) | Self::Cookie(_) | Self::EntityId | Self::Marker => Phase::Head,
            Self::Login(_) => Phase::Head,
            Self::Caller | Self::Jwt(_) => Phase::Authenticated,
            Self::Form(_) | Self::Param(_) | Self::Fingerprint => Phase::Body,
            Self::Json(_) | Self::Xml(_) | Self::Item(_) => Phase::Body,
            Self::Var(_) => Phase::AuthPlugins,
            Self::Response(_) => Phase::Response,
        }
    }

    /// Whether the value may be enough to act as the customer.
    pub fn is_credential(&self) -> bool {
        match self {
            Self::Cookie(_) => true,
            Self::Header(name) => {
                ["auth", "cookie", "token", "session", "secret", "api-key", "apikey"]
                    .iter()
                    .any(|word| name.as_str().contains(word))
            }
            _ => false,
        }
    }

    /// Whether it is a field such as a CSRF token, which logs should not show.
    pub fn is_private_field(&self) -> bool {
        let name = match self {
            Self::Form(name) | Self::Param(name) | Self::Query(name) => Some(name),
            Self::Json(steps) | Self::Xml(steps) => steps.last(),
            _ => None,
        };
        let name = name.map(|name| name.to_lowercase()).unwrap_or_default();
        ["csrf", "session", "token"].iter().any(|word| name.contains(word))
    }

    pub fn is_response_body(&self) -> bool {
        use ResponseSource::{Json, Text, Xml};
        matches!(self, Self::Response(Json(_) | Xml(_) | Text))
    }

    /// Whether it is a part of a URL or a form, whose bytes may be in any character set.
    pub fn is_field(&self) -> bool {
        use ResponseSource::{LocationPath, LocationQuery};
        matches!(
            self,
            Self::Query(_)
                | Self::Form(_)
                | Self::Param(_)
                | Self::Response(LocationQuery(_) | LocationPath(_))
        )
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let header = |name: &str| name.parse().map_err(|_| format!("`{name}` is no header name"));
        let steps = |path: &[&str]| path.iter().map(|step| (*step).to_owned()).collect();
        let words: Vec<&str> = text.split('.').collect();
        if words.contains(&"") {
            return Err(unknown(text));
        }
        let after = |count: usize| words[count..].join(".");
        Ok(match words.as_slice() {
            ["caller"] => Self::Caller,
            ["client", "ip"] => Self::ClientIp,
            ["request", "fingerprint"] => Self::Fingerprint,
            ["request", "marker"] => Self::Marker,
            ["id"] => Self::EntityId,
            ["path", _, ..] => Self::Path(after(1)),
            ["query", _, ..] => Self::Query(after(1)),
            ["form", _, ..] => Self::Form(after(1)),
            ["param", _, ..] => Self::Param(after(1)),
            ["header", _, ..] => Self::Header(header(&after(1))?),
            ["cookie", _, ..] => Self::Cookie(after(1)),
            ["json", ..] => Self::Json(steps(&words[1..])),
            ["item", ..] => Self::Item(steps(&words[1..])),
            ["xml", _, ..] => Self::Xml(xml_steps(&words[1..])?),
            ["jwt", _, ..] => Self::Jwt(after(1)),
            ["login", _, ..] if is_plain(text) => Self::Login(after(1)),
            ["var", _, ..] => Self::Var(after(1)),
            ["response", rest @ ..] => Self::Response(match rest {
                ["status"] => ResponseSource::Status,
                ["text"] => ResponseSource::Text,
                ["header", _, ..] => ResponseSource::Header(header(&after(2))?),
                ["json", ..] => ResponseSource::Json(steps(&rest[1..])),
                ["xml", _, ..] => ResponseSource::Xml(xml_steps(&rest[1..])?),
                ["location", "query", _, ..] => ResponseSource::LocationQuery(after(3)),
                ["location", "path", index] => ResponseSource::LocationPath(
                    index.parse().map_err(|_| format!("`{index}` is not a segment's number"))?,
                ),
                _ => return Err(unknown(text)),
            }),
            _ => return Err(unknown(text)),
        })
    }
}

/// It reads the same in a URL, a form, JSON and XML.
fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// A step that could never match would make a test on it false, and not an error.
fn xml_steps(steps: &[&str]) -> Result<Vec<String>, String> {
    if let Some((_, local)) = steps.iter().find_map(|step| step.split_once(':')) {
        return Err(format!("XML goes by local names: write `{local}` with no prefix"));
    }
    if steps.iter().rev().skip(1).any(|step| step.starts_with('@')) {
        return Err("an attribute must be the last step".into());
    }
    Ok(steps.iter().map(|step| (*step).to_owned()).collect())
}

fn unknown(text: &str) -> String {
    const WHOLE: &str =
        "caller client.ip request.fingerprint request.marker response.status response.text";
    const STEMS: &str = "path query form param header cookie json xml item jwt var login response.header \
                         response.json response.xml response.location.query response.location.path";
    let with_same_tail = |stem: &str| {
        let tail = text.splitn(stem.split('.').count() + 1, '.').nth(stem.split('.').count());
        format!("{{{stem}.{}}}", tail.filter(|tail| !tail.is_empty()).unwrap_or("NAME"))
    };
    let wrong = format!("{{{text}}}");
    let known: Vec<String> = (WHOLE.split(' ').map(|name| format!("{{{name}}}")))
        .chain(STEMS.split(' ').map(with_same_tail))
        .filter(|name| *name != wrong)
        .collect();
    match did_you_mean(&wrong, known.iter().map(String::as_str)) {
        hint if hint.is_empty() => {
            format!("unknown value `{wrong}`; write `{{{{` for a literal brace")
        }
        hint => format!("unknown value `{wrong}`{hint}"),
    }
}
