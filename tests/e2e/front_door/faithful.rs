//! The backend and the client each get the bytes that they expect.

use ordergate_tests::{Backend, Gateway, RawBackend, Reply, RequestExt, Wire};

use super::{exchange, head, pair, proxy, proxy_with};

#[tokio::test]
async fn header_names_keep_their_case_and_added_ones_are_in_title_case() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "", "idempotency = {}")).await;
    let lines =
        ["SOAPAction: \"urn:pay\"", "x-lower: 1", "Content-Length: 2", "Idempotency-Key: k"];
    let request = head("POST /soap", &lines) + "ok";
    let mut client = gateway.send_raw(&request).await;

    let mut connection = backend.accept().await;
    let seen = connection.message().await;
    for line in lines.into_iter().chain(["X-Forwarded-For: 127.0.0.1", "X-Forwarded-Proto: http"]) {
        assert!(seen.has_line(line), "{line} is not in {seen:?}");
    }
    connection.send("HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 0\r\n\r\n").await;
    let answer = client.message().await;
    assert!(
        answer.has_line("ETag: \"1\"") && answer.head.contains("\nX-Request-Id: "),
        "{answer:?}"
    );

    let replay = exchange(&gateway, request).await;
    assert!(replay.has_line("Idempotent-Replayed: true"), "{replay:?}");
}

#[tokio::test]
async fn hop_by_hop_headers_stop_at_the_gateway() {
    let backend = Backend::answering(|_| {
        Reply::new(200, "").header("connection", "x-inner").header("x-inner", "1")
    });
    let gateway = Gateway::start(&proxy(&backend, "")).await;
    let hops =
        ["Connection: x-hop", "X-Hop: 1", "Keep-Alive: 5", "TE: gzip", "Proxy-Authorization: a"];

    let answer = exchange(&gateway, head("GET /", &hops)).await;
    assert_eq!((answer.status(), answer.header("x-inner")), (200, None));
    for name in ["connection", "x-hop", "keep-alive", "te", "proxy-authorization"] {
        assert_eq!(backend.last().header(name), None);
    }
}

#[tokio::test]
async fn a_chunked_or_empty_body_arrives_with_a_length() {
    let (backend, gateway) = pair("").await;
    let chunked = head("POST /", &["Transfer-Encoding: chunked"]);
    for (request, length, body) in [
        (format!("{chunked}2\r\nte\r\n1\r\na\r\n0\r\n\r\n"), "3", "tea"),
        (format!("{chunked}0\r\n\r\n"), "0", ""),
        (head("POST /", &[]), "0", ""),
    ] {
        assert_eq!(exchange(&gateway, request).await.status(), 201);
        let seen = backend.last();
        assert_eq!((seen.header("content-length"), &*seen.text()), (Some(length), body));
        assert_eq!(seen.header("transfer-encoding"), None);
    }
}

#[tokio::test]
async fn expect_gets_one_100_and_none_before_a_refusal() {
    let (backend, gateway) = pair("limits = 'once'\n[limits.once]\nrate = '1/h'").await;
    let request = head("POST /", &["Expect: 100-continue", "Content-Length: 3"]);

    let mut client = gateway.send_raw(&request).await;
    assert_eq!(client.head().await.status(), 100);
    client.send("tea").await;
    assert_eq!(client.message().await.status(), 201);
    assert_eq!((backend.last().header("expect"), &*backend.last().text()), (None, "tea"));

    assert_eq!(exchange(&gateway, request).await.status(), 429);
}

#[tokio::test]
async fn the_target_is_forwarded_byte_for_byte() {
    let (backend, gateway) = pair("allow_encoded_slash = true").await;
    for target in [
        "/lookup/ab//cd?z=1&a=2",
        "/files/a%2Fb%2fc",
        "/a/./b/../%7euser;jsessionid=1/",
        "/search?q=%D5%C5+x&&flag&q=%2f",
        "/empty?",
    ] {
        assert_eq!(exchange(&gateway, head(&format!("GET {target}"), &[])).await.status(), 201);
        assert_eq!(backend.last().target, target);
    }
}

#[tokio::test]
async fn zero_or_two_host_lines_are_refused() {
    let (backend, gateway) = pair("").await;
    for request in ["GET / HTTP/1.1\r\n\r\n".into(), head("GET /", &["Host: other.test"])] {
        assert_eq!(exchange(&gateway, request).await.status(), 400);
    }
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn an_http_1_0_client_needs_no_host_and_gets_no_chunks() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "", "")).await;
    let mut client = gateway.send_raw("GET / HTTP/1.0\r\n\r\n").await;

    let mut connection = backend.accept().await;
    assert!(connection.head().await.header("host").is_some());
    connection
        .send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ntea\r\n0\r\n\r\n")
        .await;
    assert_eq!(client.head().await.header("transfer-encoding"), None);
    assert_eq!(client.rest().await, b"tea");
}

#[tokio::test]
async fn an_http_1_0_backend_ends_its_body_by_closing() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "", "")).await;
    let answer = tokio::spawn(gateway.get("/").answer());

    let mut connection = backend.accept().await;
    connection.head().await;
    connection.send("HTTP/1.0 200 OK\r\n\r\ntea").await;
    drop(connection);
    assert_eq!(answer.await.unwrap().expect(200).body, "tea");
}

#[tokio::test]
async fn a_head_response_keeps_its_length_and_the_connection() {
    let backend = Backend::answering(|_| Reply::new(200, "tea").header("content-length", "3"));
    let gateway = Gateway::start(&proxy(&backend, "")).await;
    let mut client = Wire::connect(gateway.address()).await;

    client.send(head("HEAD /", &[])).await;
    assert_eq!(client.head().await.header("content-length"), Some("3"));
    client.send(head("GET /", &[])).await;
    let next = client.message().await;
    assert_eq!((next.first_line(), &*next.text()), ("HTTP/1.1 200 OK", "tea"));
}

#[tokio::test]
async fn a_redirect_to_the_backend_s_own_address_comes_back_through_the_gateway() {
    let backend = Backend::answering(|r| Reply::new(302, "").header("location", &r.text()));
    let gateway = Gateway::start(&proxy(&backend, "")).await;
    let (own, other) = (backend.url() + "/paid?no=1", "https://bank.test/pay");
    for (sent, expected) in [(&*own, "/paid?no=1"), (other, other)] {
        let answer = gateway.post("/").body(sent.to_owned()).answer().await;
        assert_eq!(answer.header("location"), Some(expected));
    }
}

#[tokio::test]
async fn one_request_id_is_in_the_request_the_response_and_the_access_log() {
    let (backend, gateway) = pair("").await;
    let request = gateway.post("/orders?card=4111").header("x-request-id", "chosen");
    let answer = request.answer().await;
    let id = answer.header("x-request-id").unwrap();
    assert_ne!(id, "chosen");
    assert_eq!(backend.last().header("x-request-id"), Some(id));

    let line = gateway.access_log().wait_for("its line", |line| line["request_id"] == id).await;
    let fields = ["client", "method", "path", "route"].map(|name| line[name].as_str().unwrap());
    assert_eq!(fields, ["127.0.0.1", "POST", "/orders", "all"]);
    assert_eq!(line["status"], 201);
    assert!(!line.to_string().contains("4111"));
}

#[tokio::test]
async fn the_access_log_can_be_turned_off() {
    let (_backend, gateway) = pair("[server]\naccess_log = false").await;
    gateway.get("/").answer().await.expect(201);
    assert_eq!(gateway.stop().await.ok().stdout, "");
}
