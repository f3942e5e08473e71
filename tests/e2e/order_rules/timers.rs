//! "Cancel if unpaid": unpaid orders are cancelled, and paid ones never are.

use std::time::{Duration, Instant};

use ordergate_tests::{
    Backend, Gateway, Redis, Relay, Reply, RequestExt, Setup, Store, eventually, on_both_stores,
};
use serde_json::json;

use super::shop::{
    LOOKUP, SHORT_LEASES, Shop, TIMER, act, entity, listed, order, place, queue, upstream,
};

on_both_stores!(
    an_unpaid_order_is_cancelled_and_a_paid_one_is_not,
    a_timer_survives_a_crash_and_does_not_fire_early,
    a_payment_in_flight_at_the_deadline_wins,
    an_order_is_cancelled_once_the_payment_in_flight_is_declined,
    a_payment_during_the_cancel_call_is_refused,
    a_payment_whose_outcome_is_unknown_is_looked_up_and_kept,
    without_a_lookup_an_uncertain_order_is_not_cancelled,
    a_payment_that_bypassed_the_gateway_is_looked_up_and_kept,
    a_timer_is_put_off_while_its_lookup_fails,
    a_replay_or_a_failure_schedules_no_timer,
);

/// A gateway whose timers wait for [`pass_deadline`].
async fn before_deadline(store: &Store, shop: &Shop, changes: &[&str]) -> Gateway {
    let gateway = store.gateway(&shop.config(&[&[TIMER], changes].concat())).await;
    queue(&gateway, "cancel-unpaid", "pause").await;
    gateway
}

/// Returns once a later order has been cancelled, so the earlier ones' timers have come due.
async fn pass_deadline(gateway: &Gateway) {
    let witness = place(gateway).await;
    queue(gateway, "cancel-unpaid", "resume").await;
    cancelled(gateway, &witness).await;
}

async fn cancelled(gateway: &Gateway, id: &str) {
    let is_cancelled = async || (entity(gateway, id).await["state"] == "cancelled").then_some(());
    eventually("the order to be cancelled", is_cancelled).await;
}

async fn expect_kept(gateway: &Gateway, shop: &Shop, id: &str) {
    let skipped = listed(gateway, "/jobs?state=skipped", 1).await;
    assert_eq!(skipped[0]["path"], format!("/orders/{id}/cancel"));
    assert_eq!((&*shop.status(id), shop.heard(id, "cancel")), ("paid", 0));
    assert_eq!(entity(gateway, id).await["state"], "paid");
}

async fn an_unpaid_order_is_cancelled_and_a_paid_one_is_not(store: &Store) {
    let shop = Shop::open();
    let staff_only = r#"machines.order.actions.cancel.roles = ["staff"]"#;
    let gateway = before_deadline(store, &shop, &[staff_only]).await;
    let (paid, unpaid) = (place(&gateway).await, place(&gateway).await);
    act(&gateway, &paid, "pay").answer().await.expect(200);
    pass_deadline(&gateway).await;

    expect_kept(&gateway, &shop, &paid).await;
    cancelled(&gateway, &unpaid).await;
    assert_eq!(shop.heard(&unpaid, "cancel"), 1);
    act(&gateway, &unpaid, "pay").answer().await.expect_problem(409, "wrong-state");
}

async fn a_timer_survives_a_crash_and_does_not_fire_early(store: &Store) {
    let shop = Shop::open();
    let config = shop.config(&[TIMER, SHORT_LEASES, LOOKUP, r#"jobs.cancel-unpaid.after = "2s""#]);
    let mut gateway = store.gateway(&config).await;
    let placed = Instant::now();
    let id = place(&gateway).await;
    gateway.restart().await;
    cancelled(&gateway, &id).await;
    assert!(shop.requests_to("/orders/1/cancel")[0].time >= placed + Duration::from_secs(2));
}

async fn a_payment_in_flight_at_the_deadline_wins(store: &Store) {
    let shop = Shop::open();
    let gateway = before_deadline(store, &shop, &[LOOKUP]).await;
    let id = place(&gateway).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/pay"));
    let payment = tokio::spawn(act(&gateway, &id, "pay").answer());
    gate.wait_for(1).await;
    pass_deadline(&gateway).await;
    gate.open();
    payment.await.unwrap().expect(200);
    expect_kept(&gateway, &shop, &id).await;
}

async fn an_order_is_cancelled_once_the_payment_in_flight_is_declined(store: &Store) {
    let shop = Shop::open();
    // Being put off is no attempt.
    let gateway = before_deadline(store, &shop, &["jobs.cancel-unpaid.attempts = 1"]).await;
    let id = place(&gateway).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/pay"));
    let payment = tokio::spawn(act(&gateway, &id, "pay").header("x-then", "refuse").answer());
    gate.wait_for(1).await;
    pass_deadline(&gateway).await;
    assert_eq!(shop.heard(&id, "cancel"), 0);
    gate.open();
    payment.await.unwrap().expect(402);
    cancelled(&gateway, &id).await;
}

async fn a_payment_during_the_cancel_call_is_refused(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[TIMER, r#"routes.pay.entity.wait = "0s""#])).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/cancel"));
    let id = place(&gateway).await;
    gate.wait_for(1).await;
    act(&gateway, &id, "pay").answer().await.expect_problem(409, "locked");
    gate.open();
    cancelled(&gateway, &id).await;
    assert_eq!(shop.heard(&id, "pay"), 0);
}

async fn a_payment_whose_outcome_is_unknown_is_looked_up_and_kept(store: &Store) {
    let shop = Shop::open();
    let gateway = before_deadline(store, &shop, &[LOOKUP, SHORT_LEASES]).await;
    let id = place(&gateway).await;
    let lost = act(&gateway, &id, "pay").header("x-then", "hang-up").answer().await;
    lost.expect_problem(504, "outcome-unknown");
    pass_deadline(&gateway).await;
    expect_kept(&gateway, &shop, &id).await;
}

async fn without_a_lookup_an_uncertain_order_is_not_cancelled(store: &Store) {
    let shop = Shop::open();
    let gateway = before_deadline(store, &shop, &[SHORT_LEASES]).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "pay").header("x-then", "hang-up").answer().await.expect(504);
    let is_released = async || (entity(&gateway, &id).await["held"] == false).then_some(());
    eventually("the payment's hold to lapse", is_released).await;
    pass_deadline(&gateway).await;

    assert_eq!(entity(&gateway, &id).await["uncertain"], true);
    assert_eq!((&*shop.status(&id), shop.heard(&id, "cancel")), ("paid", 0));
    assert_eq!(gateway.api_list("/jobs").await.len(), 2, "the timer is still listed");
}

async fn a_payment_that_bypassed_the_gateway_is_looked_up_and_kept(store: &Store) {
    let shop = Shop::open();
    let gateway = before_deadline(store, &shop, &[LOOKUP]).await;
    let id = place(&gateway).await;
    shop.set(&id, "paid");
    pass_deadline(&gateway).await;
    expect_kept(&gateway, &shop, &id).await;
}

async fn a_timer_is_put_off_while_its_lookup_fails(store: &Store) {
    let shop = Shop::open();
    let books = Backend::answering(|request| match request.number {
        1 | 2 => Reply::new(500, "down"),
        _ => Reply::json(200, json!({"status": "unpaid"})),
    });
    let ask_books = r#"machines.order.lookup.upstream = "books""#;
    let config = shop.config(&[TIMER, LOOKUP, &upstream("books", &books), ask_books]);
    let gateway = store.gateway(&config).await;
    cancelled(&gateway, &place(&gateway).await).await;
    assert!(shop.last().time > books.requests()[2].time);
    assert_eq!(shop.heard("1", "cancel"), 1);
}

async fn a_replay_or_a_failure_schedules_no_timer(store: &Store) {
    let shop = Shop::open();
    let gateway = before_deadline(store, &shop, &[]).await;
    let first = order(&gateway, "alice").key("k").answer().await.expect(201);
    order(&gateway, "alice").key("k").answer().await.expect_replay_of(&first);
    order(&gateway, "alice").header("x-then", "refuse").answer().await.expect(402);
    order(&gateway, "alice").header("x-then", "fail").answer().await.expect(500);
    assert_eq!(gateway.api_list("/jobs").await.len(), 1);
}

#[tokio::test]
async fn a_timer_fires_on_time_after_redis_was_cut_off() {
    const AFTER: Duration = Duration::from_secs(5);
    let (shop, redis) = (Shop::open(), Redis::start().await);
    let relay = Relay::to(redis.address());
    let config = shop.config(&[TIMER, &format!("jobs.cancel-unpaid.after = \"{AFTER:?}\"")]);
    let gateway = Setup::new(&config).redis(&format!("redis://{}", relay.address())).start().await;
    let id = place(&gateway).await;
    let placed = Instant::now();

    relay.cut();
    let errors = async || gateway.metric("ordergate_store_errors_total", &[]).await;
    eventually("the cut to be felt", async || (errors().await > 0.0).then_some(())).await;
    relay.restore();
    let earliest = Instant::now().max(placed + AFTER);

    let call = shop.wait_for(2).await.remove(1);
    assert_eq!(call.path, format!("/orders/{id}/cancel"));
    assert!(call.time < earliest + Duration::from_secs(3), "{:?} late", call.time - earliest);
}
