//! A restart makes the same test as a reload: would the new config forget what is stored?

use ordergate_tests::{Backend, Gateway, Process, Store, eventually, on_both_stores, plugin};

use super::{config, order};
use crate::order_rules::shop::{listed, merge, text};

on_both_stores!(
    a_renamed_route_stops_a_strict_start_until_its_keys_are_kept_or_given_up,
    a_dropped_job_is_warned_of_and_shows_in_a_metric,
);

const STRICT: &str = "server = { strict_start = true, watch = false }";

fn renamed(config: &str, change: &str) -> String {
    merge(&[&config.replace("order = {", "buy = {"), STRICT, change])
}

async fn a_renamed_route_stops_a_strict_start_until_its_keys_are_kept_or_given_up(store: &Store) {
    let backend = Backend::orders();
    let first_config = config(&backend, "", "0s");
    let mut gateway = store.gateway(&merge(&[&first_config, STRICT])).await;
    let first = order(&gateway, "a").await;
    gateway.restart().await;
    gateway.stop().await;

    gateway.write_config(&renamed(&first_config, ""));
    let refusal = gateway.cli(&["run"]).await;
    assert!(
        refusal.code == Some(1) && refusal.stderr.contains(r#"scope = "order""#),
        "{refusal:?}"
    );
    gateway.write_config(&renamed(&first_config, "routes.buy.idempotency.scope = 'order'"));
    gateway.restart().await;
    order(&gateway, "a").await.expect_replay_of(&first);
    gateway.stop().await;

    gateway.write_config(&renamed(&first_config, ""));
    let forced = Process::spawn(&mut gateway.command(&["run", "--force"]));
    forced.stderr.wait_for("the start", |line| line["message"] == "ready").await;
    forced.kill().await;
    gateway.restart().await;
    assert!(!gateway.log().text().contains("cut off"));
}

async fn a_dropped_job_is_warned_of_and_shows_in_a_metric(store: &Store) {
    let backend = Backend::orders();
    let mut gateway =
        store.gateway(&merge(&[&config(&backend, "", "2s"), "server.watch = false"])).await;
    order(&gateway, "a").await;
    gateway.kill().await;
    gateway.write_config(&config(&backend, "", "2s").replace("confirm", "thank"));
    gateway.restart().await;
    assert!(gateway.wait_for_log("cut off").await["loss"].to_string().contains("jobs.confirm"));
    for _ in ["as it started", "and once a reload has accepted it"] {
        let name = "ordergate_oldest_orphaned_job_seconds";
        let is_late =
            async || (gateway.metric(name, &[("name", "confirm")]).await > 0.0).then_some(());
        eventually("the metric", is_late).await;
        gateway.hang_up().await;
    }
    let job = format!("/jobs/{}", text(&listed(&gateway, "/jobs?state=pending", 1).await[0]["id"]));
    gateway.api_post(&format!("{job}/retry"), ().into()).await.expect(409);
    gateway.api_post(&format!("{job}/cancel"), ().into()).await.expect(200);
    assert_eq!(gateway.api_get(&job).await["state"], "cancelled");
}

#[tokio::test]
async fn an_imported_store_knows_the_config_that_its_keys_are_from() {
    let backend = Backend::orders();
    let first_config = config(&backend, "", "0s");
    let old = Gateway::start(&first_config).await;
    order(&old, "a").await.expect(201);
    let export = old.folder().join("export");
    old.cli(&["store", "export", export.to_str().unwrap()]).await.ok();
    let new = Store::Embedded.setup(&renamed(&first_config, ""));
    new.cli(&["store", "import", export.to_str().unwrap()]).await.ok();
    let refusal = new.cli(&["run"]).await;
    assert!(refusal.stderr.contains(r#"scope = "order""#), "{refusal:?}");
}

#[tokio::test]
async fn a_dry_run_tells_beforehand_and_an_accepted_reload_lasts_through_a_restart() {
    let backend = Backend::orders();
    let first_config = merge(&[&config(&backend, "", "0s"), STRICT]);
    let mut gateway = Gateway::start(&first_config).await;
    let first = order(&gateway, "a").await;
    let dry_run = async |config: String| {
        gateway.write_config(&config);
        gateway.admin_cli(&["reload", "--dry-run"]).await
    };
    let refusal = dry_run(renamed(&config(&backend, "", "0s"), "")).await;
    assert!(refusal.code == Some(1) && refusal.stderr.contains("would be refused"), "{refusal:?}");
    let compared = merge(&[&first_config, "routes.order.idempotency.fingerprint = '{query.n}'"]);
    assert!(dry_run(compared).await.ok().stdout.contains("another `fingerprint`"));
    order(&gateway, "a").await.expect_replay_of(&first);
    assert!(gateway.reloads().is_empty());

    gateway.write_config(&renamed(&config(&backend, "", "0s"), ""));
    gateway.admin_cli(&["reload", "--force"]).await.ok();
    gateway.restart().await;
}

#[tokio::test]
async fn a_renamed_plugin_with_stored_values_gets_a_warning() {
    let backend = Backend::orders();
    let named = |name: &str| {
        let table = format!("plugins.{name} = {{ path = {:?}, storage = true }}", plugin("probe"));
        let route = format!(
            "routes.{name} = {{ path = '/{name}', upstream = 'shop', plugins = '{name}' }}"
        );
        merge(&[&config(&backend, "", "0s"), STRICT, &table, &route])
    };
    let mut gateway = Gateway::start(&named("a")).await;
    crate::plugins::send(&gateway, "a", serde_json::json!([{ "set": ["k", "v", null] }])).await;
    gateway.write_config(&named("b"));
    gateway.restart().await;
    assert!(gateway.wait_for_log("loads, but").await["warning"].to_string().contains("plugins.a"));
}
