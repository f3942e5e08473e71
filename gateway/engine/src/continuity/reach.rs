//! Which requests a route takes, in a form that can be stored and compared with another config's.

use std::cmp::Reverse;

use config::Segment;
use config::template::{Condition, Tests};
use serde::{Deserialize, Serialize};

use super::settings::digest;

const PARAM: &str = "{}";
const REST: &str = "{*}";

/// A path or a test may hold a secret, so their texts are kept as digests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Reach {
    /// Its segments, with `/` between them.
    path: String,
    hosts: Vec<String>,
    methods: Vec<String>,
    when: Option<Tests>,
}

impl Reach {
    pub(super) fn of(route: &config::Route) -> Self {
        let word = |segment: &Segment| match segment {
            Segment::Literal(text) => digest(text.to_lowercase()),
            Segment::Param(_) => PARAM.into(),
            Segment::Rest(_) => REST.into(),
        };
        Self {
            path: Vec::from_iter(route.path.segments.iter().map(word)).join("/"),
            hosts: route.hosts.iter().map(|host| host.to_lowercase()).collect(),
            methods: route.methods.iter().map(|method| method.to_string()).collect(),
            when: route.when.as_ref().map(|when| when.outline(digest)),
        }
    }

    /// Whether one request could match both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let meet = |ours: &[String], theirs: &[String]| {
            let covers =
                |a: &str, b: &str| a == b || a.strip_prefix('*').is_some_and(|it| b.ends_with(it));
            let is_shared = |a: &String| theirs.iter().any(|b| covers(a, b) || covers(b, a));
            ours.is_empty() || theirs.is_empty() || ours.iter().any(is_shared)
        };
        let agree = |ours: &Vec<(String, Vec<String>)>, theirs: &Vec<(String, Vec<String>)>| {
            let mut pairs = ours.iter().flat_map(|a| theirs.iter().map(move |b| (a, b)));
            pairs.all(|(a, b)| a.0 != b.0 || a.1.iter().any(|test| b.1.contains(test)))
        };
        let mut whens = self.when.iter().zip(&other.when);
        paths_meet(&self.segments(), &other.segments())
            && meet(&self.hosts, &other.hosts)
            && meet(&self.methods, &other.methods)
            && whens.all(|(ours, theirs)| ours.iter().any(|a| theirs.iter().any(|b| agree(a, b))))
    }

    /// Whether it has the same path, and no `when` that sets it apart.
    pub(super) fn has_place_of(&self, other: &Self) -> bool {
        let mut whens = self.when.iter().zip(&other.when);
        self.path == other.path && whens.all(|(ours, theirs)| Condition::outlines_tie(ours, theirs))
    }

    /// Whether the router may try it first, for a request that matches both.
    pub(super) fn may_precede(&self, other: &Self) -> bool {
        let rank = |it: &Self| {
            let openness = |word| [PARAM, REST].iter().position(|it| *it == word);
            let path = Vec::from_iter(it.segments().into_iter().map(openness));
            let hosts = (it.hosts.is_empty(), it.hosts.iter().all(|host| host.starts_with('*')));
            let tests = it.when.iter().flatten().map(Vec::len).min();
            (hosts, path, Reverse(tests), it.methods.is_empty())
        };
        rank(self) <= rank(other)
    }

    fn segments(&self) -> Vec<&str> {
        self.path.split_terminator('/').collect()
    }
}

fn paths_meet(ours: &[&str], theirs: &[&str]) -> bool {
    match (ours, theirs) {
        ([REST, ..], _) | (_, [REST, ..]) | ([], []) => true,
        ([a, ours @ ..], [b, theirs @ ..]) => {
            (a == b || [*a, *b].contains(&PARAM)) && paths_meet(ours, theirs)
        }
        _ => false,
    }
}
