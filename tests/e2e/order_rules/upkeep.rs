//! Stored work goes on through crashes, damage and reloads, and what no longer matters is dropped.

use ordergate_tests::{
    Backend, Gateway, Redis, Relay, RequestExt, Setup, Store, eventually, on_both_stores, plugin,
};
use serde_json::json;

use super::shop::{Shop, act, entity, listed, merge, order, place, queue, text, upstream};

on_both_stores!(
    a_reload_keeps_a_job_within_its_concurrency,
    a_reload_cannot_remove_a_job_that_a_request_in_flight_will_schedule,
    a_raised_limit_applies_at_once,
);

const NOTIFY: &str = r#"
routes.create = { path = "/orders", upstream = "shop", jobs = ["notify"] }
jobs.notify = { upstream = "shop", path = "/notify" }
"#;

fn limit_plugin(routes: &str, window: &str) -> String {
    format!(
        r#"
        machines.order.actions.cancel.release = true
        {routes}
        [plugins.limit]
        path = "{}"
        storage = true
        cpu = "20s"
        timeout = "20s"
        config = {{ limit = 1, window = "{window}" }}
        "#,
        plugin("purchase_limit")
    )
}

fn one(sku: &str) -> serde_json::Value {
    json!({"items": [{"sku": sku, "qty": 1}]})
}

/// The names of the records in Redis whose keys start with this kind's number.
async fn names(redis: &Redis, kind: &str) -> Vec<String> {
    redis.command(&["KEYS", &format!("*}}:{kind}*")]).await
}

#[tokio::test]
async fn another_gateway_finishes_what_a_crash_left_half_settled() {
    let (shop, redis) = (Shop::open(), Redis::start().await);
    let config = shop.config(&[&limit_plugin("routes.create.plugins = ['limit']", "1h")]);
    let relay = Relay::to(redis.address());
    let doomed = Setup::new(&config).redis(&format!("redis://{}", relay.address())).start().await;
    order(&doomed, "alice").key("buy").json(&one("tea")).answer().await.expect(201);

    // Redis gets the first commit of settling, and nothing after it.
    let gate = shop.hold();
    tokio::spawn(act(&doomed, "1", "cancel").key("cancel").try_answer());
    gate.wait_for(1).await;
    relay.cut_after("cancelled");
    gate.open();
    ordergate_tests::until("the commit to arrive", || relay.lost() > 0).await;
    doomed.kill().await;

    let heir = Setup::new(&config).redis(&redis.url()).start().await;
    assert!(act(&heir, "1", "cancel").key("cancel").answer().await.expect(200).replayed());
    let is_done = async || Some(entity(&heir, "1").await).filter(|e| e["state"] == "cancelled");
    assert_eq!(eventually("the entity to move", is_done).await["uncertain"], false);
    order(&heir, "alice").key("again").json(&one("tea")).answer().await.expect(201);
    let is_paid = async || names(&redis, "0b").await.is_empty().then_some(());
    eventually("nothing to be owed", is_paid).await;
}

#[tokio::test]
async fn an_entity_drops_the_reservations_that_no_longer_matter() {
    let (shop, redis) = (Shop::open(), Redis::start().await);
    let rules = limit_plugin("routes.edit.plugins = ['limit']", "300ms");
    let gateway = Setup::new(&shop.config(&[&rules])).redis(&redis.url()).start().await;
    let id = place(&gateway).await;
    let size = async || redis.command::<usize>(&["STRLEN", &names(&redis, "04").await[0]]).await;
    let (bare, mut sizes) = (size().await, Vec::new());
    for _ in 0..4 {
        let has_ended = async || names(&redis, "08").await.is_empty().then_some(());
        eventually("the last window to end", has_ended).await;
        act(&gateway, &id, "edit").json(&one("tea")).answer().await.expect(200);
        sizes.push(size().await);
    }
    assert!(sizes[0] > bare && sizes.iter().all(|size| *size == sizes[0]), "{sizes:?}");

    // No action leads from `paid` to one that releases.
    act(&gateway, &id, "pay").answer().await.expect(200);
    assert!(size().await <= bare);
}

#[tokio::test]
async fn a_job_that_cannot_be_read_is_listed_as_dead_and_blocks_nothing() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let config = merge(&[&upstream("shop", &backend), NOTIFY, "jobs.notify.concurrency = 1"]);
    let gateway = Setup::new(&config).redis(&redis.url()).start().await;
    queue(&gateway, "notify", "pause").await;
    for _ in 0..3 {
        gateway.post("/orders").answer().await.expect(201);
    }
    let damaged = names(&redis, "05").await;
    redis.command::<()>(&["SETRANGE", &damaged[0], "33", "\x7f"]).await;
    redis.command::<()>(&["SETRANGE", &damaged[1], "34", "\x7f"]).await;
    redis.command::<()>(&["SET", &damaged[2], "no header"]).await;
    gateway.post("/orders").answer().await.expect(201);
    queue(&gateway, "notify", "resume").await;

    backend.wait_for(5).await;
    for job in listed(&gateway, "/jobs?state=dead&name=notify", 3).await {
        assert!(text(&job["note"]).contains("can't be read"), "{job}");
        gateway.admin_cli(&["jobs", "cancel", text(&job["id"])]).await.ok();
    }
    listed(&gateway, "/jobs?state=cancelled", 3).await;
}

async fn a_reload_keeps_a_job_within_its_concurrency(store: &Store) {
    let backend = Backend::orders();
    let witness = r#"
        jobs.notify.concurrency = 2
        routes.witness = { path = "/witness", upstream = "shop", jobs = ["witness"] }
        jobs.witness = { upstream = "shop", path = "/witnessed", after = "500ms" }
    "#;
    let config = merge(&[&upstream("shop", &backend), NOTIFY, witness]);
    let gateway = store.gateway(&config).await;
    let gate = backend.hold_when(|request| request.path == "/notify");
    for _ in 0..6 {
        gateway.post("/orders").answer().await.expect(201);
    }
    gate.wait_for(2).await;
    gateway.reload(&merge(&[&config, "server.access_log = false"])).await;
    gateway.post("/witness").answer().await.expect(201);
    listed(&gateway, "/jobs?name=witness&state=delivered", 1).await;
    assert_eq!(gate.arrived(), 2);

    gateway.reload(&merge(&[&config, "jobs.notify.concurrency = 3"])).await;
    gate.wait_for(3).await;
    gate.open();
    listed(&gateway, "/jobs?name=notify&state=delivered", 6).await;
}

async fn a_reload_cannot_remove_a_job_that_a_request_in_flight_will_schedule(store: &Store) {
    let backend = Backend::orders();
    let base = merge(&[&upstream("shop", &backend), "server.watch = false"]);
    let gateway = store.gateway(&merge(&[&base, NOTIFY])).await;
    let gate = backend.hold();
    let request = tokio::spawn(gateway.post("/orders").answer());
    gate.wait_for(1).await;

    let without = merge(&[&base, r#"routes.create = { path = "/orders", upstream = "shop" }"#]);
    let expect_refusal = async |gateway: &Gateway| {
        gateway.write_config(&without);
        let line = gateway.hang_up().await;
        assert!(line["errors"].to_string().contains("may still schedule jobs.notify"), "{line}");
    };
    expect_refusal(&gateway).await;
    gateway.reload(&merge(&[&base, NOTIFY, "routes.create.jobs = []"])).await;
    expect_refusal(&gateway).await;

    gate.open();
    request.await.unwrap().expect(201);
    listed(&gateway, "/jobs?state=delivered", 1).await;
    gateway.reload(&without).await;
}

async fn a_raised_limit_applies_at_once(store: &Store) {
    let backend = Backend::orders();
    let route = r#"routes.all = { path = "/", upstream = "shop", limits = ["hourly"] }"#;
    let config = |rate: &str| {
        merge(&[&upstream("shop", &backend), route, &format!("limits.hourly.rate = '{rate}'")])
    };
    let gateway = store.gateway(&config("2/h")).await;
    let statuses = async |count| {
        let mut statuses = Vec::new();
        for _ in 0..count {
            statuses.push(gateway.get("/").answer().await.status);
        }
        statuses
    };
    assert_eq!(statuses(3).await, [201, 201, 429]);
    gateway.reload(&config("4/h")).await;
    assert_eq!(statuses(3).await, [201, 201, 429]);
    gateway.reload(&config("1000/h")).await;
    assert_eq!(statuses(20).await, [201; 20]);
    gateway.reload(&config("2/h")).await;
    assert_eq!(statuses(1).await, [429]);
}
