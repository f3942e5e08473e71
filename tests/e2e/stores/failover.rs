//! Replicas, Sentinel and Cluster.

use std::time::Duration;

use futures_util::future::join_all;
use ordergate_tests::topology::{Cluster, Replicated, Sentinel, Server};
use ordergate_tests::{Answer, Backend, Gateway, Relay, RequestExt, Signal};

use super::{
    assert_kept, assert_recovers, assert_refuses, config, gateway_on, order, order_patiently,
    times_forwarded,
};

/// Long enough that jobs are usually still pending when the fault comes.
const DELAY: Duration = Duration::from_secs(3);

async fn gateway_with_delayed_jobs(store: &str, backend: &Backend) -> Gateway {
    Gateway::start(&config(backend, &format!("{store}timeout = \"3s\""), &format!("{DELAY:?}")))
        .await
}

/// Enough orders to reach every node.
async fn place_orders(gateway: &Gateway, batch: &str) -> Vec<(String, Answer)> {
    let place = async |key: String| (key.clone(), order_patiently(gateway, &key).await);
    join_all((0..64).map(|number| place(format!("{batch}-{number}")))).await
}

async fn assert_all_kept(gateway: &Gateway, backend: &Backend, batches: &[Vec<(String, Answer)>]) {
    for (key, answer) in batches.iter().flatten() {
        assert_kept(gateway, backend, key, answer).await;
    }
}

#[tokio::test]
async fn wait_replicas_forwards_nothing_until_a_replica_has_the_claim() {
    let (backend, redis) = (Backend::orders(), Replicated::start().await);
    let gateway = gateway_on(&(redis.store() + "wait_replicas = 1\n"), &backend).await;
    assert_recovers(&gateway, &backend, "before").await;

    redis.replica.process.signal(Signal::STOP);
    assert_refuses(&gateway, &backend, "a").await;
    redis.replica.process.signal(Signal::CONT);
    assert_recovers(&gateway, &backend, "a").await;
}

#[tokio::test]
async fn wait_replicas_keeps_a_forwarded_request_from_repeating_after_a_failover() {
    let (backend, redis) = (Backend::orders(), Replicated::start().await);
    let first = gateway_on(&(redis.store() + "wait_replicas = 1\n"), &backend).await;
    assert_recovers(&first, &backend, "before").await;
    let gate = backend.hold_when(|request| request.path == "/orders");
    let sent = tokio::spawn(first.post("/orders").key("a").try_answer());
    gate.wait_for(1).await;
    redis.primary.process.kill().await;
    redis.replica.promote().await;

    let second = gateway_on(&redis.replica.store(), &backend).await;
    let code = order(&second, "a").await.code();
    assert!(matches!(&*code, "in-progress" | "outcome-unknown"), "{code}");
    assert_eq!(times_forwarded(&backend, "a"), 1);
    sent.abort();
}

#[tokio::test]
async fn a_burst_shares_its_waits_for_a_distant_replica() {
    let (backend, primary, replica) =
        (Backend::orders(), Server::start().await, Server::start().await);
    let distance = Relay::to(primary.address());
    distance.delay(10);
    replica
        .command::<()>(&["REPLICAOF", "127.0.0.1", &distance.address().port().to_string()])
        .await;
    replica.catch_up_with(&primary).await;
    let store = primary.store() + "wait_replicas = 1\ntimeout = '3s'";
    let gateway = Gateway::start(&config(&backend, &store, "1h")).await;
    order_patiently(&gateway, "first").await;

    for answer in join_all((0..200).map(async |key| order(&gateway, &key.to_string()).await)).await
    {
        answer.expect(201);
    }
    let waits = primary.calls("wait").await;
    assert!((1..100).contains(&waits), "{waits}");
}

#[tokio::test]
async fn keys_and_jobs_follow_a_sentinel_failover() {
    let (backend, redis) = (Backend::orders(), Sentinel::start().await);
    let gateway = gateway_with_delayed_jobs(&redis.store(), &backend).await;
    let before = place_orders(&gateway, "before").await;
    redis.replicate().await;
    redis.lose_a_sentinel().await;
    redis.fail_over().await;
    let after = place_orders(&gateway, "after").await;
    gateway.wait_for_log("Redis is back").await;
    assert_all_kept(&gateway, &backend, &[before, after]).await;
}

#[tokio::test]
async fn keys_and_jobs_follow_a_cluster_failover() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let gateway = gateway_with_delayed_jobs(&redis.store(), &backend).await;
    let before = place_orders(&gateway, "before").await;
    redis.fail_over().await;
    let after = place_orders(&gateway, "after").await;
    assert_all_kept(&gateway, &backend, &[before, after]).await;
}

#[tokio::test]
async fn keys_and_jobs_follow_slots_that_move_while_the_jobs_come_due() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let gateway = gateway_with_delayed_jobs(&redis.store(), &backend).await;
    let before = place_orders(&gateway, "before").await;
    let resharding = redis.reshard().await;
    let finish = async {
        tokio::time::sleep(DELAY * 2).await;
        resharding.finish().await;
    };
    let (retried, during, ()) =
        tokio::join!(place_orders(&gateway, "before"), place_orders(&gateway, "during"), finish);
    assert_all_kept(&gateway, &backend, &[before, retried, during]).await;
}
