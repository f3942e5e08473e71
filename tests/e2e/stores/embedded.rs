//! The embedded store and its disk.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use bytes::Bytes;
use futures_util::StreamExt;
use ordergate_tests::{Backend, Gateway, Reply, Setup, binary, eventually, run};

use super::{assert_kept, assert_recovers, assert_refuses, config, order, times_forwarded};

#[tokio::test]
async fn a_disk_that_refuses_writes_gives_503_and_loses_nothing_acknowledged() {
    let backend = Backend::orders();
    // `sh run`: with the signal ignored, a write past the size limit fails as on a full disk.
    let script = format!("trap '' XFSZ; exec {:?} run", binary());
    let setup = Setup::new(&config(&backend, "", "0s")).binary("sh").file("run", script);
    let mut gateway = setup.start().await;
    let pid = gateway.process().id().to_string();
    run(Command::new("prlimit").args(["--pid", &pid, "--fsize=30000"])).await.ok();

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

    gateway.restart().await;
    // The disk may have filled up between the last order's claim and its answer.
    let (last, answer) = placed.pop().unwrap();
    let retry = order(&gateway, &last).await;
    assert!(retry.body == answer.body || retry.code() == "outcome-unknown", "{retry:?}");
    assert_eq!(times_forwarded(&backend, &last), 1);
    assert!(!placed.is_empty());
    for (key, answer) in &placed {
        assert_kept(&gateway, &backend, key, answer).await;
    }
    assert_eq!(times_forwarded(&backend, &refused.0), 0);
    assert_recovers(&gateway, &backend, "later").await;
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
