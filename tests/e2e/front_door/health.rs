//! Servers that fail, leave and come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::join_all;
use ordergate_tests::{Backend, Gateway, Reply, RequestExt, eventually};
use serde_json::json;

use super::proxy_with;

async fn send_ten(gateway: &Gateway) -> Vec<u16> {
    let mut statuses = Vec::new();
    for _ in 0..10 {
        statuses.push(gateway.post("/orders").answer().await.status);
    }
    statuses
}

async fn until_up_is(gateway: &Gateway, count: f64) {
    let probe =
        async || (gateway.metric("ordergate_upstream_up", &[]).await == count).then_some(());
    eventually(&format!("{count} servers in turn"), probe).await;
}

#[tokio::test]
async fn a_server_is_out_of_turn_while_it_fails_its_check() {
    let is_well = Arc::new(AtomicBool::new(false));
    let reported = is_well.clone();
    let ailing =
        Backend::answering(move |_| Reply::json(200, json!({"ok": reported.load(SeqCst)})));
    let sound =
        Backend::answering(|_| Reply::json(200, json!({"page": "x".repeat(200_000), "ok": true})));
    let upstream = r#"
        health = { path = "/health", interval = "50ms", success = { "{response.json.ok}" = "true" } }
        service_headers = { X-Service = "gateway" }
    "#;
    let gateway = Gateway::start(&proxy_with(&[ailing.url(), sound.url()], upstream, "")).await;

    until_up_is(&gateway, 1.0).await;
    assert_eq!(send_ten(&gateway).await, [200; 10]);
    assert_eq!(ailing.requests_to("/orders").len(), 0);
    assert_eq!(ailing.last().header("x-service"), Some("gateway"));
    assert_eq!(sound.requests_to("/orders")[0].header("x-service"), None);

    is_well.store(true, SeqCst);
    until_up_is(&gateway, 2.0).await;
    send_ten(&gateway).await;
    assert!(!ailing.requests_to("/orders").is_empty());
}

#[tokio::test]
async fn a_server_that_keeps_failing_is_left_out_for_fail_timeout() {
    let flaky = Backend::answering(|request| match request.number {
        1 | 2 => Reply::hang_up(),
        _ => Reply::new(201, ""),
    });
    let sound = Backend::orders();
    let upstream = "max_fails = 2\nfail_timeout = '3s'";
    let gateway = Gateway::start(&proxy_with(&[flaky.url(), sound.url()], upstream, "")).await;

    let statuses = send_ten(&gateway).await;
    assert_eq!(statuses.iter().filter(|status| **status == 502).count(), 2);
    assert_eq!((flaky.count(), sound.count()), (2, 8));

    until_up_is(&gateway, 2.0).await;
    assert_eq!(send_ten(&gateway).await, [201; 10]);
    assert!(flaky.count() > 2);
}

#[tokio::test]
async fn stopping_one_of_two_servers_under_load_fails_only_what_it_had_in_flight() {
    const CLIENTS: usize = 8;
    let (leaving, staying) = (Backend::orders(), Backend::orders());
    let gateway = Gateway::start(&proxy_with(&[leaving.url(), staying.url()], "", "")).await;
    let held = leaving.hold_when(|request| request.number > 50);

    let client = async |client: usize| {
        let mut results = Vec::new();
        for turn in 0..100 {
            let path = format!("/orders/{client}-{turn}");
            results.push((gateway.post(&path).body("tea").answer().await, path));
        }
        results
    };
    let stop = async {
        held.wait_for(1).await;
        leaving.stop().await;
    };
    let (results, ()) = tokio::join!(join_all((0..CLIENTS).map(client)), stop);

    let mut failures = 0;
    for (answer, path) in results.into_iter().flatten() {
        let (left, stayed) = (leaving.requests_to(&path).len(), staying.requests_to(&path).len());
        if answer.status == 201 {
            assert_eq!(left + stayed, 1, "{path}");
        } else {
            answer.expect_problem(502, "upstream-failed");
            assert!(left <= 1 && stayed == 0, "{path} was sent again");
            failures += 1;
        }
    }
    // Each client has one request in flight at most, which the server may not have read yet.
    assert!((held.arrived()..=CLIENTS).contains(&failures), "{failures} failures");
}
