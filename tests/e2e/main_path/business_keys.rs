//! Keys made of the request's own fields.

use ordergate_tests::{Backend, Gateway, RequestExt, Store, on_both_stores};

use super::{BY_USER, orders};

on_both_stores!(
    a_missing_null_or_empty_field_is_never_a_key,
    numbers_are_keys_by_their_exact_text,
    the_parts_of_a_key_stay_distinct,
    form_values_are_keys_byte_for_byte,
    a_field_given_twice_must_agree,
    a_key_across_callers_gives_nobody_another_s_response,
    without_a_caller_authorization_keeps_responses_apart,
    the_fingerprint_as_key_stops_double_clicks,
);

async fn keyed_by(store: &Store, key: &str) -> (Backend, Gateway) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, &format!("idempotency.key = {key:?}"))).await;
    (backend, gateway)
}

async fn a_missing_null_or_empty_field_is_never_a_key(store: &Store) {
    let (backend, gateway) = keyed_by(store, "{json.order_no}").await;
    for body in ["{}", r#"{"order_no":null}"#, r#"{"order_no":""}"#].repeat(2) {
        let answer = gateway.post("/orders").json_body(body).answer().await;
        assert!(answer.expect_problem(400, "missing-value").text().contains("json.order_no"));
    }
    assert_eq!(backend.count(), 0);
}

async fn numbers_are_keys_by_their_exact_text(store: &Store) {
    let (backend, gateway) = keyed_by(store, "{json.order.lines.0.no}").await;
    let submit = |no: &str| {
        let body = format!(r#"{{"order":{{"lines":[{{"no":{no}}}]}}}}"#);
        gateway.post("/orders").json_body(body).answer()
    };
    // The two long ones are the same 64-bit float.
    for no in ["7", "9007199254740992", "9007199254740993"] {
        assert!(!submit(no).await.expect(201).replayed());
    }
    submit("\"7\"").await.expect_problem(422, "idempotency-key-reused");
    assert_eq!(backend.count(), 3);
}

async fn the_parts_of_a_key_stay_distinct(store: &Store) {
    let (backend, gateway) = keyed_by(store, "{query.shop}:{query.no}").await;
    for query in ["shop=a:&no=b", "shop=a&no=:b"] {
        gateway.post(&format!("/orders?{query}")).answer().await.expect(201);
    }
    assert_eq!(backend.count(), 2);
}

async fn form_values_are_keys_byte_for_byte(store: &Store) {
    let (backend, gateway) = keyed_by(store, "{form.name}").await;
    let submit = |form| gateway.post("/orders").form_body(form).answer();
    // Two names in GBK, which are the same replacement characters if read as UTF-8.
    let zhang = submit("name=%D5%C5").await.expect(201);
    submit("name=%C0%EE").await.expect(201);
    submit("name=%d5%c5").await.expect_replay_of(&zhang);
    assert_eq!(backend.count(), 2);
    assert_eq!(backend.last().body, "name=%C0%EE");
}

async fn a_field_given_twice_must_agree(store: &Store) {
    let (backend, gateway) = keyed_by(store, "{param.no}").await;
    gateway.post("/orders?no=1").form_body("no=2").answer().await.expect(400);
    gateway.post("/orders?no=1&no=2").answer().await.expect(400);
    assert_eq!(backend.count(), 0);

    gateway.post("/orders?no=1").form_body("no=1").answer().await.expect(201);
}

async fn a_key_across_callers_gives_nobody_another_s_response(store: &Store) {
    let backend = Backend::orders();
    let unique = r#"idempotency = { key = "{query.no}", per_caller = false }"#;
    let gateway = store.gateway(&orders(&backend, &format!("{BY_USER}\n{unique}"))).await;
    let submit = |user| gateway.post("/orders?no=1").header("x-user", user).answer();

    let first = submit("ann").await.expect(201);
    submit("bob").await.expect_problem(422, "idempotency-key-reused");
    submit("ann").await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}

async fn without_a_caller_authorization_keeps_responses_apart(store: &Store) {
    let (backend, gateway) = keyed_by(store, "{query.no}").await;
    let submit = |user| gateway.post("/orders?no=1").basic_auth(user, Some("pw")).answer();

    let first = submit("ann").await.expect(201);
    submit("bob").await.expect_problem(422, "idempotency-key-reused");
    submit("ann").await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}

async fn the_fingerprint_as_key_stops_double_clicks(store: &Store) {
    let (backend, gateway) = keyed_by(store, "{request.fingerprint}").await;
    let submit = |form| gateway.post("/orders").form_body(form).answer();

    let first = submit("sku=tea&qty=1").await.expect(201);
    submit("sku=tea&qty=1").await.expect_replay_of(&first);
    submit("sku=tea&qty=2").await.expect(201);
    assert_eq!(backend.count(), 2);
}
