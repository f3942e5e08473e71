//! The routes by host and path segment, so that finding them doesn't depend on how many there are.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use config::Segment;
use proxy::request::Request;

use crate::pipeline::Route;

#[derive(Default)]
pub(super) struct Tree {
    /// By name, or for `*.example` by `.example`.
    hosts: BTreeMap<String, Node>,
    any_host: Node,
}

#[derive(Default)]
struct Node {
    /// In lower case; a route that minds the case checks it afterwards.
    literals: BTreeMap<String, Node>,
    param: Option<Box<Node>>,
    /// The routes whose paths end here, and those that take any rest; the strictest first.
    ending: Vec<Arc<Route>>,
    open: Vec<Arc<Route>>,
}

impl Tree {
    pub(super) fn new<'a>(routes: impl Iterator<Item = &'a Arc<Route>>) -> Self {
        let mut routes: Vec<_> = routes.collect();
        routes.sort_by_key(|route| {
            let (when, methods) = (&route.config.when, route.config.methods.len());
            let strictness = when.as_ref().map(|when| when.strictness());
            (
                Reverse(strictness),
                methods == 0,
                !route.config.lists(&http::Method::HEAD),
                route.is_case_insensitive,
            )
        });
        let mut tree = Self::default();
        for route in routes {
            if route.config.hosts.is_empty() {
                tree.any_host.insert(route);
            }
            for host in route.config.hosts.iter() {
                let host = host.trim_start_matches('*').trim_end_matches('.').to_lowercase();
                tree.hosts.entry(host).or_default().insert(route);
            }
        }
        tree
    }

    /// Every route for the request's host and this canonical path, the most specific first.
    pub(super) fn candidates(&self, request: &Request, path: &str) -> Vec<&Arc<Route>> {
        let (mut found, lower_path) = (Vec::new(), lower(path));
        if !self.hosts.is_empty() {
            let host = lower(request.host());
            let names =
                std::iter::once(&*host).chain(host.match_indices('.').map(|(at, _)| &host[at..]));
            names
                .filter_map(|name| self.hosts.get(name))
                .for_each(|node| node.find(words(&lower_path), &mut found));
        }
        self.any_host.find(words(&lower_path), &mut found);
        found.retain(|route| route.is_case_insensitive || has_same_case(route, path));
        found
    }
}

impl Node {
    fn insert(&mut self, route: &Arc<Route>) {
        let mut node = self;
        for segment in &route.config.path.segments {
            node = match segment {
                Segment::Literal(text) => node.literals.entry(lower(text).into()).or_default(),
                Segment::Param(_) => node.param.get_or_insert_default(),
                Segment::Rest(_) => return node.open.push(route.clone()),
            };
        }
        node.ending.push(route.clone());
    }

    fn find<'a, 'w>(
        &'a self,
        mut words: impl Iterator<Item = &'w str> + Clone,
        found: &mut Vec<&'a Arc<Route>>,
    ) {
        match words.next() {
            None => found.extend(&self.ending),
            Some(word) => {
                for next in self.literals.get(word).into_iter().chain(self.param.as_deref()) {
                    next.find(words.clone(), found);
                }
            }
        }
        found.extend(&self.open);
    }
}

pub(super) fn words(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split(['/']).filter(|word| !word.is_empty())
}

fn lower(text: &str) -> Cow<'_, str> {
    let is_lower = text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_lower { text.into() } else { text.chars().flat_map(char::to_lowercase).collect() }
}

fn has_same_case(route: &Route, path: &str) -> bool {
    let differs = |(segment, word): (&Segment, &str)| match segment {
        Segment::Literal(text) => text != word,
        Segment::Param(_) | Segment::Rest(_) => false,
    };
    !route.config.path.segments.iter().zip(words(path)).any(differs)
}
