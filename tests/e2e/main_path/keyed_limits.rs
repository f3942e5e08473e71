//! A rate limit before a key. On Redis the two share a call, which no client may be able to tell.

use ordergate_tests::topology::Replicated;
use ordergate_tests::{
    Backend, Gateway, Message, Redis, RequestExt, Setup, Signal, Store, on_both_stores,
};

use super::orders;

on_both_stores!(
    every_request_counts_once_however_it_ends,
    the_limit_refuses_first_whatever_else_is_wrong,
    a_request_that_finds_the_gateway_full_counts_too,
);

fn config(backend: &Backend, keys: &str, rate: &str) -> String {
    let limit = format!("[limits.calm]\nrate = '{rate}'\nkey = '{{header.x-till}}'");
    orders(backend, &format!("idempotency = {{ {keys} }}\nlimits = ['calm']\n{limit}\n"))
}

/// The head and the body in one write, as the shared call needs them.
async fn send(gateway: &Gateway, till: usize, headers: &str, status: u16) -> Message {
    let request = format!(
        "POST /orders HTTP/1.1\r\nHost: shop\r\nConnection: close\r\nX-Till: {till}\r\n{headers}\
         Content-Length: 2\r\n\r\n{{}}"
    );
    let answer = gateway.send_raw(request).await.message().await;
    assert_eq!(answer.status(), status, "{headers}: {}", answer.text());
    answer
}

fn is_replay(answer: Message) -> bool {
    answer.header("idempotent-replayed").is_some()
}

fn remaining(answer: Message) -> usize {
    let told = answer.header("ratelimit").unwrap();
    told.split(';').find_map(|part| part.strip_prefix("r=")?.parse().ok()).unwrap()
}

const KEY: &str = "Idempotency-Key: a\r\n";
/// A replay, a key that is not valid, a body that can't be read, and no key.
const OTHERS: [(&str, u16); 4] =
    [(KEY, 201), ("Idempotency-Key: \"\r\n", 400), ("Content-Encoding: odd\r\n", 400), ("", 201)];

async fn every_request_counts_once_however_it_ends(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&config(&backend, "required = false", "9/h")).await;
    for (sent, (headers, status)) in [(KEY, 201)].into_iter().chain(OTHERS).enumerate() {
        assert_eq!(remaining(send(&gateway, 1, headers, status).await), 8 - sent, "{headers}");
    }
    assert_eq!(backend.count(), 2);
}

async fn the_limit_refuses_first_whatever_else_is_wrong(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&config(&backend, "required = false", "1/h")).await;
    let all = OTHERS.map(|(headers, _)| headers).into_iter().chain(["Idempotency-Key: b\r\n"]);
    for (till, headers) in all.enumerate() {
        send(&gateway, till, KEY, 201).await;
        send(&gateway, till, headers, 429).await;
    }
    assert_eq!(backend.count(), 1);
    assert!(!is_replay(send(&gateway, 9, "Idempotency-Key: b\r\n", 201).await));
    let refusals = [("route", "orders"), ("code", "rate-limited")];
    assert_eq!(gateway.metric("ordergate_refusals_total", &refusals).await, 5.0);
}

async fn a_request_that_finds_the_gateway_full_counts_too(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&(config(&backend, "", "1/h") + "[server]\nmax_guarded = 1")).await;
    let gate = backend.hold();
    let seated = tokio::spawn(gateway.post("/orders").header("x-till", "2").key("b").answer());
    gate.wait_for(1).await;
    assert_eq!(remaining(send(&gateway, 1, KEY, 503).await), 0);
    send(&gateway, 1, KEY, 429).await;
    gate.open();
    seated.await.unwrap().expect(201);
}

#[tokio::test]
async fn a_claim_that_no_replica_confirms_counts_once() {
    let (backend, redis) = (Backend::orders(), Replicated::start().await);
    let config = config(&backend, "", "9/h") + &redis.store() + "wait_replicas = 1\n";
    let gateway = Gateway::start(&config).await;
    redis.replica.process.signal(Signal::STOP);
    for (key, left) in [("a", 8), ("b", 7)] {
        let headers = format!("Idempotency-Key: {key}\r\n");
        assert_eq!(remaining(send(&gateway, 1, &headers, 503).await), left);
    }
}

#[tokio::test]
async fn an_order_takes_two_calls_and_a_redis_that_takes_no_writes_still_replays() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let config = config(&backend, "", "9/h") + "[history]\nkeep = '0s'";
    let gateway = Setup::new(&config).redis(&redis.url()).start().await;
    send(&gateway, 1, KEY, 201).await;

    for setting in [["slowlog-max-len", "10000"], ["slowlog-log-slower-than", "0"]] {
        redis.command::<()>(&[&["CONFIG", "SET"], &setting[..]].concat()).await;
    }
    send(&gateway, 1, "Idempotency-Key: b\r\n", 201).await;
    let calls: Vec<Vec<redis::Value>> = redis.command(&["SLOWLOG", "GET", "10000"]).await;
    // The names of a request's record and of a bucket start with their kinds, 1 and 10.
    let is_for_order = |call: &String| {
        call.contains("EVALSHA") && ["}:01", "}:0a"].iter().any(|kind| call.contains(kind))
    };
    assert_eq!(calls.iter().map(|call| format!("{call:?}")).filter(is_for_order).count(), 2);

    redis.command::<()>(&["CONFIG", "SET", "min-replicas-to-write", "1"]).await;
    assert!(is_replay(send(&gateway, 1, KEY, 201).await));
    send(&gateway, 1, "Idempotency-Key: c\r\n", 503).await;
}
