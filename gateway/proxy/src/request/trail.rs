//! What stages learn of a request for the history, which is told once the request is over.

use super::Request;
use crate::problem::Problem;

#[derive(Default)]
pub struct Trail {
    /// Each has a name, such as `key`.
    pub facts: Vec<(&'static str, String)>,
    /// By the name that the route gives each.
    pub tracked: Vec<(String, String)>,
    /// The checks in shadow mode that would have refused it, each with its code and its detail.
    pub spared: Vec<[String; 3]>,
}

impl Trail {
    pub fn note(&mut self, name: &'static str, value: impl Into<String>) {
        self.facts.push((name, value.into()));
    }

    pub fn has(&self, name: &str) -> bool {
        self.facts.iter().any(|(known, _)| *known == name)
    }
}

impl Request {
    /// Records that a check in shadow mode would have refused it.
    pub fn spare(&mut self, route: &str, check: &str, problem: &Problem) {
        self.spare_as(route, check, problem.code(), problem.to_string());
    }

    pub fn spare_as(&mut self, route: &str, check: &str, code: &str, detail: String) {
        telemetry::shadow_refusal(route, check, code, self.id());
        self.trail.spared.push([check.into(), code.into(), detail]);
    }
}
