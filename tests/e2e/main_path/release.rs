//! Which answers are kept, and which free the key.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, on_both_stores};
use serde_json::json;

use super::{KEYED, orders};

on_both_stores!(
    only_401_403_and_429_free_a_key_by_default,
    release_on_failure_frees_all_but_success_and_5xx,
    success_can_be_a_code_in_the_body_or_a_redirect,
    release_on_takes_a_condition,
    a_freed_key_takes_a_corrected_request,
);

/// Answers with the status and the `code` that the request's body asks for.
fn obedient() -> Backend {
    Backend::answering(|request| {
        let wish = request.json();
        let status = wish["status"].as_u64().unwrap().try_into().unwrap();
        Reply::json(status, json!({"code": wish["code"], "call": request.number}))
    })
}

async fn is_kept(gateway: &Gateway, status: u16, code: u8) -> bool {
    let wish = json!({"status": status, "code": code});
    let send = || gateway.post("/orders").key(&format!("{status}-{code}")).json(&wish).answer();
    let (first, second) = (send().await.expect(status), send().await.expect(status));
    assert_eq!(second.replayed(), first.body == second.body);
    second.replayed()
}

async fn statuses_that_free(store: &Store, settings: &str) -> Vec<u16> {
    let backend = obedient();
    let gateway = store.gateway(&orders(&backend, settings)).await;
    let mut freeing = Vec::new();
    for status in [200, 201, 302, 400, 401, 403, 409, 422, 429, 500, 503] {
        if !is_kept(&gateway, status, 0).await {
            freeing.push(status);
        }
    }
    freeing
}

async fn only_401_403_and_429_free_a_key_by_default(store: &Store) {
    assert_eq!(statuses_that_free(store, KEYED).await, [401, 403, 429]);
}

async fn release_on_failure_frees_all_but_success_and_5xx(store: &Store) {
    let freeing = statuses_that_free(store, r#"idempotency.release_on = "failure""#).await;
    assert_eq!(freeing, [302, 400, 401, 403, 409, 422, 429]);
}

async fn release_on_takes_a_condition(store: &Store) {
    let settings = r#"idempotency.release_on = [
        { "{response.status}" = ["400", "422"] },
        { "{response.status}" = { prefix = "5" } },
    ]"#;
    assert_eq!(statuses_that_free(store, settings).await, [400, 422, 500, 503]);
}

async fn success_can_be_a_code_in_the_body_or_a_redirect(store: &Store) {
    let backend = obedient();
    let settings = r#"
        idempotency.release_on = "failure"
        success = [
            { "{response.status}" = "200", "{response.json.code}" = "0" },
            { "{response.status}" = "302" },
        ]
    "#;
    let gateway = store.gateway(&orders(&backend, settings)).await;
    assert!(is_kept(&gateway, 200, 0).await);
    assert!(is_kept(&gateway, 302, 9).await);
    assert!(!is_kept(&gateway, 200, 9).await);
    assert!(!is_kept(&gateway, 201, 0).await);
}

async fn a_freed_key_takes_a_corrected_request(store: &Store) {
    let backend = obedient();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    let send = |status| gateway.post("/orders").key("k").json(&json!({"status": status})).answer();

    send(403).await.expect(403);
    let corrected = send(201).await.expect(201);
    send(201).await.expect_replay_of(&corrected);
    assert_eq!(backend.count(), 2);
}
