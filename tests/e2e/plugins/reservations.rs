//! Reservations hold a limit under load, and come back from orders that surely don't exist.

use ordergate_tests::{
    Backend, Gateway, Reply, RequestExt, Store, all_at_once, eventually, on_both_stores, plugin,
};
use reqwest::RequestBuilder;
use serde_json::json;

use super::{route, shop, table};

const LIMIT: usize = 3;

on_both_stores!(
    a_flash_sale_never_exceeds_the_limit,
    an_order_that_is_refused_or_not_sent_gives_its_reservation_back,
    an_order_that_may_exist_keeps_its_reservation,
);

async fn a_flash_sale_never_exceeds_the_limit(store: &Store) {
    const CALLERS: usize = 10;
    let backend = backend();
    let gateways = store.gateways(&config(&backend)).await;
    let fate = |turn: usize| ["declined", "sold", "tampered", "sold", "sold"][turn % 5];
    let requests = (0..200).map(|number| (number % CALLERS, number / CALLERS));
    let gateway = |turn: usize| &gateways[turn % gateways.len()];
    let answers =
        all_at_once(requests.map(|(caller, n)| buy(gateway(n), caller, 1, fate(n)))).await;
    assert!(answers.iter().all(|answer| [201, 402, 422].contains(&answer.status)), "{answers:?}");

    for caller in 0..CALLERS {
        let orders = backend.requests().into_iter().map(|request| request.json());
        let sold = orders.filter(|o| o["customer"] == caller && o["fate"] == "sold").count();
        assert!(sold <= LIMIT, "{caller} bought {sold}");
        assert_left(gateway(caller), caller, LIMIT - sold).await;
    }
}

async fn an_order_that_is_refused_or_not_sent_gives_its_reservation_back(store: &Store) {
    let backend = backend();
    let gateway = store.gateway(&config(&backend)).await;
    backend.stop().await;
    buy(&gateway, 0, 2, "sold").answer().await.expect_problem(502, "upstream-unreachable");
    backend.resume();
    buy(&gateway, 1, 2, "tampered").answer().await.expect_problem(422, "total-mismatch");
    buy(&gateway, 2, 2, "declined").answer().await.expect(402);
    for caller in 0..3 {
        assert_left(&gateway, caller, LIMIT).await;
    }
}

async fn an_order_that_may_exist_keeps_its_reservation(store: &Store) {
    let backend = backend();
    let gateway = store.gateway(&config(&backend)).await;
    buy(&gateway, 0, 2, "crashed").answer().await.expect(500);
    buy(&gateway, 1, 2, "unanswered").answer().await.expect_problem(504, "outcome-unknown");
    for caller in 0..2 {
        assert_left(&gateway, caller, LIMIT - 2).await;
    }
}

fn backend() -> Backend {
    Backend::answering(|request| match request.json()["fate"].as_str().unwrap() {
        "declined" => Reply::new(402, ""),
        "crashed" => Reply::new(500, ""),
        "unanswered" => Reply::hang_up(),
        _ => Reply::new(201, ""),
    })
}

fn config(backend: &Backend) -> String {
    let limit = format!("storage = true\nconfig = {{ limit = {LIMIT}, window = '1h' }}");
    shop(backend)
        + &table("limit", &plugin("purchase_limit"), &limit)
        + &table("total", &plugin("order_total"), "")
        + &route("orders", &["limit", "total"], "caller = '{json.customer}'")
}

fn buy(gateway: &Gateway, caller: usize, qty: usize, fate: &str) -> RequestBuilder {
    let total = if fate == "tampered" { 1 } else { qty * 100 };
    let items = [json!({ "sku": "A", "qty": qty, "price": 100 })];
    let order = json!({ "customer": caller, "items": items, "total": total, "fate": fate });
    gateway.post("/orders").json(&order)
}

/// The caller can buy exactly this many more.
async fn assert_left(gateway: &Gateway, caller: usize, qty: usize) {
    let buy = |qty| buy(gateway, caller, qty, "sold").answer();
    eventually("what is left", async || (buy(qty).await.status == 201).then_some(())).await;
    buy(1).await.expect_problem(422, "purchase-limit");
}
