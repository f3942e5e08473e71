//! What becomes of a form's token when it is submitted.

use ordergate_tests::{Gateway, RequestExt, Store, all_at_once, eventually, on_both_stores};
use serde_json::json;

use super::{Site, cookies, only_token, submit, token};
use crate::order_rules::shop::{listed, resolve, text};

on_both_stores!(
    a_double_click_is_one_order_and_two_tabs_are_two,
    a_form_that_is_shown_again_has_a_token_of_its_own,
    no_other_form_passes_while_an_order_is_in_doubt,
);

async fn a_double_click_is_one_order_and_two_tabs_are_two(store: &Store) {
    let site = Site::open();
    let gateways = store.gateways(&site.config(&[])).await;
    let (first, last) = (&gateways[0], gateways.last().unwrap());
    let tabs = [token(first, "ann").await, token(last, "ann").await];
    let clicks = [submit(first, "ann", &tabs[0]), submit(last, "ann", &tabs[0])];
    for click in all_at_once(clicks).await {
        assert_eq!(click.expect(302).header("location"), Some("/thanks"));
    }
    assert_eq!(site.taken(), 1);
    assert!(!submit(first, "ann", &tabs[1]).answer().await.expect(302).replayed());
    assert_eq!(site.taken(), 2);
}

async fn a_form_that_is_shown_again_has_a_token_of_its_own(store: &Store) {
    let site = Site::open();
    let gateway = store.gateway(&site.config(&[])).await;
    let first = token(&gateway, "ann").await;
    let shown = submit(&gateway, "ann", &first).header("x-then", "reject").answer().await;
    let replayed = submit(&gateway, "ann", &first).answer().await.expect(200);
    assert!(replayed.replayed());
    let tokens = [only_token(&shown), only_token(&replayed)];
    assert!(tokens[0] != tokens[1] && !tokens.contains(&first));
    submit(&gateway, "ann", &tokens[1]).answer().await.expect(302);
    assert_eq!(site.taken(), 1);
}

async fn no_other_form_passes_while_an_order_is_in_doubt(store: &Store) {
    let site = Site::open();
    let mut gateway = store.gateway(&site.config(&[])).await;
    let (lost, other) = (token(&gateway, "ann").await, token(&gateway, "ann").await);
    submit(&gateway, "ann", &lost).header("x-then", "hang-up").answer().await.expect(504);
    gateway.restart().await;
    for again in [&other, &token(&gateway, "ann").await] {
        submit(&gateway, "ann", again).answer().await.expect_problem(504, "outcome-unknown");
    }
    submit(&gateway, "bob", &token(&gateway, "bob").await).answer().await.expect(302);
    assert_eq!(site.taken(), 2);

    let unknown = listed(&gateway, "/requests?state=unknown", 1).await.remove(0);
    let record = format!("/requests/{}", text(&unknown["id"]));
    resolve(&gateway, &record, json!({"free": true})).await;
    submit(&gateway, "ann", &other).answer().await.expect(302);
}

#[tokio::test]
async fn doubt_follows_a_customer_into_a_new_session_and_ends_with_the_tokens_ttl() {
    let site = Site::open();
    let gateway = Gateway::start(&site.config(&["tokens.checkout.ttl = '3s'"])).await;
    let first = token(&gateway, "ann").await;
    let error = submit(&gateway, "ann", &first).header("x-then", "500").answer().await.expect(500);
    let again = submit(&gateway, "after-error", &only_token(&error)).answer().await;
    again.expect_problem(504, "outcome-unknown");
    eventually("the ttl to pass", async || {
        let fresh = token(&gateway, "after-error").await;
        (submit(&gateway, "after-error", &fresh).answer().await.status == 302).then_some(())
    })
    .await;
}

#[tokio::test]
async fn doubt_follows_a_customer_whose_session_a_page_has_changed() {
    let site = Site::open();
    let renewing = "routes.order.read_before = { path = '/renew', vars.form.select = 'button' }";
    let gateway = Gateway::start(&site.config(&[])).await;
    let lost = submit(&gateway, "ann", &token(&gateway, "ann").await).header("x-then", "hang-up");
    lost.answer().await.expect(504);
    let page = gateway.get("/checkout").header("cookie", "sid=ann").header("x-then", "renew");
    let again = submit(&gateway, "new", &only_token(&page.answer().await));
    again.answer().await.expect_problem(504, "outcome-unknown");

    let gateway = Gateway::start(&site.config(&[renewing])).await;
    let lost = submit(&gateway, "ann", &token(&gateway, "ann").await).header("x-then", "hang-up");
    assert_eq!(cookies(&lost.answer().await.expect(504)), ["sid=renewed"]);
    let again = submit(&gateway, "renewed", &token(&gateway, "renewed").await);
    again.answer().await.expect_problem(504, "outcome-unknown");
    assert_eq!(site.taken(), 2);
}

#[tokio::test]
async fn a_token_belongs_to_the_session_that_its_page_began() {
    let site = Site::open();
    let gateway = Gateway::start(&site.config(&[])).await;
    let token = only_token(&gateway.get("/checkout").answer().await);
    submit(&gateway, "eve", &token).answer().await.expect_problem(400, "submit-token-invalid");
    submit(&gateway, "new", &token).answer().await.expect(302);
}

#[tokio::test]
async fn only_an_unused_token_leads_back_to_a_fresh_form() {
    let site = Site::open();
    let stale =
        "[routes.order.errors.submit-token-invalid]\nstatus = 303\nheaders.Location = '/checkout'";
    let gateway = Gateway::start(&site.config(&[stale])).await;
    let token = token(&gateway, "ann").await;
    for (session, token) in [("ann-logged-in", &*token), ("ann", &format!("f{}", "0".repeat(32)))] {
        let answer = submit(&gateway, session, token).answer().await.expect(303);
        assert_eq!(answer.header("location"), Some("/checkout"));
    }
    submit(&gateway, "ann", &token).answer().await.expect(302);
    submit(&gateway, "after", &token).answer().await.expect_problem(422, "idempotency-key-reused");
    assert_eq!(site.taken(), 1);
}

#[tokio::test]
async fn a_new_session_cookie_is_replayed_for_a_time() {
    let site = Site::open();
    let config = site.config(&["routes.order.idempotency.replay_cookies = '2s'"]);
    let gateway = Gateway::start(&config).await;
    let token = token(&gateway, "ann").await;
    let click = async || submit(&gateway, "ann", &token).answer().await.expect(302);
    assert_eq!(cookies(&click().await), ["sid=after"]);
    assert_eq!(cookies(&click().await), ["sid=after"]);
    eventually("the time to pass", async || cookies(&click().await).is_empty().then_some(())).await;
    assert_eq!(site.taken(), 1);
}

/// Laravel encrypts its session cookie anew in every answer.
#[tokio::test]
async fn a_page_with_no_caller_gives_tokens_to_a_form_that_names_its_own() {
    let site = Site::open();
    let config =
        site.config(&[]).replacen(r#"caller = "{cookie.sid}""#, "caller = '{form._token}'", 1);
    let gateway = Gateway::start(&config.replace(r#"caller = "{cookie.sid}""#, "")).await;
    let post = async |then| {
        let body = format!("_token=csrf-secret&_ordergate_token={}", token(&gateway, "any").await);
        gateway.post("/checkout").header("x-then", then).form_body(body).answer().await
    };
    post("").await.expect(302);
    post("hang-up").await.expect(504);
    post("").await.expect(504);
    assert_eq!(site.taken(), 2);
    let unknown = listed(&gateway, "/requests?state=unknown&caller=csrf-secret", 1).await;
    assert!(!format!("{}{}", unknown[0], gateway.access_log().text()).contains("csrf-secret"));
}
