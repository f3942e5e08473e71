//! The syntax of a route's `path`, such as `/orders/{id}` or `/static/{*rest}`.

use std::str::FromStr;

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};

use super::units::text_setting;

#[derive(Clone, Default)]
pub struct PathPattern {
    pub text: String,
    pub segments: Vec<Segment>,
}

#[derive(Clone, PartialEq)]
pub enum Segment {
    Literal(String),
    Param(String),
    /// The rest of the path, which may be nothing.
    Rest(String),
}

impl PathPattern {
    /// Equal for two paths that match the same requests.
    pub fn shape(&self, any_case: bool) -> String {
        let word = |segment: &Segment| match segment {
            Segment::Literal(text) if any_case => format!("/{}", text.to_lowercase()),
            Segment::Literal(text) => format!("/{text}"),
            Segment::Param(_) => "/{}".into(),
            Segment::Rest(_) => "/{*}".into(),
        };
        self.segments.iter().map(word).collect()
    }

    /// As a prefix stands in a URL: encoded, and with no final slash.
    pub fn in_url(&self) -> String {
        let text = self.text.trim_end_matches('/');
        utf8_percent_encode(text, const { &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>') })
            .to_string()
    }

    /// Whether it matches a decoded path, in any letter case.
    pub fn fits(&self, path: &str) -> bool {
        let mut words = path.split('/').filter(|word| !word.is_empty());
        let has = |segment: &Segment| match segment {
            Segment::Literal(text) => {
                words.next().is_some_and(|it| it.to_lowercase() == text.to_lowercase())
            }
            Segment::Param(_) => words.next().is_some(),
            Segment::Rest(_) => words.by_ref().all(|_| true),
        };
        self.segments.iter().all(has) && words.next().is_none()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(Segment::name)
    }
}

impl Segment {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Literal(_) => None,
            Self::Param(name) | Self::Rest(name) => Some(name),
        }
    }
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if !text.starts_with('/') {
            return Err("a path starts with `/`".into());
        }
        let mut pattern = Self { text: text.into(), segments: Vec::new() };
        for word in text.split('/').filter(|word| !word.is_empty()) {
            if let Some(Segment::Rest(name)) = pattern.segments.last() {
                return Err(format!("`{{*{name}}}` must come last"));
            }
            let segment = segment(word)?;
            if let Segment::Param(name) | Segment::Rest(name) = &segment
                && pattern.names().any(|earlier| earlier == name)
            {
                return Err(format!("`{name}` names two parts of the path"));
            }
            pattern.segments.push(segment);
        }
        Ok(pattern)
    }
}

text_setting!(PathPattern, "a path such as \"/orders/{id}\" or \"/{*rest}\"");

fn segment(word: &str) -> Result<Segment, String> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    };
    if let Some(inner) = word.strip_prefix('{').and_then(|word| word.strip_suffix('}')) {
        match inner.trim().strip_prefix('*') {
            Some(name) if is_name(name) => return Ok(Segment::Rest(name.into())),
            None if is_name(inner.trim()) => return Ok(Segment::Param(inner.trim().into())),
            _ => {}
        }
    }
    if word.contains('?') {
        return Err(
            "a path has no query; match one with `when = { \"{query.NAME}\" = ... }`".into()
        );
    }
    if word.contains(['{', '}', '*', ';', '#'])
        || word.starts_with(':')
        || word == "."
        || word == ".."
    {
        return Err(format!("`{word}` must be plain text, `{{name}}` or `{{*name}}`"));
    }
    let text = percent_decode_str(word).decode_utf8().map_err(|error| error.to_string())?;
    Ok(Segment::Literal(text.into()))
}
