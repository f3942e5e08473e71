//! What becomes of a plugin's reservations once an unknown outcome is resent or cleared up.

use ordergate_tests::{
    Gateway, RawBackend, Redis, RequestExt, Signal, Store, eventually, on_both_stores, plugin,
};
use reqwest::RequestBuilder;
use serde_json::json;

use super::shop::{LOOKUP, SHORT_LEASES, Shop, act, listed, once_unlocked, order, resolve, text};

on_both_stores!(
    a_resend_that_a_plugin_refuses_is_still_unknown,
    a_resend_that_succeeds_leaves_one_reservation,
    a_resend_takes_over_the_last_reservation_and_keeps_it_unless_it_fails,
    freeing_a_request_that_a_crash_cut_short_gives_its_reservations_back,
    an_unclear_answer_keeps_its_reservations_until_it_is_freed,
    an_unknown_cancel_gives_reservations_back_once_a_lookup_confirms_it,
    an_unknown_cancel_gives_reservations_back_once_an_operator_confirms_it,
);

const RESEND: &str = r#"routes.create.idempotency.on_unknown = "resend""#;

/// A gateway that sells each caller `limit` items. The plugin's timeout is part of every lease.
async fn limited(store: &Store, shop: &Shop, limit: u32, change: &str) -> Gateway {
    let rules = format!(
        r#"
        machines.order.actions.cancel.release = true
        routes.cancel.entity.wait = "0s"
        routes.create = {{ plugins = ["limit"], entity.wait = "0s" }}
        [plugins.limit]
        path = "{}"
        storage = true
        cpu = "3s"
        timeout = "4s"
        config = {{ limit = {limit}, window = "1h" }}
        "#,
        plugin("purchase_limit")
    );
    store.gateway(&shop.config(&[SHORT_LEASES, &rules, change])).await
}

fn buy(gateway: &Gateway, key: &str) -> RequestBuilder {
    order(gateway, "alice").key(key).json(&json!({"items": [{"sku": "tea", "qty": 1}]}))
}

async fn expect_none_left(gateway: &Gateway) {
    buy(gateway, "too-many").answer().await.expect_problem(422, "purchase-limit");
}

async fn expect_one_left(gateway: &Gateway) {
    buy(gateway, "last").answer().await.expect(201);
    expect_none_left(gateway).await;
}

/// Buys the only item, and loses the answer to the order's cancellation.
async fn lose_a_cancel(gateway: &Gateway) {
    buy(gateway, "k").answer().await.expect(201);
    act(gateway, "1", "cancel").header("x-then", "hang-up").answer().await.expect(504);
    expect_none_left(gateway).await;
}

async fn a_resend_that_a_plugin_refuses_is_still_unknown(store: &Store) {
    let shop = Shop::open();
    let by_sku =
        format!("{RESEND}\nroutes.create.idempotency.fingerprint = '{{json.items.0.sku}}'");
    let gateway = limited(store, &shop, 1, &by_sku).await;
    buy(&gateway, "k").header("x-then", "hang-up").answer().await.expect(504);
    let more = buy(&gateway, "k").json(&json!({"items": [{"sku": "tea", "qty": 2}]}));
    more.answer().await.expect_problem(504, "outcome-unknown");
    assert_eq!(shop.count(), 1);
    expect_none_left(&gateway).await;
}

async fn a_resend_takes_over_the_last_reservation_and_keeps_it_unless_it_fails(store: &Store) {
    let shop = Shop::open();
    let quota = "quotas.all = { key = 'tea', limit = 1 }\nroutes.create.quotas = 'all'";
    let gateway = limited(store, &shop, 1, &format!("{RESEND}\n{quota}")).await;
    let send = async |key, then| buy(&gateway, key).header("x-then", then).answer().await;
    send("declined", "hang-up").await.expect(504);
    send("declined", "refuse").await.expect(402);
    for then in ["hang-up", "throttle", "hang-up"] {
        send("k", then).await.expect(504);
        buy(&gateway, "other").answer().await.expect(422);
    }
    buy(&gateway, "k").answer().await.expect(201);
    buy(&gateway, "other").answer().await.expect(422);
    assert_eq!(shop.count(), 6);
}

async fn a_resend_that_succeeds_leaves_one_reservation(store: &Store) {
    let shop = Shop::open();
    let gateway = limited(store, &shop, 2, RESEND).await;
    buy(&gateway, "k").header("x-then", "hang-up").answer().await.expect(504);
    buy(&gateway, "k").answer().await.expect(201);
    expect_one_left(&gateway).await;
}

async fn freeing_a_request_that_a_crash_cut_short_gives_its_reservations_back(store: &Store) {
    let shop = Shop::open();
    let mut gateway = limited(store, &shop, 1, "").await;
    let gate = shop.hold();
    tokio::spawn(buy(&gateway, "k").try_answer());
    gate.wait_for(1).await;
    gateway.restart().await;
    gate.open();
    expect_none_left(&gateway).await;

    let unknown = listed(&gateway, "/requests?state=unknown", 1).await;
    resolve(&gateway, &format!("/requests/{}", text(&unknown[0]["id"])), json!({"free": true}))
        .await;
    expect_one_left(&gateway).await;
}

async fn an_unknown_cancel_gives_reservations_back_once_a_lookup_confirms_it(store: &Store) {
    let shop = Shop::open();
    let gateway = limited(store, &shop, 1, LOOKUP).await;
    lose_a_cancel(&gateway).await;
    once_unlocked(|| act(&gateway, "1", "cancel")).await.expect_problem(409, "wrong-state");
    expect_one_left(&gateway).await;
}

async fn an_unknown_cancel_gives_reservations_back_once_an_operator_confirms_it(store: &Store) {
    let shop = Shop::open();
    let gateway = limited(store, &shop, 1, "").await;
    lose_a_cancel(&gateway).await;
    resolve(&gateway, "/entities/order/1", json!({"state": "cancelled"})).await;
    expect_one_left(&gateway).await;
}

async fn an_unclear_answer_keeps_its_reservations_until_it_is_freed(store: &Store) {
    let shop = Shop::open();
    let gateway = limited(store, &shop, 1, "routes.create.idempotency.ttl = '100ms'").await;
    buy(&gateway, "k").header("x-then", "fail").answer().await.expect(500);
    expect_none_left(&gateway).await;
    let unclear = listed(&gateway, "/requests?state=unclear", 1).await;
    resolve(&gateway, &format!("/requests/{}", text(&unclear[0]["id"])), json!({"free": true}))
        .await;
    expect_one_left(&gateway).await;
}

#[tokio::test]
async fn a_try_that_was_never_sent_leaves_its_reservation_to_the_resend_that_took_it_over() {
    let (shop, silent, store) =
        (Shop::open(), RawBackend::start(), Store::Redis(Redis::start().await));
    let handshaking = format!(
        "{RESEND}\nupstreams.shop.servers = ['{}']",
        silent.url().replace("http:", "https:")
    );
    let (slow, next) =
        (limited(&store, &shop, 1, &handshaking).await, limited(&store, &shop, 1, RESEND).await);
    let first = tokio::spawn(buy(&slow, "k").answer());
    let handshake = silent.accept().await;
    slow.signal(Signal::STOP);
    let resent = async || (buy(&next, "k").answer().await.status == 201).then_some(());
    eventually("the lease to end", resent).await;
    drop(handshake);
    slow.signal(Signal::CONT);
    first.await.unwrap();
    slow.stop().await.ok();
    expect_none_left(&next).await;
}

#[tokio::test]
async fn a_success_keeps_its_reservation_although_its_resend_was_cut_short() {
    let shop = Shop::open();
    let locked = format!(
        "{RESEND}\nroutes.create.lock = {{ key = '{{header.idempotency-key}}', wait = '3s' }}"
    );
    let mut gateway = limited(&Store::Embedded, &shop, 1, &locked).await;
    buy(&gateway, "k").header("x-then", "hang-up").answer().await.expect(504);
    tokio::spawn(buy(&gateway, "k").try_answer());
    listed(&gateway, "/requests?state=running", 1).await;
    gateway.restart().await;

    let unknown = listed(&gateway, "/requests?state=unknown", 1).await;
    let found = json!({"response": {"status": 201, "body": r#"{"id":"1"}"#}});
    resolve(&gateway, &format!("/requests/{}", text(&unknown[0]["id"])), found).await;
    expect_none_left(&gateway).await;
}
