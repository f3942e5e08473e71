//! Finds where `rewrite` or `strip_prefix` lets one route reach a backend's path that another guards.

use super::Checker;
use crate::template::{Expected, Source};
use crate::{Route, Segment};

/// A path whose segments may be unknown. With `Segment::Rest` at its end, so is its length.
type Shape = Vec<Segment>;

/// In one warning.
const MAX_NAMED: usize = 3;

impl Checker<'_> {
    pub(super) fn ways_around(&mut self) {
        let routes = &self.config.routes;
        if !routes.values().any(moves) {
            return;
        }
        for (name, guarded) in routes.iter().filter(|(_, it)| !guards(it).is_empty()) {
            let others = routes.iter().filter(|(_, it)| moves(it) || moves(guarded));
            let ways = others.filter_map(|(name, route)| {
                let (way, missing) =
                    (text(&self.open_way(route, guarded)?), lacking(route, guarded));
                Some(format!("`{way}` of route `{name}`, without its `{}`", missing.join("`, `")))
            });
            let ways = Vec::from_iter(ways.take(MAX_NAMED)).join("; and by ");
            if !ways.is_empty() {
                let advice = "guard that path too, or close it with a route that has `respond`";
                self.warn(
                    &["routes", name, "path"],
                    format!("the backend's path is also reached by {ways}; {advice}"),
                );
            }
        }
    }

    fn open_way(&self, route: &Route, guarded: &Route) -> Option<Shape> {
        let mut routes = self.config.routes.values();
        // A closed path is that of whichever backend would have got it.
        let is_closed_for = |other: &Route| {
            other.upstream == route.upstream
                && !moves(other)
                && common(&other.path.segments, &guarded.path.segments).is_some()
        };
        let has_same_backend = match guarded.upstream {
            Some(_) => route.upstream == guarded.upstream,
            None => {
                route.upstream.is_some()
                    && is_closed(guarded)
                    && !has_one_target(route)
                    && routes.clone().any(is_closed_for)
            }
        };
        let way = way_in(route, guarded)
            .filter(|_| has_same_backend && !lacking(route, guarded).is_empty())?;
        let closes = |other: &Route| {
            takes_over(other, route, &way, guarded)
                && (other.upstream != route.upstream || lacking(other, guarded).is_empty())
        };
        (!routes.any(closes)).then_some(way)
    }
}

fn is_closed(route: &Route) -> bool {
    route
        .respond
        .as_ref()
        .and_then(|it| it.status)
        .is_some_and(|status| (400..500).contains(&status))
}

/// Such a route is the way that a closed path is meant to be reached.
fn has_one_target(route: &Route) -> bool {
    route.rewrite.is_some()
        && backend_path(route).iter().all(|it| matches!(it, Segment::Literal(_)))
}

fn moves(route: &Route) -> bool {
    route.rewrite.is_some() || route.strip_prefix.is_some()
}

fn guards(route: &Route) -> Vec<&'static str> {
    let all = [
        ("respond", is_closed(route)),
        ("allow", route.allow.is_some()),
        ("deny", !route.deny.is_empty()),
        ("auth", route.auth.is_some()),
        ("roles", !route.roles.is_empty()),
        ("limits", !route.limits.is_empty()),
        ("idempotency", route.idempotency.is_some()),
        ("lock", route.lock.is_some()),
        ("entity", route.entity.iter().any(|entity| entity.action.is_some())),
        ("rules", !route.rules.is_empty()),
        ("quotas", !route.quotas.is_empty()),
        ("plugins", !route.plugins.is_empty()),
    ];
    all.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
}

fn lacking(route: &Route, guarded: &Route) -> Vec<&'static str> {
    let own = guards(route);
    let has_all = |ours: &[String], theirs: &[String]| theirs.iter().all(|it| ours.contains(it));
    let is_as_strict = |guard: &str| match guard {
        "auth" => route.auth == guarded.auth,
        "limits" => has_all(&route.limits, &guarded.limits),
        "rules" => has_all(&route.rules, &guarded.rules),
        "quotas" => has_all(&route.quotas, &guarded.quotas),
        "plugins" => has_all(&route.plugins, &guarded.plugins),
        "allow" => route.allow.as_deref() == guarded.allow.as_deref(),
        "deny" => guarded.deny.iter().all(|range| route.deny.contains(range)),
        "roles" => has_all(&guarded.roles, &route.roles),
        _ => true,
    };
    guards(guarded)
        .into_iter()
        .filter(|guard| !own.contains(guard) || !is_as_strict(guard))
        .collect()
}

/// The public path by which `route` sends the backend what `guarded` sends it.
fn way_in(route: &Route, guarded: &Route) -> Option<Shape> {
    let shares_method =
        route.methods.is_empty() || route.methods.iter().any(|it| guarded.allows(it));
    let theirs = fixed_query(guarded);
    let differs = |(name, values): &(String, Vec<String>)| {
        theirs.iter().any(|(it, others)| it == name && !values.iter().any(|v| others.contains(v)))
    };
    if !shares_method || fixed_query(route).iter().any(differs) {
        return None;
    }
    let own = backend_path(route);
    let both = common(&own, &backend_path(guarded))?;
    if route.rewrite.is_none() {
        let stripped = route.path.segments.len() - own.len();
        return Some([&route.path.segments[..stripped], &both].concat());
    }
    let filled = route.path.segments.iter().flat_map(|segment| {
        match (segment, own.iter().position(|it| it == segment)) {
            (Segment::Param(_), Some(at)) if at < both.len() => &both[at..=at],
            (Segment::Rest(_), Some(at)) if at <= both.len() => &both[at..],
            _ => std::slice::from_ref(segment),
        }
    });
    Some(filled.cloned().collect())
}

fn backend_path(route: &Route) -> Shape {
    let segments = &route.path.segments;
    let Some(rewrite) = &route.rewrite else {
        let stripped = route.strip_prefix.as_ref().map_or(0, |prefix| prefix.segments.len());
        return segments.iter().skip(stripped).cloned().collect();
    };
    let segment = |word: &str| match segments
        .iter()
        .find(|it| it.name().is_some_and(|it| word.contains(&format!("{{path.{it}}}"))))
    {
        Some(own) => own.clone(),
        None if word.contains('{') => Segment::Param(String::new()),
        None => Segment::Literal(word.into()),
    };
    let outline = rewrite.outline();
    let path = outline.split('?').next().unwrap_or_default();
    path.split('/').filter(|word| !word.is_empty()).map(segment).collect()
}

/// The parameters that the backend can get only with one of these values.
fn fixed_query(route: &Route) -> Vec<(String, Vec<String>)> {
    let outline = route.rewrite.as_ref().map(|it| it.outline()).unwrap_or_default();
    let pairs = outline.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    let written = pairs.filter(|(_, value)| !value.contains('{'));
    let only_table = route.when.iter().filter(|when| when.any_of.len() == 1);
    let tested = only_table.flat_map(|when| &when.any_of[0]).filter_map(|(template, expected)| {
        let (Source::Query(name) | Source::Param(name)) = &template.sole()?.source else {
            return None;
        };
        let exact = |it: &Expected| {
            if let Expected::Exactly(text) = it { Some(text.clone()) } else { None }
        };
        Some((name.clone(), expected.iter().map(exact).collect::<Option<_>>()?))
    });
    written.map(|(name, value)| (name.into(), vec![value.into()])).chain(tested).collect()
}

/// The paths that match both.
fn common(a: &[Segment], b: &[Segment]) -> Option<Shape> {
    let first = match (a.first(), b.first()) {
        (None, None) => return Some(Vec::new()),
        (Some(Segment::Rest(_)), _) => return Some(b.into()),
        (_, Some(Segment::Rest(_))) => return Some(a.into()),
        (Some(Segment::Param(_)), Some(other)) | (Some(other), Some(Segment::Param(_))) => other,
        // The backend may ignore letter case.
        (Some(one @ Segment::Literal(a)), Some(Segment::Literal(b)))
            if a.eq_ignore_ascii_case(b) =>
        {
            one
        }
        _ => return None,
    };
    Some([vec![first.clone()], common(&a[1..], &b[1..])?].concat())
}

/// Whether `other`, and not `route`, gets the requests for `way` that `guarded` is about.
fn takes_over(other: &Route, route: &Route, way: &[Segment], guarded: &Route) -> bool {
    let ranks = |path: &[Segment]| {
        let rank = |it: &Segment| {
            if matches!(it, Segment::Literal(_)) {
                0
            } else {
                1 + u8::from(matches!(it, Segment::Rest(_)))
            }
        };
        Vec::from_iter(path.iter().map(rank))
    };
    let covers = common(&other.path.segments, way).is_some_and(|both| ranks(&both) == ranks(way));
    let mut methods = guarded.methods.iter().chain(route.methods.iter());
    let has_methods = other.methods.is_empty()
        || (methods.clone().next().is_some()
            && methods.all(|it| other.allows(it) || !route.allows(it) || !guarded.allows(it)));
    let has_hosts = other.hosts.is_empty() == route.hosts.is_empty()
        && route.hosts.iter().all(|host| other.hosts.contains(host));
    !std::ptr::eq(other, route)
        && covers
        && (other.when.is_none() || other.when == guarded.when)
        && has_methods
        && has_hosts
        && ranks(&other.path.segments) <= ranks(&route.path.segments)
}

fn text(path: &[Segment]) -> String {
    let word = |segment: &Segment| match segment {
        Segment::Literal(text) => text.clone(),
        Segment::Param(name) => format!("{{{name}}}"),
        Segment::Rest(name) => format!("{{*{name}}}"),
    };
    format!("/{}", Vec::from_iter(path.iter().map(word)).join("/"))
}
