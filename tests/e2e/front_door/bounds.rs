//! Each stated limit on what a client can make the gateway hold.

use std::time::{Duration, Instant};

use ordergate_tests::{RequestExt, Wire, eventually};

use super::{exchange, head, pair};

/// Waits for the close, which must come at the configured second and not at a longer default.
async fn closes_on_time(mut client: Wire, since: Instant) -> String {
    let rest = client.rest().await;
    let waited = since.elapsed();
    assert!((Duration::from_millis(900)..Duration::from_secs(9)).contains(&waited), "{waited:?}");
    String::from_utf8_lossy(&rest).into_owned()
}

#[tokio::test]
async fn an_oversize_head_is_refused() {
    let (backend, gateway) = pair("[server]\nmax_header = '16KiB'").await;
    let with_cookie = |length| head("GET /", &[&format!("Cookie: {}", "c".repeat(length))]);
    let refusal = exchange(&gateway, with_cookie(17 << 10)).await;
    assert_eq!(refusal.status(), 431);
    assert!(refusal.body.starts_with(b"The request's headers are too large"));
    assert_eq!(backend.count(), 0);
    assert_eq!(gateway.metric("ordergate_refusals_total", &[("code", "bad-request")]).await, 1.0);
    assert_eq!(exchange(&gateway, with_cookie(15 << 10)).await.status(), 201);
}

#[tokio::test]
async fn a_connection_that_sends_nothing_is_closed() {
    let (_backend, gateway) = pair("[server]\nheader_timeout = '1s'").await;
    let start = Instant::now();
    closes_on_time(Wire::connect(gateway.address()).await, start).await;
}

#[tokio::test]
async fn headers_that_trickle_are_cut_off() {
    let (backend, gateway) = pair("[server]\nheader_timeout = '1s'").await;
    for earlier_requests in [0, 1] {
        let mut client = Wire::connect(gateway.address()).await;
        for _ in 0..earlier_requests {
            client.send(head("GET /", &[])).await;
            client.message().await;
        }
        client.send("GET /slow HTTP/1.1\r\nHost: a\r\nX-Slow: ").await;
        let mut sent = 0;
        while client.try_send("a").await.is_ok() {
            sent += 1;
            assert!(sent < 80, "still open after 8 s and {earlier_requests} earlier requests");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    assert!(backend.requests_to("/slow").is_empty());
}

#[tokio::test]
async fn a_body_that_stalls_is_refused_and_leaves_its_key_unused() {
    let (backend, gateway) = pair("idempotency = {}\n[server]\nbody_timeout = '1s'").await;
    let (request, start) =
        (head("POST /", &["Idempotency-Key: k", "Content-Length: 3"]), Instant::now());
    let answer = closes_on_time(gateway.send_raw(format!("{request}t")).await, start).await;
    assert!(answer.starts_with("HTTP/1.1 408") && answer.contains("request-timeout"), "{answer}");
    assert_eq!(backend.count(), 0);
    assert_eq!(exchange(&gateway, request + "tea").await.status(), 201);
}

#[tokio::test]
async fn a_streamed_body_that_stalls_is_refused() {
    let (backend, gateway) = pair("[server]\nbody_timeout = '1s'").await;
    let (request, start) = (head("POST /", &["Content-Length: 9000000"]) + "t", Instant::now());
    let answer = closes_on_time(gateway.send_raw(request).await, start).await;
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn an_idle_connection_is_closed_but_a_waiting_one_is_not() {
    let (backend, gateway) = pair("[server]\nidle_timeout = '1s'\nheader_timeout = '1s'").await;
    let gate = backend.hold();
    let mut client = gateway.send_raw(head("GET /", &[])).await;
    gate.wait_for(1).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;

    let start = Instant::now();
    gate.open();
    assert_eq!(client.message().await.status(), 201);
    closes_on_time(client, start).await;
}

#[tokio::test]
async fn a_kept_connection_may_idle_beyond_the_header_timeout() {
    let (_backend, gateway) = pair("[server]\nheader_timeout = '1s'").await;
    let mut client = gateway.send_raw(head("GET /", &[])).await;
    client.message().await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    client.send(head("GET /", &[])).await;
    assert_eq!(client.message().await.status(), 201);
}

#[tokio::test]
async fn connections_over_the_limit_are_closed_until_one_leaves() {
    let (_backend, gateway) = pair("[server]\nmax_connections = 2\nheader_timeout = '1h'").await;
    let mut open = Vec::new();
    for _ in 0..2 {
        let mut client = gateway.send_raw(head("GET /", &[])).await;
        assert_eq!(client.message().await.status(), 201);
        open.push(client);
    }
    Wire::connect(gateway.address()).await.rest().await;
    assert_eq!(gateway.metric("ordergate_connections_refused_total", &[]).await, 1.0);

    open.pop();
    let admitted = eventually("a free place", async || gateway.get("/").try_answer().await.ok());
    admitted.await.expect(201);
}

#[tokio::test]
async fn json_that_is_nested_too_deep_is_refused() {
    let (backend, gateway) = pair("idempotency.key = '{json.no}'").await;
    let send = |depth| {
        let body = format!(r#"{{"no":1,"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        gateway.post("/").json_body(body).answer()
    };
    for depth in [64, 100_000] {
        assert!(send(depth).await.expect_problem(400, "bad-request").text().contains("nested"));
    }
    assert_eq!(backend.count(), 0);
    send(63).await.expect(201);
}

#[tokio::test]
async fn buffered_bodies_share_one_budget() {
    let (_backend, gateway) = pair("idempotency = {}\n[server]\nmax_buffered = '8KiB'").await;
    let unfinished =
        head("POST /", &["Idempotency-Key: k", "Content-Length: 7000"]) + &"x".repeat(6000);
    let (mut one, mut other) =
        (gateway.send_raw(&unfinished).await, gateway.send_raw(&unfinished).await);
    let refusal = tokio::select! {
        refusal = one.message() => refusal,
        refusal = other.message() => refusal,
    };
    assert!(refusal.status() == 503 && refusal.text().contains("overloaded"), "{refusal:?}");

    drop((one, other));
    let whole = async || {
        let answer = gateway.post("/").key("k").body("x".repeat(7000)).try_answer().await;
        answer.ok().filter(|answer| answer.status != 503)
    };
    eventually("the budget to come back", whole).await.expect(201);
}

#[tokio::test]
async fn the_budget_counts_a_parsed_body_too() {
    let (backend, gateway) = pair("idempotency = {}\n[server]\nmax_buffered = '1MiB'").await;
    // 100 kB, and about nine times that once it is parsed.
    let zeros = format!("[{}0]", "0,".repeat(50_000));
    let gate = backend.hold();
    let first = tokio::spawn(gateway.post("/").key("a").body(zeros.clone()).answer());
    gate.wait_for(1).await;
    let second = || gateway.post("/").key("b").body(zeros.clone()).answer();
    tokio::select! {
        refusal = second() => drop(refusal.expect_problem(503, "overloaded")),
        () = gate.wait_for(2) => panic!("both bodies were admitted"),
    }
    gate.open();
    first.await.unwrap().expect(201);
    let has_room = async || Some(second().await).filter(|answer| answer.status != 503);
    eventually("the budget to come back", has_room).await.expect(201);
}
