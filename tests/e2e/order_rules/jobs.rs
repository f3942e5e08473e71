//! Delivery: retries, the dead and held lists, concurrency, and gateways that die.

use std::collections::HashSet;
use std::time::Duration;

use ordergate_tests::{Backend, Redis, Reply, RequestExt, Store, on_both_stores};
use serde_json::json;

use super::outbox::{SHORT_ATTEMPTS, Services, login};
use super::shop::{listed, text};

on_both_stores!(
    retries_keep_their_idempotency_key_and_back_off,
    a_job_is_dead_after_its_attempts_and_can_be_retried,
    a_call_that_must_not_repeat_is_held_when_its_outcome_is_unknown,
    a_job_whose_gateway_died_is_sent_again,
    a_job_whose_gateway_died_is_held_if_it_must_not_repeat,
    no_more_calls_are_in_flight_than_concurrency_allows,
);

const HOLD: &str = r#"jobs.coupon.on_unknown = "hold""#;

async fn retries_keep_their_idempotency_key_and_back_off(store: &Store) {
    let services = Services::new(Backend::answering(|call| match call.number {
        1 => Reply::new(503, "busy"),
        2 => Reply::hang_up(),
        3 => Reply::json(200, json!({"code": 1})),
        _ => Reply::json(200, json!({"code": 0})),
    }));
    let retries = r#"
        [jobs.coupon]
        success = { "{response.json.code}" = 0 }
        backoff = "200ms"
        max_backoff = "400ms"
    "#;
    let gateway = store.gateway(&services.config(&[retries, SHORT_ATTEMPTS])).await;
    login(&gateway, "alice").answer().await.expect(200);
    assert_eq!(listed(&gateway, "/jobs?state=delivered", 1).await[0]["attempts"], 4);
    login(&gateway, "alice").answer().await.expect(200);

    let calls = services.coupons.wait_for(5).await;
    let keys: Vec<_> = calls.iter().map(|call| call.header("idempotency-key").unwrap()).collect();
    assert_eq!(keys[..4], [keys[0]; 4]);
    assert_ne!(keys[4], keys[0]);
    // Jitter may halve the pauses of 200, 400 and 400 ms.
    assert!(calls[3].time - calls[0].time >= Duration::from_millis(500));
}

async fn a_job_is_dead_after_its_attempts_and_can_be_retried(store: &Store) {
    let services = Services::new(Backend::answering(|call| match call.number {
        ..=3 => Reply::new(500, "broken"),
        _ => Reply::new(200, "sent"),
    }));
    let gateway = store.gateway(&services.config(&["jobs.coupon.attempts = 3"])).await;
    login(&gateway, "alice").answer().await.expect(200);
    let dead = listed(&gateway, "/jobs?state=dead", 1).await.remove(0);
    assert_eq!((&dead["attempts"], services.coupons.count()), (&json!(3), 3));
    assert!(text(&dead["note"]).contains("500"), "{dead}");

    gateway.api_post(&format!("/jobs/{}/retry", text(&dead["id"])), json!({})).await.expect(200);
    assert_eq!(listed(&gateway, "/jobs?state=delivered", 1).await[0]["id"], dead["id"]);
    assert_eq!(services.coupons.count(), 4);
}

async fn a_call_that_must_not_repeat_is_held_when_its_outcome_is_unknown(store: &Store) {
    let services = Services::new(Backend::answering(|call| match text(&call.json()["user"]) {
        "reset" => Reply::hang_up(),
        _ => Reply::new(500, "broken"),
    }));
    let _stall = services.coupons.hold_when(|call| call.json()["user"] == "timeout");
    let gateway = store.gateway(&services.config(&[HOLD, SHORT_ATTEMPTS])).await;
    for user in ["reset", "5xx", "timeout"] {
        login(&gateway, user).answer().await.expect(200);
    }
    listed(&gateway, "/jobs?state=held", 3).await;
    assert_eq!(services.coupons.count(), 3);
}

async fn a_job_whose_gateway_died_is_sent_again(store: &Store) {
    assert_eq!(calls_after_a_crash(store, "", "/jobs?state=delivered").await, 2);
}

async fn a_job_whose_gateway_died_is_held_if_it_must_not_repeat(store: &Store) {
    assert_eq!(calls_after_a_crash(store, HOLD, "/jobs?state=held").await, 1);
}

/// Kills the gateway during a job's call, and waits for the job to reach `list`.
async fn calls_after_a_crash(store: &Store, change: &str, list: &str) -> usize {
    let services = Services::new(Backend::orders());
    let gate = services.coupons.hold();
    let mut gateway = store.gateway(&services.config(&[change, SHORT_ATTEMPTS])).await;
    login(&gateway, "alice").answer().await.expect(200);
    gate.wait_for(1).await;
    gateway.restart().await;
    gate.open();
    listed(&gateway, list, 1).await;
    services.coupons.count()
}

async fn no_more_calls_are_in_flight_than_concurrency_allows(store: &Store) {
    let services = Services::new(Backend::orders());
    let gate = services.coupons.hold();
    let gateway = store.gateway(&services.config(&["jobs.coupon.concurrency = 3"])).await;
    for user in 0..12 {
        login(&gateway, &user.to_string()).answer().await.expect(200);
    }
    for done in 0..4 {
        gate.wait_for(3 * done + 3).await;
        listed(&gateway, "/jobs?state=running", 3).await;
        assert_eq!(gate.arrived(), 3 * done + 3);
        gate.release(3);
    }
    listed(&gateway, "/jobs?state=delivered", 12).await;
}

#[tokio::test]
async fn any_gateway_delivers_a_job_and_no_two_deliver_the_same() {
    let (services, store) = (Services::new(Backend::orders()), Store::Redis(Redis::start().await));
    let config = services.config(&[r#"jobs.coupon.after = "1s""#]);
    let origin = store.gateway(&config).await;
    let others = store.gateways(&config).await;
    for user in 0..100 {
        login(&origin, &user.to_string()).answer().await.expect(200);
    }
    origin.stop().await.ok();
    listed(&others[0], "/jobs?state=delivered", 100).await;
    let calls = services.coupons.requests();
    assert_eq!(calls.len(), 100);
    assert_eq!(calls.iter().map(|call| &call.body).collect::<HashSet<_>>().len(), 100);
}
