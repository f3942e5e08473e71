//! The gateway makes no unknowns of its own, and logs those that it meets.

use std::collections::HashSet;

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, until};

use super::gauge;
use crate::main_path::{order, orders_with, route};
use crate::order_rules::shop::listed;

fn connections(backend: &Backend, path: &str) -> usize {
    HashSet::<_>::from_iter(backend.requests_to(path).iter().map(|request| request.peer)).len()
}

#[tokio::test]
async fn with_an_unguarded_pool_each_order_and_held_job_has_a_new_connection() {
    let backend = Backend::orders();
    let job = "[jobs.pay]\nupstream = 'shop'\npath = '/pay'\non_unknown = 'hold'";
    let routes = format!("idempotency = {{}}\njobs = ['pay']{}{job}", route("page", ""));
    let gateway =
        Gateway::start(&orders_with(&backend, "pool = 'unguarded'\nidle_timeout = '1m'", &routes))
            .await;
    for key in 1..=3 {
        gateway.get("/page").answer().await.expect(201);
        order(&gateway, &key.to_string()).answer().await.expect(201);
        listed(&gateway, "/jobs?state=delivered", key).await;
    }
    assert_eq!(["/page", "/orders", "/pay"].map(|path| connections(&backend, path)), [1, 3, 3]);
    assert_eq!(HashSet::<_>::from_iter(backend.requests().iter().map(|it| it.peer)).len(), 7);
}

#[tokio::test]
async fn a_connection_is_not_used_near_the_end_of_the_backends_keep_alive() {
    for (told, expected) in [("max=100, Timeout = 1", 2), ("timeout=60", 1), ("timeout=soon", 1)] {
        let backend = Backend::answering(move |_| Reply::new(201, "").header("keep-alive", told));
        let gateway = Gateway::start(&orders_with(&backend, "idle_timeout = '1m'", "")).await;
        order(&gateway, "k").answer().await.expect(201);
        let answered = std::time::Instant::now();
        until("half its time to pass", || answered.elapsed().as_millis() > 500).await;
        order(&gateway, "k").answer().await.expect(201);
        assert_eq!(connections(&backend, "/orders"), expected, "{told}");
    }
}

#[tokio::test]
async fn a_server_that_has_hung_gets_no_guarded_request_until_it_answers() {
    let backend = Backend::orders();
    let health = "health = { path = '/health', interval = '50ms', timeout = '1s' }";
    let gateway = Gateway::start(&orders_with(&backend, health, "idempotency = {}")).await;
    backend.wait_for(2).await;
    let gate = backend.hold();
    gateway.wait_for_log("fails its health check").await;
    order(&gateway, "k").answer().await.expect_problem(503, "overloaded");
    assert!(backend.requests_to("/orders").is_empty());
    gate.open();
    gauge(&gateway, "upstream_up", |up| up == 1.0).await;
    order(&gateway, "k").answer().await.expect(201);
}

#[tokio::test]
async fn a_health_check_that_never_passed_keeps_no_order_back() {
    let backend = Backend::orders();
    let _gate = backend.hold_when(|request| request.path == "/health");
    let health = "health = { path = '/health', interval = '50ms', timeout = '100ms' }";
    let gateway = Gateway::start(&orders_with(&backend, health, "idempotency = {}")).await;
    gateway.wait_for_log("fails its health check").await;
    order(&gateway, "k").answer().await.expect(201);
}

#[tokio::test]
async fn each_unknown_is_logged_with_its_cause() {
    let backend = Backend::answering(|request| match request.header("idempotency-key") {
        Some("fine" | "late") => Reply::new(201, ""),
        _ => Reply::hang_up(),
    });
    let _gate = backend.hold_when(|request| request.header("idempotency-key") == Some("late"));
    let times = "timeout = '1s'\nlate_answer = '0s'\nidle_timeout = '1m'";
    let gateway = Gateway::start(&orders_with(&backend, times, "idempotency = {}")).await;
    order(&gateway, "fine").answer().await.expect(201);
    for (key, cause) in
        [("idle", "had been idle"), ("new", "connection closed"), ("late", "in time")]
    {
        let answer = order(&gateway, key).answer().await.expect_problem(504, "outcome-unknown");
        assert!(answer.text().contains("may have reached"));
        let is_its = |line: &serde_json::Value| line["request_id"] == answer.json()["request_id"];
        let line = gateway.log().wait_for("its cause", is_its).await;
        assert!(line["cause"].as_str().unwrap().contains(cause), "{line}");
    }
}
