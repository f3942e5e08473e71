//! Bad requests and bad starts: a clear error, nothing forwarded, nothing lost.

use ordergate_tests::{Backend, Gateway, Port, RequestExt, Setup, Store, on_both_stores};

use super::{KEYED, order, orders, route};

on_both_stores!(malformed_json_is_refused, an_oversize_body_is_refused_and_leaves_its_key_unused);

async fn malformed_json_is_refused(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, r#"idempotency.key = "{json.no}""#)).await;
    let bodies: [&[u8]; 5] =
        [br#"{"no":1"#, br#"{"no":1}}"#, b"no=1", b"{\"no\":\"\xff\"}", br#"{"no":1,"no":2}"#];
    for body in bodies {
        gateway.post("/orders").json_body(body).answer().await.expect_problem(400, "bad-request");
    }
    assert_eq!(backend.count(), 0);
    gateway.post("/orders").json_body(r#"{"no":1}"#).answer().await.expect(201);
}

async fn an_oversize_body_is_refused_and_leaves_its_key_unused(store: &Store) {
    let backend = Backend::orders();
    let roomy = route("imports", "idempotency = {}\nmax_body = '4KiB'");
    let config = orders(&backend, KEYED) + &roomy + "[server]\nmax_body = '1KiB'";
    let gateway = store.gateway(&config).await;
    let submit = |path, length| gateway.post(path).key("k").body("x".repeat(length)).answer();

    assert!(
        submit("/orders", 1025).await.expect_problem(413, "body-too-large").text().contains("1024")
    );
    let head =
        "POST /orders HTTP/1.1\r\nHost: a\r\nIdempotency-Key: k\r\nTransfer-Encoding: chunked";
    let chunked = format!("{head}\r\n\r\n401\r\n{}\r\n0\r\n\r\n", "x".repeat(0x401));
    assert_eq!(gateway.send_raw(chunked).await.message().await.status(), 413);
    assert_eq!(backend.count(), 0);

    submit("/orders", 1024).await.expect(201);
    submit("/imports", 4096).await.expect(201);
}

#[tokio::test]
async fn a_data_folder_in_use_stops_the_second_gateway_only() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&orders(&backend, KEYED)).await;
    let first = order(&gateway, "k").answer().await.expect(201);

    let second = gateway.cli(&["run"]).await;
    assert_eq!(second.code, Some(1));
    let says_why = second.stderr.contains("ordergate-data") && second.stderr.contains("in use");
    assert!(says_why, "{second:?}");
    order(&gateway, "k").answer().await.expect_replay_of(&first);
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let backend = Backend::orders();
    let taken = backend.address().to_string();
    let config = orders(&backend, "") + &format!("[server]\nlisten = '{taken}'");
    let output = Setup::new(&config).cli(&["run"]).await;
    assert!(output.code == Some(1) && output.stderr.contains(&taken), "{output:?}");
}

#[tokio::test]
async fn a_gateway_starts_without_its_redis_and_forwards_no_keyed_request() {
    let (backend, nobody) = (Backend::orders(), Port::reserve());
    let url = format!("redis://{}", nobody.address());
    let gateway = Setup::new(&orders(&backend, KEYED)).redis(&url).start().await;
    order(&gateway, "k").answer().await.expect_problem(503, "store-unavailable");
    assert_eq!(backend.count(), 0);
}
