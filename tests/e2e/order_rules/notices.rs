//! A payment's notice that doesn't get through keeps the order's timer from cancelling it.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, eventually, on_both_stores};
use serde_json::json;

use super::shop::{
    LOOKUP, SHORT_LEASES, Shop, TIMER, act, entity, listed, place, queue, resolve, text, upstream,
};

on_both_stores!(
    the_timer_waits_until_a_repeated_notice_gets_through,
    an_operator_can_end_the_wait,
    a_notice_that_the_backend_declines_holds_nothing_up,
);

/// As in the recipe. Notices go to a server of their own, so that they can fail alone.
const WEBHOOK: &str = r#"
upstreams.notices = { timeout = "2s", late_answer = "0s", connect_timeout = "1s" }
[routes.pay]
upstream = "notices"
entity.mode = "observe"
idempotency.on_unknown = "resend"
idempotency.release_on."{response.status}" = [{ prefix = "3" }, { prefix = "4" }, { prefix = "5" }]
"#;

async fn start(store: &Store, lookup: &str) -> (Shop, Backend, Gateway) {
    let notices = Backend::answering(|request| match request.header("x-then") {
        Some("hang-up") => Reply::hang_up(),
        status => Reply::new(status.unwrap_or("200").parse().unwrap(), ""),
    });
    let shop = Shop::open();
    let config =
        shop.config(&[lookup, TIMER, SHORT_LEASES, &upstream("notices", &notices), WEBHOOK]);
    let gateway = store.gateway(&config).await;
    queue(&gateway, "cancel-unpaid", "pause").await;
    (shop, notices, gateway)
}

/// Places an order, and sends a notice of its payment that ends as `then` says.
async fn notify(gateway: &Gateway, then: &str) -> String {
    let id = place(gateway).await;
    act(gateway, &id, "pay").key(&id).header("x-then", then).answer().await;
    id
}

async fn expect_timers_to_wait(gateway: &Gateway, ids: &[String]) {
    for id in ids {
        let lapsed = async || (entity(gateway, id).await["held"] == false).then_some(());
        eventually("the notice's lease to lapse", lapsed).await;
    }
    queue(gateway, "cancel-unpaid", "resume").await;
    let put_off = async || {
        let jobs = gateway.api_list("/jobs").await;
        let waiting = jobs.iter().filter(|job| text(&job["note"]).contains("a notice of `pay`"));
        (waiting.count() == ids.len()).then_some(())
    };
    eventually("the timers to be put off", put_off).await;
}

async fn the_timer_waits_until_a_repeated_notice_gets_through(store: &Store) {
    for lookup in [LOOKUP, ""] {
        let (shop, notices, gateway) = start(store, lookup).await;
        let mut ids = Vec::new();
        for then in ["500", "429", "hang-up"] {
            ids.push(notify(&gateway, then).await);
        }
        notices.stop().await;
        ids.push(notify(&gateway, "200").await);
        notices.resume();
        expect_timers_to_wait(&gateway, &ids).await;

        for id in &ids {
            assert_eq!(entity(&gateway, id).await["awaits"], "pay");
            assert!(!act(&gateway, id, "pay").key(id).answer().await.expect(200).replayed());
            shop.set(id, "paid");
        }
        listed(&gateway, "/jobs?state=skipped", ids.len()).await;
        assert!(ids.iter().all(|id| shop.heard(id, "cancel") == 0));
        if let Some(redis) = store.redis() {
            redis.command::<()>(&["FLUSHALL"]).await;
        }
    }
}

async fn an_operator_can_end_the_wait(store: &Store) {
    let (_shop, _notices, gateway) = start(store, LOOKUP).await;
    let ids = [notify(&gateway, "429").await, notify(&gateway, "hang-up").await];
    expect_timers_to_wait(&gateway, &ids).await;
    resolve(&gateway, &format!("/entities/order/{}", ids[0]), json!({"state": "unpaid"})).await;
    let unknown = listed(&gateway, "/requests?state=unknown", 1).await;
    resolve(&gateway, &format!("/requests/{}", text(&unknown[0]["id"])), json!({"free": true}))
        .await;
    listed(&gateway, "/jobs?state=delivered", 2).await;
}

async fn a_notice_that_the_backend_declines_holds_nothing_up(store: &Store) {
    let (_shop, _notices, gateway) = start(store, LOOKUP).await;
    notify(&gateway, "400").await;
    queue(&gateway, "cancel-unpaid", "resume").await;
    listed(&gateway, "/jobs?state=delivered", 1).await;
}

#[tokio::test]
async fn nothing_waits_for_a_notice_of_what_has_happened() {
    let (shop, _notices, gateway) = start(&Store::Embedded, LOOKUP).await;
    let (told, untold) = (notify(&gateway, "200").await, notify(&gateway, "500").await);
    assert_eq!(entity(&gateway, &untold).await["awaits"], "pay");
    for (id, key) in [(&told, "again"), (&untold, &*untold)] {
        shop.set(id, "paid");
        act(&gateway, id, "pay").key(key).header("x-then", "429").answer().await.expect(429);
        assert_eq!(entity(&gateway, id).await["awaits"], json!(null), "{key}");
    }
}

#[tokio::test]
async fn a_state_that_an_unpaid_order_can_reach_too_ends_no_wait() {
    let on_hold = "actions.hold = { from = ['unpaid', 'paid'], to = 'on-hold' }";
    let (shop, _notices, gateway) = start(&Store::Embedded, &format!("{LOOKUP}{on_hold}")).await;
    shop.set("7", "on-hold");
    act(&gateway, "7", "pay").key("7").header("x-then", "429").answer().await.expect(429);
    assert_eq!(entity(&gateway, "7").await["awaits"], "pay");
}
