//! `read_before` and `read_after`: a page that the gateway gets as the customer.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use config::template::{Placeholder, Source};
use config::{Charset, PageRead};
use http::Uri;
use proxy::problem::Problem;
use proxy::request::{Answer, Found, Reading, Request, Values, WithVars, render_target};
use proxy::upstream::{Terms, Upstream};
use tokio::time::timeout;

use super::outgoing::outgoing;
use crate::stage::{Passage, Stage, Stop};

/// A page may be this large, or as large as the route's `max_body`.
const MAX_PAGE: usize = 4 << 20;

pub(super) struct Reader {
    pub page: PageRead,
    /// The route's settings, less those that change the path: a page's path is the backend's own.
    route: config::Route,
    upstream: Arc<Upstream>,
    pub charset: Option<Charset>,
    timeout: Duration,
    limit: usize,
}

/// A page's values, beside those of its request.
struct Beside<'a, V>(&'a V, &'a Answer);

impl Reader {
    pub(super) fn new(
        page: &PageRead,
        route: &config::Route,
        upstream: &Arc<Upstream>,
        max_body: usize,
    ) -> Self {
        Self {
            page: page.clone(),
            route: config::Route { strip_prefix: None, rewrite: None, ..route.clone() },
            upstream: upstream.clone(),
            charset: route.charset.or(upstream.config.charset),
            timeout: *route.timeout.unwrap_or(upstream.config.timeout),
            limit: max_body.max(MAX_PAGE),
        }
    }

    pub(super) fn longest(&self) -> Duration {
        self.upstream.time_to_connect() + self.timeout
    }

    /// Gets a page of the backend's, with the route's own `request_headers`.
    pub(super) async fn get(
        &self,
        visit: &mut Request,
        target: Uri,
        server: Option<usize>,
    ) -> Result<Answer, Problem> {
        visit.redirect(target)?;
        self.get_by(&self.route, visit, server).await
    }

    /// Gets the page that `visit` is for, as `route` would forward it. Its cookies go into the jar.
    pub(super) async fn get_by(
        &self,
        route: &config::Route,
        visit: &mut Request,
        server: Option<usize>,
    ) -> Result<Answer, Problem> {
        self.upstream.require_own_connection(visit)?;
        let terms = Terms {
            timeout: self.timeout,
            charset: self.charset,
            is_repeatable: true,
            affinity: self.upstream.affinity(visit)?,
            server,
            ..self.upstream.terms(self.limit)
        };
        let sending =
            timeout(self.longest(), self.upstream.send(outgoing(route, visit, false)?, &terms));
        let page = sending.await.map_err(|_| Problem::UpstreamTimeout)?.into_result()?;
        visit.jar.learn(page.response.headers());
        Ok(page)
    }

    /// Each of the page's `vars`, with its value or else the reason why it has none.
    pub(super) fn values(
        &self,
        page: &Result<Answer, Problem>,
        request: &impl Values,
    ) -> Vec<(Placeholder, Result<Vec<u8>, String>)> {
        let read = |var: &Placeholder| {
            let page = Self::shown(page)?;
            let text = WithVars(&Beside(request, page), &self.page.vars).text(&var.clone().into());
            text.map_err(|problem| match problem {
                Problem::MissingValue(name) => format!("the page lacks {name}"),
                problem => problem.to_string(),
            })
        };
        self.page.vars.placeholders().map(|var| (var.clone(), read(&var))).collect()
    }

    fn shown(page: &Result<Answer, Problem>) -> Result<&Answer, String> {
        match page {
            Ok(page) if page.status().is_success() => Ok(page),
            Ok(page) => Err(format!("the page is a {}", page.status().as_u16())),
            Err(Problem::BadRequest(why)) => Err(why.to_string()),
            Err(problem) => Err(problem.code().into()),
        }
    }
}

/// As a stage it is `read_before`.
#[async_trait]
impl Stage for Reader {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let (route, request) = (passage.route, &mut *passage.request);
        let (target, mut visit) =
            (render_target(&self.page.path, &*request, self.charset)?, request.follow_up());
        let page = self.get(&mut visit, target, None).await;
        request.jar = visit.jar;
        let request_id = request.id().to_owned();
        let failed = |why: String| {
            tracing::warn!(route, request_id, why, "`read_before` failed");
            Problem::LookupFailed
        };
        passage.server = Self::shown(&page).map_err(failed)?.server;
        for (var, value) in self.values(&page, &*request) {
            let value = String::from_utf8_lossy(&value.map_err(failed)?).into();
            if let Source::Var(name) = var.source {
                request.vars.push((name, value));
            }
        }
        Ok(())
    }

    fn longest(&self) -> Duration {
        Reader::longest(self)
    }
}

impl<V: Values> Values for Beside<'_, V> {
    fn source(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        match placeholder.source {
            Source::Response(_) => self.1.source(placeholder, reading),
            _ => self.0.value(placeholder, reading),
        }
    }
}
