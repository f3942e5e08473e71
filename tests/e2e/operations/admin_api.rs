//! Finding requests, jobs and entities, and changing them, through `/api/v1`.

use futures_util::{StreamExt, stream};
use ordergate_tests::{Gateway, Redis, RequestExt, Store, eventually, on_both_stores, until};
use reqwest::Method;
use serde_json::json;

use super::incidents::{column, keyed, lose, lose_and_wait};
use crate::order_rules::shop::{SHORT_LEASES, Shop, TIMER, act, listed, place, queue, text};

on_both_stores!(
    requests_are_found_by_route_caller_key_state_and_time,
    pages_are_capped_and_list_each_item_once,
    a_freed_key_is_forwarded_again,
    only_an_unknown_request_can_be_resolved,
    unknowns_are_resolved_in_bulk_each_with_its_own_result,
    a_pause_outlasts_a_restart_and_a_cancelled_job_is_never_sent,
);

async fn requests_are_found_by_route_caller_key_state_and_time(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES])).await;
    let created = keyed(&gateway, "alice", "a1").answer().await.expect(201);
    act(&gateway, "1", "pay").key("a2").answer().await.expect(200);
    let lost = lose(&gateway, "bob", "b1").await;

    let searches: [(&str, &[&str]); 10] = [
        ("route=create", &["a1", "b1"]),
        ("caller=alice", &["a1", "a2"]),
        ("caller=alice&route=pay", &["a2"]),
        ("key=b1", &["b1"]),
        ("state=done", &["a1", "a2"]),
        ("since=1h", &["a1", "a2", "b1"]),
        ("until=1h", &[]),
        ("since=2200-01-01T00:00:00Z", &[]),
        ("since=2200-01-01T00:00:00%2B02:00", &[]),
        ("caller=ali", &[]),
    ];
    for (query, keys) in searches {
        let found = gateway.api_list(&format!("/requests?{query}")).await;
        assert_eq!(column(&found, "key"), keys, "{query}");
    }
    let done = gateway.api_list("/requests?key=a1").await.remove(0);
    assert_eq!((&done["status"], &done["path"]), (&json!(201), &json!("/orders")));
    assert_eq!(done["request_id"].as_str(), created.header("x-request-id"));
    assert_eq!(gateway.api_get(&format!("/requests/{lost}")).await["caller"], "bob");
}

async fn pages_are_capped_and_list_each_item_once(store: &Store) {
    let shop = Shop::open();
    let quick = r#"routes.q = { path = "/q", upstream = "shop", idempotency.per_caller = false }"#;
    let gateway = store.gateway(&shop.config(&[quick])).await;
    let keys: Vec<_> = (0..1100).map(|n| format!("{n:04}")).collect();
    let send = async |key: &String| drop(gateway.post("/q").key(key).answer().await.expect(200));
    stream::iter(&keys).for_each_concurrent(16, send).await;

    for (query, most) in [("", 100), ("limit=7", 7), ("limit=5000", 1000)] {
        let page = gateway.api_get(&format!("/requests?{query}")).await;
        assert!(page["items"].as_array().unwrap().len() <= most && page["next"].is_string());
        assert_eq!(column(&gateway.api_list(&format!("/requests?{query}")).await, "key"), keys);
    }
}

async fn a_freed_key_is_forwarded_again(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES])).await;
    let id = lose_and_wait(&gateway, "alice", "k").await;
    gateway.api_post(&format!("/requests/{id}/resolve"), json!({"free": true})).await.expect(200);
    assert!(!keyed(&gateway, "alice", "k").answer().await.expect(201).replayed());
    assert_eq!(shop.count(), 2);
    assert_eq!(gateway.wait_for_log("admin change").await["target"], id);
}

async fn only_an_unknown_request_can_be_resolved(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[])).await;
    let gate = shop.hold();
    let order = tokio::spawn(keyed(&gateway, "alice", "k").answer());
    let running = listed(&gateway, "/requests?state=running", 1).await;
    let resolve = format!("/requests/{}/resolve", text(&running[0]["id"]));
    gateway.api_post(&resolve, json!({"free": true})).await.expect(409);

    gate.open();
    let first = order.await.unwrap().expect(201);
    gateway.api_post(&resolve, json!({"response": {"status": 200}})).await.expect(409);
    keyed(&gateway, "alice", "k").answer().await.expect_replay_of(&first);
}

async fn unknowns_are_resolved_in_bulk_each_with_its_own_result(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES])).await;
    let (a, b) =
        tokio::join!(lose_and_wait(&gateway, "alice", "a"), lose_and_wait(&gateway, "alice", "b"));
    let body = json!({"ids": [a, "nonsense", b], "response": {"status": 410, "body": "void"}});
    let results = gateway.api_post("/requests/resolve", body).await.expect(200).json();
    let failed = [0, 1, 2].map(|n| results["results"][n]["error"].is_string());
    assert_eq!(failed, [false, true, false], "{results}");
    for key in ["a", "b"] {
        assert_eq!(keyed(&gateway, "alice", key).answer().await.expect(410).text(), "void");
    }
}

async fn a_pause_outlasts_a_restart_and_a_cancelled_job_is_never_sent(store: &Store) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[TIMER])).await;
    queue(&gateway, "cancel-unpaid", "pause").await;
    let spared = place(&gateway).await;
    let job = listed(&gateway, "/jobs?name=cancel-unpaid&route=create&caller=alice", 1).await;
    place(&gateway).await;

    gateway.restart().await;
    assert_eq!(gateway.api_get("/status").await["jobs"][0]["paused"], true);
    gateway.api_post(&format!("/jobs/{}/cancel", text(&job[0]["id"])), json!({})).await.expect(200);
    assert_eq!(shop.count(), 2);
    queue(&gateway, "cancel-unpaid", "resume").await;
    listed(&gateway, "/jobs?state=delivered", 1).await;
    listed(&gateway, "/jobs?state=cancelled", 1).await;
    assert_eq!(shop.heard(&spared, "cancel"), 0);
    until("a line for each change", || gateway.log().events("admin change").len() == 2).await;
}

#[tokio::test]
async fn a_bad_call_gets_an_error_in_json_and_changes_nothing() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[TIMER, SHORT_LEASES])).await;
    let resolve = format!("/requests/{}/resolve", lose(&gateway, "alice", "k").await);
    let calls = [
        (Method::GET, "/requests?state=lost", json!({})),
        (Method::GET, "/requests?since=yesterday", json!({})),
        (Method::GET, "/requests?cursor=nonsense", json!({})),
        (Method::GET, "/requests/nonsense", json!({})),
        (Method::GET, "/jobs/nonsense", json!({})),
        (Method::GET, "/entities/order/404", json!({})),
        (Method::POST, "/queues/nonsense/pause", json!({})),
        (Method::POST, "/entities/order/1/resolve", json!({"state": "nonsense"})),
        (Method::POST, &resolve, json!({})),
        (Method::POST, &resolve, json!({"free": false})),
        (Method::POST, &resolve, json!({"free": true, "response": {"status": 201}})),
        (Method::POST, &resolve, json!({"response": {"status": 42}})),
        (Method::POST, &resolve, json!({"response": {"status": 201, "headers": {"a b": "c"}}})),
    ];
    for (method, path, body) in calls {
        let answer = gateway.admin(method, &format!("/api/v1{path}")).json(&body).answer().await;
        assert!([400, 404, 422].contains(&answer.status), "{path} {body}: {answer:?}");
        assert!(answer.json()["error"].is_string(), "{path} {body}: {answer:?}");
    }
    keyed(&gateway, "alice", "k").answer().await.expect_problem(504, "outcome-unknown");
}

#[tokio::test]
async fn a_redis_outage_shows_in_the_status_and_fails_no_probe() {
    let (shop, store) = (Shop::open(), Store::Redis(Redis::start().await));
    let gateway = store.gateway(&shop.config(&[])).await;
    assert_eq!(gateway.metric("ordergate_store_up", &[]).await, 1.0);
    store.redis().unwrap().stop().await;
    let is_down = async || (gateway.api_get("/status").await["store"]["up"] == false).then_some(());
    eventually("the outage to show", is_down).await;
    assert_eq!(gateway.metric("ordergate_store_up", &[]).await, 0.0);
    gateway.admin(Method::GET, "/api/v1/requests").answer().await.expect(503);
    for probe in ["/healthz", "/readyz"] {
        gateway.admin(Method::GET, probe).answer().await.expect(200);
    }
}
