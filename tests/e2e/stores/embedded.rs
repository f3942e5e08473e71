//! The embedded store and its disk.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytes::Bytes;
use futures_util::StreamExt;
use ordergate_tests::{Backend, Gateway, Reply, Setup, eventually};

use super::{assert_kept, assert_recovers, assert_refuses, config, order, times_forwarded};

#[tokio::test]
async fn a_full_disk_gives_503_until_there_is_room_and_loses_nothing() {
    let backend = Backend::orders();
    let mut gateway = Gateway::start(&config(&backend, "", "0s")).await;
    gateway.process().limit_files_to("30000").await;

    let mut placed = Vec::new();
    let refused = loop {
        assert!(placed.len() < 1000, "the disk never filled up");
        let key = placed.len().to_string();
        match order(&gateway, &key).await {
            answer if answer.status == 201 => placed.push((key, answer)),
            refusal => break (key, refusal),
        }
    };
    refused.1.expect_problem(503, "store-unavailable");
    assert_refuses(&gateway, &backend, "later").await;

    order(&gateway, "0").await.expect_replay_of(&placed[0].1);
    assert_eq!(gateway.metric("ordergate_store_up", &[]).await, 0.0);
    let line = gateway.wait_for_log("the store can't write").await;
    assert!(line["error"].as_str().unwrap().contains("File too large"), "{line}");

    gateway.process().limit_files_to("unlimited").await;
    assert_eq!(times_forwarded(&backend, &refused.0), 0);
    assert_recovers(&gateway, &backend, &refused.0).await;
    for _ in ["without a restart", "and after one"] {
        for (key, answer) in &placed {
            assert_kept(&gateway, &backend, key, answer).await;
        }
        gateway.restart().await;
    }
}

#[tokio::test]
async fn a_running_gateways_export_has_each_order_with_its_job() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&config(&backend, "", "1h")).await;
    let first = order(&gateway, "first").await;
    let place = async |number: usize| drop(order(&gateway, &number.to_string()).await);
    let traffic = futures_util::stream::iter(0..).for_each_concurrent(4, place);
    let export = async {
        backend.wait_for(50).await;
        gateway.cli(&["store", "export", "live.export"]).await.ok()
    };
    tokio::select! {
        () = traffic => {}
        _ = export => {}
    }

    let copy = Setup::new(&config(&backend, "", "1h"));
    let file = gateway.folder().join("live.export");
    copy.cli(&["store", "import", file.to_str().unwrap()]).await.ok();
    let copy = copy.start().await;
    order(&copy, "first").await.expect_replay_of(&first);
    let (done, jobs) = (copy.api_list("/requests?state=done").await, copy.api_list("/jobs").await);
    assert!(done.len() > 40 && done.len() == jobs.len(), "{} {}", done.len(), jobs.len());
}

#[tokio::test]
async fn disk_space_comes_back_after_keys_expire() {
    // Random, so that it can't be compressed; and in all far more than the journal may hold.
    const RESPONSE: usize = 512 << 10;
    const ORDERS: usize = 400;
    let response: Bytes = rand::random_iter().take(RESPONSE).collect();
    let backend = Backend::answering(move |_| Reply::new(201, response.clone()));
    let config = format!(
        r#"
        store.path = "data"
        upstreams.shop.servers = ["{}"]
        routes.order = {{ path = "/orders", upstream = "shop", idempotency.ttl = "10s" }}
        "#,
        backend.url()
    );
    let gateway = Gateway::start(&config).await;
    let first = order(&gateway, "first").await.expect(201);
    order(&gateway, "first").await.expect_replay_of(&first);
    let place = async |number: usize| drop(order(&gateway, &number.to_string()).await.expect(201));
    futures_util::stream::iter(0..ORDERS).for_each_concurrent(4, place).await;

    let data = gateway.folder().join("data");
    let has_shrunk = async || (disk_usage(&data) < (RESPONSE * ORDERS / 2) as u64).then_some(());
    eventually("the data folder to shrink", has_shrunk).await;
}

/// Files that vanish meanwhile count for nothing.
fn disk_usage(path: &Path) -> u64 {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let inside: u64 = entries.map(|entry| disk_usage(&entry.path())).sum();
    inside + path.metadata().map_or(0, |file| file.blocks() * 512)
}
