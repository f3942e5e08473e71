//! The syntax of conditions: `when`, `success` and their kin.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Pattern, Placeholder, ResponseSource, Source, Template, Vars};

/// Holds if, in any one of the tables, every template has an expected value.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub any_of: Vec<Vec<(Template, Vec<Expected>)>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Exactly(String),
    Prefix(String),
    Contains(String),
    Matches(Pattern),
    Equals(Template),
    /// None of these.
    Not(Vec<Expected>),
}

/// Tables of templates, each with its tests.
pub type Tests = Vec<Vec<(String, Vec<String>)>>;

impl Condition {
    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.templates().into_iter().flat_map(Template::placeholders)
    }

    pub fn templates(&self) -> Vec<&Template> {
        let mut found = Vec::new();
        for (template, expected) in self.any_of.iter().flatten() {
            found.push(template);
            found.extend(expected.iter().flat_map(Expected::templates));
        }
        found
    }

    /// The same, but a table that names no status holds only for a 2xx.
    pub fn for_a_2xx_by_default(&self) -> Self {
        let status = Placeholder::new("response.status", Source::Response(ResponseSource::Status));
        let is_2xx = (status.into(), vec![Expected::Prefix("2".into())]);
        let names_status = |(template, expected): &(Template, Vec<Expected>)| {
            template.is_status() && !expected.iter().any(|it| matches!(it, Expected::Not(_)))
        };
        let mut any_of = self.any_of.clone();
        for table in any_of.iter_mut().filter(|table| !table.iter().any(names_status)) {
            table.push(is_2xx.clone());
        }
        Self { any_of }
    }

    /// The same, but some test must pass by what the answer has. Any error page would meet a table
    /// that only asks it to lack something.
    pub fn for_an_error(&self, vars: &Vars) -> Self {
        let resting_on = |at: usize, mut table: Vec<(Template, Vec<Expected>)>| {
            let (template, expected) = &mut table[at];
            let is_late =
                |it: &&Placeholder| matches!(it.source, Source::Response(_) | Source::Var(_));
            let reads_answer = vars.sources(template.placeholders()).iter().any(is_late);
            expected.retain(|it| {
                template.is_status()
                    || (reads_answer && !it.takes_nothing())
                    || it.templates().iter().any(|other| vars.reads_response(other))
            });
            (!expected.is_empty()).then_some(table)
        };
        let tables = self
            .any_of
            .iter()
            .flat_map(|table| (0..table.len()).filter_map(|at| resting_on(at, table.clone())));
        Self { any_of: tables.collect() }
    }

    /// How many tests a request must pass at least; of two routes, the stricter is tried first.
    pub fn strictness(&self) -> (usize, usize) {
        let exact = |values: &[Expected]| values.iter().all(|v| matches!(v, Expected::Exactly(_)));
        let measure = |table: &Vec<(Template, Vec<Expected>)>| {
            (table.len(), table.iter().filter(|(_, values)| exact(values)).count())
        };
        self.any_of.iter().map(measure).min().unwrap_or_default()
    }

    /// Its tests as plain text, which stays the same from one version to the next.
    pub fn outline(&self, mut hide: impl FnMut(String) -> String) -> Tests {
        let mut test = |(template, values): &(Template, Vec<Expected>)| {
            (template.outline(), values.iter().map(|it| hide(it.outline())).collect())
        };
        self.any_of.iter().map(|table| table.iter().map(&mut test).collect()).collect()
    }

    pub fn ties_with(&self, other: &Self) -> bool {
        Self::outlines_tie(&self.outline(|it| it), &other.outline(|it| it))
    }

    /// Whether some request meets both conditions by the very same tests.
    pub fn outlines_tie(ours: &Tests, theirs: &Tests) -> bool {
        let shares = |(template, values): &(String, Vec<String>), theirs: &[(_, Vec<_>)]| {
            theirs.iter().any(|(t, v)| t == template && v.iter().any(|v| values.contains(v)))
        };
        ours.iter().any(|ours| {
            (theirs.iter())
                .any(|theirs| ours.len() == theirs.len() && ours.iter().all(|t| shares(t, theirs)))
        })
    }
}

impl Expected {
    /// Whether a missing value passes it.
    pub(crate) fn takes_nothing(&self) -> bool {
        match self {
            Self::Exactly(text) | Self::Prefix(text) | Self::Contains(text) => text.is_empty(),
            Self::Matches(pattern) => pattern.0.is_match(""),
            Self::Equals(_) => false,
            Self::Not(others) => !others.iter().any(Self::takes_nothing),
        }
    }

    fn outline(&self) -> String {
        match self {
            Self::Exactly(text) => format!("is {text}"),
            Self::Prefix(text) => format!("prefix {text}"),
            Self::Contains(text) => format!("contains {text}"),
            Self::Matches(pattern) => format!("matches {}", pattern.0),
            Self::Equals(template) => format!("equals {}", template.outline()),
            Self::Not(all) => {
                format!("not {}", Vec::from_iter(all.iter().map(Self::outline)).join("\n"))
            }
        }
    }

    fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Equals(template) => vec![template],
            Self::Not(others) => others.iter().flat_map(Self::templates).collect(),
            _ => Vec::new(),
        }
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ConditionVisitor)
    }
}

struct ConditionVisitor;

impl<'de> Visitor<'de> for ConditionVisitor {
    type Value = Condition;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a condition such as { "{response.status}" = "200" }, or a list of them"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Condition, A::Error> {
        let mut tests = Vec::new();
        while let Some((text, value)) = map.next_entry::<String, toml::Value>()? {
            let template: Template = text.parse().map_err(de::Error::custom)?;
            if template.is_fixed() {
                let advice = format!("`{text}` reads no value; write it as \"{{{text}}}\"");
                return Err(de::Error::custom(advice));
            }
            let values =
                one_of(value).map_err(|why| de::Error::custom(format!("`{text}`{why}")))?;
            tests.push((template, values));
        }
        if tests.is_empty() {
            return Err(de::Error::custom("a condition needs at least one test"));
        }
        Ok(Condition { any_of: vec![tests] })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Condition, A::Error> {
        let mut any_of = Vec::new();
        while let Some(condition) = seq.next_element::<Condition>()? {
            any_of.extend(condition.any_of);
        }
        Ok(Condition { any_of })
    }
}

const FORMS: &str = " must equal a string, a whole number, a boolean, a table with one of `prefix`, \
    `contains`, `matches`, `equals` and `not`, or a list of these";

fn one_of(value: toml::Value) -> Result<Vec<Expected>, String> {
    match value {
        toml::Value::Array(values) if values.is_empty() => Err(FORMS.into()),
        toml::Value::Array(values) => values.into_iter().map(expected).collect(),
        value => Ok(vec![expected(value)?]),
    }
}

fn expected(value: toml::Value) -> Result<Expected, String> {
    use toml::Value as V;
    let because = |why: String| format!(": {why}");
    Ok(match value {
        V::String(text) => Expected::Exactly(text),
        V::Integer(number) => Expected::Exactly(number.to_string()),
        V::Float(number) if number.fract() == 0.0 => Expected::Exactly(number.to_string()),
        V::Boolean(flag) => Expected::Exactly(flag.to_string()),
        V::Table(table) if table.len() == 1 => {
            let (test, operand) = table.into_iter().next().ok_or(FORMS)?;
            match (test.as_str(), operand) {
                ("prefix", V::String(text)) => Expected::Prefix(text),
                ("contains", V::String(text)) => Expected::Contains(text),
                ("matches", V::String(text)) => Expected::Matches(text.parse().map_err(because)?),
                ("equals", V::String(text)) => Expected::Equals(text.parse().map_err(because)?),
                ("not", others) => Expected::Not(one_of(others)?),
                _ => return Err(FORMS.into()),
            }
        }
        _ => return Err(FORMS.into()),
    })
}
