//! `vars`: values that a selector or a pattern takes out of other text.

use std::collections::BTreeMap;
use std::str::FromStr;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Placeholder, ResponseSource, Source, Template};

/// None of them is made of itself, by any way round.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Var>")]
pub struct Vars(BTreeMap<String, Var>);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Var {
    /// The text to search; `{response.text}` by default.
    #[serde(default = "response_text")]
    pub from: Template,
    /// Takes the text of the first HTML element that this CSS selector matches.
    pub select: Option<Selector>,
    /// Takes this attribute of that element, in place of its text.
    pub attribute: Option<String>,
    /// Takes the first group of this pattern, or else its whole match.
    pub matches: Option<Pattern>,
}

#[derive(Clone)]
pub struct Selector(pub scraper::Selector);

/// A regular expression. Matching takes time in proportion to the text.
#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl Vars {
    pub const NONE: &Self = &Self(BTreeMap::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each variable as `{var.NAME}`.
    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.0
            .keys()
            .map(|name| Placeholder::new(&format!("var.{name}"), Source::Var(name.clone())))
    }

    /// All that the variables are made of.
    pub fn inputs(&self) -> Vec<&Placeholder> {
        self.sources(self.0.values().flat_map(|var| var.from.placeholders()))
    }

    /// The variable that the placeholder names, if it is one of these.
    pub fn named_by(&self, placeholder: &Placeholder) -> Option<&Var> {
        let Source::Var(name) = &placeholder.source else { return None };
        self.0.get(name)
    }

    /// The placeholders, with each of these variables replaced by what it is made of.
    pub fn sources<'a>(
        &'a self,
        placeholders: impl IntoIterator<Item = &'a Placeholder>,
    ) -> Vec<&'a Placeholder> {
        let expand = |placeholder| match self.named_by(placeholder) {
            Some(var) => self.sources(var.from.placeholders()),
            None => vec![placeholder],
        };
        placeholders.into_iter().flat_map(expand).collect()
    }

    pub fn reads_response(&self, template: &Template) -> bool {
        let sources = self.sources(template.placeholders());
        sources.iter().any(|value| matches!(value.source, Source::Response(_)))
    }

    pub fn reads_credential(&self, template: &Template) -> bool {
        self.sources(template.placeholders()).iter().any(|value| value.source.is_credential())
    }
}

impl TryFrom<BTreeMap<String, Var>> for Vars {
    type Error = String;

    fn try_from(vars: BTreeMap<String, Var>) -> Result<Self, String> {
        if vars.values().any(|var| var.attribute.is_some() && var.select.is_none()) {
            return Err("`attribute` needs `select`".into());
        }
        let mut left = Self(vars.clone());
        let is_grounded = |var: &Var, left: &Self| {
            var.from.placeholders().all(|placeholder| left.named_by(placeholder).is_none())
        };
        while let Some((name, _)) = left.0.iter().find(|(_, var)| is_grounded(var, &left)) {
            left.0.remove(&name.clone());
        }
        match left.0.keys().next() {
            Some(name) => Err(format!("`{{var.{name}}}` comes from a variable made of itself")),
            None => Ok(Self(vars)),
        }
    }
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        scraper::Selector::parse(text).map(Self).map_err(|_| "expected a CSS selector")
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The library's message quotes the pattern, and ends with the cause.
        Regex::new(text).map(Self).map_err(|error| {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            format!("the pattern won't do: {cause}")
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

fn response_text() -> Template {
    Placeholder::new("response.text", Source::Response(ResponseSource::Text)).into()
}
