//! The backend is the truth: when and how the gateway asks it.

use ordergate_tests::{Backend, Reply, RequestExt, Store, on_both_stores};
use serde_json::json;

use super::shop::{LOOKUP, SHORT_LEASES, Shop, act, entity, once_unlocked, place, upstream};

on_both_stores!(
    an_entity_that_is_new_to_the_gateway_is_looked_up_once,
    the_backend_is_asked_before_a_refusal,
    a_lookup_runs_under_the_hold,
    an_uncertain_entity_is_looked_up,
    a_failed_lookup_is_503_and_takes_nothing,
    an_entity_that_the_backend_lacks_is_left_for_it_to_refuse,
    a_lookup_speaks_a_legacy_backends_words,
);

async fn an_entity_that_is_new_to_the_gateway_is_looked_up_once(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[LOOKUP])).await;
    shop.set("closed", "shipped");
    act(&gateway, "closed", "cancel").answer().await.expect_problem(409, "wrong-state");
    assert_eq!(shop.heard("closed", "cancel"), 0);

    shop.set("open", "unpaid");
    act(&gateway, "open", "edit").answer().await.expect(200);
    act(&gateway, "open", "pay").answer().await.expect(200);
    assert_eq!(shop.requests_to("/orders/open").len(), 1);

    shop.set("padded", "UNPAID  ");
    let edited = act(&gateway, "padded", "edit").answer().await;
    assert_eq!(edited.header("ordergate-state"), Some("unpaid"));
}

async fn the_backend_is_asked_before_a_refusal(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[LOOKUP])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "cancel").answer().await.expect(200);
    shop.set(&id, "unpaid");
    let paid = act(&gateway, &id, "pay").answer().await.expect(200);
    assert_eq!(paid.header("ordergate-state"), Some("paid"));
}

async fn a_lookup_runs_under_the_hold(store: &Store) {
    let shop = Shop::open();
    let no_wait = r#"routes.cancel.entity.wait = "0s""#;
    let gateway = store.gateway(&shop.config(&[LOOKUP, no_wait])).await;
    shop.set("old", "unpaid");
    let lookups = shop.hold_when(|request| request.method == "GET");
    let payment = tokio::spawn(act(&gateway, "old", "pay").answer());
    lookups.wait_for(1).await;
    act(&gateway, "old", "cancel").answer().await.expect_problem(409, "locked");
    lookups.open();
    payment.await.unwrap().expect(200);
}

async fn an_uncertain_entity_is_looked_up(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[LOOKUP, SHORT_LEASES])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "pay").header("x-then", "hang-up").answer().await.expect(504);
    once_unlocked(|| act(&gateway, &id, "edit")).await.expect_problem(409, "wrong-state");
    let order = entity(&gateway, &id).await;
    assert_eq!((&order["state"], &order["uncertain"]), (&json!("paid"), &json!(false)));
}

async fn a_failed_lookup_is_503_and_takes_nothing(store: &Store) {
    let shop = Shop::open();
    let books = Backend::answering(|request| match request.number {
        1 => Reply::new(500, "down"),
        _ => Reply::json(200, json!({"status": "unpaid"})),
    });
    let ask_books = r#"machines.order.lookup.upstream = "books""#;
    let gateway =
        store.gateway(&shop.config(&[LOOKUP, &upstream("books", &books), ask_books])).await;
    shop.set("old", "unpaid");
    act(&gateway, "old", "pay").key("k").answer().await.expect_problem(503, "lookup-failed");
    assert_eq!(shop.count(), 0);
    act(&gateway, "old", "pay").key("k").answer().await.expect(200);
}

async fn an_entity_that_the_backend_lacks_is_left_for_it_to_refuse(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[LOOKUP])).await;
    assert_eq!(act(&gateway, "none", "pay").answer().await.expect(404).text(), "no such order");
    assert_eq!(shop.heard("none", "pay"), 1);
    assert_eq!(gateway.api_list("/entities?state=paid").await.len(), 0);
}

async fn a_lookup_speaks_a_legacy_backends_words(store: &Store) {
    let shop = Shop::open();
    let servlet = Backend::answering(|request| match &*request.text() {
        "no=new" => Reply::json(200, json!({"code": 0, "st": 5, "rev": 41})),
        "no=paid" => Reply::json(200, json!({"code": 0, "st": 7, "rev": 41})),
        _ => Reply::json(200, json!({"code": 9, "st": 5, "rev": 41})),
    });
    let lookup = r#"
        upstreams.servlet.service_headers.Authorization = "Bearer service"
        routes.edit.entity.version = "{header.if-match}"
        [machines.order.lookup]
        upstream = "servlet"
        method = "POST"
        path = "/order.do?action=query"
        form = { no = "{id}" }
        success = { "{response.json.code}" = "0" }
        state = "{response.json.st}"
        version = "{response.json.rev}"
        states = { unpaid = ["5", "6"], paid = ["7"] }
    "#;
    let gateway = store.gateway(&shop.config(&[&upstream("servlet", &servlet), lookup])).await;
    shop.set("new", "unpaid");
    let edit = |id, version: u32| act(&gateway, id, "edit").header("if-match", version).answer();
    edit("new", 1).await.expect_problem(412, "stale-version");
    edit("new", 41).await.expect(200);
    edit("paid", 41).await.expect_problem(409, "wrong-state");
    edit("broken", 41).await.expect_problem(503, "lookup-failed");

    let asked = servlet.last();
    assert_eq!((&*asked.method, &*asked.target), ("POST", "/order.do?action=query"));
    assert_eq!(asked.header("authorization"), Some("Bearer service"));
}
