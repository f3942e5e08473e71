//! `respond_async`: a 202 at once, and the answer at an address that only its caller can read.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::{Exchange, Route};
use crate::config::Stage;
use crate::problem::Problem;
use crate::request::{Request, Response, headers};
use crate::store::Key;
use crate::template::Phase;

pub(super) const PREFIX: &str = "/.ordergate/results/";

const PREFER: HeaderName = HeaderName::from_static("prefer");
const APPLIED: HeaderName = HeaderName::from_static("preference-applied");
const PREFERENCE: &str = "respond-async";

/// Whether the client asks for it (RFC 7240), and has an identity to poll with.
pub(super) fn is_preferred(request: &Request) -> Result<bool, Problem> {
    let mut names =
        headers::list(&request.head.headers, &PREFER).filter_map(|p| p.split(';').next());
    Ok(names.any(|name| name.trim().eq_ignore_ascii_case(PREFERENCE))
        && request.identity.required()?.is_some())
}

pub(super) fn accepted(route: &Route, key: Key) -> Response {
    let location = headers::escaped(format!("{PREFIX}{}/{key}", route.name).as_bytes());
    let body = serde_json::json!({ "status": "running", "location": location.to_str().ok() });
    let mut response = Response::new(Bytes::from(format!("{body}\n")).into());
    *response.status_mut() = StatusCode::ACCEPTED;
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (APPLIED, HeaderValue::from_static(PREFERENCE)),
        (LOCATION, location),
        (RETRY_AFTER, 1.into()),
    ]);
    response
}

impl Exchange {
    /// The caller proves who they are as on the route itself, but a poll that finds its
    /// result uses up no limit.
    pub(super) async fn poll_result(&mut self) -> Result<Response, Problem> {
        let (name, key) =
            self.request.path[PREFIX.len()..].split_once('/').ok_or(Problem::NoRoute)?;
        let key: Key = key.trim_end_matches('/').parse().map_err(|_| Problem::NoRoute)?;
        let route = self.gateway.rules.routes.get(name).filter(|route| route.config.respond_async);
        let route = route.ok_or(Problem::NoRoute)?.clone();
        if !matches!(self.request.head.method, Method::GET | Method::HEAD) {
            return Err(Problem::MethodNotAllowed("GET, HEAD".into()));
        }
        self.request.reply_headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        let result = self.read_result(&route, key).await;
        if matches!(&result, Err(problem) if problem.kind().0.is_client_error()) {
            // Otherwise this would be a place to try credentials without limit.
            self.throttle(&route, Phase::Head).await?;
        }
        result
    }

    async fn read_result(&mut self, route: &Route, key: Key) -> Result<Response, Problem> {
        self.identify(route, Phase::Head);
        self.authenticate(route).await?;
        self.run_plugins(route, Stage::Auth, None, &mut Vec::new()).await?;
        self.identify(route, Phase::AuthPlugins);
        let keys = route.idempotency.as_ref().ok_or(Problem::NoRoute)?;
        let result = keys.result(key, &self.request, &self.gateway.store).await?;
        Ok(result.unwrap_or_else(|| accepted(route, key)))
    }
}
