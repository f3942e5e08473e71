//! What makes a retry the same request.

use ordergate_tests::{Backend, RequestExt, Store, on_both_stores};
use reqwest::Method;

use super::{KEYED, order, orders, route};

on_both_stores!(
    json_is_compared_by_value,
    json_numbers_are_compared_exactly,
    method_path_query_and_body_all_count,
    another_spelling_of_the_path_is_the_same_request,
    a_different_request_is_refused_while_the_first_runs,
    chosen_fields_replace_the_fingerprint,
);

async fn json_is_compared_by_value(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    let submit = |body| gateway.post("/orders").key("k").json_body(body).answer();

    let original = r#"{"sku":"thé", "to":{"zip":"1","city":"X"},"tags":[1,2]}"#;
    let first = submit(original).await.expect(201);
    assert_eq!(backend.last().body, original);
    let reordered = r#" { "tags": [1, 2], "to": {"city": "X", "zip": "1"}, "sku": "th\u00e9" } "#;
    submit(reordered).await.expect_replay_of(&first);
    let other_array = r#"{"sku":"thé","to":{"zip":"1","city":"X"},"tags":[2,1]}"#;
    submit(other_array).await.expect_problem(422, "idempotency-key-reused");
    assert_eq!(backend.count(), 1);
}

async fn json_numbers_are_compared_exactly(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    let pairs = [("9007199254740992", "9007199254740993"), ("0.1", "0.10000000000000000001")];
    for (one, other) in pairs {
        let submit = |n| gateway.post("/orders").key(one).json_body(format!("[{n}]")).answer();
        submit(one).await.expect(201);
        submit(other).await.expect_problem(422, "idempotency-key-reused");
    }
}

async fn method_path_query_and_body_all_count(store: &Store) {
    let backend = Backend::orders();
    let carts = route("carts", KEYED).replace("/carts", "/carts/{id}");
    let gateway = store.gateway(&(orders(&backend, "") + &carts)).await;
    let send = |method, target, body| gateway.request(method, target).key("k").body(body).answer();

    let first = send(Method::POST, "/carts/1?a=1", "tea").await.expect(201);
    for (method, target, body) in [
        (Method::PUT, "/carts/1?a=1", "tea"),
        (Method::POST, "/carts/2?a=1", "tea"),
        (Method::POST, "/carts/1?a=2", "tea"),
        (Method::POST, "/carts/1?a=1", "tee"),
    ] {
        send(method, target, body).await.expect_problem(422, "idempotency-key-reused");
    }
    send(Method::POST, "/carts/1?a=1", "tea").await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}

async fn another_spelling_of_the_path_is_the_same_request(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    let first = gateway.post("/orders").key("k").answer().await.expect(201);
    for path in ["/orders/", "//orders", "/orders;jsessionid=9", "/%6Frders"] {
        gateway.post(path).key("k").answer().await.expect_replay_of(&first);
    }
}

async fn a_different_request_is_refused_while_the_first_runs(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    let gate = backend.hold();
    tokio::spawn(order(&gateway, "k").try_answer());
    gate.wait_for(1).await;

    let other = gateway.post("/orders").key("k").body("coffee").answer().await;
    other.expect_problem(422, "idempotency-key-reused");
}

async fn chosen_fields_replace_the_fingerprint(store: &Store) {
    let backend = Backend::orders();
    let chosen = r#"idempotency = { fingerprint = ["{json.sku}", "{json.qty}"] }"#;
    let gateway = store.gateway(&orders(&backend, chosen)).await;
    let submit = |qty: u8, sent_at: u8| {
        let body = serde_json::json!({"sku": "tea", "qty": qty, "sent_at": sent_at});
        gateway.post("/orders").key("k").json(&body).answer()
    };

    let first = submit(1, 10).await.expect(201);
    submit(1, 11).await.expect_replay_of(&first);
    submit(2, 10).await.expect_problem(422, "idempotency-key-reused");
}
