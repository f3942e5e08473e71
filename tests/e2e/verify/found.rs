//! An order that the backend has is settled as a success, with nobody doing anything.

use ordergate_tests::{
    Gateway, Redis, RequestExt, Setup, Store, all_at_once, eventually, on_both_stores, until,
};
use serde_json::json;

use super::{DOWN, Shop, attempt_with, keyless, only, order};
use crate::order_rules::shop::{entity, listed, text};

on_both_stores!(
    a_lost_or_unclear_answer_becomes_the_receipt,
    a_request_with_no_key_or_with_a_token_is_verified_too,
    fifty_retries_make_one_call_and_get_its_result,
    a_crash_leaves_the_call_for_the_next_gateway,
    a_late_answer_at_the_same_time_schedules_nothing_twice,
    an_action_that_is_found_moves_its_entity,
    a_key_does_not_expire_while_it_is_being_verified,
);

async fn a_lost_or_unclear_answer_becomes_the_receipt(store: &Store) {
    let shop = Shop::open();
    // Neither of these is true of `answer`, which is a success all the same.
    let by_code = r#"
        routes.create.success = { "{response.json.code}" = "0" }
        routes.create.idempotency.release_on = { "{response.status}" = "201" }
    "#;
    let gateway = store.gateway(&shop.config(&[by_code])).await;
    for (id, (then, status)) in (1..).zip([("hang-up", 504), ("502", 502)]) {
        let first = order(&gateway, then).header("x-then", then).header("cookie", "sid=mine");
        first.bearer_auth("mine").answer().await.expect(status);
        shop.timer_of(id).await;
        let receipt = order(&gateway, then).answer().await.expect(201);
        assert_eq!(receipt.json(), json!({"id": id.to_string(), "ref": "R1"}));
        assert!(receipt.replayed() && !format!("{receipt:?}").contains("secret"), "{receipt:?}");
        assert_eq!(receipt.header("ordergate-state"), Some("unpaid"));

        let call = shop.search.last();
        assert_eq!((call.header("authorization"), call.header("cookie")), (Some("service"), None));
        let done = &listed(&gateway, &format!("/requests?state=done&key={then}"), 1).await[0];
        assert!(done["resolved_by"] == "verify" && done["verify_attempts"][0]["result"] == "found");
    }
    assert_eq!((shop.taken(), shop.search.count()), (2, 2));
    assert_eq!(gateway.metric("ordergate_verifications_total", &[("result", "found")]).await, 2.0);
    assert_eq!(gateway.metric("ordergate_verify_resolution_seconds_count", &[]).await, 2.0);
}

async fn a_request_with_no_key_or_with_a_token_is_verified_too(store: &Store) {
    let shop = Shop::open();
    let tokens = r#"
        tokens.checkout = {}
        routes.token = { path = "/token", issue_token = "checkout", caller = "{header.x-user}" }
        routes.create.idempotency.token = "checkout"
    "#;
    let gateway = store.gateway(&shop.config(&[tokens])).await;
    keyless(&gateway).header("x-then", "hang-up").answer().await.expect(504);
    shop.timer_of(1).await;
    assert_eq!(gateway.api_list("/requests").await.len(), 0);

    let token = gateway.get("/token").header("x-user", "ann").answer().await.json();
    let submit = || order(&gateway, text(&token["token"]));
    submit().header("x-then", "hang-up").answer().await.expect(504);
    assert_eq!(submit().answer().await.expect(201).json()["id"], "2");
}

async fn fifty_retries_make_one_call_and_get_its_result(store: &Store) {
    let shop = Shop::open();
    let gateways = store.gateways(&shop.config(&[])).await;
    for (then, state) in [("hang-up", "unknown"), ("502", "unclear")] {
        shop.tell(DOWN);
        let before = shop.search.count();
        order(&gateways[0], then).header("x-then", then).answer().await;
        shop.search.wait_for(before + 1).await;
        let gate = shop.search.hold();
        // A retry that came sooner would take the result of that first call.
        attempt_with(&gateways[0], &only(&gateways[0], state).await, "neither").await;
        let retries = gateways.iter().cycle().take(50).map(|gateway| order(gateway, then));
        let retries = tokio::spawn(all_at_once(Vec::from_iter(retries)));
        gate.wait_for(1).await;
        shop.tell(None);
        gate.open();
        assert!(retries.await.unwrap().iter().all(|answer| answer.status == 201));
        assert_eq!(gate.arrived(), 1);
    }
}

async fn a_crash_leaves_the_call_for_the_next_gateway(store: &Store) {
    let shop = Shop::open();
    // The embedded store knows that the gateway is gone, so it needn't wait for the lease.
    let long = if store.redis().is_none() { "upstreams.shop.timeout = '1h'" } else { "" };
    let mut gateway = store.gateway(&shop.config(&[long])).await;
    let gate = shop.hold_when(|request| request.path == "/orders");
    tokio::spawn(order(&gateway, "k").try_answer());
    gate.wait_for(1).await;
    shop.markers.lock().unwrap().push(shop.last().header("x-marker").unwrap().into());
    gateway.restart().await;
    shop.timer_of(1).await;
    order(&gateway, "k").answer().await.expect(201);
    assert_eq!(shop.requests_to("/orders").len(), 1);
}

async fn a_late_answer_at_the_same_time_schedules_nothing_twice(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&["upstreams.shop.late_answer = '1h'"])).await;
    for (id, is_answer_first) in [(1, true), (3, false)] {
        let (late, search) = (shop.hold_when(|it| it.path == "/orders"), shop.search.hold());
        let key = id.to_string();
        order(&gateway, &key).answer().await.expect_problem(504, "outcome-unknown");
        shop.markers.lock().unwrap().push(shop.last().header("x-marker").unwrap().into());
        shop.tell(Some((200, r#"{"count": 1, "ids": ["found"]}"#)));
        search.wait_for(1).await;
        let [first, second] = if is_answer_first { [late, search] } else { [search, late] };
        first.open();
        let done = listed(&gateway, &format!("/requests?state=done&key={key}"), 1).await;
        assert_eq!(done[0]["resolved_by"].is_null(), is_answer_first);
        second.open();
        let is_idle = async || {
            let status = gateway.api_get("/status").await;
            let loads =
                status["upstreams"].as_array()?.iter().map(|it| &it["servers"][0]["in_flight"]);
            Vec::from_iter(loads).iter().all(|load| **load == 0).then_some(())
        };
        eventually("both answers", is_idle).await;
        listed(&gateway, "/jobs?state=delivered", id / 2 + 1).await;
    }
    let ids = ["1", "3"].map(|key| order(&gateway, key));
    let ids = Vec::from_iter(all_at_once(ids).await.iter().map(|it| it.json()["id"].clone()));
    assert_eq!(ids, [json!(2), json!("found")]);
    assert_eq!(gateway.api_list("/jobs").await.len(), 2);
}

async fn an_action_that_is_found_moves_its_entity(store: &Store) {
    let shop = Shop::open();
    let pay = r#"
        upstreams.shop.timeout = "1h"
        routes.create.entity = { id = "{json.ref}", action = "pay" }
    "#;
    let gateway = store.gateway(&shop.config(&[pay])).await;
    order(&gateway, "k").header("x-then", "hang-up").answer().await.expect(504);
    let is_paid = async || Some(entity(&gateway, "R1").await).filter(|it| it["state"] == "paid");
    let paid = eventually("the entity to move", is_paid).await;
    assert!(
        paid["held"] == false && paid["uncertain"] == false && paid["version"] == "1",
        "{paid}"
    );
}

async fn a_key_does_not_expire_while_it_is_being_verified(store: &Store) {
    let shop = Shop::open();
    shop.tell(DOWN);
    let gateway = store.gateway(&shop.config(&["routes.create.idempotency.ttl = '100ms'"])).await;
    let first = order(&gateway, "k").header("x-then", "502").answer().await;
    shop.search.wait_for(2).await;
    order(&gateway, "k").answer().await.expect_replay_of(&first);
}

#[tokio::test]
async fn a_backend_that_comes_back_gets_a_few_calls_at_a_time() {
    let (shop, redis) = (Shop::open(), Redis::start().await);
    let config = |more| shop.config(&["routes.create.verify.concurrency = 3", more]);
    let gateway = Setup::new(&config("")).redis(&redis.url()).start().await;
    let gate = shop.search.hold();
    all_at_once((0..20).map(|n| order(&gateway, &n.to_string()).header("x-then", "hang-up"))).await;
    gate.wait_for(3).await;
    gateway.reload(&config("routes.create.max_body = '2MiB'")).await;
    for released in 1..=17 {
        gate.release(1);
        listed(&gateway, "/requests?state=done", released).await;
        assert!(gate.arrived() <= released + 3);
    }
    gate.open();
    until("every timer", || shop.count() == 40).await;
}

#[tokio::test]
async fn the_marker_is_one_for_each_key_and_caller() {
    let shop = Shop::open();
    let gateway =
        Gateway::start(&shop.config(&["routes.create.idempotency.on_unknown = 'resend'"])).await;
    shop.tell(DOWN);
    let marker = async |request: reqwest::RequestBuilder| {
        request.header("x-marker", "forged").header("x-then", "lost").answer().await.expect(504);
        shop.requests_to("/orders").last().unwrap().header("x-marker").unwrap().to_owned()
    };
    let first = marker(order(&gateway, "k")).await;
    attempt_with(&gateway, &only(&gateway, "unknown").await, "neither").await;
    assert_eq!((marker(order(&gateway, "k")).await, shop.count()), (first.clone(), 2));
    let bob = gateway.post("/orders").key("k").header("x-user", "bob").json_body(r#"{"ref":1}"#);
    let mut all = vec![first, marker(bob).await, marker(order(&gateway, "other")).await];
    all.extend([marker(keyless(&gateway)).await, marker(keyless(&gateway)).await]);
    assert!(all.iter().all(|marker| marker.len() == 32));
    assert_eq!(std::collections::BTreeSet::from_iter(all).len(), 5);
}

#[tokio::test]
async fn a_request_that_lacks_a_value_for_the_call_is_refused_and_takes_nothing() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[])).await;
    let lacking = gateway.post("/orders").key("k").header("x-user", "ann").json_body("{}");
    lacking.answer().await.expect_problem(400, "missing-value");
    assert_eq!(shop.count(), 0);
    order(&gateway, "k").answer().await.expect(201);
    shop.timer_of(1).await;
    assert_eq!(shop.search.count(), 0);
}
