//! Fields, headers, methods and hosts in spellings that some backend would accept.

use ordergate_tests::{Backend, Gateway, RequestExt};
use reqwest::RequestBuilder;

use super::{exchange, head, pair};

/// Everything is open but `/order.do` with `action=pay`, and `DELETE /carts`: they answer 401 to
/// all.
async fn guarded() -> (Backend, Gateway) {
    pair(
        r#"
        [routes.pay]
        path = "/order.do"
        when = { "{param.action}" = "pay" }
        upstream = "shop"
        auth = "staff"
        [routes.delete-carts]
        methods = ["DELETE"]
        path = "/carts"
        upstream = "shop"
        auth = "staff"
        [auth.staff]
        type = "jwt"
        secret = "${JWT_SECRET}"
        "#,
    )
    .await
}

/// A multipart form of one part, with these parameters in its `Content-Disposition`.
fn multipart(request: RequestBuilder, parameters: &str, value: &str) -> RequestBuilder {
    let body =
        format!("--b\r\nContent-Disposition: form-data{parameters}\r\n\r\n{value}\r\n--b--\r\n");
    request.header("content-type", "multipart/form-data; boundary=b").body(body)
}

#[tokio::test]
async fn every_spelling_of_a_fields_name_meets_a_condition() {
    let (backend, gateway) = guarded().await;
    for field in ["+action=pay", "action%00x=pay"] {
        gateway.post(&format!("/order.do?{field}")).answer().await.expect(401);
        gateway.post("/order.do").form_body(field).answer().await.expect(401);
    }
    for name in ["; name='action'", r#"; name="action"; filename="""#] {
        multipart(gateway.post("/order.do"), name, "pay").answer().await.expect(401);
    }
    assert_eq!(backend.count(), 0);
    multipart(gateway.post("/order.do"), r#"; name="actions""#, "pay").answer().await.expect(201);
}

#[tokio::test]
async fn a_part_with_no_readable_name_is_refused() {
    let (backend, gateway) = guarded().await;
    for name in ["", "; name*=UTF-8''action"] {
        let request = multipart(gateway.post("/order.do"), name, "pay");
        request.answer().await.expect_problem(400, "bad-request");
    }
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn no_spelling_of_a_method_field_passes_a_route_with_auth() {
    const GZIPPED_OVERRIDE: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\x8b\xcf\x4d\x2d\xc9\xc8\x4f\
        \xb1\x75\x71\xf5\x71\x0d\x71\x05\0\x65\xfc\x26\xb0\x0e\0\0\0";
    let (backend, gateway) = guarded().await;
    let post = || gateway.post("/carts");
    for request in [
        gateway.post("/carts?.method=DELETE"),
        post().form_body(".method=DELETE"),
        post().body("_method=DELETE"),
        post().json_body(r#"{"_method":"DELETE"}"#),
        post().header("content-encoding", "gzip").form_body(GZIPPED_OVERRIDE),
    ] {
        request.answer().await.expect_problem(400, "bad-request");
    }
    assert_eq!(backend.count(), 0);
    post().form_body("method=DELETE").answer().await.expect(201);
}

#[tokio::test]
async fn an_upload_streams_where_the_only_other_route_is_a_limited_get() {
    let (backend, gateway) = pair(
        r#"
        [routes.download]
        methods = ["GET"]
        path = "/files"
        upstream = "shop"
        limits = ["downloads"]
        [limits.downloads]
        rate = "10/min"
        "#,
    )
    .await;
    let file = "x".repeat(1_500_000);
    let upload = multipart(gateway.post("/files"), r#"; name="f"; filename="a.txt""#, &file);
    upload.answer().await.expect(201);
    assert!(backend.last().text().contains(&file));
}

#[tokio::test]
async fn a_lower_case_method_or_a_host_with_two_ports_is_refused() {
    let (backend, gateway) = guarded().await;
    for request in [&head("delete /carts", &[]), "GET / HTTP/1.1\r\nHost: a:80:80\r\n\r\n"] {
        assert_eq!(exchange(&gateway, request).await.status(), 400, "{request}");
    }
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn setting_or_removing_a_header_drops_its_twins() {
    let edits = r#"request_headers = { set = { X-User = "guest" }, remove = ["X-Role"] }"#;
    let (backend, gateway) = pair(edits).await;
    let request = head("GET /", &["X_User: admin", "X_Role: admin", "X_Other: kept"]);
    assert_eq!(exchange(&gateway, request).await.status(), 201);
    let received = backend.last();
    let values = ["x-user", "x_user", "x_role", "x_other"].map(|name| received.header(name));
    assert_eq!(values, [Some("guest"), None, None, Some("kept")]);
}
