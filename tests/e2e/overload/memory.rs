//! Answers and large records share `max_buffered` with uploads.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, all_at_once, on_both_stores};

use super::gauge;
use crate::main_path::{order, orders, orders_with, route};
use crate::order_rules::shop::listed;

on_both_stores!(more_answers_and_replays_than_fit_all_arrive_whole_beside_small_orders);

const LARGE: usize = 900_000;

async fn more_answers_and_replays_than_fit_all_arrive_whole_beside_small_orders(store: &Store) {
    let backend = Backend::answering(|request| match &*request.path {
        "/orders" => Reply::new(201, vec![request.number as u8; LARGE]),
        _ => Reply::new(201, "small"),
    });
    let small = route("small", "idempotency = {}");
    let config =
        orders(&backend, &format!("idempotency = {{}}{small}[server]\nmax_buffered = '4MiB'"));
    let gateway = store.gateway(&config).await;
    let burst = async |round: usize| {
        let small = |key| gateway.post("/small").key(&format!("{round}-{key}")).json_body("{}");
        let large = all_at_once((0..20).map(|key| order(&gateway, &key.to_string())));
        let (large, small) = tokio::join!(large, all_at_once((0..20).map(small)));
        assert!(large.iter().chain(&small).all(|answer| answer.status == 201));
        large
    };
    for (first, replay) in burst(1).await.into_iter().zip(burst(2).await) {
        assert!(first.body.len() == LARGE && replay.replayed() && replay.body == first.body);
    }
    listed(&gateway, "/requests?route=orders", 20).await;
    assert_eq!(gateway.metric("ordergate_store_errors_total", &[]).await, 0.0);
    gauge(&gateway, "buffered_bytes", |bytes| bytes == 0.0).await;
}

#[tokio::test]
async fn an_answer_waits_for_room_past_the_timeout_and_ahead_of_uploads() {
    // More than a socket takes, so a client that doesn't read keeps it in the gateway.
    const HUGE: usize = 24 << 20;
    let backend = Backend::answering(|_| Reply::new(201, vec![0; HUGE]));
    let sizes = "idempotency = {}\n[server]\nmax_buffered = '64MiB'\nmax_body = '32MiB'";
    let config = orders_with(&backend, "timeout = '3s'\nlate_answer = '0s'", sizes);
    let gateway = Gateway::start(&config).await;
    let mut slow =
        gateway.send_raw("POST /orders HTTP/1.1\r\nHost: a\r\nIdempotency-Key: a\r\n\r\n").await;
    slow.head().await;
    let waiting = tokio::spawn(order(&gateway, "b").answer());
    let sent = backend.wait_for(2).await[1].time;
    ordergate_tests::until("its timeout to pass", || sent.elapsed().as_secs() >= 4).await;
    let upload = gateway.post("/orders").key("c").body(vec![0; 100_000]).answer().await;
    upload.expect_problem(503, "overloaded");
    assert!(!waiting.is_finished());

    drop(slow);
    let answer = waiting.await.unwrap();
    assert_eq!((answer.status, answer.body.len()), (201, HUGE));
}
