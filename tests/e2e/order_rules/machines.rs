//! States, roles, versions and modes, where the gateway can't ask the backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ordergate_tests::{
    Answer, Backend, Reply, RequestExt, Setup, Store, all_at_once, jwt, on_both_stores, plugin,
};
use serde_json::json;

use super::shop::{
    SHORT_LEASES, Shop, act, entity, listed, merge, once_unlocked, order, place, text, upstream,
};

on_both_stores!(
    of_100_drivers_one_gets_the_ride_and_the_backend_hears_of_no_other,
    only_legal_steps_reach_the_backend,
    an_action_with_roles_needs_one_of_them,
    a_retried_payment_gets_its_receipt_and_not_wrong_state,
    state_moves_only_on_success,
    of_two_edits_with_one_version_one_gets_412,
    a_version_is_read_in_any_of_its_spellings,
    a_held_entity_refuses_others_after_the_wait,
    an_unseen_entity_is_admitted_once,
    state_survives_a_crash,
    an_uncertain_entity_is_refused_until_an_operator_resolves_it,
    observe_forwards_a_late_webhook_and_leaves_the_entity_uncertain,
    shadow_counts_what_it_would_refuse_and_forwards_it,
    a_releasing_action_gives_back_the_orders_reservations,
);

const VERSIONED: &str = r#"routes.edit.entity = { version = "{header.if-match}", wait = "30s" }"#;

fn stamp(answer: &Answer) -> (&str, &str) {
    (answer.header("ordergate-state").unwrap(), answer.header("ordergate-version").unwrap())
}

async fn of_100_drivers_one_gets_the_ride_and_the_backend_hears_of_no_other(store: &Store) {
    let taken = Arc::new(AtomicBool::new(false));
    let dispatch = Backend::start(move |_| {
        let taken = taken.clone();
        async move {
            let was_taken = taken.load(Ordering::SeqCst);
            tokio::time::sleep(Duration::from_millis(100)).await;
            taken.store(true, Ordering::SeqCst);
            if was_taken { Reply::new(410, "gone") } else { Reply::new(200, "yours") }
        }
    });
    let rules = r#"
        machines.ride.actions.grab = { from = ["open"], to = "taken" }
        [routes.grab]
        path = "/rides/{id}/grab"
        upstream = "dispatch"
        entity = { machine = "ride", id = "{path.id}", action = "grab" }
    "#;
    let gateways = store.gateways(&merge(&[&upstream("dispatch", &dispatch), rules])).await;
    let drivers = gateways.iter().cycle().take(100).enumerate();
    let grabs = drivers.map(|(driver, g)| g.post("/rides/7/grab").body(driver.to_string()));
    let answers = all_at_once(grabs).await;

    assert_eq!(dispatch.count(), 1);
    let winner: usize = dispatch.last().text().parse().unwrap();
    for (driver, answer) in answers.into_iter().enumerate() {
        answer.expect(if driver == winner { 200 } else { 409 });
    }
}

async fn only_legal_steps_reach_the_backend(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[])).await;
    assert_eq!(stamp(&order(&gateway, "alice").answer().await.expect(201)), ("unpaid", "1"));
    assert_eq!(stamp(&act(&gateway, "1", "edit").answer().await.expect(200)), ("unpaid", "2"));
    assert_eq!(stamp(&act(&gateway, "1", "pay").answer().await.expect(200)), ("paid", "3"));
    for action in ["pay", "cancel", "edit"] {
        let refused = act(&gateway, "1", action).answer().await.expect_problem(409, "wrong-state");
        assert!(text(&refused.json()["detail"]).contains("paid"), "{refused:?}");
    }
    assert_eq!(shop.count(), 3);
    assert_eq!(stamp(&gateway.get("/orders/1").answer().await.expect(200)), ("paid", "3"));
}

async fn an_action_with_roles_needs_one_of_them(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[])).await;
    let id = place(&gateway).await;
    let ship = || gateway.post(&format!("/orders/{id}/ship")).bearer_auth(jwt("w", &["warehouse"]));
    ship().answer().await.expect_problem(409, "wrong-state");
    act(&gateway, &id, "pay").answer().await.expect(200);
    act(&gateway, &id, "ship").answer().await.expect_problem(403, "forbidden");
    ship().answer().await.expect(200);
    assert_eq!(shop.heard(&id, "ship"), 1);
}

async fn a_retried_payment_gets_its_receipt_and_not_wrong_state(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[])).await;
    let id = place(&gateway).await;
    let receipt = act(&gateway, &id, "pay").key("p").answer().await.expect(200);
    act(&gateway, &id, "pay").key("p").answer().await.expect_replay_of(&receipt);
    act(&gateway, &id, "pay").key("q").answer().await.expect_problem(409, "wrong-state");
}

async fn state_moves_only_on_success(store: &Store) {
    let shop = Shop::open();
    let never = r#"routes.cancel.success = { "{response.json.status}" = "refunded" }"#;
    let gateway = store.gateway(&shop.config(&[never])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "pay").header("x-then", "refuse").answer().await.expect(402);
    act(&gateway, &id, "cancel").answer().await.expect(200);
    assert_eq!(stamp(&act(&gateway, &id, "pay").answer().await.expect(200)), ("paid", "2"));
}

async fn of_two_edits_with_one_version_one_gets_412(store: &Store) {
    let shop = Shop::open();
    let gateways = store.gateways(&shop.config(&[VERSIONED])).await;
    let id = place(&gateways[0]).await;
    let editors = gateways.iter().cycle().take(2);
    let mut answers = all_at_once(editors.map(|g| act(g, &id, "edit").header("if-match", 1))).await;
    answers.sort_by_key(|answer| answer.status);
    answers.pop().unwrap().expect_problem(412, "stale-version");
    assert_eq!(stamp(&answers.pop().unwrap().expect(200)), ("unpaid", "2"));
    assert_eq!(shop.heard(&id, "edit"), 1);
}

async fn a_version_is_read_in_any_of_its_spellings(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[VERSIONED])).await;
    let id = place(&gateway).await;
    for version in ["1", r#""2""#, r#"W/"3""#, "*", r#""4", W/"5","9""#] {
        act(&gateway, &id, "edit").header("if-match", version).answer().await.expect(200);
    }
    let neither = act(&gateway, &id, "edit").header("if-match", r#""5", "7""#);
    neither.answer().await.expect_problem(412, "stale-version");
    act(&gateway, &id, "edit").answer().await.expect_problem(400, "missing-value");
    assert_eq!(shop.heard(&id, "edit"), 5);
}

async fn a_held_entity_refuses_others_after_the_wait(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[r#"routes.cancel.entity.wait = "100ms""#])).await;
    let id = place(&gateway).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/pay"));
    let payment = tokio::spawn(act(&gateway, &id, "pay").answer());
    gate.wait_for(1).await;

    act(&gateway, &id, "cancel").answer().await.expect_problem(409, "locked");
    assert_eq!(stamp(&gateway.get("/orders/1").answer().await.expect(200)), ("unpaid", "1"));
    assert_eq!(gateway.api_list("/entities?state=held").await[0]["id"], id);
    gate.open();
    payment.await.unwrap().expect(200);
}

async fn an_unseen_entity_is_admitted_once(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[])).await;
    shop.set("old", "unpaid");
    act(&gateway, "old", "pay").answer().await.expect(200);
    act(&gateway, "old", "pay").answer().await.expect_problem(409, "wrong-state");
}

async fn state_survives_a_crash(store: &Store) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "pay").answer().await.expect(200);
    gateway.restart().await;
    act(&gateway, &id, "cancel").answer().await.expect_problem(409, "wrong-state");
}

async fn an_uncertain_entity_is_refused_until_an_operator_resolves_it(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES])).await;
    let (lost, failed) = (place(&gateway).await, place(&gateway).await);
    act(&gateway, &lost, "pay").header("x-then", "hang-up").answer().await.expect(504);
    act(&gateway, &failed, "pay").header("x-then", "fail").answer().await.expect(500);

    for id in [&lost, &failed] {
        once_unlocked(|| act(&gateway, id, "edit")).await.expect_problem(409, "wrong-state");
    }
    listed(&gateway, "/entities?machine=order&state=uncertain", 2).await;
    let resolve = format!("/entities/order/{lost}/resolve");
    gateway.api_post(&resolve, json!({"state": "unpaid"})).await.expect(200);
    act(&gateway, &lost, "edit").answer().await.expect(200);
    assert_eq!(shop.heard(&failed, "edit"), 0);
}

async fn observe_forwards_a_late_webhook_and_leaves_the_entity_uncertain(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[r#"routes.pay.entity.mode = "observe""#])).await;
    let (in_time, late) = (place(&gateway).await, place(&gateway).await);
    act(&gateway, &late, "cancel").answer().await.expect(200);
    for id in [&in_time, &late] {
        act(&gateway, id, "pay").answer().await.expect(200);
    }
    let paid = entity(&gateway, &in_time).await;
    assert_eq!((&paid["state"], &paid["uncertain"]), (&json!("paid"), &json!(false)));
    assert_eq!(entity(&gateway, &late).await["uncertain"], true);
}

async fn shadow_counts_what_it_would_refuse_and_forwards_it(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[r#"routes.pay.entity.mode = "shadow""#])).await;
    let id = place(&gateway).await;
    for _ in 0..2 {
        act(&gateway, &id, "pay").answer().await.expect(200);
    }
    assert_eq!(shop.heard(&id, "pay"), 2);
    assert_eq!(gateway.metric("ordergate_shadow_refusals_total", &[("route", "pay")]).await, 1.0);
    assert_eq!(gateway.wait_for_log("shadow mode").await["code"], "wrong-state");
}

async fn a_releasing_action_gives_back_the_orders_reservations(store: &Store) {
    let shop = Shop::open();
    let limit = format!(
        r#"
        machines.order.actions.cancel.release = true
        routes.create.plugins = ["limit"]
        plugins.limit = {{ path = "{}", storage = true, config = {{ limit = 3, window = "1h" }} }}
        "#,
        plugin("purchase_limit")
    );
    let gateway = store.gateway(&shop.config(&[&limit])).await;
    let buy = |qty: u32| {
        order(&gateway, "alice").json(&json!({"items": [{"sku": "tea", "qty": qty}]})).answer()
    };
    buy(2).await.expect(201);
    buy(1).await.expect(201);
    act(&gateway, "2", "pay").answer().await.expect(200);
    buy(1).await.expect(422);

    act(&gateway, "1", "cancel").answer().await.expect(200);
    buy(3).await.expect(422);
    buy(2).await.expect(201);
}

#[tokio::test]
async fn check_names_a_state_that_cannot_be_reached() {
    let typo = r#"machines.order.actions.ship.from = ["payd"]"#;
    let output = Setup::new(&Shop::open().config(&[typo])).cli(&["check"]).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("`payd` can't be reached"), "{output:?}");
}
