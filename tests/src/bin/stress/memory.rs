//! Large answers, replays and uploads.

use std::cell::Cell;

use bytes::Bytes;
use futures_util::future::join_all;
use ordergate_tests::topology::Server;
use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Wire};
use reqwest::RequestBuilder;

use crate::rig::{Rig, clients, failures, for_seconds, order, p99};

const LARGE: usize = 900_000;
/// The default `max_buffered`, and 200 MB.
const MEGABYTES: usize = (256 << 20) / 1_000_000 + 200;

pub(crate) async fn answers(rig: &Rig) {
    let redis = Server::start().await;
    for (name, store) in [("embedded", String::new()), ("Redis", redis.store())] {
        let (backend, title) = (backend(), format!("500 keyed answers of 900 KB at once, {name}"));
        let gateway = rig.case(&title, &backend.url(), "", &store).start().await;
        let gate = backend.hold_when(|request| request.path == "/orders");
        let open = async {
            gate.wait_for(500).await;
            gate.open();
        };
        tokio::join!(open, burst(rig, &gateway, (0..500).map(|_| order(&gateway, "/orders"))));
    }
}

pub(crate) async fn replays(rig: &Rig) {
    let (backend, redis) = (backend(), Server::start().await);
    let title = "400 replays of one such answer at once, Redis";
    let gateway = rig.case(title, &backend.url(), "", &redis.store()).start().await;
    let request = || gateway.post("/orders").key("one");
    request().answer().await.expect(201);
    burst(rig, &gateway, (0..400).map(|_| request())).await;
}

pub(crate) async fn uploads(rig: &Rig) {
    let backend = backend();
    let gateway = rig.case("1,000 uploads stall at 900 KB", &backend.url(), "", "").start().await;
    let head =
        "POST /orders HTTP/1.1\r\nHost: a\r\nIdempotency-Key: k\r\nContent-Length: 1000000\r\n\r\n";
    let most = head.to_owned() + &"x".repeat(LARGE);
    let stall = async |_| {
        let mut wire = Wire::connect(gateway.address()).await;
        let _ = wire.try_send(&most).await;
        wire
    };
    let _stalled = join_all((0..1000).map(stall)).await;
    let small = clients(2, for_seconds(2), || order(&gateway, "/small")).await.concat();
    rig.at_most("failed small orders", 0, failures(&small));
    peak(rig, &gateway);
}

/// Random, so that no store can compress it.
fn backend() -> Backend {
    let large: Bytes = rand::random_iter().take(LARGE).collect();
    Backend::answering(move |request| match &*request.path {
        "/orders" => Reply::new(201, large.clone()),
        _ => Reply::new(201, "small"),
    })
}

async fn burst(rig: &Rig, gateway: &Gateway, requests: impl Iterator<Item = RequestBuilder>) {
    let is_over = Cell::new(false);
    let fetch = |request: RequestBuilder| {
        let answer = request.answer();
        tokio::spawn(async { Some(answer.await).filter(|it| it.body.len() == LARGE).is_some() })
    };
    let large = async {
        let are_whole = join_all(requests.map(fetch)).await;
        is_over.set(true);
        are_whole.into_iter().filter(|is_whole| !is_whole.as_ref().unwrap()).count()
    };
    let (failed, small) =
        tokio::join!(large, clients(2, || !is_over.get(), || order(gateway, "/small")));
    rig.at_most("failed", 0, failed);
    rig.at_most("failed small orders", 0, failures(&small.concat()));
    rig.at_most("their p99, ms", 500, p99(&small.concat()));
    peak(rig, gateway);
}

fn peak(rig: &Rig, gateway: &Gateway) {
    let megabytes = gateway.process().peak_resident() / 1_000_000;
    rig.at_most("peak memory, MB", MEGABYTES, megabytes as usize);
}
