//! What a condition says of some values: yes, no, or can't tell.

use config::template::{Condition, Expected, Template};

use super::values::{Reading, Values};
use crate::problem::Problem;

pub enum Truth {
    Yes,
    No,
    /// A value that it needs can't be read, for this reason.
    CantTell(Problem),
}

impl Truth {
    /// Within a table "no" beats "can't tell", and among tables "yes" does.
    pub fn of(condition: &Condition, values: &impl Values) -> Self {
        Self::any(condition.any_of.iter().map(|table| {
            let misses =
                table.iter().map(|(template, expected)| !Self::of_test(template, expected, values));
            !Self::any(misses)
        }))
    }

    /// With no `when`, everything is meant.
    pub fn of_when(when: Option<&Condition>, values: &impl Values) -> Self {
        when.map_or(Self::Yes, |when| Self::of(when, values))
    }

    /// Of one entry of a condition's table.
    pub fn of_test(template: &Template, expected: &[Expected], values: &impl Values) -> Self {
        Subject::of(template, values).map_or_else(Self::CantTell, |it| it.is_any(expected, values))
    }

    pub fn is_yes(&self) -> bool {
        matches!(self, Self::Yes)
    }

    fn any(truths: impl Iterator<Item = Self>) -> Self {
        let mut result = Self::No;
        for truth in truths {
            match (truth, &result) {
                (Self::Yes, _) => return Self::Yes,
                (doubt, Self::No) => result = doubt,
                _ => {}
            }
        }
        result
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl std::ops::Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Yes => Self::No,
            Self::No => Self::Yes,
            doubt => doubt,
        }
    }
}

/// A template's value as it is compared, and as it was written if that is other text.
struct Subject(Vec<Vec<u8>>);

impl Subject {
    fn of(template: &Template, values: &impl Values) -> Result<Self, Problem> {
        let compared = values.or_empty(template, Reading::Compared)?;
        let written = values.or_empty(template, Reading::Identity).ok();
        let is_other = |it: &Vec<u8>| !it.is_empty() && *it != compared && is_text(it);
        let written = written.filter(is_other);
        Ok(Self([compared].into_iter().chain(written).collect()))
    }

    fn is_any(&self, expected: &[Expected], values: &impl Values) -> Truth {
        Truth::any(expected.iter().map(|expected| self.is(expected, values)))
    }

    fn is(&self, expected: &Expected, values: &impl Values) -> Truth {
        match expected {
            Expected::Exactly(text) => self.passes(text, |value| value == text),
            Expected::Prefix(text) => self.passes(text, |value| value.starts_with(text)),
            Expected::Contains(text) => self.passes(text, |value| value.contains(text)),
            Expected::Matches(it) => self.passes(it.0.as_str(), |value| it.0.is_match(value)),
            Expected::Not(others) => !self.is_any(others, values),
            Expected::Equals(template) => match Self::of(template, values) {
                Ok(other) if other.0.iter().any(|value| self.0.contains(value)) => Truth::Yes,
                Ok(other) => {
                    Truth::any([self.misses(&other.0[0]), other.misses(&self.0[0])].into_iter())
                }
                Err(why) => Truth::CantTell(why),
            },
        }
    }

    fn passes(&self, wanted: &str, test: impl Fn(&str) -> bool) -> Truth {
        let holds = self.0.iter().any(|value| test(&String::from_utf8_lossy(value)));
        if holds { Truth::Yes } else { self.misses(wanted.as_bytes()) }
    }

    /// Bytes in an undeclared character set may spell any text that is not ASCII.
    fn misses(&self, wanted: &[u8]) -> Truth {
        if wanted.is_ascii() || !is_text(wanted) || is_text(&self.0[0]) {
            return Truth::No;
        }
        Truth::CantTell(Problem::bad_request(
            "A value is not UTF-8, and declares no character set.",
        ))
    }
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok()
}
