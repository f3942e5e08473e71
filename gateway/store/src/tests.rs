//! One suite, for every store. Servers take a while to start, so each runs all the cases in turn.

mod batches;
mod catalog;
mod commits;
mod counters;
mod layout;
mod leases;
mod lists;
mod throttling;

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use config::Config;
use futures_util::future::join_all;
use ordergate_tests::eventually;
use ordergate_tests::topology::{Cluster, Replicated, Secured, Sentinel, Server};

use super::{
    Commit, Committed, DueQuery, Expect, Fate, Group, Key, Queue, Record, Space, Store, Time, When,
    Write,
};

const HOUR: Duration = Duration::from_secs(3600);
const MOMENT: Duration = Duration::from_millis(50);

#[tokio::test]
async fn the_embedded_store_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path(), "").await.unwrap();
    suite(&store).await;
}

#[tokio::test]
async fn redis_keeps_the_contract() {
    let redis = Server::start().await;
    suite(&open_redis(&redis.store()).await).await;
}

#[tokio::test]
async fn redis_with_tls_and_a_restricted_user_keeps_the_contract() {
    let redis = Secured::start().await;
    suite(&open_redis(&redis.store()).await).await;
}

#[tokio::test]
async fn redis_waiting_for_a_replica_keeps_the_contract() {
    let redis = Replicated::start().await;
    suite(&open_redis(&(redis.store() + "wait_replicas = 1\n")).await).await;
}

#[tokio::test]
async fn redis_sentinel_keeps_the_contract() {
    let redis = Sentinel::start().await;
    suite(&open_redis(&redis.store()).await).await;
}

#[tokio::test]
async fn redis_cluster_keeps_the_contract() {
    let redis = Cluster::start().await;
    suite(&open_redis(&redis.store()).await).await;
}

#[tokio::test]
async fn asking_for_due_records_while_their_slots_move_loses_none() {
    let redis = Cluster::start().await;
    let store = open_redis(&redis.store()).await;
    let query = DueQuery::first(new_group(), Queue::Active, 1000);
    for _ in 0..200 {
        apply(&store, put(key_in(query.group), "job", Fate::due_in(Duration::ZERO))).await;
    }
    let resharding = redis.reshard().await;
    // It may fail, or list only some.
    let _ = store.due(&query).await;
    resharding.finish().await;
    let listed = eventually("the store to answer", async || store.due(&query).await.ok()).await;
    assert_eq!(listed.records.len(), 200);
}

#[tokio::test]
async fn a_cluster_reads_few_records_for_a_page_of_a_long_queue() {
    let redis = Cluster::start().await;
    let store = open_redis(&redis.store()).await;
    let query = DueQuery::first(new_group(), Queue::Active, 32);
    let job = |number: u64| {
        let key = key_in(query.group).beside(Key([number as u8; _]));
        apply(&store, put(key, "job", Fate::Due(Queue::Active, When::At(Time(number)))))
    };
    join_all((0..2000).map(job)).await;
    let (shard, _) = redis.first_shard();
    shard.command::<()>(&["CONFIG", "RESETSTAT"]).await;
    assert_eq!(store.due(&query).await.unwrap().records.len(), 32);
    let reads = shard.calls("getrange").await;
    assert!((1..=64).contains(&reads), "one of three shards has read {reads} records");
}

/// On Valkey, a `WAIT` after no write on its connection returns at once.
#[tokio::test]
async fn a_repeated_commit_waits_for_the_replicas_again() {
    let redis = Replicated::start().await;
    let table = redis.store() + "wait_replicas = 1\ntimeout = \"2s\"\n";
    let write = put(key_in(new_group()), "claim", Fate::Keep);
    let commit = Commit { replicated: true, ..Commit::new(Expect::Absent, write) };
    redis.replica.process.signal(ordergate_tests::Signal::STOP);
    for _connection in 0..2 {
        let store = open(Path::new(""), &table).await.unwrap();
        // On a busy machine Redis may be late to connect, and then nothing is sent.
        let sent = async || match store.commit(&commit).await {
            Ok(_) => panic!("it counted as done with its replica frozen"),
            Err(error) => error.in_doubt.then_some(()),
        };
        eventually("the commit to be in doubt", sent).await;
    }
}

#[tokio::test]
async fn a_data_folder_has_one_user() {
    let folder = tempfile::tempdir().unwrap();
    let _first = open(folder.path(), "").await.unwrap();
    let refusal = open(folder.path(), "").await.err().unwrap();
    assert!(refusal.to_string().contains("in use by another ordergate"), "{refusal}");
}

#[tokio::test]
async fn prefixes_keep_the_users_of_one_redis_apart() {
    let redis = Server::start().await;
    let ours = open_redis(&(redis.store() + "prefix = \"ordergate:ours:\"\n")).await;
    let theirs = open_redis(&(redis.store() + "prefix = \"ordergate:theirs:\"\n")).await;
    let key = key_in(new_group());
    apply(&ours, put(key, "value", Fate::Keep)).await;
    assert_eq!(value(&theirs, key).await, None);
    assert!(theirs.scan(&[], "", 100).await.unwrap().listed.records.is_empty());
}

async fn large_records_are_whole_however_they_are_read(store: &Store) {
    let (group, text) = (new_group(), "x".repeat(300_000));
    let keys = [(); 40].map(|()| key_in(group));
    for key in keys {
        apply(store, put(key, &text, Fate::due_in(Duration::ZERO))).await;
    }
    let again = Commit::new(Expect::Absent, put(keys[0], "", Fate::Keep));
    let Committed::Conflict(_, mut found) = store.commit(&again).await.unwrap() else { panic!() };
    let mut all = Vec::from_iter(found.take().into_iter().chain(record(store, keys[0]).await));
    let due = store.due(&DueQuery::first(group, Queue::Active, 3)).await.unwrap();
    all.extend(due.records.into_iter().map(|(_, record)| record));
    let mut cursor = Some(String::new());
    while let Some(from) = cursor {
        let page = store.scan(&group.0, &from, 100).await.unwrap();
        assert!(page.listed.records.len() < 30, "a page is not bounded by bytes");
        all.extend(page.listed.records.into_iter().map(|(_, record)| record));
        cursor = page.next;
    }
    assert!(all.len() >= 45 && all.iter().all(|record| record.value == text));
}

async fn suite(store: &Store) {
    large_records_are_whole_however_they_are_read(store).await;
    commits::all(store).await;
    lists::all(store).await;
    catalog::all(store).await;
    counters::all(store).await;
    throttling::all(store).await;
    leases::all(store).await;
}

async fn open(folder: &Path, table: &str) -> anyhow::Result<Store> {
    let rest = r#"
        upstreams.orders.servers = ["http://127.0.0.1:3000"]
        routes.all = { path = "/", upstream = "orders" }
    "#;
    let config = Config::parse(&folder.join("ordergate.toml"), &format!("{rest}\n{table}"))?;
    Store::open(&config.store, &config.file).await
}

/// With a deadline that a busy machine keeps.
async fn open_redis(table: &str) -> Store {
    let store = open(Path::new(""), &format!("{table}timeout = \"30s\"\n")).await.unwrap();
    // A new cluster's nodes take a moment to agree on who has which slot.
    let query = DueQuery::first(new_group(), Queue::Active, 1);
    eventually("every partition to answer", async || store.due(&query).await.ok()).await;
    store
}

/// A group that no other case uses.
fn new_group() -> Group {
    Group::new(Space::PluginData, &rand::random::<u64>().to_string())
}

fn key_in(group: Group) -> Key {
    group.key(&rand::random())
}

fn put(key: Key, value: &str, fate: Fate) -> Write {
    Write { key, put: Some((Bytes::copy_from_slice(value.as_bytes()), fate)) }
}

/// Makes the write, whatever is there, and returns its time.
async fn apply(store: &Store, write: Write) -> Time {
    applied(store, &Commit::new(Expect::Anything, write)).await
}

async fn applied(store: &Store, commit: &Commit) -> Time {
    match store.commit(commit).await.unwrap() {
        Committed::Applied(now) => now,
        Committed::Conflict(_, found) => panic!("the commit met {found:?}"),
    }
}

async fn record(store: &Store, key: Key) -> Option<Record> {
    store.get(key).await.unwrap().1
}

async fn value(store: &Store, key: Key) -> Option<String> {
    Some(String::from_utf8(record(store, key).await?.value.into()).unwrap())
}

/// Waits until the store's clock is at `time`.
async fn reach(store: &Store, time: Time) {
    while store.get(key_in(new_group())).await.unwrap().0 < time {
        tokio::time::sleep(MOMENT / 5).await;
    }
}
