//! What the history is told of a request.

use http::StatusCode;
use proxy::problem::Problem;
use proxy::request::{Request, Scope, Snapshot, Trail, Values};
use proxy::upstream::Outcome;
use store::Time;

use super::{Gateway, Route};
use crate::history::{Event, Kind};
use crate::judgement::Judgement;

/// What only settling knows of a request that was sent.
pub(super) fn outcome(
    route: &Route,
    judgement: &Judgement,
    outcome: &Outcome,
    values: &Snapshot,
) -> Trail {
    let mut trail = Trail::default();
    let reason = match judgement {
        Judgement::NotSent => return trail,
        Judgement::Unclear(reason) => &**reason,
        _ => "",
    };
    trail.note("outcome", judgement.name());
    trail.note("reason", reason);
    let answer = if let Outcome::Answered(answer) = outcome { Some(answer) } else { None };
    let values = Scope { request: values, answer, vars: &route.config.vars };
    if let (Judgement::Success, Some(Ok(id))) =
        (judgement, route.plan.newborn.as_ref().map(|it| values.identity(it)))
    {
        trail.note("entity", String::from_utf8_lossy(&id));
    }
    track(route, &values, &mut trail);
    trail
}

/// Adds the values of the route's `track` that the trail lacks.
pub(super) fn track(route: &Route, values: &impl Values, trail: &mut Trail) {
    for (name, template) in &route.config.track {
        if let (Ok(text), false) =
            (values.text(template), trail.tracked.iter().any(|(known, _)| known == name))
        {
            trail.tracked.push((name.clone(), String::from_utf8_lossy(&text).trim().into()));
        }
    }
}

pub(super) fn with_trail(event: Event, trail: Trail) -> Event {
    let event = trail.facts.into_iter().fold(event, |event, (name, value)| event.with(name, value));
    trail
        .tracked
        .into_iter()
        .fold(event, |event, (name, value)| event.with(&format!("track.{name}"), value))
}

/// Tells of a request that is over for its client, unless it only passed through.
pub(super) fn tell(
    gateway: &Gateway,
    route: &Route,
    request: &mut Request,
    (status, problem, is_replay): (StatusCode, Option<&Problem>, bool),
) {
    let was_sent = request.trail.has("outcome");
    let is_of_note =
        route.plan.is_guarded || !route.config.track.is_empty() || !request.trail.spared.is_empty();
    let kind = match problem {
        _ if is_replay => Kind::Replay,
        Some(_) if !was_sent && (is_of_note || request.trail.has("check")) => Kind::Refusal,
        _ if is_of_note => Kind::Request,
        _ => return,
    };
    let (mut trail, now) = (std::mem::take(&mut request.trail), gateway.store.time_of_day());
    track(route, &*request, &mut trail);
    // So that it comes before what it has caused.
    let began = Time(now.0.saturating_sub(request.started.elapsed().as_millis() as u64 + 1));
    let about = |kind: Kind| {
        Event::new(kind, if kind.causes_nothing() { now } else { began })
            .with("route", &route.name)
            .with("request_id", request.id())
            .with(
                "caller",
                request.identity.known().map(|caller| caller.label()).unwrap_or_default(),
            )
    };
    for [check, code, detail] in std::mem::take(&mut trail.spared) {
        gateway.history.note(
            about(Kind::Shadow).with("check", check).with("code", code).with("reason", detail),
        );
    }
    let mut event =
        about(kind).with("call", [request.head.method.as_str(), &request.path].join(" "));
    event = event.with("status", status.as_str());
    if let Some(problem) = problem.filter(|_| !was_sent) {
        event = event.with("code", problem.code()).with("reason", problem.to_string());
    }
    gateway.history.note(with_trail(event, trail));
}
