//! Plugins that see answers.

use ordergate_tests::{
    Answer, Backend, Gateway, Received, Reply, RequestExt, Store, eventually, on_both_stores,
    plugin,
};
use reqwest::RequestBuilder;
use serde_json::json;

use super::config;
use crate::order_rules::shop::{listed, merge};

on_both_stores!(
    clients_get_the_changes_and_jobs_the_backends_own_answer,
    a_verified_answer_passes_through_after_a_crash,
    a_success_that_is_settled_after_a_crash_is_not_seen_again,
);

const SEEN: &str = r#"["POST","/orders","ada","gold",200]"#;

fn ordering(backend: &Backend, changes: &str) -> String {
    let base = format!(
        r#"
        plugins.see = {{ path = {:?}, storage = true, cpu = "20s" }}
        jobs.confirm = {{ upstream = "shop", path = "/confirm/{{response.json.id}}" }}
        routes.order = {{ caller = "{{header.x-user}}", idempotency = {{ release_on = "failure" }}, plugins = "see", jobs = "confirm" }}
        "#,
        plugin("answerer")
    );
    config(backend, &[&base, changes])
}

/// Answers an order with the order's own body.
fn echo(request: &Received) -> Reply {
    match &*request.path {
        "/orders" => {
            Reply::new(200, request.body.clone()).header("X-Debug", "1").header("ETag", "\"a\"")
        }
        _ => Reply::json(200, json!({ "id": 7 })),
    }
}

fn order(gateway: &Gateway, key: &str, answer: &str) -> RequestBuilder {
    gateway.post("/orders").key(key).header("x-user", "ada").body(answer.to_owned())
}

async fn confirmed(backend: &Backend) {
    eventually("the job", async || backend.requests_to("/confirm/7").pop()).await;
}

async fn clients_get_the_changes_and_jobs_the_backends_own_answer(store: &Store) {
    let backend = Backend::answering(echo);
    let gateway =
        store.gateway(&ordering(&backend, "routes.order.success.'{var.code}' = '0'")).await;
    order(&gateway, "a", r#"{"code": 7}"#).answer().await.expect(422);
    let taken = r#"{"code": 0, "id": 7}"#;
    let first = order(&gateway, "a", taken).answer().await.expect(201);
    assert_eq!(first.json(), json!({ "calls": 2, "reserved": false }));
    for answer in [order(&gateway, "a", taken).answer().await.expect_replay_of(&first), first] {
        assert_eq!(
            ["x-seen", "x-debug", "etag"].map(|it| answer.header(it)),
            [Some(SEEN), None, None]
        );
    }
    confirmed(&backend).await;

    // With no variable to go by, nothing is freed.
    let failed =
        order(&gateway, "b", "<b>Notice</b>").answer().await.expect_problem(502, "answer-failed");
    order(&gateway, "b", "<b>Notice</b>").answer().await.expect_replay_of(&failed);
    listed(&gateway, "/requests?state=unclear", 1).await;
}

#[tokio::test]
async fn a_failure_leaves_the_order_standing() {
    let backend = Backend::answering(echo);
    let gateway = Gateway::start(&ordering(&backend, "")).await;
    let failed =
        order(&gateway, "a", r#"{"id": 7}"#).answer().await.expect_problem(502, "answer-failed");
    assert!(failed.text().contains("The request was sent"));
    order(&gateway, "a", r#"{"id": 7}"#).answer().await.expect_replay_of(&failed);
    confirmed(&backend).await;

    for (key, change) in
        [("b", "plugins.see.on_error = 'allow'"), ("c", "plugins.see.mode = 'shadow'")]
    {
        gateway.reload(&ordering(&backend, change)).await;
        let unchanged = order(&gateway, key, r#"{"id": 8}"#).answer().await.expect(200);
        assert_eq!(
            (unchanged.json(), unchanged.header("x-debug")),
            (json!({ "id": 8 }), Some("1"))
        );
    }
}

#[tokio::test]
async fn a_late_answer_passes_through() {
    let backend = Backend::answering(echo);
    let gateway = Gateway::start(&ordering(
        &backend,
        "upstreams.shop = { timeout = '300ms', late_answer = '1m' }",
    ))
    .await;
    let (gate, body) = (backend.hold(), r#"{"code": 0, "id": 7}"#);
    order(&gateway, "a", body).answer().await.expect(504);
    gate.open();
    confirmed(&backend).await;
    assert_eq!(order(&gateway, "a", body).answer().await.expect(201).header("x-seen"), Some(SEEN));
}

const SHORT: &str =
    "upstreams.shop = { timeout = '2s', late_answer = '0s', connect_timeout = '1s' }";

/// Kills the gateway while the backend has a request for `path`, and gives what a retry gets in the end.
async fn crash_at(path: &'static str, settings: &str, store: &Store) -> Answer {
    let backend = Backend::answering(echo);
    let mut gateway = store.gateway(&ordering(&backend, &merge(&[SHORT, settings]))).await;
    let (gate, body) = (backend.hold_when(move |it| it.path == path), r#"{"code": 0, "id": 7}"#);
    tokio::spawn(order(&gateway, "a", body).try_answer());
    gate.wait_for(1).await;
    gateway.restart().await;
    gate.open();
    confirmed(&backend).await;
    assert_eq!(backend.requests_to("/orders").len(), 1);
    order(&gateway, "a", body).answer().await.expect(201)
}

async fn a_verified_answer_passes_through_after_a_crash(store: &Store) {
    let verify = r#"
        [routes.order.verify]
        upstream = "shop"
        path = "/search/{caller}"
        found = { "{response.json.id}" = "7" }
        answer.json = { code = "0", id = "{response.json.id}" }
    "#;
    assert_eq!(crash_at("/orders", verify, store).await.header("x-seen"), Some(SEEN));
}

async fn a_success_that_is_settled_after_a_crash_is_not_seen_again(store: &Store) {
    let read =
        "routes.order.read_after = { path = '/thanks', vars.no.from = '{response.json.id}' }";
    assert_eq!(crash_at("/thanks", read, store).await.json()["calls"], 1);
}

#[tokio::test]
async fn redact_lets_no_card_through_whatever_the_client_asks_for() {
    let backend =
        Backend::answering(|request| match request.target.split_once('?').map(|it| it.1) {
            Some("large") => Reply::json(200, json!({ "card": "4".repeat(2 << 20) })),
            Some("coded") => {
                Reply::new(200, "4111111111111111").header("Content-Encoding", "mystery")
            }
            _ => Reply::json(200, json!({ "card": "4111111111111111", "id": 7 })),
        });
    let redact = format!(
        "plugins.redact = {{ path = {:?}, cpu = '20s', config = {{ fields = ['card'], keep = 4 }} }}\n\
         routes.order = {{ plugins = 'redact', max_body = '1KiB' }}",
        plugin("redact")
    );
    let gateway = Gateway::start(&config(&backend, &[&redact])).await;
    let shown = gateway.get("/orders").header("Range", "bytes=9-20").answer().await.expect(200);
    assert_eq!(
        (shown.json(), backend.last().header("range")),
        (json!({ "card": "****1111", "id": 7 }), None)
    );
    for path in ["/orders?large", "/orders?coded"] {
        gateway.get(path).answer().await.expect_problem(502, "answer-failed");
    }
}
