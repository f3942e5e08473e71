//! Plugins that see answers. Their variables count in judging; their changes only in what is shown.

use async_trait::async_trait;
use bytes::Bytes;
use config::template::{Placeholder, Source};
use host::{AnswerEdit, Asked, Visits};
use proxy::problem::Problem;
use proxy::request::{Answer, Body, Reading, Response, Scope, Snapshot, Values, path};

use super::{Gateway, Plan, Route};
use crate::stage::{Passage, Stage, Stop};

/// Notes what those plugins are told of the request, which is gone by the time that its answer comes.
pub(super) struct Recall;

/// What clients get in place of the backend's answer.
pub(super) enum Showing {
    Unchanged,
    Edited(Vec<AnswerEdit>),
    /// With the refusal that is sent.
    Withheld(http::Response<Bytes>),
}

/// No template can name these entries of a snapshot.
const METHOD: &str = "method";
const PATH: &str = "path";

#[async_trait]
impl Stage for Recall {
    async fn run(&self, Passage { request, holdings, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        let values = &mut holdings.memo.values;
        values.0.push((METHOD.into(), request.head.method.to_string().into()));
        values.0.push((PATH.into(), path::decoded(&request.path).into()));
        values.capture(request, &[Placeholder::new("caller", Source::Caller)])?;
        Ok(values
            .capture(request, &Vec::from_iter(request.vars.iter().map(|(name, _)| var(name))))?)
    }
}

/// Runs the route's plugins in turn, and puts the variables that they set among `values`.
pub(super) async fn run(
    gateway: &Gateway,
    route: &Route,
    (request_id, mut visits): (&str, Option<&mut Visits>),
    answer: &Answer,
    values: &mut Snapshot,
) -> Showing {
    let mut all = Vec::new();
    for plugin in &route.plan.editors {
        let asked = recalled(values, request_id, &route.name);
        let seen = plugin.see((&asked, visits.as_deref_mut()), (answer, &all), &gateway.store);
        let Some(edits) = seen.await else {
            doubt_missing_vars(route, &gateway.edition.config, values);
            if plugin.may_fail() {
                continue;
            }
            let pages = &gateway.edition.parts.pages;
            let refusal =
                pages.render(&Problem::AnswerFailed, Some(&route.name), request_id, false);
            return Showing::Withheld(refusal);
        };
        for edit in edits {
            match edit {
                AnswerEdit::Var(name, text) if text.is_empty() => values.remove(&var(&name)),
                AnswerEdit::Var(name, text) => values.set(&var(&name), Some(text.as_bytes())),
                edit => all.push(edit),
            }
        }
    }
    if all.is_empty() { Showing::Unchanged } else { Showing::Edited(all) }
}

impl Showing {
    /// `None` if it is the backend's own.
    pub(super) fn of(&self, answer: &Answer) -> Option<Response> {
        let mut shown = (!matches!(self, Self::Unchanged)).then(|| answer.copy())?;
        self.apply(&mut shown);
        Some(shown)
    }

    pub(super) fn apply(&self, response: &mut Response) {
        match self {
            Self::Unchanged => {}
            Self::Edited(edits) => AnswerEdit::apply(edits, response),
            Self::Withheld(refusal) => *response = refusal.clone().map(Body::from),
        }
    }

    /// For a success that is stored before it is settled. Whoever settles it will have only what is
    /// shown, so the `needs` that read otherwise there are noted from the backend's own answer.
    pub(super) fn note_needs(&self, answer: &Answer, plan: &Plan, values: &mut Snapshot) {
        let Some(shown) = self.of(answer).map(Answer::from) else { return };
        for needed in &plan.needs {
            let read = |answer| {
                let scope =
                    Scope { request: values, answer: Some(answer), vars: &plan.criteria.vars };
                scope.value(needed, Reading::Text).ok().map(|value| value.map(|it| it.into_owned()))
            };
            let own = read(answer);
            if own != read(&shown) {
                values.set(needed, own.flatten().as_deref());
            }
        }
    }
}

/// A variable that a failed plugin might have set must not pass for an empty one.
fn doubt_missing_vars(route: &Route, config: &config::Config, values: &mut Snapshot) {
    for read in route.config.reads(config) {
        let scope = Scope { request: values, answer: None, vars: &route.config.vars };
        let is_var = matches!(read.placeholder.source, Source::Var(_));
        if is_var && matches!(scope.value(read.placeholder, Reading::Text), Ok(None)) {
            values.set(read.placeholder, None);
        }
    }
}

fn var(name: &str) -> Placeholder {
    Placeholder::new(&format!("var.{name}"), Source::Var(name.into()))
}

fn recalled(values: &Snapshot, id: &str, route: &str) -> Asked {
    let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
    let entry =
        |name: &str| values.0.iter().find(|(it, _)| it == name).map(|(_, value)| text(value));
    let vars =
        values.0.iter().filter(|(_, value)| !value.is_empty()).filter_map(|(name, value)| {
            Some((name.strip_prefix("{var.")?.strip_suffix('}')?.into(), text(value)))
        });
    Asked {
        id: id.into(),
        route: route.into(),
        method: entry(METHOD).unwrap_or_default(),
        path: entry(PATH).unwrap_or_default(),
        caller: entry("{caller}"),
        vars: vars.collect(),
    }
}
