//! A condition that reads the body of an answer over `max_body` is neither met nor missed.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, on_both_stores};
use serde_json::json;

use super::{order, orders, settled};
use crate::order_rules::shop::listed;

on_both_stores!(
    a_success_that_cannot_be_told_is_unclear,
    a_job_whose_condition_cannot_be_told_is_held,
    a_release_that_cannot_be_told_frees_no_key,
);

const PADDING: usize = 200_000;
const JOB: &str = "jobs = ['notify']\n[jobs.notify]\nupstream = 'shop'\npath = '/notify'";

/// Places an order with the key `k` on a route with these settings. Its answer is too large to
/// keep.
async fn after_a_large_answer(store: &Store, settings: &str) -> (Backend, Gateway) {
    let backend = Backend::answering(|_| {
        Reply::json(201, json!({"id": 1, "code": 0, "padding": "x".repeat(PADDING)}))
    });
    let gateway = store.gateway(&orders(&backend, &format!("max_body = '1KiB'\n{settings}"))).await;
    assert!(order(&gateway, "k").answer().await.expect(201).body.len() > PADDING);
    (backend, gateway)
}

async fn a_success_that_cannot_be_told_is_unclear(store: &Store) {
    let success = r#"success = { "{response.json.code}" = "0" }"#;
    let (backend, gateway) = after_a_large_answer(store, &format!("{success}\n{JOB}")).await;
    listed(&gateway, "/requests?state=unclear", 1).await;
    assert!(gateway.api_list("/jobs").await.is_empty());
    assert_eq!(backend.count(), 1);
}

async fn a_job_whose_condition_cannot_be_told_is_held(store: &Store) {
    let when = r#"when = { "{response.json.code}" = "0" }"#;
    let (backend, gateway) = after_a_large_answer(store, &format!("{JOB}\n{when}")).await;
    listed(&gateway, "/jobs?state=held", 1).await;
    assert_eq!(backend.count(), 1);
}

async fn a_release_that_cannot_be_told_frees_no_key(store: &Store) {
    let without_id = r#"idempotency.release_on = { "{response.json.id}" = "" }"#;
    let (backend, gateway) = after_a_large_answer(store, without_id).await;
    assert!(settled(order(&gateway, "k")).await.expect(201).replayed());
    assert_eq!(backend.count(), 1);
}
