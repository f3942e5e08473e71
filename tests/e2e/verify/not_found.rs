//! Only a plain "not found", asked late enough, frees a key.

use ordergate_tests::{
    Gateway, Redis, RequestExt, Setup, Store, eventually, on_both_stores, plugin,
};
use serde_json::json;

use super::{Shop, attempt_with, only, order};
use crate::order_rules::shop::{listed, text};

on_both_stores!(it_frees_the_key_and_the_reservation_once_the_lease_has_passed);

fn limit() -> String {
    format!(
        "routes.create.plugins = ['limit']\n[plugins.limit]\npath = '{}'\nstorage = true\n\
         timeout = '5s'\nconfig = {{ limit = 1, window = '1h' }}",
        plugin("purchase_limit")
    )
}

fn buy(gateway: &Gateway, key: &str, sku: &str) -> reqwest::RequestBuilder {
    order(gateway, key).json(&json!({"ref": "R1", "items": [{"sku": sku, "qty": 1}]}))
}

async fn it_frees_the_key_and_the_reservation_once_the_lease_has_passed(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[&limit()])).await;
    let mut records = Vec::new();
    for (then, state, status) in [("lost", "unknown", 504), ("lost-502", "unclear", 502)] {
        buy(&gateway, then, then).header("x-then", then).answer().await.expect(status);
        let record = only(&gateway, state).await;
        attempt_with(&gateway, &record, "may still commit").await;
        buy(&gateway, then, then).answer().await.expect(status);
        buy(&gateway, "other", then).answer().await.expect_problem(422, "purchase-limit");
        records.push((then, record, gateway.api_get(&only(&gateway, state).await).await));
    }
    for (then, record, open) in records {
        let is_freed =
            async || Some(gateway.api_get(&record).await).filter(|it| it["state"] == "freed");
        let freed = eventually("the key to be freed", is_freed).await;
        let last = freed["verify_attempts"].as_array().unwrap().last().unwrap();
        assert!(freed["resolved_by"] == "verify" && last["result"] == "not-found", "{freed}");
        assert!(text(&last["time"]) >= text(&open["lease_ends"]), "{open} {freed}");
        let is_taken =
            async || Some(buy(&gateway, then, then).answer().await).filter(|it| it.status == 201);
        assert!(!eventually("the retry to pass", is_taken).await.replayed());
    }
    assert_eq!(shop.taken(), 2);
}

#[tokio::test]
async fn a_call_that_began_too_early_frees_nothing_however_late_it_ends() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[])).await;
    let gate = shop.search.hold();
    order(&gateway, "k").header("x-then", "lost").answer().await.expect(504);
    let record = only(&gateway, "unknown").await;
    let has_lapsed = async || gateway.api_get(&record).await["lease_ends"].is_null().then_some(());
    eventually("the lease to lapse", has_lapsed).await;
    gate.release(1);
    attempt_with(&gateway, &record, "may still commit").await;
    gate.wait_for(2).await;
    shop.markers.lock().unwrap().push(shop.last().header("x-marker").unwrap().into());
    gate.open();
    shop.timer_of(1).await;
}

#[tokio::test]
async fn anything_else_decides_nothing() {
    let shop = Shop::open();
    let both = r#"routes.create.verify.found = { "{response.json.count}" = ["1", "both"] }
        routes.create.verify.not_found = { "{response.json.count}" = ["0", "both"] }"#;
    let gateway = Gateway::start(&shop.config(&[both])).await;
    shop.tell(super::DOWN);
    order(&gateway, "k").header("x-then", "lost").answer().await.expect(504);
    let record = only(&gateway, "unknown").await;
    let has_lapsed = async || gateway.api_get(&record).await["lease_ends"].is_null().then_some(());
    eventually("the lease to lapse", has_lapsed).await;
    for (status, body, why) in [
        (200, "<form>Log in</form>", "not JSON"),
        (200, r#"{"error": "log in"}"#, "neither"),
        (503, r#"{"count": 0}"#, "neither"),
        (500, r#"{"count": 1, "ids": [1]}"#, "neither"),
        (200, r#"{"count": "both"}"#, "both"),
        (200, r#"{"count": 1}"#, "lacks {response.json.ids.0}"),
    ] {
        shop.tell(Some((status, body)));
        let ask = async || {
            Some(gateway.api_post(&format!("{record}/verify"), json!({})).await)
                .filter(|it| it.status == 200)
        };
        let report = eventually("a turn", ask).await.json();
        assert!(report["result"] == "undecided" && text(&report["note"]).contains(why), "{report}");
    }
    order(&gateway, "k").answer().await.expect_problem(504, "outcome-unknown");
}

#[tokio::test]
async fn a_request_whose_gateway_died_before_sending_it_is_freed_unasked() {
    let (shop, redis) = (Shop::open(), Redis::start().await);
    let waits = r#"
        upstreams.search.timeout = "2s"
        routes.create.entity = { id = "{json.ref}", action = "pay" }
        machines.order.lookup = { upstream = "search", path = "/state", state = "unpaid" }
    "#;
    let mut gateway =
        Setup::new(&shop.config(&[&limit(), waits])).redis(&redis.url()).start().await;
    let gate = shop.search.hold();
    tokio::spawn(buy(&gateway, "k", "tea").try_answer());
    gate.wait_for(1).await;
    gateway.restart().await;
    gate.open();
    listed(&gateway, "/requests", 0).await;
    buy(&gateway, "k", "tea").answer().await.expect(201);
    assert_eq!(shop.search.requests_to("/search").len(), 0);
}

#[tokio::test]
async fn a_call_is_never_judged_by_terms_that_it_was_not_stored_for() {
    let shop = Shop::open();
    shop.tell(super::DOWN);
    let gateway = Gateway::start(&shop.config(&[])).await;
    order(&gateway, "k").header("x-then", "hang-up").answer().await.expect(504);
    let record = only(&gateway, "unknown").await;
    for (change, why) in [
        ("upstream = 'shop'", "is for the upstream `search`"),
        ("found.'{response.json.ref}' = { equals = '{json.other}' }", "without {json.other}"),
    ] {
        gateway.reload(&shop.config(&[&format!("routes.create.verify.{change}")])).await;
        let report = gateway.api_post(&format!("{record}/verify?dry_run=true"), json!({})).await;
        assert!(text(&report.json()["note"]).contains(why), "{report:?}");
    }
}

#[tokio::test]
async fn the_call_is_in_the_backends_character_set() {
    let shop = Shop::open();
    let gbk =
        "upstreams.search.charset = 'gbk'\nroutes.create.verify.path = '/{json.ref}?{caller}'";
    let gateway = Gateway::start(&shop.config(&[gbk])).await;
    let lost = order(&gateway, "k").header("x-then", "lost").json(&json!({"ref": "订单1"}));
    lost.answer().await.expect(504);
    assert_eq!(shop.search.wait_for(1).await[0].path, "/%B6%A9%B5%A51");
}

#[tokio::test]
async fn a_client_that_polls_is_told_to_send_it_again() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&["routes.create.respond_async = true"])).await;
    let lost = order(&gateway, "k").header("x-then", "lost").header("prefer", "respond-async");
    let accepted = lost.answer().await.expect(202);
    listed(&gateway, "/requests", 0).await;
    let poll = gateway.get(accepted.header("location").unwrap()).header("x-user", "ann");
    poll.answer().await.expect_problem(504, "outcome-unknown");
    order(&gateway, "k").answer().await.expect(201);
}
