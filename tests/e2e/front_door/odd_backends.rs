//! Backends that answer sloppily, early or not at all.

use ordergate_tests::{Backend, Gateway, Message, RawBackend, Reply, RequestExt, all_at_once};

use super::{head, proxy_with};

async fn raw_pair() -> (RawBackend, Gateway) {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "", "")).await;
    (backend, gateway)
}

/// What the client gets when the backend answers a GET with these bytes, and closes.
async fn relayed(response: &str) -> Message {
    let (backend, gateway) = raw_pair().await;
    let mut client = gateway.send_raw(head("GET /", &[])).await;
    let mut server = backend.accept().await;
    server.head().await;
    server.send(response).await;
    drop(server);
    client.message().await
}

#[tokio::test]
async fn a_malformed_header_line_is_dropped_and_the_answer_passes() {
    let lines = "Bad Name: 1\r\nno colon\r\nX-Good: 2\r\nContent-Length: 2";
    let answer = relayed(&format!("HTTP/1.1 200 OK\r\n{lines}\r\n\r\nok")).await;
    assert_eq!((answer.status(), answer.header("x-good"), &*answer.text()), (200, Some("2"), "ok"));
    assert!(!answer.head.contains("Bad") && !answer.head.contains("colon"), "{answer:?}");
}

#[tokio::test]
async fn an_answer_in_an_unknown_transfer_coding_is_502() {
    let response =
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    assert_eq!(relayed(response).await.status(), 502);
}

#[tokio::test]
async fn a_transfer_coding_does_not_matter_where_there_is_no_body() {
    let response = "HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: gzip, chunked\r\n\r\n";
    assert_eq!(relayed(response).await.status(), 304);
}

#[tokio::test]
async fn extra_spaces_in_the_status_line_are_forgiven() {
    let answer = relayed("HTTP/1.1  201  Created\r\nContent-Length: 2\r\n\r\nok").await;
    assert!(answer.head.starts_with("HTTP/1.1 201 Created\r\n"), "{answer:?}");
}

#[tokio::test]
async fn a_chunked_answer_is_whole_once_its_last_chunk_has_come() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "", "idempotency = {}")).await;
    for (key, end, status) in [("a", "0\r\n", 201), ("b", "0", 504), ("c", "", 504)] {
        let answer = async {
            let mut server = backend.accept().await;
            server.head().await;
            let start = "HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n";
            server.send([start, end].concat()).await;
        };
        let order = || gateway.post("/orders").key(key).answer();
        let (first, ()) = tokio::join!(order(), answer);
        assert_eq!([first.status, order().await.status], [status; 2], "{end:?}");
    }
}

#[tokio::test]
async fn an_http_1_0_client_is_not_promised_keep_alive_on_a_body_with_no_length() {
    let (backend, gateway) = raw_pair().await;
    let mut client = gateway.send_raw("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").await;
    let mut server = backend.accept().await;
    server.head().await;
    server.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n").await;
    let answer = client.head().await;
    assert_eq!(answer.status(), 200);
    assert!(!answer.head.to_lowercase().contains("keep-alive"), "{answer:?}");
    server.send("0\r\n\r\n").await;
    assert_eq!(client.rest().await, b"ok");
}

#[tokio::test]
async fn a_get_that_kills_its_connection_is_delivered_at_most_twice() {
    const POOLED: usize = 12;
    let backend = Backend::answering(|request| match &*request.path {
        "/fatal" => Reply::hang_up(),
        _ => Reply::new(200, "ok"),
    });
    let config = proxy_with(&[backend.url()], "idle_timeout = '10m'", "");
    let gateway = Gateway::start(&config).await;
    let gate = backend.hold();
    let together = async {
        gate.wait_for(POOLED).await;
        gate.open();
    };
    tokio::join!(all_at_once((0..POOLED).map(|_| gateway.get("/"))), together);

    gateway.get("/fatal").answer().await.expect_problem(502, "upstream-failed");
    let delivered = backend.requests_to("/fatal").len();
    assert!((1..=2).contains(&delivered), "delivered {delivered} times");
}

#[tokio::test]
async fn an_early_refusal_of_an_upload_reaches_the_client() {
    const SIZE: usize = 3_000_000;
    let (backend, gateway) = raw_pair().await;
    let request = head("POST /files", &[&format!("Content-Length: {SIZE}")]) + &"x".repeat(SIZE);
    for _ in 0..10 {
        let upload = async {
            let mut client = gateway.send_raw("").await;
            // The gateway need not read the rest.
            let _ = client.try_send(&request).await;
            client.message().await
        };
        let refuse = async {
            let mut server = backend.accept().await;
            server.head().await;
            server.send("HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\ntoo big").await;
        };
        let (answer, ()) = tokio::join!(upload, refuse);
        assert_eq!((answer.status(), &*answer.text()), (413, "too big"));
    }
}
