//! What an operator's answer would make of a request, before it is stored for good.

use config::template::{Phase, Placeholder};
use proxy::request::{Answer, Reading, Scope, Values};
use proxy::upstream::Outcome;
use store::Seen;

use super::resolve::NO_ROUTE;
use super::{Gateway, Route};
use crate::judgement::Judgement;
use crate::requests::RequestRecord;

pub struct Preview {
    /// "success", "failure" or "unclear".
    pub outcome: &'static str,
    /// Why it is unclear, or why it would be refused.
    pub reason: Option<String>,
    /// Each value that the route reads from an answer, and what this one gives for it.
    pub values: Vec<(String, Option<String>)>,
    /// The jobs that a success leads to, and the action that it takes.
    pub jobs: Vec<String>,
    pub action: Option<String>,
    /// A plugin will see the answer first, and may set more values.
    pub has_plugins: bool,
}

/// The values that the request's jobs and entity need from its answer.
pub fn needs(gateway: &Gateway, seen: &Seen<RequestRecord>) -> Vec<String> {
    let needs = gateway.edition.route_of(seen).into_iter().flat_map(|route| of_answer(route));
    needs.map(|it| it.name.clone()).collect()
}

/// An error says why the request can't be given an answer.
pub fn preview(
    gateway: &Gateway,
    seen: &Seen<RequestRecord>,
    answer: Answer,
) -> Result<Preview, &'static str> {
    let state = RequestRecord::state_now(seen, &gateway.store);
    let memo = state
        .as_ref()
        .and_then(|it| it.in_doubt())
        .ok_or("its outcome is not unknown or unclear")?;
    let route = gateway.edition.route_of(seen).ok_or(NO_ROUTE)?;
    let scope = Scope { request: &memo.values, answer: Some(&answer), vars: &route.config.vars };
    let value = |it: &Placeholder| {
        let text = scope.value(it, Reading::Text).ok().flatten();
        (it.name.clone(), text.map(|text| String::from_utf8_lossy(&text).into_owned()))
    };
    let values = of_answer(route).into_iter().map(value).collect();
    let (criteria, outcome) = (&route.plan.criteria, Outcome::Answered(answer));
    let (outcome, reason) = match criteria.judge(&outcome, &memo.values) {
        Judgement::Unclear(reason) => ("unclear", Some(reason)),
        other => (other.name(), criteria.objection(&outcome, &other, &memo.values)),
    };
    let action = route
        .config
        .entity
        .as_ref()
        .and_then(|it| Some(format!("{} {}", it.action.as_ref()?, it.machine)));
    let (jobs, has_plugins) = (route.config.jobs.to_vec(), !route.plan.editors.is_empty());
    Ok(Preview { outcome, reason, values, jobs, action, has_plugins })
}

fn of_answer(route: &Route) -> Vec<&Placeholder> {
    let is_of_answer = |it: &&Placeholder| {
        route.config.vars.sources([*it]).iter().any(|value| value.source.phase() == Phase::Response)
    };
    let mut needs = Vec::from_iter(route.plan.needs.iter().filter(is_of_answer));
    needs.sort_by_key(|it| &it.name);
    needs.dedup();
    needs
}
