//! Requests that were not sent, were answered late, or were never answered.

use std::time::Duration;

use ordergate_tests::{Backend, RawBackend, Reply, RequestExt, Store, all_at_once, on_both_stores};

use super::{KEYED, order, orders, orders_with, settled};

on_both_stores!(
    a_request_that_was_not_sent_frees_its_key,
    a_late_answer_is_replayed,
    a_request_that_is_never_answered_stays_unknown,
    a_reset_after_the_request_is_unknown,
    half_an_answer_is_unknown,
    resend_forwards_an_unknown_request_again,
    after_kill_9_answered_keys_replay_and_those_in_flight_are_unknown,
);

/// Keeps a lease to a few seconds.
const BRIEF: &str = r#"
    timeout = "2s"
    late_answer = "0s"
    connect_timeout = "1s"
"#;

async fn a_request_that_was_not_sent_frees_its_key(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    backend.stop().await;
    order(&gateway, "k").answer().await.expect_problem(502, "upstream-unreachable");

    backend.resume();
    assert!(!order(&gateway, "k").answer().await.expect(201).replayed());
    assert_eq!(backend.count(), 1);
}

async fn a_late_answer_is_replayed(store: &Store) {
    let backend = Backend::orders();
    let config = orders_with(&backend, "timeout = '500ms'\nlate_answer = '60s'", KEYED);
    let gateway = store.gateway(&config).await;
    let gate = backend.hold();

    order(&gateway, "k").answer().await.expect_problem(504, "outcome-unknown");
    order(&gateway, "k").answer().await.expect_problem(409, "in-progress");
    gate.open();
    assert!(settled(order(&gateway, "k")).await.expect(201).replayed());
    assert_eq!(backend.count(), 1);
}

async fn a_request_that_is_never_answered_stays_unknown(store: &Store) {
    let backend = Backend::orders();
    let upstream = "timeout = '500ms'\nconnect_timeout = '1s'";
    let config = orders_with(&backend, upstream, r#"idempotency = { ttl = "100ms" }"#);
    let gateway = store.gateway(&config).await;
    let gate = backend.hold();

    order(&gateway, "k").answer().await.expect_problem(504, "outcome-unknown");
    settled(order(&gateway, "k")).await.expect_problem(504, "outcome-unknown");

    // Neither an answer after the gateway stopped listening nor the `ttl` ends that.
    gate.open();
    tokio::time::sleep(Duration::from_millis(300)).await;
    order(&gateway, "k").answer().await.expect_problem(504, "outcome-unknown");
    assert_eq!(backend.count(), 1);
}

async fn a_reset_after_the_request_is_unknown(store: &Store) {
    let backend = Backend::answering(|_| Reply::hang_up());
    let gateway = store.gateway(&orders_with(&backend, BRIEF, KEYED)).await;

    order(&gateway, "k").answer().await.expect_problem(504, "outcome-unknown");
    settled(order(&gateway, "k")).await.expect_problem(504, "outcome-unknown");
    assert_eq!(backend.count(), 1);
}

async fn half_an_answer_is_unknown(store: &Store) {
    let (unused, backend) = (Backend::orders(), RawBackend::start());
    let config = orders_with(&unused, BRIEF, KEYED).replace(&unused.url(), &backend.url());
    let gateway = store.gateway(&config).await;

    let first = tokio::spawn(order(&gateway, "k").answer());
    let mut connection = backend.accept().await;
    connection.message().await;
    connection.send("HTTP/1.1 201 Created\r\nContent-Length: 9\r\n\r\n{\"id").await;
    drop((connection, backend));

    first.await.unwrap().expect_problem(504, "outcome-unknown");
    // Had the key been freed, the closed port would make this a 502.
    settled(order(&gateway, "k")).await.expect_problem(504, "outcome-unknown");
}

async fn resend_forwards_an_unknown_request_again(store: &Store) {
    let backend = Backend::answering(|request| match request.number {
        1 => Reply::hang_up(),
        _ => Reply::new(201, "deduplicated"),
    });
    let config = orders_with(&backend, BRIEF, r#"idempotency = { on_unknown = "resend" }"#);
    let gateway = store.gateway(&config).await;

    order(&gateway, "k").answer().await.expect_problem(504, "outcome-unknown");
    let other = gateway.post("/orders").key("k").body("coffee").answer().await;
    other.expect_problem(422, "idempotency-key-reused");

    let resent = settled(order(&gateway, "k")).await.expect(201);
    order(&gateway, "k").answer().await.expect_replay_of(&resent);
    assert_eq!(backend.count(), 2);
    assert_eq!(backend.last().header("idempotency-key"), Some("k"));
}

async fn after_kill_9_answered_keys_replay_and_those_in_flight_are_unknown(store: &Store) {
    let backend = Backend::orders();
    let mut gateway = store.gateway(&orders_with(&backend, BRIEF, KEYED)).await;
    let keys = |prefix: &'static str, count| (0..count).map(move |n| format!("{prefix}{n}"));

    let gate = backend.hold_when(|r| r.header("idempotency-key").unwrap().starts_with("flying"));
    for key in keys("flying", 5) {
        tokio::spawn(order(&gateway, &key).try_answer());
    }
    gate.wait_for(5).await;
    let answers = all_at_once(keys("answered", 20).map(|key| order(&gateway, &key))).await;
    gateway.restart().await;

    for (key, first) in keys("answered", 20).zip(answers) {
        order(&gateway, &key).answer().await.expect_replay_of(&first.expect(201));
    }
    for key in keys("flying", 5) {
        settled(order(&gateway, &key)).await.expect_problem(504, "outcome-unknown");
    }
    assert_eq!(backend.count(), 25);
}
