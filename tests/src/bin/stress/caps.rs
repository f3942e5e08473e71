//! Caps on places, streams and files.

use std::time::Duration;

use futures_util::future::join_all;
use ordergate_tests::{Authority, Backend, RequestExt, Wire, eventually};

use crate::rig::{Rig, clients, config, failures, for_seconds, order};

pub(crate) async fn places(rig: &Rig) {
    let backend = Backend::orders();
    let cap = |queue| {
        format!("max_requests = 10\ntimeout = '1s'\nlate_answer = '1m'\nmax_queue = {queue}")
    };
    let title = "`max_requests = 10`; clients leave or time out, and a reload comes";
    let gateway = rig.case(title, &backend.url(), &cap(100), "").start().await;
    let gate = backend.hold();
    for (round, patience) in (1..).zip([100, 100, 1500, 100, 1500, 100]) {
        let patience = Duration::from_millis(patience);
        join_all((0..10).map(|_| gateway.get("/page").timeout(patience).try_answer())).await;
        gateway.reload(&config(&backend.url(), &cap(round), "")).await;
    }
    rig.at_most("requests at the backend", 10, gate.arrived());
}

pub(crate) async fn streams(rig: &Rig) {
    let (backend, authority) = (Backend::orders(), Authority::generate());
    let identity = authority.issue(&["127.0.0.1"]);
    let tls = "tls = { listen = '127.0.0.1:0', certificates = [{ cert = 'cert', key = 'key' }] }";
    let setup = rig.case("One HTTP/2 connection cancels 6,000 orders", &backend.url(), "", tls);
    let gateway = setup.file("cert", identity.cert).file("key", identity.key).start().await;
    let (client, url) =
        (authority.client().build().unwrap(), format!("https://{}", gateway.listener("https")));
    client.get(format!("{url}/page")).answer().await;
    let gate = backend.hold();
    for round in 0..60 {
        let send = |n| client.post(format!("{url}/orders")).key(&format!("{round}-{n}"));
        join_all((0..100).map(|n| send(n).timeout(Duration::from_millis(50)).try_answer())).await;
    }
    rig.at_most("orders at the backend", 128, gate.arrived());
    gate.open();
    let is_idle =
        async || (gateway.metric("ordergate_guarded_requests", &[]).await == 0.0).then_some(());
    eventually("the orders to end", is_idle).await;
    rig.at_most("unknowns", 0, gateway.api_list("/requests?state=unknown").await.len());
}

pub(crate) async fn files(rig: &Rig) {
    let backend = Backend::answering(|_| {
        ordergate_tests::Reply::new(201, Vec::from_iter(rand::random_iter::<u8>().take(20_000)))
    });
    let setup = rig.case("1,500 idle connections, and 1,024 files", &backend.url(), "", "");
    let gateway = setup.open_files(1024).start().await;
    clients(8, for_seconds(1), || order(&gateway, "/orders")).await;
    let mut idle = Vec::new();
    for _ in 0..1500 {
        idle.push(Wire::connect(gateway.address()).await);
    }
    let results = clients(4, for_seconds(5), || order(&gateway, "/orders")).await.concat();
    rig.at_most("failed orders of clients that were connected", 0, failures(&results));
    rig.at_most("errors in the log", 0, gateway.log().text().matches("ERROR").count());
}
