//! Finds the most specific route for a request: by host, then path, then `when` and methods.

mod tree;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use config::Segment;
use http::Method;
use proxy::problem::Problem;
use proxy::request::path::{self, ENCODED_SLASH};
use proxy::request::{Content, Request, Truth};

use self::tree::Tree;
use super::Route;
use crate::stage::Routing;

pub struct Router(Tree);

impl Router {
    pub(super) fn new<'a>(routes: impl Iterator<Item = &'a Arc<Route>>) -> Self {
        Self(Tree::new(routes))
    }

    /// Also sets the request's path parameters. Refuses a request that the backend may read as one
    /// for another route, which has checks of its own.
    ///
    /// After a refusal, `tried` has the route that the request was being read for, if any.
    pub async fn choose<'a>(
        &'a self,
        request: &mut Request,
        tried: &mut Option<&'a Arc<Route>>,
    ) -> Result<&'a Arc<Route>, Problem> {
        let method = request.head.method.clone();
        let candidates = self.0.candidates(request, &request.path);
        let chosen = first_match(&candidates, &method, request, tried).await?;
        *tried = chosen;
        let has_slash = request.path.contains(ENCODED_SLASH);
        if has_slash && !chosen.is_some_and(|route| route.config.allow_encoded_slash) {
            return Err(Problem::bad_request("The path has an encoded slash."));
        }
        let route = chosen.ok_or_else(|| no_match(&candidates, &method))?;
        let is_detour = |other: &Arc<Route>| !Arc::ptr_eq(other, route) && other.plan.has_checks();
        if has_slash {
            let as_decoded = path::decoded(&request.path);
            let others = self.0.candidates(request, &as_decoded);
            if others
                .iter()
                .find(|other| other.config.allows(&method))
                .is_some_and(|o| is_detour(o))
            {
                return Err(Problem::bad_request("The path's encoded slash makes it ambiguous."));
            }
        }
        // A body is searched for an override only where there is something to gain by one.
        let is_hidden = |other: &&Arc<Route>| {
            let may_write = other.config.methods.iter().any(|method| !method.is_safe());
            is_detour(other)
                && !other.config.allows(&method)
                && (may_write || other.plan.is_private())
        };
        if method == Method::POST
            && candidates.iter().any(is_hidden)
            && Content::may_have_fields(&request.head.headers)
        {
            request.content.read(route.max_body).await?;
            request.content.decode(&request.head.headers, route.max_body)?;
        }
        for other in overrides(request)? {
            if first_match(&candidates, &other, request, &mut None).await?.is_none_or(is_detour) {
                return Err(Problem::bad_request(format!(
                    "Send this as {other}, with no method override."
                )));
            }
            request.read_as(route.dialect.as_ref());
        }
        capture(route, request);
        Ok(route)
    }
}

#[async_trait]
impl Routing for Router {
    async fn is_detour(&self, request: &mut Request, route: &str) -> bool {
        let (params, dialect) = (request.params.clone(), request.dialect.clone());
        let is_detour = match self.choose(request, &mut None).await {
            Ok(chosen) if chosen.name == route => return false,
            Ok(other) => other.plan.has_checks(),
            Err(problem) => !matches!(problem, Problem::NoRoute | Problem::MethodNotAllowed(_)),
        };
        request.params = params;
        request.read_as(dialect.as_ref());
        is_detour
    }
}

async fn first_match<'a>(
    candidates: &[&'a Arc<Route>],
    method: &Method,
    request: &mut Request,
    tried: &mut Option<&'a Arc<Route>>,
) -> Result<Option<&'a Arc<Route>>, Problem> {
    for route in candidates {
        if !route.config.allows(method) {
            continue;
        }
        *tried = Some(route);
        request.read_as(route.dialect.as_ref());
        let Some(when) = &route.config.when else { return Ok(Some(route)) };
        let mut read = Ok(());
        let sources = route.config.vars.sources(when.placeholders());
        if sources.iter().any(|value| request.is_in_body(value)) {
            // A body that can't be read doesn't matter if another test rules the route out.
            read = match request.content.read(route.max_body).await {
                Ok(()) => request.content.decode(&request.head.headers, route.max_body),
                read @ Err(Problem::BodyTooLarge(_)) => read,
                Err(problem) => return Err(problem),
            };
        }
        capture(route, request);
        match Truth::of(when, request) {
            Truth::Yes => return read.map(|()| Some(*route)),
            Truth::No => {}
            // The backend may read it as meeting the condition, so no other route may have it.
            Truth::CantTell(why) => return read.and(Err(why)),
        }
    }
    Ok(None)
}

fn no_match(candidates: &[&Arc<Route>], method: &Method) -> Problem {
    if candidates.is_empty() || candidates.iter().any(|route| route.config.allows(method)) {
        return Problem::NoRoute;
    }
    let methods = candidates.iter().flat_map(|route| route.config.methods.iter());
    let mut allowed: BTreeSet<&str> = methods.map(|method| method.as_str()).collect();
    allowed.extend(allowed.contains("GET").then_some("HEAD"));
    Problem::MethodNotAllowed(Vec::from_iter(allowed).join(", "))
}

/// The methods that headers or a `_method` field ask the backend to use in place of the real one.
fn overrides(request: &Request) -> Result<Vec<Method>, Problem> {
    let mut names: Vec<Vec<u8>> = request.method_overrides().map(Vec::from).collect();
    names.extend(request.method_fields()?);
    names.retain(|name| !name.trim_ascii().is_empty());
    if names.is_empty() {
        return Ok(Vec::new());
    }
    names.sort();
    names.dedup();
    let parse = |name: &Vec<u8>| Method::from_bytes(&name.trim_ascii().to_ascii_uppercase()).ok();
    let methods =
        names.iter().map(parse).collect::<Option<Vec<_>>>().filter(|methods| methods.len() < 4);
    methods.ok_or_else(|| Problem::bad_request("The method override is not one method."))
}

fn capture(route: &Route, request: &mut Request) {
    let segments = &route.config.path.segments;
    if segments.iter().all(|segment| matches!(segment, Segment::Literal(_))) {
        return request.params.clear();
    }
    let mut words = tree::words(&request.path);
    let params = segments.iter().filter_map(|segment| match segment {
        Segment::Literal(_) => words.next().and(None),
        Segment::Param(name) => Some((name.clone(), words.next()?.to_owned())),
        Segment::Rest(name) => Some((name.clone(), words.by_ref().collect::<Vec<_>>().join("/"))),
    });
    let params = params.collect();
    drop(words);
    request.set_params(params);
}
