//! `respond_async`: a 202 at once, and the answer at an address that only its caller can read.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use proxy::problem::Problem;
use proxy::request::{Request, Response, headers};
use store::{Key, Space, Store};

use super::Idempotency;
use crate::requests::{RequestRecord, State};
use crate::stage::Reply;

pub(crate) const PREFIX: &str = "/.ordergate/results/";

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

pub(crate) fn accepted(route: &str, key: Key) -> Response {
    let location = headers::escaped(format!("{PREFIX}{route}/{key}").as_bytes());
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

impl Idempotency {
    /// What became of the request with `key`, for its own caller alone.
    pub(crate) async fn result(&self, key: Key, request: &Request, store: &Store) -> Reply {
        let caller = request.identity.required()?.map(|caller| caller.id);
        let places = [key, key.moved_to(Space::Receipt)];
        for place in places.into_iter().filter(|_| key.group() == self.group && caller.is_some()) {
            let seen = store.read::<RequestRecord>(place).await;
            let seen = seen.map_err(|_| Problem::StoreUnavailable)?;
            let is_theirs = seen.value.as_ref().is_some_and(|record| record.owner == caller);
            match RequestRecord::state_now(&seen, store).filter(|_| is_theirs) {
                None | Some(State::Issued | State::Unclear(_) | State::Resolved(_)) => {}
                Some(State::Running(_)) => return Ok(accepted(&self.route, key)),
                Some(State::Unknown(_)) => return Err(Problem::OutcomeUnknown),
                Some(State::Done(stored, _) | State::Succeeded(stored, _)) => {
                    return Ok(self.recall(&stored, &seen, request));
                }
            }
        }
        Err(Problem::NoRoute)
    }
}
