//! A reload may not spell stored keys another way.

use ordergate_tests::{RequestExt, Store, on_both_stores};
use serde_json::json;

use crate::order_rules::shop::Shop;

on_both_stores!(a_reload_that_changes_the_text_of_a_stored_key_or_caller_is_refused);

const RULES: &str = r#"
server.watch = false
routes.buy = { path = "/buy", upstream = "shop", caller = "{json.user}", idempotency.key = "{json.no}" }
"#;

async fn a_reload_that_changes_the_text_of_a_stored_key_or_caller_is_refused(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[RULES])).await;
    let buy = || gateway.post("/buy").json(&json!({"user": "alice", "no": 1})).answer();
    let first = buy().await.expect(200);
    for (change, advice) in [
        (r#"routes.buy.idempotency.key = "order:{json.no}""#, "`key`"),
        (r#"routes.buy.caller = "user:{json.user}""#, "caller"),
    ] {
        gateway.write_config(&shop.config(&[RULES, change]));
        let refusal = gateway.api_post("/reload", json!({})).await.expect(422).json();
        assert!(refusal["errors"].to_string().contains(advice), "{refusal}");
        buy().await.expect_replay_of(&first);
    }
}
