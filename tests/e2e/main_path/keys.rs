//! The `Idempotency-Key` header: its syntax, whom a key belongs to, and for how long.

use std::time::{Duration, Instant};

use ordergate_tests::{Backend, RequestExt, Store, eventually, jwt, on_both_stores};

use super::{BY_USER, KEYED, order, orders, route};

on_both_stores!(
    a_key_is_required_unless_the_route_says_otherwise,
    a_quoted_key_is_the_bare_key,
    a_malformed_key_is_refused,
    two_callers_with_one_key_get_an_order_each,
    a_refreshed_jwt_is_the_same_caller,
    a_key_belongs_to_its_route,
    routes_with_one_scope_share_their_keys,
    a_key_is_forgotten_after_its_ttl,
    the_ttl_starts_when_the_key_settles,
    shadow_mode_forwards_what_it_would_refuse,
);

async fn a_key_is_required_unless_the_route_says_otherwise(store: &Store) {
    let backend = Backend::orders();
    let config = orders(&backend, KEYED) + &route("notes", "idempotency = { required = false }");
    let gateway = store.gateway(&config).await;

    gateway.post("/orders").answer().await.expect_problem(400, "idempotency-key-required");
    assert_eq!(backend.count(), 0);

    for _ in 0..2 {
        assert!(!gateway.post("/notes").answer().await.expect(201).replayed());
    }
    let first = gateway.post("/notes").key("k").answer().await.expect(201);
    gateway.post("/notes").key("k").answer().await.expect_replay_of(&first);
    assert_eq!(backend.count(), 3);
}

async fn a_quoted_key_is_the_bare_key(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    for key in ["k".into(), "8e03978e-40d5 {a}:*".into(), "k".repeat(255)] {
        let first = order(&gateway, &key).answer().await.expect(201);
        assert_eq!(backend.last().header("idempotency-key"), Some(&*key));
        order(&gateway, &format!("\"{key}\"")).answer().await.expect_replay_of(&first);
    }
    assert!(!order(&gateway, "K").answer().await.replayed());
    assert_eq!(backend.count(), 4);
}

async fn a_malformed_key_is_refused(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    for key in ["\"\"", "tab\there", "clé", &"k".repeat(256)] {
        let answer = gateway.post("/orders").header("idempotency-key", key.as_bytes()).answer();
        answer.await.expect_problem(400, "idempotency-key-invalid");
    }
    order(&gateway, "one").key("two").answer().await.expect_problem(400, "idempotency-key-invalid");
    order(&gateway, "").answer().await.expect(400);
    assert_eq!(backend.count(), 0);
}

async fn two_callers_with_one_key_get_an_order_each(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, &format!("{BY_USER}\n{KEYED}"))).await;
    let submit = |user| order(&gateway, "k").header("x-user", user).answer();

    let (ann, bob) = (submit("ann").await.expect(201), submit("bob").await.expect(201));
    assert_ne!(ann.body, bob.body);
    submit("ann").await.expect_replay_of(&ann);
    submit("bob").await.expect_replay_of(&bob);
    order(&gateway, "k").answer().await.expect_problem(400, "missing-value");
    assert_eq!(backend.count(), 2);
}

async fn a_refreshed_jwt_is_the_same_caller(store: &Store) {
    let backend = Backend::orders();
    let settings = r#"
        auth = "customers"
        idempotency = {}
        [auth.customers]
        type = "jwt"
        secret = "${JWT_SECRET}"
    "#;
    let gateway = store.gateway(&orders(&backend, settings)).await;
    let with_new_jwt = |user| order(&gateway, "k").bearer_auth(jwt(user, &[])).answer();

    let ann = with_new_jwt("ann").await.expect(201);
    let bob = with_new_jwt("bob").await.expect(201);
    assert_ne!(ann.body, bob.body);
    with_new_jwt("ann").await.expect_replay_of(&ann);
    with_new_jwt("bob").await.expect_replay_of(&bob);
    assert_eq!(backend.count(), 2);
}

async fn a_key_belongs_to_its_route(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&(orders(&backend, KEYED) + &route("refunds", KEYED))).await;
    for path in ["/orders", "/refunds"] {
        assert!(!gateway.post(path).key("k").answer().await.expect(201).replayed());
    }
    assert_eq!(backend.count(), 2);
}

async fn routes_with_one_scope_share_their_keys(store: &Store) {
    let backend = Backend::orders();
    let scoped = r#"idempotency = { scope = "money", ttl = "forever" }"#;
    let gateway = store.gateway(&(orders(&backend, scoped) + &route("refunds", scoped))).await;

    let first = gateway.post("/orders").key("k").answer().await.expect(201);
    gateway.post("/refunds").key("k").answer().await.expect_problem(422, "idempotency-key-reused");
    gateway.post("/orders").key("k").answer().await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}

async fn a_key_is_forgotten_after_its_ttl(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, r#"idempotency = { ttl = "1s" }"#)).await;
    let start = Instant::now();
    order(&gateway, "k").answer().await.expect(201);

    let forwarded = async || Some(order(&gateway, "k").answer().await).filter(|a| !a.replayed());
    assert_eq!(eventually("the key to expire", forwarded).await.expect(201).json()["id"], 2);
    assert!(start.elapsed() >= Duration::from_secs(1));
}

async fn the_ttl_starts_when_the_key_settles(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, r#"idempotency = { ttl = "2s" }"#)).await;
    let gate = backend.hold();
    let first = tokio::spawn(order(&gateway, "k").answer());
    gate.wait_for(1).await;

    tokio::time::sleep(Duration::from_millis(2100)).await;
    order(&gateway, "k").answer().await.expect_problem(409, "in-progress");
    gate.open();
    let first = first.await.unwrap();
    order(&gateway, "k").answer().await.expect_replay_of(&first);
}

async fn shadow_mode_forwards_what_it_would_refuse(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, r#"idempotency = { mode = "shadow" }"#)).await;
    let refusals =
        async || gateway.metric("ordergate_shadow_refusals_total", &[("route", "orders")]).await;

    order(&gateway, "k").answer().await.expect(201);
    assert_eq!(refusals().await, 0.0);
    gateway.post("/orders").answer().await.expect(201);
    gateway.post("/orders").key("k").body("another order").answer().await.expect(201);
    assert_eq!(refusals().await, 2.0);
    gateway
        .log()
        .wait_for("the shadow line", |line| line["code"] == "idempotency-key-reused")
        .await;

    assert!(!order(&gateway, "k").answer().await.expect(201).replayed());
    assert_eq!(backend.count(), 4);
}
