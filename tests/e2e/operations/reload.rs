//! A reload drops no request and resets no state; a bad config changes nothing.

use std::cell::Cell;

use futures_util::future::join_all;
use ordergate_tests::{Gateway, RequestExt, Store, on_both_stores, plugin};
use serde_json::json;

use super::incidents::keyed;
use crate::order_rules::shop::{Shop, TIMER, act, merge, place, text, upstream};

on_both_stores!(
    limits_keys_and_entities_outlive_an_unrelated_edit,
    renaming_a_route_with_keys_is_refused_until_scope_keeps_them,
    orphaning_entities_or_jobs_is_refused_unless_forced,
);

const NO_WATCH: &str = "server.watch = false";
const HOURLY: &str = r#"
limits.hourly = { rate = "1/h", key = "" }
routes.limited = { path = "/limited", upstream = "shop", limits = ["hourly"] }
"#;

/// A route that tells which config is in force.
pub(super) fn marked(mark: usize) -> String {
    let route = r#"path = "/mark", upstream = "shop""#;
    format!(r#"routes.mark = {{ {route}, response_headers.set.X-Mark = "{mark}" }}"#)
}

pub(super) async fn mark(gateway: &Gateway) -> usize {
    let answer = gateway.get("/mark").answer().await.expect(200);
    answer.header("x-mark").unwrap().parse().unwrap()
}

#[tokio::test]
async fn sighup_reloads_and_logs_what_changed() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[NO_WATCH, &marked(1)])).await;
    let line = gateway.reload(&shop.config(&[NO_WATCH, &marked(2)])).await;
    let changes = text(&line["changes"]);
    assert!(changes.contains("mark") && !changes.contains("create"), "{line}");
    assert_eq!(mark(&gateway).await, 2);
}

#[tokio::test]
async fn the_reload_command_prints_what_changed_or_why_not() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[NO_WATCH, &marked(1)])).await;
    gateway.write_config(&shop.config(&[NO_WATCH, &marked(2), HOURLY]));
    let printed = gateway.admin_cli(&["reload"]).await.ok().stdout;
    assert!(["mark", "hourly", "limited"].iter().all(|name| printed.contains(name)), "{printed}");

    gateway.write_config(&shop.config(&[NO_WATCH, &marked(3), r#"routes.mark.auth = "nobody""#]));
    let refused = gateway.admin_cli(&["reload"]).await;
    assert_eq!(refused.code, Some(1));
    assert!((refused.stdout + &refused.stderr).contains("there is no [auth.nobody]"));
    assert_eq!(mark(&gateway).await, 2);
}

#[tokio::test]
async fn a_failed_reload_changes_nothing_and_shows_in_the_log_the_metrics_and_the_status() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[NO_WATCH, &marked(1)])).await;
    gateway.write("junk.wasm", "not a plugin");
    gateway.write_config(&shop.config(&[NO_WATCH, &marked(2), r#"plugins.p.path = "junk.wasm""#]));
    let line = gateway.hang_up().await;
    assert_eq!(line["message"], "reload refused");
    assert!(text(&line["errors"]).contains("plugins.p"), "{line}");
    assert_eq!(mark(&gateway).await, 1);
    assert_eq!(gateway.metric("ordergate_last_reload_failed", &[]).await, 1.0);
    assert_eq!(gateway.api_get("/status").await["last_reload"]["ok"], false);

    gateway.reload(&shop.config(&[NO_WATCH, &marked(3)])).await;
    assert_eq!(gateway.metric("ordergate_last_reload_failed", &[]).await, 0.0);
    assert_eq!(gateway.metric("ordergate_reloads_total", &[]).await, 2.0);
}

#[tokio::test]
async fn settings_that_need_a_restart_are_named_and_left_as_they_were() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[NO_WATCH])).await;
    let first = keyed(&gateway, "alice", "k").answer().await.expect(201);
    let edits = [NO_WATCH, r#"store.path = "elsewhere""#, "server.workers = 1", &marked(1)];
    let line = gateway.reload(&shop.config(&edits)).await;
    let named = text(&line["needs_restart"]);
    assert!(named.contains("store") && named.contains("workers"), "{line}");
    assert_eq!(mark(&gateway).await, 1);
    keyed(&gateway, "alice", "k").answer().await.expect_replay_of(&first);
}

#[tokio::test]
async fn a_request_finishes_on_the_config_that_it_began_with() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[NO_WATCH, &marked(1)])).await;
    let gate = shop.hold();
    let (mark, _) = tokio::join!(mark(&gateway), async {
        gate.wait_for(1).await;
        gateway.reload(&shop.config(&[NO_WATCH])).await;
        gateway.get("/mark").answer().await.expect_problem(404, "no-route");
        gate.open();
    });
    assert_eq!(mark, 1);
}

async fn limits_keys_and_entities_outlive_an_unrelated_edit(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[NO_WATCH, HOURLY])).await;
    gateway.get("/limited").answer().await.expect(200);
    let first = keyed(&gateway, "alice", "k").answer().await.expect(201);
    act(&gateway, "1", "pay").answer().await.expect(200);

    gateway.reload(&shop.config(&[NO_WATCH, HOURLY, &marked(1)])).await;
    gateway.get("/limited").answer().await.expect_problem(429, "rate-limited");
    keyed(&gateway, "alice", "k").answer().await.expect_replay_of(&first);
    act(&gateway, "1", "pay").answer().await.expect_problem(409, "wrong-state");
}

async fn renaming_a_route_with_keys_is_refused_until_scope_keeps_them(store: &Store) {
    let shop = Shop::open();
    let config = shop.config(&[NO_WATCH]);
    let gateway = store.gateway(&config).await;
    let first = keyed(&gateway, "alice", "k").answer().await.expect(201);

    let renamed = config.replace("routes.create", "routes.checkout");
    gateway.write_config(&renamed);
    let refusal = gateway.api_post("/reload", json!({})).await.expect(422).json();
    assert!(refusal["errors"].to_string().contains("scope"), "{refusal}");

    gateway.reload(&merge(&[&renamed, r#"routes.checkout.idempotency.scope = "create""#])).await;
    keyed(&gateway, "alice", "k").answer().await.expect_replay_of(&first);
}

async fn orphaning_entities_or_jobs_is_refused_unless_forced(store: &Store) {
    let shop = Shop::open();
    let config = shop.config(&[NO_WATCH, TIMER, r#"jobs.cancel-unpaid.after = "1h""#]);
    let gateway = store.gateway(&config).await;
    place(&gateway).await;

    let new_machine = config.replace("machines.order", "machines.sale");
    let new_machine = new_machine.replace(r#"machine = "order""#, r#"machine = "sale""#);
    for (orphan, config) in [("order", new_machine), ("cancel-unpaid", shop.config(&[NO_WATCH]))] {
        gateway.write_config(&config);
        let refusal = gateway.api_post("/reload", json!({})).await.expect(422).json();
        let errors = refusal["errors"].to_string().replace("ordergate", "");
        assert!(errors.contains(orphan), "{refusal}");
    }
    gateway.admin_cli(&["reload", "--force"]).await.ok();
    assert_eq!(gateway.api_get("/status").await["jobs"], json!([]));
}

#[tokio::test]
async fn under_load_200_reloads_fail_no_request_reset_nothing_and_leak_nothing() {
    const WARM_UP: usize = 30;
    const MOST_GROWTH: u64 = 32 << 20;
    let shop = Shop::open();
    let plugins = [
        format!(r#"{{ path = "{}" }}"#, plugin("order_total")),
        format!(r#"{{ path = "{}", config = {{ param = "n", max = 9 }} }}"#, plugin("page_cap")),
    ];
    let config = |turn: usize| {
        let rules = format!(
            r#"
            server.access_log = false
            routes.keyed = {{ path = "/keyed", upstream = "shop", idempotency.per_caller = false }}
            routes.checked = {{ path = "/checked", upstream = "shop", plugins = ["swapped"] }}
            plugins.swapped = {}
            "#,
            plugins[turn % 2]
        );
        // The machine's load must not pass for a faulty plugin.
        let patient = r#"plugins.swapped = { cpu = "5s", timeout = "30s" }"#;
        let fault = if turn % 3 == 2 { r#"routes.keyed.upstream = "none""# } else { "" };
        merge(&[&upstream("shop", &shop), NO_WATCH, HOURLY, &marked(turn), &rules, patient, fault])
    };
    let gateway = Gateway::start(&config(0)).await;
    gateway.get("/limited").answer().await.expect(200);
    let first = gateway.post("/keyed").key("k").answer().await.expect(200);

    let (reloading, rounds) = (Cell::new(true), Cell::new(0));
    let load = async || {
        while reloading.get() {
            let order = json!({"items": [], "total": 0});
            gateway.post("/checked").json(&order).answer().await.expect(200);
            gateway.get("/limited").answer().await.expect(429);
            gateway.post("/keyed").key("k").answer().await.expect_replay_of(&first);
            rounds.set(rounds.get() + 1);
        }
    };
    let reloads = async {
        let mut resident = Vec::new();
        for turn in 1..=200 {
            let (status, in_force) = if turn % 3 == 2 { (422, turn - 1) } else { (200, turn) };
            gateway.write_config(&config(turn));
            gateway.api_post("/reload", json!({})).await.expect(status);
            assert_eq!(mark(&gateway).await, in_force);
            resident.push(gateway.resident());
        }
        reloading.set(false);
        resident
    };
    let (resident, _) = tokio::join!(reloads, join_all((0..4).map(|_| load())));
    assert!(rounds.get() >= 100, "only {} rounds of load", rounds.get());
    assert!(resident[199] < resident[WARM_UP] + MOST_GROWTH, "{resident:?}");
}
