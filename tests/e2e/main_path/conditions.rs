//! A condition is true, false, or can't tell; and what can't be told passes nothing.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt};

use super::{order, orders, route};
use crate::order_rules::shop::{listed, text};

/// The route `/orders` with this `when`, and one without that marks what it forwards.
async fn with_fallback(backend: &Backend, when: &str) -> Gateway {
    let rest =
        "[routes.rest]\npath = '/{*rest}'\nupstream = 'shop'\nrequest_headers.set.X-Rest = '1'";
    Gateway::start(&orders(backend, &format!("max_body = '1KiB'\nwhen = {when}\n{rest}"))).await
}

#[tokio::test]
async fn a_route_whose_condition_cannot_tell_refuses_and_never_passes_the_request_on() {
    let backend = Backend::orders();
    let gateway = with_fallback(&backend, r#"{ "{json.action}" = "create" }"#).await;
    for body in ["", " \r\n", "action=create", r#"{"action": "list", "action": "create"}"#] {
        gateway.post("/orders").json_body(body).answer().await.expect_problem(400, "bad-request");
    }
    assert_eq!(backend.count(), 0);
    gateway.post("/orders").json_body("{}").answer().await.expect(201);
    assert_eq!(backend.last().header("x-rest"), Some("1"));
}

#[tokio::test]
async fn within_a_table_false_beats_cannot_tell() {
    let backend = Backend::orders();
    let when = r#"{ "{json.action}" = "create", "{query.v}" = "2" }"#;
    let gateway = with_fallback(&backend, when).await;
    for body in ["not JSON".into(), "x".repeat(5000)] {
        gateway.post("/orders?v=1").body(body.clone()).answer().await.expect(201);
        assert_eq!((backend.last().header("x-rest"), backend.last().text()), (Some("1"), body));
    }
    gateway.post("/orders?v=2").body("not JSON").answer().await.expect(400);
    gateway.post("/orders?v=2").body("x".repeat(5000)).answer().await.expect(413);
}

#[tokio::test]
async fn in_a_list_true_beats_cannot_tell() {
    let backend = Backend::orders();
    let when = r#"[{ "{json.action}" = "create" }, { "{query.v}" = "2" }]"#;
    let gateway = with_fallback(&backend, when).await;
    gateway.post("/orders?v=2").body("not JSON").answer().await.expect(201);
    assert_eq!(backend.last().header("x-rest"), None);
    gateway.post("/orders?v=1").body("not JSON").answer().await.expect(400);
}

#[tokio::test]
async fn a_job_whose_condition_cannot_tell_is_held_and_can_be_retried() {
    let backend = Backend::answering(|_| Reply::new(201, "<b>Notice</b>"));
    let jobs = r#"jobs = ["by-answer", "by-request"]
        [jobs]
        by-answer = { upstream = "shop", path = "/a", when."{response.json.vip}" = "" }
        by-request = { upstream = "shop", path = "/b", when."{json.vip}" = "" }"#;
    let gateway = Gateway::start(&orders(&backend, jobs)).await;
    gateway.post("/orders").answer().await.expect(201);
    for job in listed(&gateway, "/jobs?state=held", 2).await {
        assert!(text(&job["note"]).contains("`when` can't tell"), "{job}");
        gateway.admin_cli(&["jobs", "retry", text(&job["id"])]).await.ok();
    }
    backend.wait_for(3).await;
}

#[tokio::test]
async fn an_unreadable_answer_meets_no_condition_for_freeing_its_key() {
    let backend = Backend::answering(|_| Reply::new(200, "<b>Notice</b>{\"id\": 7}"));
    let release = r#"idempotency.release_on = { "{response.json.id}" = "" }"#;
    let gateway = Gateway::start(&orders(&backend, release)).await;
    let first = order(&gateway, "k").answer().await;
    order(&gateway, "k").answer().await.expect_replay_of(&first);
}

#[tokio::test]
async fn a_login_page_does_not_tell_a_lookup_that_there_is_no_such_entity() {
    let backend = Backend::answering(|_| Reply::new(200, "<h1>Log in</h1>"));
    let machine = r#"
        [machines.order]
        actions.pay = { from = ["unpaid"], to = "paid" }
        [machines.order.lookup]
        upstream = "shop"
        path = "/orders/{id}"
        not_found = { "{response.json.id}" = "" }
        state = "{response.json.status}"
    "#;
    let pay = route("pay", r#"entity = { machine = "order", id = "{query.id}", action = "pay" }"#);
    let gateway = Gateway::start(&(orders(&backend, machine) + &pay)).await;
    gateway.post("/pay?id=1").answer().await.expect_problem(503, "lookup-failed");
    assert!(backend.requests_to("/pay").is_empty());
}
