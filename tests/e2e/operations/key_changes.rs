//! A reload may not spell stored keys another way, and warns of what else it may cut off.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, on_both_stores};
use serde_json::json;

use crate::order_rules::shop::{Shop, listed, merge, upstream};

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

const BEFORE: &str = r#"
server.watch = false
machines.order.actions = { create.to = "unpaid", pay = { from = "unpaid", to = "paid" } }
quotas.stock = { key = "{json.no}", limit = 9 }
jobs.mail = { upstream = "shop", path = "/mail" }
jobs.remind = { upstream = "shop", path = "/remind", after = "1h" }
jobs.pay = { upstream = "shop", path = "/pay", after = "1h", entity = { machine = "order", id = "{json.no}", action = "pay" } }
routes.ask = { path = "/ask", upstream = "shop", jobs = "mail" }

[routes.api]
hosts = "shop.example"
path = "/api/{*rest}"
upstream = "shop"
when = { "{json.no}" = 1 }
idempotency.key = "{json.no}"
entity = { machine = "order", id = "{json.no}", action = "create" }
quotas = "stock"
jobs = ["remind", "pay"]
"#;

#[tokio::test]
async fn a_reload_tells_of_each_edit_that_may_forward_a_retry_or_strand_a_request() {
    let backend =
        Backend::answering(|it| Reply::new(if it.path == "/ask" { 502 } else { 201 }, ""));
    let config = |rules: &str, change: &str| merge(&[&upstream("shop", &backend), rules, change]);
    let gateway = Gateway::start(&config(BEFORE, "")).await;
    let order = gateway.post("/api/orders").header("host", "shop.example").json(&json!({"no": 1}));
    order.answer().await.expect(201);
    gateway.post("/ask").answer().await.expect(502);
    listed(&gateway, "/requests?state=unclear", 1).await;

    let keyed = |settings: &str| {
        format!("routes.new = {{ upstream = 'shop', idempotency = {{}}, {settings} }}")
    };
    let renamed = |change| config(&BEFORE.replace("routes.api", "routes.new"), change);
    let with = |change: &str| config(BEFORE, change);
    let beside = |tests| {
        with(&keyed(&format!(
            "hosts = 'shop.example', path = '/api/{{*rest}}', when = {{ {tests} }}"
        )))
    };
    for (config, list, words) in [
        (renamed("routes.new.hosts = '*.example'"), "errors", r#"scope = \"api\""#),
        (renamed("routes.new.path = '/{v}/orders'"), "errors", r#"scope = \"api\""#),
        (with("quotas.stock.key = 'no:{json.no}'"), "errors", "quotas.stock"),
        (
            with(&keyed("hosts = 'shop.example', path = '/api/orders'")),
            "warnings",
            "may get retries",
        ),
        (with(&keyed("hosts = 'shop.example', path = '/{*all}'")), "warnings", "[]"),
        (with(&keyed("path = '/api/orders'")), "warnings", "[]"),
        (beside("'{json.no}' = 1, '{json.kind}' = 'express'"), "warnings", "may get retries"),
        (beside("'{json.no}' = 2, '{json.kind}' = 'express'"), "warnings", "[]"),
        (renamed("routes.new.when.'{json.kind}' = 'express'"), "errors", r#"scope = \"api\""#),
        (with("routes.api.idempotency.key = '{json.ref}'"), "warnings", "from another place"),
        (config(&BEFORE.replace("unpaid", "open"), ""), "warnings", "the state `unpaid`"),
        (with("jobs.pay.entity.action = 'create'"), "errors", "their old call"),
        (with("jobs.remind.key = '{json.no}'"), "warnings", "without the new `key`"),
        (
            with("jobs.remind.entity = { machine = 'order', id = '{json.no}', action = 'pay' }"),
            "warnings",
            "whatever their entity's state",
        ),
        (with("routes.ask.jobs = []"), "warnings", "no longer schedule jobs.mail"),
        (config(&BEFORE.replace("routes.ask", "routes.new"), ""), "warnings", "can only be freed"),
    ] {
        gateway.write_config(&config);
        let report = gateway.api_post("/reload?dry_run=true", json!({})).await.json();
        assert!(report[list].to_string().contains(words), "{words}: {report}");
        assert_eq!(report["ok"], list == "warnings", "{report}");
    }
}
