//! A cluster that is resharding, or has lost a shard or its data.

use futures_util::future::join_all;
use ordergate_tests::topology::{Cluster, PASSWORD};
use ordergate_tests::{Backend, Gateway, Setup, eventually};

use super::{config, gateway_on, order, order_patiently};
use crate::order_rules::shop::queue;

fn keys(batch: &str) -> impl Iterator<Item = String> {
    (0..64).map(move |number| format!("{batch}-{number}"))
}

async fn statuses(gateway: &Gateway, batch: &str) -> Vec<u16> {
    join_all(keys(batch).map(async |key| order(gateway, &key).await.status)).await
}

#[tokio::test]
async fn replays_and_orders_ride_out_a_resharding_and_an_export_is_whole_or_fails() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    // The history's records would make the export's count vary.
    let store = |timeout| format!("{}timeout = '{timeout}'\n[history]\nkeep = '0s'", redis.store());
    let patient = |timeout| config(&backend, &store(timeout), "1h");
    let gateway = Gateway::start(&patient("3s")).await;
    assert_eq!(statuses(&gateway, "before").await, [201; 64]);

    let resharding = redis.reshard().await;
    assert_eq!(statuses(&gateway, "before").await, [201; 64]);
    let hasty = Setup::new(&patient("300ms"));
    let failure = hasty.cli(&["store", "export", "part.export"]).await;
    assert!(failure.code == Some(1) && !hasty.folder().join("part.export").exists(), "{failure:?}");
    let finish = async {
        backend.wait_for(65).await;
        resharding.finish().await;
    };
    let (during, ()) = tokio::join!(statuses(&gateway, "during"), finish);
    assert_eq!((during, backend.count()), (vec![201; 64], 128));
    let export = gateway.cli(&["store", "export", "all.export"]).await.ok();
    // Each order's key and job, and the accepted settings.
    assert!(export.stdout.contains("Exported 257 records"), "{}", export.stdout);
}

#[tokio::test]
async fn a_shard_that_is_down_stops_neither_the_orders_nor_the_jobs_of_the_others() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    let (primary, replica) = redis.first_shard();
    tokio::join!(primary.process.kill(), replica.process.kill());
    let first = statuses(&gateway, "a").await;
    let taken = first.iter().filter(|status| **status == 201).count();
    assert!(
        (20..64).contains(&taken) && first.iter().all(|it| [201, 503].contains(it)),
        "{first:?}"
    );
    assert_eq!(statuses(&gateway, "a").await, first);
    backend.wait_for(taken * 2).await;
}

/// A gateway with 64 jobs that wait in a paused queue, and with two places for them.
async fn with_backlog(backend: &Backend, store: &str) -> Gateway {
    let config =
        config(backend, store, "0s").replace("max_backoff", "concurrency = 2\nmax_backoff");
    let gateway = Gateway::start(&config).await;
    queue(&gateway, "confirm", "pause").await;
    join_all(keys("a").map(async |key| order_patiently(&gateway, &key).await)).await;
    gateway
}

#[tokio::test]
async fn the_jobs_of_a_moving_slot_hold_up_no_others() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let gateway = with_backlog(&backend, &(redis.store() + "timeout = '30s'")).await;
    let resharding = redis.begin_resharding().await;
    let finish = async {
        backend.wait_for(64 + 32).await;
        assert!(backend.count() < 128, "no job was in a moving slot");
        resharding.finish().await;
    };
    // The history's note of this action may itself wait for a moving slot.
    tokio::join!(queue(&gateway, "confirm", "resume"), finish);
    backend.wait_for(128).await;
}

#[tokio::test]
async fn the_jobs_of_a_shard_with_no_replica_hold_up_no_others() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let gateway = with_backlog(&backend, &(redis.store() + "wait_replicas = 1")).await;
    redis.first_shard().1.process.kill().await;
    queue(&gateway, "confirm", "resume").await;
    backend.wait_for(64 + 32).await;
    assert!(backend.count() < 128, "no job was on that shard");
}

#[tokio::test]
async fn jobs_whose_end_a_shard_will_not_store_hold_up_no_others() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let gateway = with_backlog(&backend, &(redis.store() + "timeout = '3s'")).await;
    // A job can be taken without this command, but not finished.
    redis.first_shard().0.command::<()>(&["ACL", "SETUSER", "ordergate", "-zrem"]).await;
    queue(&gateway, "confirm", "resume").await;
    backend.wait_for(128).await;
}

#[tokio::test]
async fn slots_with_no_owner_are_named_in_the_log_and_served_once_they_have_one() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let start = async {
        let gateway = gateway_on(&redis.store(), &backend).await;
        let complaint = gateway.wait_for_log("Redis is unavailable").await;
        assert_eq!(complaint["error"], "the cluster names no primary for some of its slots");
        let statuses = statuses(&gateway, "a").await;
        assert!(statuses.contains(&201) && statuses.contains(&503), "{statuses:?}");
        gateway
    };
    let gateway = redis.without_some_slots(start).await;
    gateway.wait_for_log("Redis is back").await;
    assert_eq!(statuses(&gateway, "a").await, [201; 64]);
}

#[tokio::test]
async fn one_shard_that_comes_back_empty_is_noticed() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let gateway = gateway_on(&redis.store(), &backend).await;
    order_patiently(&gateway, "a").await;
    redis.first_shard().0.command::<()>(&["FLUSHALL"]).await;
    let is_reset =
        async || (gateway.metric("ordergate_store_reset", &[]).await == 1.0).then_some(());
    eventually("the loss to show", is_reset).await;
}

#[tokio::test]
async fn a_wrong_password_a_missing_right_or_a_single_url_stops_the_start() {
    let (backend, redis) = (Backend::orders(), Cluster::start().await);
    let refusal = async |store: String| {
        let store = store + "timeout = '30s'";
        let output = Setup::new(&config(&backend, &store, "0s")).cli(&["run"]).await;
        assert!(output.code == Some(1) && output.stderr.contains("can't use Redis"), "{output:?}");
        output.stderr
    };
    let first = redis.first_shard().0;
    refusal(redis.store().replace(PASSWORD, "mistyped")).await;
    assert!(refusal(first.store()).await.contains("use store.cluster"));
    for right in ["strlen", "zrem", "scan", "set", "time", "eval", "evalsha"] {
        first.command::<()>(&["ACL", "SETUSER", "ordergate", &format!("-{right}")]).await;
        assert!(refusal(redis.store()).await.contains("rights"), "{right}");
        first.command::<()>(&["ACL", "SETUSER", "ordergate", &format!("+{right}")]).await;
    }
}

#[tokio::test]
async fn one_url_may_stand_for_a_list_of_nodes_or_sentinels() {
    let url = "'redis://127.0.0.1:1'";
    for store in [format!("cluster = {url}"), format!("sentinel = {{ name = 'a', urls = {url} }}")]
    {
        let config = config(&Backend::orders(), &format!("[store]\n{store}"), "0s");
        Setup::new(&config).cli(&["check"]).await.ok();
    }
}
