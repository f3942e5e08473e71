//! `Prefer: respond-async`: a 202 at once, and a result that only its caller can read.

use ordergate_tests::{Answer, Gateway, RequestExt, Store, eventually, jwt, on_both_stores};
use reqwest::RequestBuilder;

use super::shop::{SHORT_LEASES, Shop, order};

on_both_stores!(
    a_slow_order_is_accepted_polled_and_called_back,
    a_result_is_readable_by_its_caller_alone,
    a_client_that_does_not_ask_waits_for_the_answer,
    polling_tells_of_an_unknown_outcome,
);

const ASYNC: &str = r#"
routes.create = { respond_async = true, jobs = ["callback"] }
jobs.callback = { upstream = "shop", path = "/callback", json = { id = "{response.json.id}" } }
"#;

fn submit(gateway: &Gateway) -> RequestBuilder {
    order(gateway, "alice").key("k").header("prefer", "respond-async")
}

fn poll(gateway: &Gateway, accepted: &Answer) -> RequestBuilder {
    gateway.get(accepted.header("location").unwrap())
}

async fn result(gateway: &Gateway, accepted: &Answer) -> Answer {
    eventually("the result", async || {
        let answer = poll(gateway, accepted).bearer_auth(jwt("alice", &[])).answer().await;
        (answer.status != 202).then_some(answer)
    })
    .await
}

async fn a_slow_order_is_accepted_polled_and_called_back(store: &Store) {
    let shop = Shop::open();
    let gateways = store.gateways(&shop.config(&[ASYNC])).await;
    let (first, last) = (&gateways[0], gateways.last().unwrap());
    let gate = shop.hold();
    let accepted = submit(first).answer().await.expect(202);
    gate.wait_for(1).await;
    poll(last, &accepted).bearer_auth(jwt("alice", &[])).answer().await.expect(202);

    gate.open();
    let created = result(last, &accepted).await.expect(201);
    assert_eq!(created.json()["id"], "1");
    order(last, "alice").key("k").answer().await.expect_replay_of(&created);
    let callback = shop.wait_for(2).await.remove(1);
    assert_eq!((&*callback.path, &*callback.text()), ("/callback", r#"{"id":"1"}"#));
}

async fn a_result_is_readable_by_its_caller_alone(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[ASYNC])).await;
    let gate = shop.hold();
    let accepted = submit(&gateway).answer().await.expect(202);
    let others_are_refused = async || {
        poll(&gateway, &accepted).bearer_auth(jwt("bob", &[])).answer().await.expect(404);
        poll(&gateway, &accepted).answer().await.expect_problem(401, "unauthenticated");
    };
    others_are_refused().await;
    gate.open();
    result(&gateway, &accepted).await.expect(201);
    others_are_refused().await;
}

async fn a_client_that_does_not_ask_waits_for_the_answer(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[ASYNC])).await;
    order(&gateway, "alice").key("k").answer().await.expect(201);
}

async fn polling_tells_of_an_unknown_outcome(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[ASYNC, SHORT_LEASES])).await;
    let gate = shop.hold();
    let accepted = submit(&gateway).header("x-then", "hang-up").answer().await.expect(202);
    gate.open();
    result(&gateway, &accepted).await.expect_problem(504, "outcome-unknown");
}

#[tokio::test]
async fn a_caller_that_comes_from_a_var_can_poll() {
    let shop = Shop::open();
    let route = r#"
        [routes.buy]
        path = "/buy"
        upstream = "shop"
        vars.user = { from = "{header.x-session}", matches = '^(\w+):' }
        caller = "{var.user}"
        idempotency = {}
        respond_async = true
    "#;
    let gateway = Gateway::start(&shop.config(&[route])).await;
    let order = gateway.post("/buy").key("k").header("prefer", "respond-async");
    let accepted = order.header("x-session", "ann:1").answer().await.expect(202);
    let status = async |session| {
        poll(&gateway, &accepted).header("x-session", session).answer().await.status
    };
    let ended = async || Some(status("ann:2").await).filter(|status| *status != 202);
    assert_eq!([eventually("the result", ended).await, status("bob:1").await], [200, 404]);
}
