//! Who may use the API, and the headers that keep browsers honest.

use std::net::IpAddr;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, ORIGIN,
    WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use engine::guards::auth::bearer;
use proxy::request::Hasher;

use super::{ApiError, Shared};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Full,
    ReadOnly,
}

pub(super) async fn admit(State(admin): Shared, mut request: Request, next: Next) -> Response {
    let (headers, settings) = (request.headers(), admin.access.load_full());
    let has =
        |token: &Option<String>| token.as_ref().is_some_and(|token| has_token(headers, token));
    let forbidden = |why: &str| ApiError(StatusCode::FORBIDDEN, why.into()).into_response();
    let access = match &settings.token {
        None if is_local(headers) => Access::Full,
        None => {
            return forbidden(
                "with no admin.token, only this machine's programs and the console may call",
            );
        }
        token if has(token) => Access::Full,
        _ if has(&settings.read_token) && request.method().is_safe() => Access::ReadOnly,
        _ if has(&settings.read_token) => {
            return forbidden("this token may look, and not change anything");
        }
        _ => {
            let error =
                ApiError(StatusCode::UNAUTHORIZED, "send the admin token as a bearer token".into());
            return ([(WWW_AUTHENTICATE, "Bearer")], error).into_response();
        }
    };
    request.extensions_mut().insert(access);
    next.run(request).await
}

/// Gives axum's own refusals the API's form, and every response its safety headers.
pub(super) async fn finish(mut response: Response) -> Response {
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if response.status().is_client_error() && !is_json {
        let status = response.status();
        let text = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
        let why = if text.is_empty() {
            status.to_string()
        } else {
            String::from_utf8_lossy(&text).into()
        };
        response = ApiError(status, why).into_response();
    }
    response.headers_mut().extend([
        (
            CONTENT_SECURITY_POLICY,
            HeaderValue::from_static("default-src 'self'; frame-ancestors 'none'"),
        ),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| bearer(value.as_bytes()));
    let digest = |text: &[u8]| Hasher::default().part(text).finish();
    given.is_some_and(|given| {
        verify_slices_are_equal(&digest(given), &digest(token.trim().as_bytes())).is_ok()
    })
}

/// Another site's page gives itself away by its origin; or, if its name has been pointed at this
/// machine, by its host.
fn is_local(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let is_loopback = |host: Authority| {
        let name = host.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let host = text(HOST.as_str());
    host.is_none_or(|host| host.parse().is_ok_and(is_loopback))
        && text(ORIGIN.as_str())
            .is_none_or(|origin| host.is_some() && origin.strip_prefix("http://") == host)
        && text("sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none"))
}
