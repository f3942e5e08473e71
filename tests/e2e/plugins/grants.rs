//! A plugin gets what its table grants, and nothing of another plugin or request.

use ordergate_tests::{Backend, Gateway, Store, on_both_stores};
use serde_json::json;

use super::{assert_mentions, logged, probes, results, send};

on_both_stores!(storage_is_a_plugins_own_and_outlasts_the_gateway);

async fn storage_is_a_plugins_own_and_outlasts_the_gateway(store: &Store) {
    let backend = Backend::orders();
    let config = probes(&backend, &[("a", "storage = true"), ("ab", "storage = true")]);
    let mut gateway = store.gateway(&config).await;
    results(&gateway, &backend, "a", json!([{ "set": ["bc", "mine", null] }])).await;

    // Its name and the key `c` spell the same as the other's name and key.
    let steps =
        json!([{ "get": "bc" }, { "get": "c" }, { "delete": "bc" }, { "add": ["c", 1, null] }]);
    assert_eq!(results(&gateway, &backend, "ab", steps).await, json!([null, null, null, 1]));
    gateway.restart().await;
    assert_eq!(results(&gateway, &backend, "a", json!([{ "get": "bc" }])).await, json!(["mine"]));
}

#[tokio::test]
async fn a_call_without_a_grant_is_refused_with_the_line_that_would_grant_it() {
    let (backend, payroll) = (Backend::orders(), Backend::orders());
    let config = probes(&backend, &[("nosy", "upstreams = ['shop']")])
        + &format!("[upstreams.payroll]\nservers = ['{}']", payroll.url());
    let gateway = Gateway::start(&config).await;
    for (step, line) in [
        (json!({ "get": "a" }), "storage = true"),
        (json!({ "call": ["payroll", "GET", "/", "", ""] }), r#"upstreams = ["payroll"]"#),
    ] {
        let answer = send(&gateway, "nosy", json!([step, { "deny": [403, "done"] }])).await;
        assert_eq!(answer.json()["detail"], r#"["not-granted"]"#);
        let logged = logged(&gateway, "plugin log", &answer).await;
        assert_mentions(logged["text"].as_str().unwrap(), &[line, "[plugins.nosy]"]);
    }

    let by_url = json!([{ "call": ["shop", "GET", payroll.url(), "", ""] }]);
    assert_eq!(results(&gateway, &backend, "nosy", by_url).await, json!(["invalid"]));
    assert_eq!(payroll.count(), 0);
}

#[tokio::test]
async fn a_fresh_instance_sees_nothing_of_an_earlier_request() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&probes(&backend, &[("fresh", "")])).await;
    for text in ["ada's card", "bob's card", "eve's card"] {
        let kept = results(&gateway, &backend, "fresh", json!([{ "remember": text }])).await;
        assert_eq!(kept, json!([text]));
    }
}

#[tokio::test]
async fn the_clock_is_the_gateways_and_random_bytes_differ_between_instances() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&probes(&backend, &[("dice", "")])).await;
    let roll = async || results(&gateway, &backend, "dice", json!(["now", { "random": 16 }])).await;
    let before = ordergate_tests::unix_time();
    let (first, second) = (roll().await, roll().await);

    assert!((before..=ordergate_tests::unix_time()).contains(&first[0].as_u64().unwrap()));
    assert_eq!(first[1].as_array().unwrap().len(), 16);
    assert_ne!(first[1], second[1]);
}
