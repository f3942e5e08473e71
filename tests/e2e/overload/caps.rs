//! Caps on requests, streams and files.

use ordergate_tests::{Authority, Backend, Gateway, RequestExt, Setup, Wire, eventually};

use super::gauge;
use crate::main_path::{order, orders, orders_with};
use crate::order_rules::shop::listed;

#[tokio::test]
async fn a_place_is_held_after_its_client_has_left_or_timed_out_and_across_a_reload() {
    let backend = Backend::orders();
    let config = |timeout| {
        let cap =
            format!("max_requests = 2\nmax_queue = 0\nlate_answer = '1h'\ntimeout = '{timeout}'");
        orders_with(&backend, &cap, "")
    };
    let gateway = Gateway::start(&config("1s")).await;
    let gate = backend.hold();
    let leaver = gateway.send_raw("POST /orders HTTP/1.1\r\nHost: a\r\n\r\n").await;
    gate.wait_for(1).await;
    drop(leaver);
    order(&gateway, "k").answer().await.expect_problem(504, "upstream-timeout");
    order(&gateway, "k").answer().await.expect_problem(503, "overloaded");
    gateway.reload(&config("30s")).await;
    let refusal = order(&gateway, "k").answer().await.expect_problem(503, "overloaded");
    assert_eq!((refusal.header("retry-after"), backend.count()), (Some("1"), 2));

    gate.open();
    let has_room = async || (order(&gateway, "k").answer().await.status == 201).then_some(());
    eventually("a place", has_room).await;
}

#[tokio::test]
async fn a_place_is_given_back_once_timeout_and_late_answer_have_passed() {
    let backend = Backend::orders();
    let cap = "max_requests = 1\ntimeout = '200ms'\nlate_answer = '200ms'\nqueue_timeout = '30s'";
    let gateway = Gateway::start(&orders_with(&backend, cap, "")).await;
    let _gate = backend.hold();
    for _ in 0..2 {
        order(&gateway, "k").answer().await.expect_problem(504, "upstream-timeout");
    }
    assert_eq!(backend.count(), 2);
}

#[tokio::test]
async fn cancelled_streams_still_count_against_their_connection() {
    let (backend, authority) = (Backend::orders(), Authority::generate());
    let identity = authority.issue(&["127.0.0.1"]);
    let tls = "[tls]\nlisten = '127.0.0.1:0'\ncertificates = [{ cert = 'cert', key = 'key' }]";
    let setup = Setup::new(&orders(&backend, &format!("idempotency = {{}}\n{tls}")));
    let gateway = setup.file("cert", identity.cert).file("key", identity.key).start().await;
    let client = authority.client().build().unwrap();
    let url = format!("https://{}/orders", gateway.listener("https"));
    client.get(&url).answer().await.expect(405);

    let gate = backend.hold();
    let send = |key: usize| tokio::spawn(client.post(&url).key(&key.to_string()).answer());
    let streams = Vec::from_iter((0..128).map(send));
    gate.wait_for(128).await;
    streams.iter().for_each(tokio::task::JoinHandle::abort);
    let waiting = Vec::from_iter((128..138).map(send));
    // Another connection is served, which also gives those ten the time to pass if they could.
    tokio::spawn(order(&gateway, "other").answer());
    client.get(&url).answer().await.expect(405);
    gate.wait_for(129).await;
    gauge(&gateway, "guarded_requests", |count| count == 129.0).await;
    assert_eq!(backend.count(), 129);

    gate.open();
    for answer in waiting {
        answer.await.unwrap().expect(201);
    }
    listed(&gateway, "/requests?state=done&limit=1000", 139).await;
}

#[tokio::test]
async fn guarded_requests_have_a_cap_for_the_whole_gateway() {
    let backend = Backend::orders();
    let config = orders(&backend, "idempotency = {}\n[server]\nmax_guarded = 1");
    let gateway = Gateway::start(&config).await;
    let gate = backend.hold();
    let leaver = tokio::spawn(order(&gateway, "a").answer());
    gate.wait_for(1).await;
    leaver.abort();
    gateway.reload(&config).await;
    order(&gateway, "b").answer().await.expect_problem(503, "overloaded");
    gate.open();
    gauge(&gateway, "guarded_requests", |count| count == 0.0).await;
    order(&gateway, "b").answer().await.expect(201);
}

#[tokio::test]
async fn idle_clients_cannot_take_the_files_of_the_store_and_the_backend() {
    let backend = Backend::orders();
    let config = orders(&backend, "idempotency = {}\n[server]\nheader_timeout = '1h'");
    let gateway = Setup::new(&config).open_files(256).start().await;
    let warning = gateway.wait_for_log("`max_connections` is lowered").await;
    assert_eq!((&warning["limit"], &warning["max_connections"]), (&256.into(), &60.into()));
    order(&gateway, "before").answer().await.expect(201);

    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(Wire::connect(gateway.address()).await);
    }
    gauge(&gateway, "connections_refused_total", |count| count == 241.0).await;
    order(&gateway, "during").answer().await.expect(201);
    assert!(!gateway.log().text().contains("ERROR"), "{}", gateway.log().text());
}

#[tokio::test]
async fn running_out_of_files_is_not_blamed_on_the_backend() {
    let backend = Backend::orders();
    let config =
        orders(&backend, "idempotency = {}\nrespond_async = true\ncaller = '{header.host}'");
    let gateway = Setup::new(&config).open_files(160).start().await;
    let gate = backend.hold();
    for key in 0..45 {
        let slow = order(&gateway, &key.to_string()).header("prefer", "respond-async");
        slow.answer().await.expect(202);
    }
    gateway.wait_for_log("no file is left").await;
    let refusal = order(&gateway, "k").answer().await.expect_problem(503, "overloaded");
    assert!(
        refusal.text().contains("open files") && !gateway.log().text().contains("server failed")
    );
    gate.open();
}
