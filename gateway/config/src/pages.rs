//! A route's settings for HTML pages: the forms that get tokens, and the pages around an order.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{TextOr, same_schema, text_setting};
use crate::template::{Placeholder, ResponseSource, Source, Template, Vars};

/// A token's name, or a table that also says which forms it goes into.
#[derive(Clone, Deserialize)]
#[serde(from = "TextOr<FormTokens>")]
pub enum IssueToken {
    Plain(String),
    IntoForms(FormTokens),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FormTokens {
    pub name: String,
    /// Each same-origin POST form that this matches gets a token of its own.
    pub into: FormSelector,
    /// The hidden input's name; `_ordergate_token` by default.
    #[serde(default = "default_field")]
    pub field: FieldText,
}

/// A selector that can be judged from a start tag and what came before it, as streaming needs.
#[derive(Clone)]
pub struct FormSelector(pub lol_html::Selector);

#[derive(Clone)]
pub struct FieldText(pub String);

/// A page that the gateway gets as the customer.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PageRead {
    /// The backend's path. After the order, `{response.header.location}` by default.
    #[serde(default = "location")]
    pub path: Template,
    /// The values to take from the page.
    #[serde(default)]
    pub vars: Vars,
}

impl IssueToken {
    pub fn name(&self) -> &String {
        let (Self::Plain(name) | Self::IntoForms(FormTokens { name, .. })) = self;
        name
    }

    pub fn forms(&self) -> Option<&FormTokens> {
        if let Self::IntoForms(forms) = self { Some(forms) } else { None }
    }
}

impl From<TextOr<FormTokens>> for IssueToken {
    fn from(written: TextOr<FormTokens>) -> Self {
        match written {
            TextOr::Text(name) => Self::Plain(name),
            TextOr::Table(forms) => Self::IntoForms(forms),
        }
    }
}

same_schema!(IssueToken, TextOr<FormTokens>);

impl FromStr for FormSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|why| format!("the selector won't do: {why}"))
    }
}

impl FromStr for FieldText {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let is_sound = !text.is_empty() && text.chars().all(is_plain);
        is_sound.then(|| Self(text.into())).ok_or("expected letters, digits, `-` and `_`")
    }
}

text_setting!(FormSelector, "a CSS selector such as \"form#checkout\"");
text_setting!(FieldText, "the name of a form's field");

fn default_field() -> FieldText {
    FieldText("_ordergate_token".into())
}

fn location() -> Template {
    let source = Source::Response(ResponseSource::Header(http::header::LOCATION));
    Placeholder::new("response.header.location", source).into()
}
