//! The syntax of conditions: `when`, `success` and `release_on`.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Placeholder, Template};

/// Holds if, in any one of the tables, every template has an expected value.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub any_of: Vec<Vec<(Template, Vec<Expected>)>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Exactly(String),
    Prefix(String),
}

impl Condition {
    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.any_of.iter().flatten().flat_map(|(template, _)| template.placeholders())
    }

    /// How many tests a request must pass at least; of two routes, the stricter is tried first.
    pub fn strictness(&self) -> (usize, usize) {
        let exact = |values: &[Expected]| values.iter().all(|v| matches!(v, Expected::Exactly(_)));
        let measure = |table: &Vec<(Template, Vec<Expected>)>| {
            (table.len(), table.iter().filter(|(_, values)| exact(values)).count())
        };
        self.any_of.iter().map(measure).min().unwrap_or_default()
    }

    /// Whether some request meets both conditions by the very same tests.
    pub fn ties_with(&self, other: &Self) -> bool {
        let shares = |(template, values): &(Template, Vec<Expected>), theirs: &[(_, Vec<_>)]| {
            theirs.iter().any(|(t, v)| t == template && v.iter().any(|v| values.contains(v)))
        };
        self.any_of.iter().any(|ours| {
            (other.any_of.iter())
                .any(|theirs| ours.len() == theirs.len() && ours.iter().all(|t| shares(t, theirs)))
        })
    }
}

impl Expected {
    pub fn admits(&self, value: &[u8]) -> bool {
        match self {
            Self::Exactly(text) => value == text.as_bytes(),
            Self::Prefix(text) => value.starts_with(text.as_bytes()),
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
            if template.placeholders().next().is_none() {
                let advice = format!("`{text}` reads no value; write it as \"{{{text}}}\"");
                return Err(de::Error::custom(advice));
            }
            let values = match value {
                toml::Value::Array(values) => values,
                value => vec![value],
            };
            let values: Option<Vec<Expected>> = values.into_iter().map(expected).collect();
            let Some(values) = values.filter(|values| !values.is_empty()) else {
                return Err(de::Error::custom(format!(
                    "`{text}` must equal a string, a whole number, a boolean, \
                     {{ prefix = \"...\" }} or a list of these"
                )));
            };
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

fn expected(value: toml::Value) -> Option<Expected> {
    Some(match value {
        toml::Value::String(text) => Expected::Exactly(text),
        toml::Value::Integer(number) => Expected::Exactly(number.to_string()),
        toml::Value::Boolean(flag) => Expected::Exactly(flag.to_string()),
        toml::Value::Table(table) if table.len() == 1 => {
            Expected::Prefix(table.get("prefix")?.as_str()?.to_owned())
        }
        _ => return None,
    })
}
