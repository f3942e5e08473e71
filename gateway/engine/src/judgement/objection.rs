//! Tells an operator's answer that is a failure from one that is only incomplete.

use config::template::{Expected, Placeholder, Template};
use proxy::request::{Reading, Scope, Snapshot, Truth, Values};
use proxy::upstream::Outcome;

use super::{Criteria, Judgement};

/// How an answer fares in one test of `success`.
#[derive(PartialEq)]
enum Test {
    Passes,
    Lacks(String),
    Differs,
}

impl Criteria {
    /// What to tell an operator whose answer is a failure only for lack of a value. That is hardly
    /// meant, and it may free the key.
    pub(crate) fn objection(
        &self,
        outcome: &Outcome,
        judgement: &Judgement,
        request: &Snapshot,
    ) -> Option<String> {
        let (Outcome::Answered(answer), Judgement::Failure(_), Some(success), None) =
            (outcome, judgement, &self.success, &self.failure)
        else {
            return None;
        };
        let values = Scope { request, answer: Some(answer), vars: &self.vars };
        let result = |(template, expected): &(Template, Vec<Expected>)| {
            let is_missing = |it: &&Placeholder| {
                self.vars.reads_response(template)
                    && matches!(values.value(it, Reading::Text), Ok(None))
            };
            match (
                Truth::of_test(template, expected, &values),
                template.placeholders().find(is_missing),
            ) {
                (Truth::Yes, _) => Test::Passes,
                (_, Some(value)) => Test::Lacks(value.name.clone()),
                (_, None) => Test::Differs,
            }
        };
        let tables = Vec::from_iter(success.any_of.iter().map(|table| {
            Vec::from_iter(table.iter().filter(|test| !test.0.is_status()).map(result))
        }));
        // If it plainly fails one table, another counts only if the answer goes part of its way.
        let differs = tables.iter().any(|table| table.contains(&Test::Differs));
        let near = tables.iter().filter(|table| {
            !table.contains(&Test::Differs) && (!differs || table.contains(&Test::Passes))
        });
        let name = near
            .flatten()
            .find_map(|it| if let Test::Lacks(name) = it { Some(name) } else { None })?;
        (answer.status().as_u16() < 400).then(|| {
            format!(
                "the response lacks {name}, which `success` reads; add it, or give a 4xx for a failure"
            )
        })
    }
}
