//! The same request many times at once.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ordergate_tests::{Backend, Gateway, RequestExt, Store, all_at_once, on_both_stores};
use reqwest::RequestBuilder;

use super::{KEYED, order, orders, settled, tokens};

on_both_stores!(
    fifty_submits_of_one_key_make_one_order,
    fifty_submits_of_one_token_make_one_order,
    fifty_submits_of_one_business_key_make_one_order,
    fifty_different_keys_make_fifty_orders,
    duplicates_that_wait_get_the_first_answer,
    a_wait_that_runs_out_is_in_progress,
    retry_after_disconnect_gets_the_stored_response,
);

/// The backend holds the winner until the other 49 are answered, so that all of them overlap it.
async fn one_of_fifty_wins(
    backend: &Backend,
    gateways: &[Gateway],
    submit: impl Fn(&Gateway) -> RequestBuilder,
) {
    let gate = backend.hold();
    let mut answers: FuturesUnordered<_> =
        gateways.iter().cycle().take(50).map(|gateway| submit(gateway).answer()).collect();
    for _ in 0..49 {
        let refusal = answers.next().await.unwrap().expect_problem(409, "in-progress");
        assert!(refusal.header("retry-after").is_some());
    }
    gate.open();
    let first = answers.next().await.unwrap().expect(201);
    assert!(!first.replayed());
    for gateway in gateways {
        submit(gateway).answer().await.expect_replay_of(&first);
    }
    assert_eq!(backend.count(), 1);
}

async fn fifty_submits_of_one_key_make_one_order(store: &Store) {
    let backend = Backend::orders();
    let gateways = store.gateways(&orders(&backend, KEYED)).await;
    one_of_fifty_wins(&backend, &gateways, |gateway| order(gateway, "k")).await;
}

async fn fifty_submits_of_one_token_make_one_order(store: &Store) {
    let backend = Backend::orders();
    let gateways = store.gateways(&tokens::checkout(&backend, "15m")).await;
    let token = tokens::issue(&gateways[0], "ann").await;
    one_of_fifty_wins(&backend, &gateways, |gateway| tokens::submit(gateway, "ann", &token)).await;
}

async fn fifty_submits_of_one_business_key_make_one_order(store: &Store) {
    let backend = Backend::orders();
    let config = orders(&backend, r#"idempotency = { key = "{json.order_no}" }"#);
    let gateways = store.gateways(&config).await;
    let submit = |gateway: &Gateway| gateway.post("/orders").json_body(r#"{"order_no":"A1"}"#);
    one_of_fifty_wins(&backend, &gateways, submit).await;
}

async fn fifty_different_keys_make_fifty_orders(store: &Store) {
    let backend = Backend::orders();
    let gateways = store.gateways(&orders(&backend, KEYED)).await;
    let submits = |shift: usize| {
        let gateways = gateways.iter().cycle().skip(shift);
        (0..50).zip(gateways).map(|(n, gateway)| order(gateway, &format!("k{n}")))
    };
    let firsts = all_at_once(submits(0)).await;
    for (again, first) in all_at_once(submits(1)).await.into_iter().zip(firsts) {
        again.expect_replay_of(&first.expect(201));
    }
    assert_eq!(backend.count(), 50);
}

async fn duplicates_that_wait_get_the_first_answer(store: &Store) {
    let backend = Backend::orders();
    let gateways = store.gateways(&orders(&backend, r#"idempotency = { wait = "30s" }"#)).await;
    let gate = backend.hold();
    let first = tokio::spawn(order(&gateways[0], "k").answer());
    gate.wait_for(1).await;

    let duplicates: Vec<_> = gateways.iter().cycle().take(10).map(|g| order(g, "k")).collect();
    let mut waiting = tokio::spawn(all_at_once(duplicates));
    let early = tokio::time::timeout(Duration::from_millis(300), &mut waiting).await;
    assert!(early.is_err(), "they did not wait: {early:?}");
    gate.open();

    let first = first.await.unwrap().expect(201);
    for answer in waiting.await.unwrap() {
        answer.expect_replay_of(&first);
    }
    assert_eq!(backend.count(), 1);
}

async fn a_wait_that_runs_out_is_in_progress(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, r#"idempotency = { wait = "200ms" }"#)).await;
    let gate = backend.hold();
    tokio::spawn(order(&gateway, "k").try_answer());
    gate.wait_for(1).await;

    order(&gateway, "k").answer().await.expect_problem(409, "in-progress");
    assert_eq!(backend.count(), 1);
}

async fn retry_after_disconnect_gets_the_stored_response(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    let gate = backend.hold();
    let head = "POST /orders HTTP/1.1\r\nHost: shop\r\nIdempotency-Key: k\r\nContent-Length: 3";
    let client = gateway.send_raw(format!("{head}\r\n\r\ntea")).await;
    gate.wait_for(1).await;
    drop(client);

    let retry = || gateway.post("/orders").key("k").body("tea");
    retry().answer().await.expect_problem(409, "in-progress");
    gate.open();
    let answer = settled(retry()).await.expect(201);
    assert!(answer.replayed());
    assert_eq!((answer.json()["id"].as_u64(), backend.count()), (Some(1), 1));
}
