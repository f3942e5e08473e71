//! One-time tokens that the gateway issues.

use std::time::Duration;

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, on_both_stores};
use reqwest::RequestBuilder;

use super::{BY_USER, orders, route};

on_both_stores!(
    a_token_is_good_for_one_order,
    only_a_token_issued_to_this_caller_is_accepted,
    a_token_expires_only_while_it_is_unused,
    a_freed_token_can_be_used_again,
    a_spent_token_is_refused_on_another_route,
    a_page_can_carry_the_token_and_a_form_return_it,
    an_issued_token_survives_kill_9,
);

const SPENDS: &str = r#"
    caller = "{header.x-user}"
    idempotency = { token = "checkout" }
"#;

/// `POST /token` issues tokens, and `POST /orders` takes them.
pub(super) fn checkout(backend: &Backend, ttl: &str) -> String {
    orders(backend, SPENDS)
        + &format!(
            r#"
            [tokens.checkout]
            ttl = "{ttl}"
            [routes.token]
            path = "/token"
            issue_token = "checkout"
            {BY_USER}
            "#
        )
}

pub(super) async fn issue(gateway: &Gateway, user: &str) -> String {
    let answer = gateway.post("/token").header("x-user", user).answer().await.expect(200);
    answer.json()["token"].as_str().unwrap().into()
}

pub(super) fn submit(gateway: &Gateway, user: &str, token: &str) -> RequestBuilder {
    gateway.post("/orders").header("x-user", user).key(token).body("tea")
}

async fn a_token_is_good_for_one_order(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&checkout(&backend, "15m")).await;
    let issued = gateway.post("/token").header("x-user", "ann").answer().await.json();
    assert_eq!(issued["expires_in"], 900);
    let token = issued["token"].as_str().unwrap();

    let first = submit(&gateway, "ann", token).answer().await.expect(201);
    submit(&gateway, "ann", token).answer().await.expect_replay_of(&first);
    let other = submit(&gateway, "ann", token).body("coffee").answer().await;
    other.expect_problem(422, "idempotency-key-reused");
    assert_eq!(backend.count(), 1);

    let next = issue(&gateway, "ann").await;
    assert!(!submit(&gateway, "ann", &next).answer().await.expect(201).replayed());
}

async fn only_a_token_issued_to_this_caller_is_accepted(store: &Store) {
    let backend = Backend::orders();
    let coupons = format!("[tokens.coupon]\n[routes.coupon]\npath = '/coupon'\n{BY_USER}\n");
    let config = checkout(&backend, "15m") + &coupons + "issue_token = 'coupon'";
    let gateway = store.gateway(&config).await;
    let token = issue(&gateway, "ann").await;
    let coupon = gateway.post("/coupon").header("x-user", "ann").answer().await.json();

    let wrong = [("bob", &*token), ("ann", "made-up"), ("ann", coupon["token"].as_str().unwrap())];
    for (user, token) in wrong {
        submit(&gateway, user, token).answer().await.expect_problem(400, "submit-token-invalid");
    }
    gateway.post("/orders").header("x-user", "ann").answer().await.expect(400);
    assert_eq!(backend.count(), 0);
    submit(&gateway, "ann", &token).answer().await.expect(201);
}

async fn a_token_expires_only_while_it_is_unused(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&checkout(&backend, "2s")).await;
    let (unused, spent) = (issue(&gateway, "ann").await, issue(&gateway, "ann").await);
    let first = submit(&gateway, "ann", &spent).answer().await.expect(201);

    // Asking whether it has expired would spend it.
    tokio::time::sleep(Duration::from_millis(2100)).await;
    submit(&gateway, "ann", &unused).answer().await.expect_problem(400, "submit-token-invalid");
    submit(&gateway, "ann", &spent).answer().await.expect_replay_of(&first);
}

async fn a_freed_token_can_be_used_again(store: &Store) {
    let backend = Backend::answering(|r| Reply::new(if r.number == 1 { 429 } else { 201 }, ""));
    let gateway = store.gateway(&checkout(&backend, "15m")).await;
    let token = issue(&gateway, "ann").await;

    backend.stop().await;
    submit(&gateway, "ann", &token).answer().await.expect_problem(502, "upstream-unreachable");
    backend.resume();
    submit(&gateway, "ann", &token).answer().await.expect(429);
    submit(&gateway, "ann", &token).body("coffee").answer().await.expect(201);
    assert_eq!(backend.count(), 2);
}

async fn a_spent_token_is_refused_on_another_route(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&(checkout(&backend, "15m") + &route("gifts", SPENDS))).await;
    let token = issue(&gateway, "ann").await;
    submit(&gateway, "ann", &token).answer().await.expect(201);

    let gift = gateway.post("/gifts").header("x-user", "ann").key(&token).body("tea");
    gift.answer().await.expect_problem(422, "idempotency-key-reused");
    assert_eq!(backend.count(), 1);
}

async fn a_page_can_carry_the_token_and_a_form_return_it(store: &Store) {
    let backend = Backend::orders();
    let form = r#"
        caller = "{cookie.JSESSIONID}"
        idempotency = { token = "checkout", key = "{form._token}" }
        [tokens.checkout]
    "#;
    let cart = route("cart", "caller = '{cookie.JSESSIONID}'\nissue_token = 'checkout'");
    let gateway = store.gateway(&(orders(&backend, form) + &cart)).await;
    let session = "theme=dark; JSESSIONID=A1";

    let page = gateway.get("/cart").header("cookie", session).answer().await;
    assert_eq!(page.json()["id"], 1);
    let form = format!("sku=tea&_token={}", page.header("ordergate-token").unwrap());
    let post = || gateway.post("/orders").header("cookie", session).form_body(form.clone());
    let first = post().answer().await.expect(201);
    post().answer().await.expect_replay_of(&first);
    assert_eq!(backend.requests_to("/orders").len(), 1);
}

async fn an_issued_token_survives_kill_9(store: &Store) {
    let backend = Backend::orders();
    let mut gateway = store.gateway(&checkout(&backend, "15m")).await;
    let token = issue(&gateway, "ann").await;
    gateway.restart().await;
    submit(&gateway, "ann", &token).answer().await.expect(201);
}
