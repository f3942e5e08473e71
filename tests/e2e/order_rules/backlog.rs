//! Draining many overdue jobs, a set that shrinks as it is read.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use ordergate_tests::{Backend, Reply, RequestExt, Store, on_both_stores, until};

use super::shop::{listed, merge, queue, upstream};

on_both_stores!(all_of_10_000_overdue_jobs_are_delivered_through_a_crash);

/// Each request schedules a job in every queue, which fills the backlog sooner.
const QUEUES: [&str; 5] = ["a", "b", "c", "d", "e"];
const REQUESTS: usize = 2000;
const JOBS: usize = QUEUES.len() * REQUESTS;

async fn all_of_10_000_overdue_jobs_are_delivered_through_a_crash(store: &Store) {
    let delivered = Arc::new(Mutex::new(HashSet::new()));
    let shared = delivered.clone();
    let sink = Backend::answering(move |call| {
        shared.lock().unwrap().insert(call.path.clone());
        Reply::new(200, "")
    });
    let orders = Backend::orders();
    let jobs = QUEUES.map(|name| {
        format!(r#"jobs.{name} = {{ upstream = "sink", path = "/{name}/{{response.json.id}}" }}"#)
    });
    let rules = format!(
        r#"
        server.access_log = false
        upstreams.sink = {{ timeout = "5s", late_answer = "0s" }}
        routes.create = {{ path = "/orders", upstream = "orders", jobs = {QUEUES:?} }}
        "#
    );
    let upstreams = [upstream("orders", &orders), upstream("sink", &sink)];
    let config = merge(&[&upstreams.join("\n"), &jobs.join("\n"), &rules]);
    let mut gateway = store.gateway(&config).await;
    for name in QUEUES {
        queue(&gateway, name, "pause").await;
    }
    let create = async |_| drop(gateway.post("/orders").answer().await.expect(201));
    stream::iter(0..REQUESTS).for_each_concurrent(32, create).await;
    assert_eq!(sink.count(), 0);

    let gate = sink.hold();
    for name in QUEUES {
        queue(&gateway, name, "resume").await;
    }
    gate.release(JOBS / 4);
    gate.wait_for(JOBS / 4 + 1).await;
    gateway.restart().await;
    gate.open();

    // In steps, so that the wait gives up only when delivery has stalled.
    for count in (1000..=JOBS).step_by(1000) {
        until(&format!("{count} jobs"), || delivered.lock().unwrap().len() >= count).await;
    }
    listed(&gateway, "/jobs?state=delivered&limit=1000", JOBS).await;
}
