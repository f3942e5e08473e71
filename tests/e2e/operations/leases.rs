//! An operator waits for as long as the backend may be at work.

use ordergate_tests::{RequestExt, Store, eventually, on_both_stores};
use serde_json::json;

use super::incidents::{keyed, lose};
use crate::order_rules::shop::{SHORT_LEASES, Shop};

on_both_stores!(an_unknown_request_cannot_be_resolved_before_its_lease_ends);

async fn an_unknown_request_cannot_be_resolved_before_its_lease_ends(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES])).await;
    let request = format!("/requests/{}", lose(&gateway, "alice", "k").await);
    let resolve = format!("{request}/resolve");
    assert!(gateway.api_get(&request).await["lease_ends"].is_string());
    gateway.api_post(&resolve, json!({"free": true})).await.expect(409);
    keyed(&gateway, "alice", "k").answer().await.expect_problem(504, "outcome-unknown");

    let lapsed = async || gateway.api_get(&request).await["lease_ends"].is_null().then_some(());
    eventually("the lease to end", lapsed).await;
    gateway.api_post(&resolve, json!({"free": true})).await.expect(200);
    keyed(&gateway, "alice", "k").answer().await.expect(201);
}
