//! One request from start to end: the last touches to its response, its log line and its metrics.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use host::Visits;
use http::header::{ACCEPT, CONTENT_LENGTH, ORIGIN};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::Body as _;
use proxy::problem::Problem;
use proxy::request::{Body, Compression, Peer, Request, Response, headers};
use room::Room;
use telemetry::{Access, METRICS, RouteMeter, labels};

use super::{Gateway, Route, telling};
use crate::guards::limits::{self, Postponed};
use crate::stage::Reply;
use crate::workload::Prospect;

/// What is logged for a client that left before its answer, as in nginx.
const CLIENT_LEFT: u16 = 499;

pub struct Exchange {
    pub(super) gateway: Arc<Gateway>,
    pub(super) request: Request,
    /// On HTTP/2, bounds the connection's guarded requests, whose streams the client can cancel.
    pub streams: Option<Arc<Room>>,
    /// Those of the filters that have seen the request as it was admitted.
    pub(super) visits: Visits,
    pub(super) postponed: Option<Box<Postponed>>,
    route: Option<Arc<Route>>,
    /// Keeps a reload from removing the jobs that the route may yet schedule.
    prospects: Vec<Prospect>,
    /// The response is made after the request's headers have gone to the backend.
    origin: Option<HeaderValue>,
    accept: Option<HeaderValue>,
    compression: Option<Compression>,
    host: Option<String>,
    /// As the client sent it: a filter may change the method.
    is_head: bool,
    is_finished: bool,
}

impl Exchange {
    pub fn new(gateway: Arc<Gateway>, request: http::Request<Body>, peer: &Peer) -> Box<Self> {
        let mut request = Request::new(request, peer, &gateway.edition.config.server);
        let given = &request.head.headers;
        request.trace =
            gateway.tracer.as_ref().and_then(|t| t.start(given.get(headers::TRACEPARENT)));
        let origin = gateway.edition.cors.as_ref().and_then(|_| given.get(ORIGIN)).cloned();
        let has_pages = !gateway.edition.parts.pages.is_empty();
        let accept = has_pages.then(|| given.get(ACCEPT)).flatten().cloned();
        let compression =
            gateway.edition.config.server.compress.then(|| Compression::of(&request.head));
        // `Box::new` would copy all of it once more.
        Box::write(
            Box::new_uninit(),
            Self {
                is_head: request.head.method == Method::HEAD,
                gateway,
                request,
                streams: None,
                visits: Visits::default(),
                postponed: None,
                route: None,
                prospects: Vec::new(),
                origin,
                accept,
                compression,
                host: None,
                is_finished: false,
            },
        )
    }

    pub(super) fn set_route(&mut self, route: Arc<Route>) {
        self.host = route.config.strip_prefix.as_ref().map(|_| self.request.host().into());
        self.prospects = route.plan.jobs.iter().map(|job| job.workload.expect()).collect();
        self.route = Some(route);
    }

    /// The one way out: every reply becomes a response here, and is logged and counted.
    pub(super) fn respond(&mut self, reply: Reply) -> Response {
        let edition = &self.gateway.edition;
        let forms = self.route.as_ref().and_then(|route| route.forms.as_ref());
        let (mut response, problem) = match reply {
            Ok(mut response) => {
                if let Some(forms) = forms {
                    forms.fill(&mut response, &mut self.request, &self.gateway.store);
                }
                self.make_public(response.headers_mut());
                (response, None)
            }
            Err(problem) => {
                let accept = self.accept.as_ref().and_then(|accept| accept.to_str().ok());
                let is_browser =
                    accept.is_some_and(|accept| accept.to_lowercase().contains("text/html"));
                let route = self.route.as_ref().map(|route| &*route.name);
                let page =
                    edition.parts.pages.render(&problem, route, self.request.id(), is_browser);
                let mut page = page.map(Body::from);
                // A page that was read for the request may have changed the customer's session.
                let mut cookies = HeaderMap::new();
                self.request.jar.set_in(&mut cookies);
                self.make_public(&mut cookies);
                for (name, line) in &cookies {
                    page.headers_mut().append(name, line.clone());
                }
                if let Some(forms) = forms.filter(|_| !cookies.is_empty()) {
                    forms.follow_session(&page, &mut self.request, &self.gateway.store);
                }
                (page, Some(problem))
            }
        };
        let has_keys = self.route.as_ref().is_some_and(|route| route.idempotency.is_some());
        let is_replay = has_keys && response.headers().contains_key(headers::REPLAYED);
        let sent = response.headers_mut();
        if let Some(cors) = &edition.cors {
            cors.decorate(self.origin.as_ref(), sent);
        }
        sent.insert(headers::REQUEST_ID, self.request.id.clone());
        if let Some(route) = &self.route {
            super::outgoing::edit(&route.config.response_headers, &self.request, sent);
        }
        if !self.request.reply_headers.is_empty() {
            limits::keep_backend_s(sent, &mut self.request.reply_headers);
            sent.extend(std::mem::take(&mut self.request.reply_headers));
        }
        if let Some(compression) = &self.compression {
            compression.apply(&mut response);
        }
        drop_forbidden_body(&mut response, self.is_head);
        self.record(response.status(), problem.as_ref(), is_replay);
        response
    }

    fn make_public(&self, headers: &mut HeaderMap) {
        if let Some(route) = &self.route {
            route.make_public(headers, self.host.as_deref());
        }
    }

    fn record(&mut self, status: StatusCode, problem: Option<&Problem>, replayed: bool) {
        static UNROUTED: LazyLock<RouteMeter> = LazyLock::new(RouteMeter::default);
        self.is_finished = true;
        let Self { gateway, request, route, .. } = self;
        let time = request.started.elapsed();
        let (name, meter) =
            route.as_ref().map_or(("", &*UNROUTED), |route| (&route.name, &route.meter));
        meter.record(name, status, time, replayed);
        if let Some(route) = route.as_ref().filter(|_| gateway.history.is_on()) {
            telling::tell(gateway, route, request, (status, problem, replayed));
        }
        if let Some(problem) = problem {
            METRICS
                .refusals
                .get_or_create(&labels([("route", name), ("code", problem.label())]))
                .inc();
        }
        if let Some((tracer, trace)) = gateway.tracer.as_ref().zip(request.trace.take()) {
            let name = format!("{} {name}", request.head.method);
            tracer.finish(trace, name.trim_end(), request.id(), status.as_u16());
        }
        if gateway.edition.config.server.access_log {
            let access = Access {
                time: SystemTime::now(),
                request_id: request.id(),
                client: request.client.ip,
                method: request.head.method.as_str(),
                // The canonical one: a `;jsessionid=` is a secret.
                path: &request.path,
                route: route.as_ref().map(|route| &*route.name),
                status: status.as_u16(),
                duration_ms: time.as_micros() as f64 / 1000.0,
                code: problem.map(Problem::code),
                caller: request.identity.known().map(|caller| caller.label()),
                replayed,
            };
            access.log();
        }
    }
}

/// On HTTP/2 such a body is an error of the protocol.
fn drop_forbidden_body(response: &mut Response, is_head: bool) {
    let status = response.status().as_u16();
    if !is_head && status != 204 && status != 304 {
        return;
    }
    let length = std::mem::take(response.body_mut()).size_hint().exact().filter(|it| *it > 0);
    match (status, length) {
        (204 | 304, Some(_)) => drop(response.headers_mut().remove(CONTENT_LENGTH)),
        (_, Some(length)) => drop(response.headers_mut().insert(CONTENT_LENGTH, length.into())),
        _ => {}
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if !self.is_finished {
            self.record(StatusCode::from_u16(CLIENT_LEFT).unwrap_or_default(), None, false);
        }
    }
}
