//! Redis down, frozen, or losing replies.

use std::time::{Duration, Instant};

use ordergate_tests::{Backend, Gateway, Redis, Relay, RequestExt, Setup};

use super::limits::{limited, statuses};
use super::{KEYED, order, orders, route, settled};

async fn behind_relay(redis: &Redis, config: &str) -> (Relay, Gateway) {
    let relay = Relay::to(redis.address());
    let gateway = Setup::new(config).redis(&format!("redis://{}", relay.address())).start().await;
    (relay, gateway)
}

#[tokio::test]
async fn with_redis_down_keyed_requests_are_refused_and_nothing_is_lost() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let config = orders(&backend, KEYED) + &route("catalog", "");
    let gateway = Setup::new(&config).redis(&redis.url()).start().await;
    let first = order(&gateway, "before").answer().await.expect(201);

    redis.stop().await;
    for key in ["before", "during"] {
        order(&gateway, key).answer().await.expect_problem(503, "store-unavailable");
    }
    gateway.get("/catalog").answer().await.expect(201);
    gateway.admin(reqwest::Method::GET, "/healthz").answer().await.expect(200);
    assert_eq!(backend.requests_to("/orders").len(), 1);

    redis.resume().await;
    settled(order(&gateway, "before")).await.expect_replay_of(&first);
    assert!(!settled(order(&gateway, "during")).await.expect(201).replayed());
}

#[tokio::test]
async fn with_redis_down_limits_are_counted_locally() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let gateway = Setup::new(&limited(&backend, "rate = '2/h'")).redis(&redis.url()).start().await;
    redis.stop().await;
    assert_eq!(statuses(&gateway, &["/orders"; 3]).await, [201, 201, 429]);
}

#[tokio::test]
async fn a_frozen_redis_costs_one_wait_and_then_none() {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let config =
        limited(&backend, "rate = '100/h'") + &route("pay", KEYED) + "[store]\ntimeout = '2s'";
    let gateway = Setup::new(&config).redis(&redis.url()).start().await;
    gateway.post("/orders").answer().await.expect(201);

    redis.freeze();
    gateway.post("/orders").answer().await.expect(201);
    let start = Instant::now();
    assert_eq!(statuses(&gateway, &["/orders"; 5]).await, [201; 5]);
    gateway.post("/pay").key("k").answer().await.expect_problem(503, "store-unavailable");
    assert!(start.elapsed() < TIMEOUT, "a request waited for Redis again");

    redis.thaw();
    settled(gateway.post("/pay").key("k")).await.expect(201);
    assert_eq!(backend.requests_to("/pay").len(), 1);
}

#[tokio::test]
async fn a_claim_whose_reply_is_lost_does_not_block_its_key() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let (relay, gateway) = behind_relay(&redis, &orders(&backend, KEYED)).await;
    // Loads the scripts, so that the reply that is lost is that of a claim that was applied.
    order(&gateway, "warm-up").answer().await.expect(201);

    // A claim holds its key as text, for an operator to search by.
    relay.lose_reply_to("the-unlucky-key");
    let answer = order(&gateway, "the-unlucky-key").answer().await;
    assert_eq!(relay.lost(), 1);
    if answer.status != 201 {
        answer.expect_problem(503, "store-unavailable");
    }
    settled(order(&gateway, "the-unlucky-key")).await.expect(201);
    assert_eq!(backend.count(), 2);
}

#[tokio::test]
async fn an_answer_is_delivered_during_an_outage_and_stored_after_it() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let (relay, gateway) = behind_relay(&redis, &orders(&backend, KEYED)).await;
    let gate = backend.hold();
    let first = tokio::spawn(order(&gateway, "k").answer());
    gate.wait_for(1).await;

    relay.cut();
    gate.open();
    let first = first.await.unwrap().expect(201);
    relay.restore();
    settled(order(&gateway, "k")).await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}
