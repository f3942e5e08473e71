//! No spelling of a request carries it past a guard.

use ordergate_tests::{Backend, Gateway, RequestExt};
use reqwest::Method;

use super::{exchange, head, pair};

/// Everything is open but `POST /orders` and `DELETE /carts/{id}`, which answer 401 to all.
async fn guarded() -> (Backend, Gateway) {
    pair(
        r#"
        [routes.orders]
        methods = ["POST"]
        path = "/orders"
        upstream = "shop"
        auth = "staff"
        [routes.delete-cart]
        methods = ["DELETE"]
        path = "/carts/{id}"
        upstream = "shop"
        auth = "staff"
        [auth.staff]
        type = "jwt"
        secret = "${JWT_SECRET}"
        "#,
    )
    .await
}

async fn status_of_post(gateway: &Gateway, target: &str) -> u16 {
    exchange(gateway, head(&format!("POST {target}"), &[])).await.status()
}

#[tokio::test]
async fn every_spelling_of_a_path_gets_its_rules() {
    let (backend, gateway) = guarded().await;
    for target in [
        "/orders;jsessionid=1",
        "//orders",
        "/x/../orders",
        "/./orders/",
        "/orders/.",
        "/%6f%72ders",
        "/x;a=1//../orders;b?c",
        "http://shop.test/orders",
    ] {
        assert_eq!(status_of_post(&gateway, target).await, 401, "{target}");
    }
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn a_spelling_that_backends_disagree_on_is_refused() {
    let (backend, gateway) = guarded().await;
    for target in [
        "/x/..;/orders",
        "/x/%2e%2e/orders",
        "/x%2F..%2Forders",
        "/x%2Fy",
        "/x\\..\\orders",
        "/../orders",
        "/orders%00",
        "/orders%",
        "/orders%ff",
    ] {
        assert_eq!(status_of_post(&gateway, target).await, 400, "{target}");
    }
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn an_allowed_encoded_slash_cannot_lead_to_another_route() {
    let pay = "[routes.pay]\npath = '/orders/pay'\nupstream = 'shop'\nidempotency = {}";
    let (backend, gateway) = pair(&format!("allow_encoded_slash = true\n{pay}")).await;
    assert_eq!(status_of_post(&gateway, "/orders%2Fpay").await, 400);
    assert_eq!(backend.count(), 0);
    assert_eq!(status_of_post(&gateway, "/files%2Freport").await, 201);
}

#[tokio::test]
async fn a_method_override_cannot_lead_to_another_route() {
    let (backend, gateway) = guarded().await;
    let post = || gateway.post("/carts/1");
    for request in [
        post().header("x-http-method-override", "DELETE"),
        post().header("x-http-method", "delete"),
        post().header("x-method-override", "DELETE"),
        post().form_body("_method=DELETE"),
        gateway.post("/carts/1?_method=delete"),
        gateway.request(Method::PUT, "/orders").header("x-http-method-override", "POST"),
    ] {
        request.answer().await.expect_problem(400, "bad-request");
    }
    assert_eq!(backend.count(), 0);

    post().header("x-http-method-override", "PATCH").answer().await.expect(201);
    assert_eq!(backend.last().header("x-http-method-override"), Some("PATCH"));
}

#[tokio::test]
async fn a_compressed_body_is_refused_only_where_the_body_is_read() {
    const GZIP_OF_NOTHING: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0";
    let (backend, gateway) = pair(
        r#"
        [routes.pay]
        path = "/order.do"
        when = { "{param.action}" = "pay" }
        upstream = "shop"
        [routes.orders]
        path = "/orders"
        upstream = "shop"
        idempotency = { key = "{form.no}" }
        "#,
    )
    .await;
    let send =
        |path| gateway.post(path).header("content-encoding", "gzip").form_body(GZIP_OF_NOTHING);

    for path in ["/order.do", "/orders"] {
        send(path).answer().await.expect_problem(400, "bad-request");
    }
    assert_eq!(backend.count(), 0);
    send("/logs").answer().await.expect(201);
    assert_eq!(backend.last().body, GZIP_OF_NOTHING);
}

#[tokio::test]
async fn a_body_with_two_framings_hides_no_second_request() {
    let (backend, gateway) = guarded().await;
    let hidden = head("POST /orders", &["Content-Length: 0"]);
    let framings = ["Content-Length: 4", "Transfer-Encoding: chunked"];
    let body = format!("{:x}\r\n{hidden}\r\n0\r\n\r\n", hidden.len());

    let status = exchange(&gateway, head("POST /open", &framings) + &body).await.status();
    let seen: Vec<_> = backend.requests().iter().map(|request| request.text()).collect();
    assert_eq!(seen, if status == 400 { vec![] } else { vec![hidden] });

    let lengths = head("POST /open", &["Content-Length: 1", "Content-Length: 2"]) + "ab";
    assert_eq!(exchange(&gateway, lengths).await.status(), 400);
}

#[tokio::test]
async fn only_a_websocket_upgrade_is_offered_to_the_backend() {
    let (backend, gateway) = guarded().await;
    let answer = exchange(&gateway, head("GET /", &["Connection: Upgrade", "Upgrade: h2c"])).await;
    assert_eq!((answer.status(), backend.last().header("upgrade")), (201, None));
}
