//! Requests that meet an entity which is held or uncertain.

use ordergate_tests::{RequestExt, Store, eventually, on_both_stores};

use super::shop::{SHORT_LEASES, Shop, TIMER, act, entity, once_unlocked, order, place, queue};

on_both_stores!(
    an_observer_with_a_short_timeout_does_not_shorten_a_hold,
    an_observer_that_is_answered_does_not_lengthen_a_hold,
    without_a_lookup_a_shadow_action_on_a_held_order_stops_its_timer,
    repeating_a_request_id_does_not_get_past_an_uncertain_entity,
    an_entity_created_while_its_id_is_held_gets_its_first_state,
);

async fn an_observer_with_a_short_timeout_does_not_shorten_a_hold(store: &Store) {
    let shop = Shop::open();
    let observer = r#"
        routes.pay.timeout = "10m"
        routes.edit.entity.mode = "observe"
        routes.cancel.entity.wait = "0s"
    "#;
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES, observer])).await;
    let (id, witness) = (place(&gateway).await, place(&gateway).await);
    let gate = shop.hold_when(|request| request.path.ends_with("/pay"));
    let payment = tokio::spawn(act(&gateway, &id, "pay").answer());
    gate.wait_for(1).await;
    act(&gateway, &id, "edit").answer().await.expect(200);

    // The observer's own lease is over once a later one of the same route is.
    act(&gateway, &witness, "edit").header("x-then", "hang-up").answer().await.expect(504);
    let lapsed = async || (entity(&gateway, &witness).await["held"] == false).then_some(());
    eventually("the later lease to lapse", lapsed).await;
    assert_eq!(entity(&gateway, &id).await["held"], true);
    act(&gateway, &id, "cancel").answer().await.expect_problem(409, "locked");
    gate.open();
    payment.await.unwrap().expect(200);
}

async fn an_observer_that_is_answered_does_not_lengthen_a_hold(store: &Store) {
    let shop = Shop::open();
    let observer = r#"routes.edit = { timeout = "10m", entity.mode = "observe" }"#;
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES, observer])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "pay").header("x-then", "hang-up").answer().await.expect(504);
    act(&gateway, &id, "edit").answer().await.expect(200);
    let lapsed = async || Some(entity(&gateway, &id).await).filter(|order| order["held"] == false);
    assert_eq!(eventually("the payment's hold to end", lapsed).await["uncertain"], true);
}

async fn without_a_lookup_a_shadow_action_on_a_held_order_stops_its_timer(store: &Store) {
    let shop = Shop::open();
    let shadow = r#"routes.pay.entity.mode = "shadow""#;
    let gateway = store.gateway(&shop.config(&[TIMER, SHORT_LEASES, shadow])).await;
    queue(&gateway, "cancel-unpaid", "pause").await;
    let id = place(&gateway).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/edit"));
    let edit = tokio::spawn(act(&gateway, &id, "edit").answer());
    gate.wait_for(1).await;
    act(&gateway, &id, "pay").answer().await.expect(200);
    gate.open();
    edit.await.unwrap().expect(200);
    let lapsed = async || Some(entity(&gateway, &id).await).filter(|order| order["held"] == false);
    assert_eq!(eventually("the hold to end", lapsed).await["uncertain"], true);

    let witness = place(&gateway).await;
    queue(&gateway, "cancel-unpaid", "resume").await;
    let is_due = async || (entity(&gateway, &witness).await["state"] == "cancelled").then_some(());
    eventually("a later order to be cancelled", is_due).await;
    assert_eq!((&*shop.status(&id), shop.heard(&id, "cancel")), ("paid", 0));
}

async fn repeating_a_request_id_does_not_get_past_an_uncertain_entity(store: &Store) {
    let shop = Shop::open();
    let trusted = r#"server.trusted_proxies = ["127.0.0.0/8"]"#;
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES, trusted])).await;
    let id = place(&gateway).await;
    let pay = || act(&gateway, &id, "pay").header("x-request-id", "abc");
    pay().header("x-then", "hang-up").answer().await.expect_problem(504, "outcome-unknown");
    assert_eq!(shop.last().header("x-request-id"), Some("abc"));
    once_unlocked(pay).await.expect(409);
    assert_eq!(shop.heard(&id, "pay"), 1);
}

async fn an_entity_created_while_its_id_is_held_gets_its_first_state(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[])).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/pay"));
    let early = tokio::spawn(act(&gateway, "1", "pay").header("x-then", "refuse").answer());
    gate.wait_for(1).await;
    // The gate is still shut, so the creation can't but meet the hold.
    assert_eq!(order(&gateway, "alice").answer().await.expect(201).json()["id"], "1");
    let held = entity(&gateway, "1").await;
    assert!(held["held"] == true && held["state"].is_null(), "{held}");
    gate.open();
    early.await.unwrap().expect(402);
    let is_born = async || gateway.api_list("/entities?state=unpaid").await.pop();
    let born = eventually("the entity's first state", is_born).await;
    assert!(born["id"] == "1" && born["uncertain"] == false, "{born}");
}
