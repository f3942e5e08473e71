//! Polling for a result is no place to try credentials without limit.

use ordergate_tests::{RequestExt, Store, jwt, on_both_stores};

use super::shop::{Shop, order};

on_both_stores!(only_failed_polls_count_against_the_routes_limit);

async fn only_failed_polls_count_against_the_routes_limit(store: &Store) {
    let shop = Shop::open();
    let rules = r#"
        limits.address.rate = "3/h"
        routes.create = { respond_async = true, limits = ["address"] }
    "#;
    let gateway = store.gateway(&shop.config(&[rules])).await;
    let _gate = shop.hold();
    let submit = order(&gateway, "alice").key("k").header("prefer", "respond-async");
    let accepted = submit.answer().await.expect(202);
    let location = accepted.header("location").unwrap();
    let poll = |token: &str| gateway.get(location).bearer_auth(token).answer();
    for _ in 0..5 {
        poll(&jwt("alice", &[])).await.expect(202);
    }
    poll("wrong").await.expect_problem(401, "unauthenticated");
    poll(&jwt("bob", &[])).await.expect(404);
    poll("wrong").await.expect_problem(429, "rate-limited");
    order(&gateway, "alice").answer().await.expect_problem(429, "rate-limited");
}
