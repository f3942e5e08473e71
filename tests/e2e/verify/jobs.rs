//! A job that must not be sent twice asks before it is held.

use ordergate_tests::{Gateway, RequestExt, Store, eventually, on_both_stores};

use super::{DOWN, Shop, attempt_with, order};
use crate::order_rules::shop::{entity, listed, text};

on_both_stores!(
    an_attempt_that_is_found_is_delivered_and_moves_its_entity,
    an_attempt_that_is_not_found_is_made_again,
    one_that_is_not_found_leaves_no_doubt_although_the_next_is_never_sent,
    it_is_held_once_verify_gives_up,
);

const JOB: &str = r#"
[jobs.timer]
headers = { X-Marker = "job-{response.json.id}", X-Then = "{header.x-job}" }
entity = { machine = "order", id = "{response.json.id}", action = "pay" }
on_unknown = "hold"

[jobs.timer.verify]
upstream = "search"
path = "/search?job-{response.json.id}"
found = { "{response.json.count}" = "1" }
not_found = { "{response.json.count}" = "0" }
free_after = "0s"
"#;

async fn an_attempt_that_is_found_is_delivered_and_moves_its_entity(store: &Store) {
    let shop = Shop::open();
    shop.tell(DOWN);
    let mut gateway = store.gateway(&shop.config(&[JOB, "upstreams.search.timeout = '2s'"])).await;
    order(&gateway, "k").header("x-job", "hang-up").answer().await.expect(201);
    let job = listed(&gateway, "/jobs?state=verifying", 1).await.remove(0);
    attempt_with(&gateway, &format!("/jobs/{}", text(&job["id"])), "neither").await;
    assert_eq!(gateway.metric("ordergate_oldest_parked_job_seconds", &[]).await, 0.0);
    gateway.restart().await;
    shop.tell(None);
    listed(&gateway, "/jobs?state=delivered", 1).await;
    let is_paid = async || Some(entity(&gateway, "1").await).filter(|it| it["state"] == "paid");
    assert_eq!(eventually("the entity to move", is_paid).await["uncertain"], false);
    assert_eq!(shop.requests_to("/timer/1").len(), 1);
}

async fn an_attempt_that_is_not_found_is_made_again(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[JOB, "jobs.timer.attempts = 2"])).await;
    order(&gateway, "k").header("x-job", "lost-502").answer().await.expect(201);
    let dead = listed(&gateway, "/jobs?state=dead", 1).await.remove(0);
    assert!(text(&dead["note"]).contains("did not find"), "{dead}");
    let attempts = shop.requests_to("/timer/1");
    assert_eq!(attempts.len(), 2);
    assert!((attempts[1].time - attempts[0].time).as_secs() >= 4, "before the lease had passed");
    assert_is_surely_unpaid(&gateway).await;
}

async fn one_that_is_not_found_leaves_no_doubt_although_the_next_is_never_sent(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[JOB, "jobs.timer.attempts = 2"])).await;
    let gate = shop.search.hold();
    order(&gateway, "k").header("x-job", "lost-502").answer().await.expect(201);
    gate.wait_for(1).await;
    shop.stop().await;
    gate.open();
    let dead = listed(&gateway, "/jobs?state=dead", 1).await.remove(0);
    assert_eq!(dead["note"], "upstream-unreachable");
    assert_is_surely_unpaid(&gateway).await;
}

async fn assert_is_surely_unpaid(gateway: &Gateway) {
    let at_rest = async || Some(entity(gateway, "1").await).filter(|it| it["held"] == false);
    let order = eventually("the hold to end", at_rest).await;
    assert!(order["state"] == "unpaid" && order["uncertain"] == false, "{order}");
}

async fn it_is_held_once_verify_gives_up(store: &Store) {
    let shop = Shop::open();
    shop.tell(DOWN);
    let gateway =
        store.gateway(&shop.config(&[JOB, "jobs.timer.verify.give_up_after = '1s'"])).await;
    order(&gateway, "k").header("x-job", "hang-up").answer().await.expect(201);
    let held = listed(&gateway, "/jobs?state=held", 1).await.remove(0);
    assert!(text(&held["note"]).contains("gave up"), "{held}");
    gateway.admin_cli(&["jobs", "retry", text(&held["id"])]).await.ok();
    shop.wait_for(3).await;
}

#[tokio::test]
async fn a_redirect_that_no_success_explains_is_asked_about_and_not_sent_again() {
    let shop = Shop::open();
    let gateway = Store::Embedded.gateway(&shop.config(&[JOB])).await;
    order(&gateway, "k").header("x-then", "302").header("x-job", "302").answer().await.expect(302);
    listed(&gateway, "/jobs?state=delivered", 1).await;
    assert_eq!(shop.count(), 2);
}
