//! Every kind of record, as the first release left it in the embedded store and in Redis.

use std::path::PathBuf;
use std::process::Command;

use ordergate_tests::{
    Backend, Gateway, Redis, Reply, RequestExt, Setup, Store, eventually, on_both_stores, plugin,
    root, run, until,
};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::order_rules::shop::{listed, queue, text};

on_both_stores!(
    keys_and_tokens_still_replay,
    open_requests_can_still_be_resolved,
    entities_jobs_and_counters_go_on,
    its_records_are_found_by_the_indexes,
);

/// Nothing in it expires, so that the fixtures last.
const RULES: &str = r#"
tokens.checkout.ttl = "90years"
limits.once = { rate = "1/90years", key = "" }

[machines.order.actions]
create = { to = "unpaid" }
pay = { from = ["unpaid"], to = "paid" }
cancel = { from = ["unpaid"], to = "cancelled", release = true }

[jobs]
confirm = { upstream = "shop", path = "/confirm/{response.json.id}", json.sku = "{json.items.0.sku}" }
welcome = { upstream = "shop", path = "/welcome", key = "{caller}", keep = "90years" }
dead = { upstream = "shop", path = "/job", headers.X-Then = "fail", attempts = 1 }
held = { upstream = "shop", path = "/job", headers.X-Then = "fail", on_unknown = "hold" }

[routes.create]
path = "/orders"
upstream = "shop"
caller = "{header.x-user}"
idempotency.ttl = "forever"
plugins = ["limit"]
entity = { machine = "order", id = "{response.json.id}", action = "create", wait = "0s" }
jobs = ["confirm", "welcome"]

[routes.pay]
path = "/orders/{id}/pay"
upstream = "shop"
idempotency.ttl = "forever"
entity = { machine = "order", id = "{path.id}", action = "pay", wait = "0s" }

[routes.cancel]
path = "/orders/{id}/cancel"
upstream = "shop"
entity = { machine = "order", id = "{path.id}", action = "cancel" }

[routes.slow]
path = "/slow"
upstream = "shop"
timeout = "90years"
idempotency.required = false
lock.key = "slow"

[routes]
token = { path = "/token", issue_token = "checkout" }
submit = { path = "/submit", upstream = "shop", idempotency = { token = "checkout", ttl = "forever" } }
trouble = { path = "/trouble", upstream = "shop", jobs = ["dead", "held"] }
limited = { path = "/limited", upstream = "shop", limits = ["once"] }
"#;

#[tokio::test]
#[ignore = "writes the fixtures, with the first release as ORDERGATE_BINARY. They stay as they are"]
async fn write_the_fixtures() {
    let mut tokens = serde_json::Map::new();
    for store in [Store::Embedded, Store::Redis(Redis::start().await)] {
        let (backend, path) = (shop(), fixture(&store));
        assert!(!path.exists(), "the fixture exists already");
        let gateway = setup(&store, &backend).start().await;
        tokens.insert(kind(&store).into(), fill(&gateway, &backend).await);
        gateway.kill().await;
        let Some(redis) = store.redis() else {
            let mut tar = Command::new("tar");
            tar.arg("-czSf").arg(path).arg("ordergate-data").current_dir(gateway.folder());
            run(&mut tar).await.ok();
            continue;
        };
        std::fs::write(path, dump(redis).await).unwrap();
    }
    std::fs::write(folder().join("tokens.json"), format!("{:#}\n", Value::from(tokens))).unwrap();
}

/// Returns a spent token and a live one.
async fn fill(gateway: &Gateway, backend: &Backend) -> Value {
    queue(gateway, "confirm", "pause").await;
    buy(gateway, "ada", "done").answer().await.expect(201);
    buy(gateway, "bob", "error").header("x-then", "fail").answer().await.expect(500);
    buy(gateway, "cat", "unknown").header("x-then", "hang-up").answer().await.expect(504);
    gateway
        .post("/orders/P1/pay")
        .key("pay")
        .header("x-then", "hang-up")
        .answer()
        .await
        .expect(504);
    let token = async || gateway.post("/token").answer().await.expect(200).json()["token"].clone();
    let (spent, live) = (token().await, token().await);
    gateway.post("/submit").key(text(&spent)).answer().await.expect(201);
    gateway.post("/trouble").answer().await.expect(201);
    gateway.post("/limited").answer().await.expect(201);
    for state in ["delivered", "dead", "held"] {
        listed(gateway, &format!("/jobs?state={state}"), 1).await;
    }
    let gate = backend.hold();
    tokio::spawn(buy(gateway, "dan", "running").try_answer());
    tokio::spawn(gateway.post("/slow").key("slow").try_answer());
    gate.wait_for(2).await;
    json!([spent, live])
}

async fn its_records_are_found_by_the_indexes(store: &Store) {
    let (_backend, gateway) = open(store).await;
    let found = eventually("the indexes", async || {
        Some(gateway.api_get("/find?q=done").await).filter(|found| found["indexed"] == true)
    });
    let found = found.await;
    assert_eq!(found["requests"][0]["caller"], "ada");
    assert_eq!(found["entities"][0]["state"], "unpaid");
    assert_eq!(listed(&gateway, "/requests?caller=bob", 1).await[0]["key"], "error");
    listed(&gateway, "/jobs?name=welcome&state=delivered", 1).await;
}

async fn keys_and_tokens_still_replay(store: &Store) {
    let (backend, gateway) = open(store).await;
    let done = buy(&gateway, "ada", "done").answer().await.expect(201);
    assert!(done.replayed());
    assert_eq!(
        (done.json(), done.header("ordergate-state")),
        (json!({"id": "done"}), Some("unpaid"))
    );
    assert!(buy(&gateway, "bob", "error").answer().await.expect(500).replayed());
    buy(&gateway, "cat", "unknown").answer().await.expect_problem(504, "outcome-unknown");
    buy(&gateway, "ada", "done").json(&json!({})).answer().await.expect(422);
    gateway.post("/slow").answer().await.expect_problem(409, "locked");
    // Only the embedded store knows that the gateway which had the key is gone.
    let running = gateway.post("/slow").key("slow").answer().await;
    assert_eq!(running.code(), store.redis().map_or("outcome-unknown", |_| "in-progress"));

    let tokens: Value =
        serde_json::from_slice(&std::fs::read(folder().join("tokens.json")).unwrap()).unwrap();
    let submit = |which: usize| gateway.post("/submit").key(text(&tokens[kind(store)][which]));
    assert!(submit(0).answer().await.expect(201).replayed());
    assert_eq!(backend.count(), 0);
    assert!(!submit(1).answer().await.expect(201).replayed());
    assert_eq!(gateway.api_list("/requests").await.len(), 8);
}

async fn open_requests_can_still_be_resolved(store: &Store) {
    let (backend, gateway) = open(store).await;
    let resolve = async |key: &str, how: Value| {
        let unknown = listed(&gateway, &format!("/requests?state=unknown&key={key}"), 1).await;
        let path = format!("/requests/{}/resolve", text(&unknown[0]["id"]));
        let attempt =
            async || Some(gateway.api_post(&path, how.clone()).await).filter(|a| a.status != 409);
        eventually("the lease to lapse", attempt).await.expect(200);
    };
    resolve("unknown", json!({"response": {"status": 201, "body": r#"{"id": "found"}"#}})).await;
    assert_eq!(buy(&gateway, "cat", "unknown").answer().await.expect(201).json()["id"], "found");
    queue(&gateway, "confirm", "resume").await;
    until("its job", || !backend.requests_to("/confirm/found").is_empty()).await;
    assert_eq!(backend.requests_to("/confirm/found")[0].json(), json!({"sku": "tea"}));

    buy(&gateway, "dan", "more").answer().await.expect_problem(422, "purchase-limit");
    resolve("running", json!({"free": true})).await;
    buy(&gateway, "dan", "more").answer().await.expect(201);

    resolve("pay", json!({"response": {"status": 200}})).await;
    let paid = gateway.api_get("/entities/order/P1").await;
    assert_eq!((&paid["state"], &paid["uncertain"]), (&json!("paid"), &json!(false)));
}

async fn entities_jobs_and_counters_go_on(store: &Store) {
    let (backend, gateway) = open(store).await;
    for state in ["pending", "delivered", "dead", "held"] {
        assert_eq!(gateway.api_list(&format!("/jobs?state={state}")).await.len(), 1, "{state}");
    }
    buy(&gateway, "ada", "more").answer().await.expect_problem(422, "purchase-limit");
    assert_eq!(backend.count(), 0);
    gateway.post("/orders/done/cancel").answer().await.expect(201);
    buy(&gateway, "ada", "more").answer().await.expect(201);
    listed(&gateway, "/jobs?name=welcome&state=skipped", 1).await;
    queue(&gateway, "confirm", "resume").await;
    until("the stored job", || !backend.requests_to("/confirm/done").is_empty()).await;
    if store.redis().is_some() {
        gateway.post("/limited").answer().await.expect_problem(429, "rate-limited");
    }
}

/// A gateway on a copy of the store's fixture.
async fn open(store: &Store) -> (Backend, Gateway) {
    let backend = shop();
    let setup = setup(store, &backend);
    let Some(redis) = store.redis() else {
        run(Command::new("tar").arg("-xzf").arg(fixture(store)).current_dir(setup.folder()))
            .await
            .ok();
        return (backend, setup.start().await);
    };
    const SET_HEX: &str = "redis.call('SET', KEYS[1], (string.gsub(ARGV[1], '..', \
        function(pair) return string.char(tonumber(pair, 16)) end)))";
    for line in std::fs::read_to_string(fixture(store)).unwrap().lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["SET", name, hex] => redis.command::<()>(&["EVAL", SET_HEX, "1", name, hex]).await,
            ref words => redis.command::<()>(words).await,
        }
    }
    (backend, setup.start().await)
}

/// The commands that make the same keys again, with each record in hex.
async fn dump(redis: &Redis) -> String {
    let (mut names, mut lines) =
        (redis.command::<Vec<String>>(&["KEYS", "*"]).await, String::new());
    names.sort();
    for name in names {
        if redis.command::<String>(&["TYPE", &name]).await == "zset" {
            let all = ["ZRANGE", &name, "0", "-1", "WITHSCORES"];
            for (key, time) in redis.command::<Vec<(String, String)>>(&all).await {
                lines += &format!("ZADD {name} {time} {key}\n");
            }
        } else if let Some(record) = redis.command::<Option<Vec<u8>>>(&["GET", &name]).await {
            lines += &format!("SET {name} {}\n", hex::encode(record));
        }
    }
    lines
}

fn folder() -> PathBuf {
    root().join("tests/fixtures/format-1")
}

fn kind(store: &Store) -> &'static str {
    store.redis().map_or("embedded", |_| "redis")
}

fn fixture(store: &Store) -> PathBuf {
    folder().join(store.redis().map_or("embedded.tar.gz", |_| "redis.txt"))
}

/// An order's id is its key.
fn shop() -> Backend {
    Backend::answering(|request| match request.header("x-then") {
        Some("fail") => Reply::new(500, "failed"),
        Some(_) => Reply::hang_up(),
        None => Reply::json(201, json!({"id": request.header("idempotency-key")})),
    })
}

fn setup(store: &Store, backend: &Backend) -> Setup {
    let (url, plugin) = (backend.url(), plugin("purchase_limit"));
    store.setup(&format!(
        r#"
        upstreams.shop = {{ servers = ["{url}"], timeout = "10s", late_answer = "0s", max_fails = 99 }}
        plugins.limit.path = "{plugin}"
        plugins.limit.storage = true
        plugins.limit.cpu = "5s"
        plugins.limit.timeout = "5s"
        plugins.limit.config = {{ limit = 1, window = "90years" }}
        {RULES}"#
    ))
}

fn buy(gateway: &Gateway, caller: &str, key: &str) -> RequestBuilder {
    let order = json!({"items": [{"sku": "tea", "qty": 1}]});
    gateway.post("/orders").header("x-user", caller).key(key).json(&order)
}
