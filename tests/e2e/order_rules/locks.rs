//! One request per key, across routes and gateways.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use ordergate_tests::{
    Backend, Gateway, Redis, Reply, RequestExt, Signal, Store, all_at_once, client, on_both_stores,
};
use reqwest::RequestBuilder;
use serde_json::json;

use super::shop::{
    LOOKUP, SHORT_LEASES, Shop, act, entity, merge, once_unlocked, place, text, upstream,
};

on_both_stores!(
    opposite_transfers_neither_overlap_nor_deadlock,
    a_lock_admits_one_request_across_routes_and_gateways,
    a_refused_request_gives_back_its_other_locks_and_its_key,
    a_request_that_names_one_lock_twice_does_not_wait_for_itself,
    a_request_without_the_locks_value_is_not_forwarded,
    a_request_that_was_not_sent_gives_its_lock_back,
    a_lock_outlasts_an_unknown_outcome_then_lapses,
    a_lock_is_free_after_200_aborted_requests,
);

const ROUTES: &str = r#"
[routes.transfer]
path = "/transfer"
upstream = "shop"
idempotency = { required = false, per_caller = false }
lock = { key = ["account:{json.from}", "account:{json.to}"] }

[routes.close]
path = "/accounts/{id}/close"
upstream = "shop"
lock = { key = "account:{path.id}" }
"#;

fn config(backend: &Backend, change: &str) -> String {
    merge(&[&upstream("shop", backend), ROUTES, change])
}

fn transfer(gateway: &Gateway, from: &str, to: &str) -> RequestBuilder {
    gateway.post("/transfer").json(&json!({"from": from, "to": to}))
}

fn close(gateway: &Gateway, account: &str) -> RequestBuilder {
    gateway.post(&format!("/accounts/{account}/close"))
}

/// Reads both balances, takes its time and writes them back, so overlapping transfers lose one.
fn bank() -> (Backend, Arc<Mutex<HashMap<String, i64>>>) {
    let balances = Arc::new(Mutex::new(HashMap::from([("a".into(), 0), ("b".into(), 0)])));
    let shared = balances.clone();
    let backend = Backend::start(move |request| {
        let balances = shared.clone();
        async move {
            let mut read = balances.lock().unwrap().clone();
            tokio::time::sleep(Duration::from_millis(20)).await;
            *read.get_mut(text(&request.json()["from"])).unwrap() -= 1;
            *read.get_mut(text(&request.json()["to"])).unwrap() += 1;
            *read.entry("transfers".into()).or_default() += 1;
            *balances.lock().unwrap() = read;
            Reply::new(200, "moved")
        }
    });
    (backend, balances)
}

async fn opposite_transfers_neither_overlap_nor_deadlock(store: &Store) {
    let (bank, balances) = bank();
    let gateways = store.gateways(&config(&bank, r#"routes.transfer.lock.wait = "40s""#)).await;
    let transfers = gateways.iter().cycle().take(30).enumerate().map(|(n, gateway)| match n % 3 {
        0 => transfer(gateway, "b", "a"),
        _ => transfer(gateway, "a", "b"),
    });
    for answer in all_at_once(transfers).await {
        answer.expect(200);
    }
    let balances = balances.lock().unwrap();
    assert_eq!((balances["transfers"], balances["a"], balances["b"]), (30, -10, 10));
}

#[tokio::test]
async fn the_bank_loses_transfers_without_the_gateway() {
    let (bank, balances) = bank();
    let (gate, client) = (bank.hold(), client().build().unwrap());
    let transfers = (0..10).map(|_| client.post(bank.url()).json(&json!({"from": "a", "to": "b"})));
    tokio::join!(all_at_once(transfers), async {
        gate.wait_for(10).await;
        gate.open();
    });
    assert!(balances.lock().unwrap()["transfers"] < 10);
}

async fn a_lock_admits_one_request_across_routes_and_gateways(store: &Store) {
    let backend = Backend::orders();
    let gateways = store.gateways(&config(&backend, r#"routes.close.lock.wait = "200ms""#)).await;
    let (first, last) = (&gateways[0], gateways.last().unwrap());
    let gate = backend.hold_when(|request| request.path == "/transfer");
    let holder = tokio::spawn(transfer(first, "a", "b").answer());
    gate.wait_for(1).await;

    let refused = close(last, "b").answer().await.expect_problem(409, "locked");
    assert!(refused.header("retry-after").is_some());
    close(last, "c").answer().await.expect(201);
    gate.open();
    holder.await.unwrap().expect(201);
    close(last, "b").answer().await.expect(201);
    assert_eq!(backend.count(), 3);
}

async fn a_refused_request_gives_back_its_other_locks_and_its_key(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&config(&backend, "")).await;
    let gate = backend.hold_when(|request| request.path == "/accounts/held/close");
    let holder = tokio::spawn(close(&gateway, "held").answer());
    gate.wait_for(1).await;

    // Whatever order locks are taken in, some of these come before the one that is held.
    for other in ["a", "b", "c", "x", "y", "z"] {
        transfer(&gateway, other, "held").key(other).answer().await.expect_problem(409, "locked");
        close(&gateway, other).answer().await.expect(201);
    }
    gate.open();
    holder.await.unwrap().expect(201);
    assert!(!transfer(&gateway, "a", "held").key("a").answer().await.expect(201).replayed());
}

async fn a_request_that_names_one_lock_twice_does_not_wait_for_itself(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&config(&backend, "")).await;
    transfer(&gateway, "a", "a").answer().await.expect(201);
    close(&gateway, "a").answer().await.expect(201);
}

async fn a_request_without_the_locks_value_is_not_forwarded(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&config(&backend, "")).await;
    let refused = transfer(&gateway, "a", "").answer().await.expect_problem(400, "missing-value");
    assert!(refused.text().contains("{json.to}"), "{refused:?}");
    assert_eq!(backend.count(), 0);
    close(&gateway, "a").answer().await.expect(201);
}

async fn a_request_that_was_not_sent_gives_its_lock_back(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&config(&backend, "")).await;
    backend.stop().await;
    close(&gateway, "a").answer().await.expect_problem(502, "upstream-unreachable");
    backend.resume();
    close(&gateway, "a").answer().await.expect(201);
}

async fn a_lock_outlasts_an_unknown_outcome_then_lapses(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[ROUTES, SHORT_LEASES])).await;
    let lost = close(&gateway, "a").header("x-then", "hang-up").answer().await;
    lost.expect_problem(504, "outcome-unknown");
    close(&gateway, "a").answer().await.expect_problem(409, "locked");
    once_unlocked(|| close(&gateway, "a")).await.expect(200);
}

async fn a_lock_is_free_after_200_aborted_requests(store: &Store) {
    let backend = Backend::orders();
    // A lock that leaked would outlast the test's patience.
    let change = r#"
        routes.close.lock.wait = "200ms"
        upstreams.shop.timeout = "10m"
    "#;
    let gateway = store.gateway(&config(&backend, change)).await;
    let abort = async |n: u64| {
        let request = "POST /accounts/a/close HTTP/1.1\r\nHost: bank\r\nContent-Length: 0\r\n\r\n";
        let _wire = gateway.send_raw(request).await;
        tokio::time::sleep(Duration::from_millis(n % 20)).await;
    };
    join_all((0..200).map(abort)).await;
    backend.wait_for(1).await;
    once_unlocked(|| close(&gateway, "a")).await.expect(201);
}

#[tokio::test]
async fn a_gateway_paused_past_its_lease_leaves_the_next_holders_lock_and_state_alone() {
    let (shop, store) = (Shop::open(), Store::Redis(Redis::start().await));
    let locks = r#"
        routes.edit.lock.key = "account:{path.id}"
        routes.pay.lock = { key = "account:{path.id}", wait = "40s" }
    "#;
    let slow = store.gateway(&shop.config(&[ROUTES, LOOKUP, locks, SHORT_LEASES])).await;
    let next = store.gateway(&shop.config(&[ROUTES, LOOKUP, locks])).await;
    let id = place(&next).await;
    let edits = shop.hold_when(|request| request.path.ends_with("/edit"));
    let payments = shop.hold_when(|request| request.path.ends_with("/pay"));

    let edit = tokio::spawn(act(&slow, &id, "edit").answer());
    edits.wait_for(1).await;
    slow.signal(Signal::STOP);
    edits.open();
    let payment = tokio::spawn(act(&next, &id, "pay").answer());
    payments.wait_for(1).await;
    slow.signal(Signal::CONT);
    edit.await.unwrap();
    slow.stop().await.ok();

    close(&next, &id).answer().await.expect_problem(409, "locked");
    assert_eq!(entity(&next, &id).await["held"], true);
    payments.open();
    payment.await.unwrap().expect(200);
    let order = entity(&next, &id).await;
    assert_eq!((&order["state"], &order["uncertain"]), (&json!("paid"), &json!(false)));
}
