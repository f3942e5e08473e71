//! One Redis server that is down, frozen, demoted, full or unfit.

use ordergate_tests::topology::{Replicated, Secured, Server};
use ordergate_tests::{Backend, Redis, RequestExt, Setup, Signal};
use reqwest::Method;

use super::{
    assert_kept, assert_recovers, assert_refuses, config, gateway_on, order, order_patiently,
};

#[tokio::test]
async fn a_gateway_starts_without_redis_and_uses_it_once_it_is_up() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    redis.stop().await;
    let gateway = Setup::new(&config(&backend, "", "0s")).redis(&redis.url()).start().await;
    assert_refuses(&gateway, &backend, "a").await;
    gateway.admin(Method::GET, "/readyz").answer().await.expect(200);
    assert_eq!(gateway.api_get("/status").await["store"]["up"], false);

    redis.resume().await;
    assert_recovers(&gateway, &backend, "a").await;
    assert_eq!(gateway.api_get("/status").await["store"]["up"], true);
}

#[tokio::test]
async fn a_frozen_redis_is_waited_for_once_and_used_again_when_it_thaws() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    let before = order(&gateway, "before").await.expect(201);

    redis.process.signal(Signal::STOP);
    assert_refuses(&gateway, &backend, "a").await;
    // If each of these waited for its deadline, they would outlast the test's patience.
    let refusals = async {
        for _ in 0..50 {
            assert_refuses(&gateway, &backend, "b").await;
        }
    };
    ordergate_tests::within("refusals without a wait", refusals).await;

    // The first claim is still in Redis's socket, and is applied now.
    redis.process.signal(Signal::CONT);
    assert_recovers(&gateway, &backend, "a").await;
    assert_kept(&gateway, &backend, "before", &before).await;
}

#[tokio::test]
async fn a_demoted_redis_is_used_again_once_it_is_promoted() {
    let (backend, redis) = (Backend::orders(), Replicated::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    redis.replica.promote().await;
    redis.primary.follow(&redis.replica).await;
    assert_refuses(&gateway, &backend, "a").await;

    redis.primary.promote().await;
    assert_recovers(&gateway, &backend, "a").await;
}

#[tokio::test]
async fn a_full_redis_refuses_new_keys_and_still_replays() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    let before = order(&gateway, "before").await.expect(201);

    redis.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_refuses(&gateway, &backend, "a").await;
    order(&gateway, "before").await.expect_replay_of(&before);

    redis.command::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_recovers(&gateway, &backend, "a").await;
    assert_kept(&gateway, &backend, "before", &before).await;
}

#[tokio::test]
async fn an_answer_is_stored_though_redis_is_full_by_then() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    let gate = backend.hold();
    let sent = tokio::spawn(gateway.post("/orders").key("a").answer());
    gate.wait_for(1).await;
    redis.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    gate.open();
    let answer = sent.await.unwrap().expect(201);
    order(&gateway, "a").await.expect_replay_of(&answer);

    redis.command::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_kept(&gateway, &backend, "a", &answer).await;
}

#[tokio::test]
async fn a_redis_that_is_nearly_full_shows_and_takes_no_claim() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    redis.command::<()>(&["SETRANGE", "ballast", "50000000", "x"]).await;
    let used: u64 = redis.command::<redis::InfoDict>(&["INFO"]).await.get("used_memory").unwrap();
    redis.command::<()>(&["CONFIG", "SET", "maxmemory", &(used + used / 20).to_string()]).await;
    gateway.wait_for_log("Redis is full").await;
    assert_refuses(&gateway, &backend, "a").await;
    for (gauge, value) in [("ordergate_store_up", 0.0), ("ordergate_store_full", 1.0)] {
        assert_eq!(gateway.metric(gauge, &[]).await, value);
    }
    redis.command::<()>(&["DEL", "ballast"]).await;
    assert_recovers(&gateway, &backend, "a").await;
}

#[tokio::test]
async fn flushed_scripts_fail_no_request() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    for key in ["a", "b"] {
        let answer = order(&gateway, key).await.expect(201);
        redis.command::<()>(&["SCRIPT", "FLUSH"]).await;
        assert_kept(&gateway, &backend, key, &answer).await;
    }
    assert_eq!(gateway.metric("ordergate_store_errors_total", &[]).await, 0.0);
}

#[tokio::test]
async fn a_redis_that_may_evict_keys_is_refused_unless_that_is_allowed() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    redis.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]).await;
    let refusal = Setup::new(&config(&backend, &redis.store(), "0s")).cli(&["run"]).await;
    assert_eq!(refusal.code, Some(1));
    let advises =
        ["volatile-lru", "noeviction", "allow_eviction"].map(|w| refusal.stderr.contains(w));
    assert_eq!(advises, [true; 3], "{}", refusal.stderr);

    let gateway = gateway_on(&(redis.store() + "allow_eviction = true\n"), &backend).await;
    order_patiently(&gateway, "a").await;
}

#[tokio::test]
async fn a_user_on_tls_is_served_and_a_wrong_password_stops_the_start() {
    let (backend, redis) = (Backend::orders(), Secured::start().await);
    assert_recovers(&gateway_on(&redis.store(), &backend).await, &backend, "a").await;

    let mistyped = redis.store().replace(Secured::PASSWORD, "mistyped") + "timeout = \"30s\"";
    let refusal = Setup::new(&config(&backend, &mistyped, "0s")).cli(&["run"]).await;
    assert_eq!(refusal.code, Some(1));
    assert!(refusal.stderr.contains("can't use Redis"), "{}", refusal.stderr);
    assert!(!refusal.stderr.contains("mistyped"), "{}", refusal.stderr);
}
