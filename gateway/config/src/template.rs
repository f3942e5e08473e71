//! The syntax of templates such as `account:{param.from}`. `request::values` gives them values.

mod condition;
mod source;
#[cfg(test)]
mod tests;
mod vars;

use std::str::FromStr;

pub use condition::{Condition, Expected, Tests};
pub use source::{Phase, ResponseSource, Source};
pub use vars::{Pattern, Selector, Var, Vars};

/// Literal text with placeholders in braces. `{{` and `}}` are literal braces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Value(Placeholder),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Placeholder {
    /// As written, braces included: messages and stored snapshots name a value by it.
    pub name: String,
    pub source: Source,
}

impl Placeholder {
    /// `inner` is what stands between its braces.
    pub fn new(inner: &str, source: Source) -> Self {
        Self { name: format!("{{{inner}}}"), source }
    }
}

impl From<Placeholder> for Template {
    fn from(placeholder: Placeholder) -> Self {
        Self { parts: vec![Part::Value(placeholder)] }
    }
}

impl Template {
    /// Its text, with the name of each value.
    pub fn outline(&self) -> String {
        let part = |part: &Part| match part {
            Part::Text(text) => text.replace('{', "{{"),
            Part::Value(placeholder) => placeholder.name.clone(),
        };
        self.parts.iter().map(part).collect()
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(_) => None,
            Part::Value(placeholder) => Some(placeholder),
        })
    }

    /// Whether it is the same text for every request.
    pub(crate) fn is_fixed(&self) -> bool {
        self.placeholders().next().is_none()
    }

    /// The placeholder, if the template is one and nothing else.
    pub fn sole(&self) -> Option<&Placeholder> {
        match self.parts.as_slice() {
            [Part::Value(placeholder)] => Some(placeholder),
            _ => None,
        }
    }

    pub fn is_status(&self) -> bool {
        self.sole().is_some_and(|it| it.source == Source::Response(ResponseSource::Status))
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut text = String::new();
        while let Some(at) = rest.find(['{', '}']) {
            text.push_str(&rest[..at]);
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let Some((inner, after)) = rest.strip_prefix('{').and_then(|r| r.split_once('}'))
            else {
                return Err("a brace has no partner; write `{{` or `}}` for a literal one".into());
            };
            if !text.is_empty() {
                parts.push(Part::Text(std::mem::take(&mut text)));
            }
            let inner = inner.trim();
            parts.push(Part::Value(Placeholder::new(inner, inner.parse()?)));
            rest = after;
        }
        text.push_str(rest);
        if !text.is_empty() {
            parts.push(Part::Text(text));
        }
        Ok(Self { parts })
    }
}

/// "; did you mean `x`?" for the known name that `wrong` most resembles, or nothing.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&wrong, &name.to_lowercase()), name))
        .filter(|(distance, name)| *distance <= name.len().div_ceil(3))
        .min()
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}
