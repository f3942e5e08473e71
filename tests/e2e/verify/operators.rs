//! What operators see of `verify`, and can do beside it.

use ordergate_tests::{Gateway, RequestExt, Store, eventually, on_both_stores};
use serde_json::json;

use super::{DOWN, Shop, attempt_with, only, order};
use crate::order_rules::shop::listed;

on_both_stores!(only_what_verify_has_given_up_on_needs_a_person, an_operator_may_come_first);

async fn only_what_verify_has_given_up_on_needs_a_person(store: &Store) {
    let shop = Shop::open();
    shop.tell(DOWN);
    let gateway = store.gateway(&shop.config(&[])).await;
    order(&gateway, "x").header("x-then", "hang-up").answer().await.expect(504);
    order(&gateway, "y").header("x-then", "502").answer().await.expect(502);
    let ages = async || {
        let age =
            async |kind| gateway.metric(&format!("ordergate_oldest_{kind}_seconds"), &[]).await;
        [age("unknown").await > 0.0, age("unclear").await > 0.0]
    };
    let open = [only(&gateway, "unknown").await, only(&gateway, "unclear").await];
    assert_eq!(attempt_with(&gateway, &open[0], "neither").await["status"], 500);
    assert_eq!(gateway.api_get(&open[0]).await["verifying"], true);
    assert_eq!(ages().await, [false, false]);
    shop.tell(None);
    listed(&gateway, "/jobs", 2).await;

    shop.tell(DOWN);
    gateway.reload(&shop.config(&["routes.create.verify.give_up_after = '1ms'"])).await;
    order(&gateway, "a").header("x-then", "hang-up").answer().await.expect(504);
    order(&gateway, "b").header("x-then", "502").answer().await.expect(502);
    let records = [only(&gateway, "unknown").await, only(&gateway, "unclear").await];
    let given_up =
        async || gateway.metric("ordergate_verifications_total", &[("result", "given-up")]).await;
    eventually("verify to give up", async || (given_up().await == 2.0).then_some(())).await;
    // What has been given up on stays so, and keeps its alert.
    gateway.reload(&shop.config(&[])).await;
    assert_eq!(ages().await, [true, true]);
    shop.tell(None);
    let calls = shop.search.count();
    order(&gateway, "a").answer().await.expect(504);

    let ids = records.each_ref().map(|record| &record["/requests/".len()..]);
    let dry = gateway.admin_cli(&["requests", "verify", ids[0], "--dry-run"]).await.ok().stdout;
    for shown in [": found", "GET /search?", "x-ref: R1", r#""count":1"#, "Retries would get: 201"]
    {
        assert!(dry.contains(shown), "{dry}");
    }
    assert!(!dry.contains("service") && !dry.contains("staff="), "{dry}");
    assert_eq!((shop.search.count(), &only(&gateway, "unknown").await), (calls + 1, &records[0]));

    gateway.admin_cli(&["requests", "verify", ids[0], ids[1]]).await.ok();
    order(&gateway, "a").answer().await.expect(201);
    let shown = gateway.admin_cli(&["requests", "show", ids[1]]).await.ok().stdout;
    assert!(shown.contains("resolved_by: verify") && shown.contains("undecided"), "{shown}");
    assert_eq!(gateway.admin_cli(&["requests", "verify", ids[0]]).await.code, Some(1));
    assert_eq!(ages().await, [false, false]);
}

async fn an_operator_may_come_first(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[])).await;
    let gate = shop.search.hold();
    order(&gateway, "k").header("x-then", "502").answer().await.expect(502);
    gate.wait_for(1).await;
    let record = only(&gateway, "unclear").await;
    let said = json!({"response": {"status": 201, "body": r#"{"id": 7}"#}});
    gateway.api_post(&format!("{record}/resolve"), said).await.expect(200);
    gate.open();
    let found =
        async || gateway.metric("ordergate_verifications_total", &[("result", "found")]).await;
    eventually("the call to end", async || (found().await == 1.0).then_some(())).await;
    shop.timer_of(7).await;
    assert_eq!(order(&gateway, "k").answer().await.json()["id"], 7);
    assert_eq!(gateway.api_get(&record).await["resolved_by"], "operator");
    assert_eq!(gateway.api_list("/jobs").await.len(), 1);
}

#[tokio::test]
async fn explain_shows_the_stage_and_older_requests_are_left_to_a_person() {
    let shop = Shop::open();
    let mut without: toml::Table = shop.config(&[]).parse().unwrap();
    without["routes"]["create"].as_table_mut().unwrap().remove("verify");
    let gateway = Gateway::start(&without.to_string()).await;
    order(&gateway, "k").header("x-then", "lost").answer().await.expect(504);
    gateway.reload(&shop.config(&[])).await;
    assert!(gateway.cli(&["explain", "POST", "/orders"]).await.ok().stdout.contains(". verify = "));

    let record = only(&gateway, "unknown").await;
    assert_eq!(gateway.api_get(&record).await["verifying"], false);
    let refusal = gateway.api_post(&format!("{record}/verify"), json!({})).await.expect(409);
    assert!(refusal.text().contains("before its route had"), "{refusal:?}");
    order(&gateway, "k").answer().await.expect(504);
}

#[tokio::test]
async fn a_reload_that_drops_verify_or_the_keys_warns_of_the_requests_that_need_them() {
    let shop = Shop::open();
    shop.tell(DOWN);
    let config = shop.config(&["server.watch = false"]);
    let gateway = Gateway::start(&config).await;
    order(&gateway, "k").header("x-then", "hang-up").answer().await.expect(504);
    let warnings = async |setting| {
        let mut config: toml::Table = config.parse().unwrap();
        config["routes"]["create"].as_table_mut().unwrap().remove(setting);
        gateway.write_config(&config.to_string());
        let report = gateway.api_post("/reload?dry_run=true", json!({})).await.expect(200).json();
        report["warnings"].to_string()
    };
    assert!(warnings("verify").await.contains("routes.create has requests that `verify` is not"));
    let is_told =
        async || warnings("idempotency").await.contains("has unknown requests").then_some(());
    eventually("the lease to end", is_told).await;
    let only =
        "routes.create has unknown or unclear requests, which will no longer schedule jobs.timer";
    assert_eq!(warnings("jobs").await, json!([only]).to_string());
}

#[tokio::test]
async fn a_renamed_route_s_request_is_not_settled_by_another_that_shares_its_keys() {
    let shop = Shop::open();
    let other = r#"
        server.watch = false
        jobs.refund = { upstream = "shop", path = "/refund" }
        routes.create.idempotency.scope = "shop"
        routes.cancel = { path = "/cancel", upstream = "shop", idempotency.scope = "shop", jobs = "refund" }
    "#;
    shop.tell(DOWN);
    let gateway = Gateway::start(&shop.config(&[other])).await;
    order(&gateway, "k").header("x-then", "502").answer().await.expect(502);
    let record = only(&gateway, "unclear").await;
    let renamed = shop.config(&[other]).replace("routes.create", "routes.place");
    gateway.write_config(&renamed.replace(r#""/cancel""#, r#""/{*rest}""#));
    let report = gateway.api_post("/reload?dry_run=true", json!({})).await.json();
    assert!(report["warnings"].to_string().contains("can only be freed"), "{report}");
    gateway.reload(&renamed).await;

    let response = json!({ "response": { "status": 201, "body": r#"{"id":1}"# } });
    gateway.api_post(&format!("{record}/resolve"), response).await.expect(200);
    assert_eq!(listed(&gateway, "/jobs", 1).await[0]["name"], "timer");
}
