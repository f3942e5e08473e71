//! What the gateway answers without a backend: redirects, fixed responses, and a certificate
//! authority's challenges.

use async_trait::async_trait;
use bytes::Bytes;
use config::PathPattern;
use http::header::{HOST, LOCATION};
use http::{HeaderValue, StatusCode};
use proxy::request::{Body, Request, Response, links};

use super::Gateway;
use crate::challenges;
use crate::stage::{Passage, Reply, Stage, Stop};

pub(super) struct Redirect(pub config::Redirect, pub PathPattern);

pub(super) struct Respond(pub http::Response<Bytes>);

#[async_trait]
impl Stage for Redirect {
    async fn run(&self, Passage { request, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        let location = request.redirected(&self.0.to, &self.1)?;
        let status = StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::PERMANENT_REDIRECT);
        Err(Stop::answer(Ok(redirect(status, location))))
    }
}

#[async_trait]
impl Stage for Respond {
    async fn run(&self, _: &mut Passage<'_>) -> Result<(), Stop> {
        Err(Stop::answer(Ok(self.0.clone().map(Body::from))))
    }
}

/// What `[tls]` answers before any route is chosen.
pub(super) async fn for_tls(
    gateway: &Gateway,
    tls: &config::Tls,
    request: &Request,
) -> Option<Reply> {
    if tls.acme.is_some()
        && let Some(token) = request.path.strip_prefix(challenges::PREFIX)
        && let Some(answer) = Box::pin(challenges::answer(token, &gateway.store)).await
    {
        return Some(Ok(Response::new(answer.into())));
    }
    if !tls.redirect || request.client.is_secure(&request.head.headers) {
        return None;
    }
    // A client that names no port has come to port 80, which may be mapped to ours. So may 443.
    let host = request.head.headers.get(HOST).and_then(|host| host.to_str().ok());
    let names_port = host.is_some_and(|host| !["", "80"].contains(&links::split_port(host).1));
    let port = gateway.edition.parts.https_port.get().filter(|port| names_port && **port != 443);
    Some(request.secured(port.copied()).map(|it| redirect(StatusCode::PERMANENT_REDIRECT, it)))
}

fn redirect(status: StatusCode, location: HeaderValue) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response.headers_mut().insert(LOCATION, location);
    response
}
