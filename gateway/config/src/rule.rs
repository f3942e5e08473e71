//! `[rules.NAME]` and `[quotas.NAME]`: business checks that need no plugin.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use ::rule::{Expression, Input, Mistake, Reach, Vocabulary};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Mode;
use super::units::{Lifetime, text_setting};
use crate::template::{Condition, Placeholder, Source, Template, did_you_mean};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// What must be true of a request.
    pub require: Option<Cel>,
    /// A JSON Schema file that the body must fit.
    pub schema: Option<PathBuf>,
    /// The rule applies only to these requests.
    pub when: Option<Condition>,
    /// The refusal's status; 422 by default.
    pub status: Option<u16>,
    /// The refusal's code; the rule's name by default.
    pub code: Option<String>,
    /// What the refusal tells the client.
    pub detail: Option<Template>,
    pub mode: Mode,
}

/// A mistake is kept for the checks, which can tell its place in the file.
#[derive(Clone)]
pub struct Cel(pub Result<Arc<Requirement>, Arc<Mistake>>);

pub struct Requirement {
    pub expression: Expression,
    /// What each of the expression's inputs is.
    pub operands: Vec<Operand>,
}

pub enum Operand {
    /// What a template could read too.
    Value(Placeholder),
    Method,
    Roles,
    Entity,
    Now,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// A list in the body, such as `{json.items}`. Each of its items is counted, as `{item...}`.
    pub each: Option<Template>,
    /// Whose count it is; "" for one count in all.
    #[serde(default)]
    pub key: Template,
    /// How much a request or an item takes; 1 by default.
    pub amount: Option<Template>,
    /// The most that one key may take.
    pub limit: u64,
    /// How long a count lasts from its first use; "forever" by default.
    pub window: Option<Lifetime>,
    /// Only these requests, or these items, are counted.
    pub when: Option<Condition>,
    #[serde(default)]
    pub mode: Mode,
}

const VOCABULARY: Vocabulary = Vocabulary {
    variables: &[
        ("json", Reach::Whole),
        ("xml", Reach::Whole),
        ("form", Reach::Fields),
        ("query", Reach::Fields),
        ("param", Reach::Fields),
        ("path", Reach::Fields),
        ("header", Reach::Fields),
        ("cookie", Reach::Fields),
        ("jwt", Reach::Fields),
        // CEL reserves the word `var`.
        ("vars", Reach::Fields),
        ("client", Reach::Fields),
        ("caller", Reach::Whole),
        ("method", Reach::Whole),
        ("roles", Reach::Whole),
        ("entity", Reach::Whole),
        ("now", Reach::Whole),
    ],
    hint: |wrong, known| did_you_mean(wrong, known.iter().copied()),
};

impl Rule {
    pub fn requirement(&self) -> Option<&Arc<Requirement>> {
        self.require.as_ref()?.0.as_ref().ok()
    }

    pub fn code<'a>(&'a self, name: &'a str) -> &'a str {
        self.code.as_deref().unwrap_or(name)
    }

    pub(crate) fn reads(&self) -> Vec<&Placeholder> {
        let operands = self.requirement().into_iter().flat_map(|it| &it.operands);
        (operands.filter_map(|it| if let Operand::Value(value) = it { Some(value) } else { None }))
            .chain(self.when.iter().flat_map(Condition::placeholders))
            .chain(self.detail.iter().flat_map(Template::placeholders))
            .collect()
    }
}

impl Quota {
    /// What it reads of a request or an item, but for `each`.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &Placeholder> {
        let templates = [&self.key].into_iter().chain(&self.amount);
        (templates.flat_map(Template::placeholders))
            .chain(self.when.iter().flat_map(Condition::placeholders))
    }

    pub(crate) fn reads(&self) -> Vec<&Placeholder> {
        let own = self.counted().filter(|value| !matches!(value.source, Source::Item(_)));
        own.chain(self.each.iter().flat_map(Template::placeholders)).collect()
    }
}

impl FromStr for Cel {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let compile = || {
            let expression = Expression::compile(text, &VOCABULARY)?;
            let operands = expression.inputs.iter().map(operand).collect::<Result<_, _>>()?;
            Ok(Requirement { expression, operands })
        };
        Ok(Self(compile().map(Arc::new).map_err(Arc::new)))
    }
}

text_setting!(Cel, "an expression in CEL, such as \"json.total <= 500000\"");

fn operand(Input { variable, field, offset }: &Input) -> Result<Operand, Mistake> {
    let in_templates = if *variable == "vars" { "var" } else { variable };
    let name = field.iter().fold(in_templates.to_owned(), |name, field| format!("{name}.{field}"));
    let source = match *variable {
        "method" => return Ok(Operand::Method),
        "roles" => return Ok(Operand::Roles),
        "entity" => return Ok(Operand::Entity),
        "now" => return Ok(Operand::Now),
        "xml" => Source::Xml(Vec::new()),
        _ => name.parse().map_err(|_| Mistake {
            offset: *offset,
            message: format!("a request has no `{name}`"),
        })?,
    };
    Ok(Operand::Value(Placeholder::new(&name, source)))
}
