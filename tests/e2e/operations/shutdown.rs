//! SIGTERM: fail `/readyz`, wait, drain, exit 0.

use std::time::{Duration, Instant};

use ordergate_tests::{Gateway, RequestExt, Signal, Store, eventually, on_both_stores};
use reqwest::Method;
use tokio::net::TcpStream;

use super::incidents::keyed;
use crate::order_rules::shop::{Shop, TIMER, listed, place};

on_both_stores!(
    draining_waits_for_a_request_whose_client_has_left,
    draining_waits_for_a_jobs_attempt,
);

async fn probe(gateway: &Gateway, path: &str) -> u16 {
    gateway.admin(Method::GET, path).answer().await.status
}

/// Sends SIGTERM, and returns once the gateway takes no more connections.
async fn begin_to_drain(gateway: &Gateway) {
    gateway.signal(Signal::TERM);
    gateway.wait_for_log("draining").await;
    let refused = async || TcpStream::connect(gateway.address()).await.err();
    eventually("the listener to close", refused).await;
}

#[tokio::test]
async fn readyz_fails_at_once_while_requests_are_served_for_the_shutdown_delay() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[r#"server.shutdown_delay = "3s""#])).await;
    assert_eq!(probe(&gateway, "/readyz").await, 200);
    let signalled = Instant::now();
    gateway.signal(Signal::TERM);
    let fails = async || (probe(&gateway, "/readyz").await == 503).then_some(());
    eventually("/readyz to fail", fails).await;
    assert_eq!(probe(&gateway, "/healthz").await, 200);
    place(&gateway).await;
    gateway.process().wait().await.ok();
    assert!(signalled.elapsed() >= Duration::from_secs(3));
}

#[tokio::test]
async fn a_request_in_flight_gets_its_answer() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[])).await;
    let gate = shop.hold();
    let order = tokio::spawn(keyed(&gateway, "alice", "k").answer());
    gate.wait_for(1).await;
    begin_to_drain(&gateway).await;
    gate.open();
    order.await.unwrap().expect(201);
    gateway.process().wait().await.ok();
    assert_eq!(gateway.log().events("stopped").len(), 1);
}

async fn draining_waits_for_a_request_whose_client_has_left(store: &Store) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[])).await;
    let gate = shop.hold();
    let client = tokio::spawn(keyed(&gateway, "alice", "k").answer());
    gate.wait_for(1).await;
    client.abort();
    begin_to_drain(&gateway).await;
    gate.open();
    gateway.process().wait().await.ok();

    gateway.restart().await;
    assert!(keyed(&gateway, "alice", "k").answer().await.expect(201).replayed());
    assert_eq!(shop.count(), 1);
}

async fn draining_waits_for_a_jobs_attempt(store: &Store) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[TIMER])).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/cancel"));
    let id = place(&gateway).await;
    gate.wait_for(1).await;
    begin_to_drain(&gateway).await;
    gate.open();
    gateway.process().wait().await.ok();

    gateway.restart().await;
    listed(&gateway, "/jobs?state=delivered", 1).await;
    assert_eq!(shop.heard(&id, "cancel"), 1);
}

#[tokio::test]
async fn draining_ends_at_its_timeout_and_what_was_cut_short_is_unknown() {
    let shop = Shop::open();
    let limits = [r#"server.drain_timeout = "200ms""#, r#"upstreams.shop.timeout = "10m""#];
    let mut gateway = Gateway::start(&shop.config(&limits)).await;
    let gate = shop.hold();
    tokio::spawn(keyed(&gateway, "alice", "k").try_answer());
    gate.wait_for(1).await;
    gateway.stop().await.ok();

    gateway.restart().await;
    keyed(&gateway, "alice", "k").answer().await.expect_problem(504, "outcome-unknown");
    assert_eq!(shop.count(), 1);
}
