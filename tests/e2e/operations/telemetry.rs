//! Metrics, alert rules, traces and the access log.

use std::collections::BTreeSet;
use std::process::Command;

use ordergate_tests::{
    Backend, Gateway, Reply, RequestExt, Setup, Store, eventually, on_both_stores, plugin, root,
    run,
};
use serde_json::{Value, json};

use super::incidents::{DOOMED_JOB, keyed, lose, lose_and_wait};
use crate::order_rules::shop::{SHORT_LEASES, Shop, TIMER, act, listed, place, text};

on_both_stores!(
    the_oldest_unknown_request_has_an_age_until_it_is_resolved,
    the_oldest_due_job_has_an_age_until_it_is_delivered,
);

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

async fn gauge_becomes(gateway: &Gateway, name: &str, wanted: impl Fn(f64) -> bool) {
    eventually(name, async || wanted(gateway.metric(name, &[]).await).then_some(())).await;
}

#[tokio::test]
async fn promtool_accepts_the_metrics_and_the_alert_rules_that_use_them() {
    let shop = Shop::open();
    let shadowed = format!(
        r#"
        routes.create.plugins = ["total"]
        plugins.total = {{ path = "{}", mode = "shadow" }}
        "#,
        plugin("order_total")
    );
    let login = format!(
        "upstreams.staff = {{ servers = '{}', login.steps = [{{ path = '/' }}] }}",
        shop.url()
    );
    let gateway =
        Gateway::start(&shop.config(&[&shadowed, &login, DOOMED_JOB, SHORT_LEASES])).await;
    for _ in 0..2 {
        keyed(&gateway, "alice", "k").answer().await.expect(201);
    }
    lose(&gateway, "alice", "lost").await;
    listed(&gateway, "/jobs?state=dead", 1).await;
    let mut metrics = gateway.metrics().await;
    // The dead job is then an orphan.
    gateway.write_config(&shop.config(&[&shadowed, &login, SHORT_LEASES]));
    gateway.api_post("/reload?force=true", json!({})).await.expect(200);
    gateway.write("metrics.txt", &metrics);
    metrics += &gateway.metrics().await;

    let mut lint = Command::new("sh");
    lint.args(["-c", "promtool check metrics < metrics.txt"]).current_dir(gateway.folder());
    run(&mut lint).await.ok();
    let alerts = root().join("docs/alerts.yml");
    run(Command::new("promtool").args(["check", "rules"]).arg(&alerts)).await.ok();
    let rules = std::fs::read_to_string(alerts).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("ordergate_")) {
        assert!(metrics.contains(&format!("\n{name}")), "no series {name} in\n{metrics}");
    }
}

#[tokio::test]
async fn requests_are_counted_by_route_and_clients_cannot_add_series() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[])).await;
    let mut series = Vec::new();
    for n in 0..20 {
        for _ in 0..2 {
            keyed(&gateway, &format!("caller-{n}"), &n.to_string()).answer().await.expect(201);
        }
        gateway.post(&format!("/orders/{n}/pay")).answer().await.expect(401);
        let method = format!("VERB{n}").parse().unwrap();
        gateway.request(method, &format!("/nowhere/{n}")).answer().await.expect(404);
        series.push(gateway.metrics().await.lines().count());
    }
    assert_eq!(series[0], series[19]);

    let counts: [(&str, &[_], f64); 4] = [
        ("requests_total", &[("route", "create"), ("status", "2xx")], 40.0),
        ("replays_total", &[("route", "create")], 20.0),
        ("refusals_total", &[("route", "pay"), ("code", "unauthenticated")], 20.0),
        ("request_duration_seconds_count", &[("route", "pay")], 20.0),
    ];
    for (name, labels, count) in counts {
        assert_eq!(gateway.metric(&format!("ordergate_{name}"), labels).await, count, "{name}");
    }
}

async fn the_oldest_unknown_request_has_an_age_until_it_is_resolved(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES])).await;
    let id = lose_and_wait(&gateway, "alice", "k").await;
    gauge_becomes(&gateway, "ordergate_oldest_unknown_seconds", |age| age > 0.0).await;
    gateway.api_post(&format!("/requests/{id}/resolve"), json!({"free": true})).await.expect(200);
    gauge_becomes(&gateway, "ordergate_oldest_unknown_seconds", |age| age == 0.0).await;
}

async fn the_oldest_due_job_has_an_age_until_it_is_delivered(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[TIMER, "jobs.cancel-unpaid.concurrency = 1"])).await;
    let gate = shop.hold_when(|request| request.path.ends_with("/cancel"));
    tokio::join!(place(&gateway), place(&gateway));
    gauge_becomes(&gateway, "ordergate_oldest_due_job_seconds", |age| age > 0.5).await;
    gate.open();
    gauge_becomes(&gateway, "ordergate_oldest_due_job_seconds", |age| age == 0.0).await;
}

#[tokio::test]
async fn without_an_exporter_trace_headers_reach_the_backend_as_they_came() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[])).await;
    let traceparent = format!("00-{TRACE}-{PARENT}-01");
    let request = keyed(&gateway, "alice", "k").header("traceparent", &traceparent);
    request.header("tracestate", "shop=1").answer().await.expect(201);
    assert_eq!(shop.last().header("traceparent"), Some(&*traceparent));
    assert_eq!(shop.last().header("tracestate"), Some("shop=1"));
}

#[tokio::test]
async fn a_sampled_trace_is_exported_with_a_span_for_each_stage() {
    let (shop, collector) = (Shop::open(), Backend::answering(|_| Reply::json(200, json!({}))));
    let telemetry = format!(
        r#"telemetry = {{ otlp_url = "{}/v1/traces", sample = 0.0, headers.X-Tenant = "shop" }}"#,
        collector.url()
    );
    let gateway = Gateway::start(&shop.config(&[&telemetry])).await;
    let id = place(&gateway).await;
    let pay = act(&gateway, &id, "pay").header("traceparent", format!("00-{TRACE}-{PARENT}-01"));
    pay.key("k").answer().await.expect(200);

    let export = collector.wait_for(1).await.remove(0);
    assert_eq!((&*export.path, export.header("x-tenant")), ("/v1/traces", Some("shop")));
    let body = export.json();
    let spans = body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
    assert!(spans.iter().all(|span| span["traceId"] == TRACE), "{body}");
    let whole = spans.iter().find(|span| span["parentSpanId"] == PARENT).unwrap();
    let stages: Vec<&Value> =
        spans.iter().filter(|s| s["parentSpanId"] == whole["spanId"]).collect();
    let names: BTreeSet<_> = stages.iter().map(|span| text(&span["name"])).collect();
    assert!(names.is_superset(&["route", "idempotency", "forward", "settle"].into()), "{names:?}");

    let forward = stages.iter().find(|span| span["name"] == "forward").unwrap();
    let expected = format!("00-{TRACE}-{}-01", text(&forward["spanId"]));
    assert_eq!(shop.last().header("traceparent"), Some(&*expected));
}

#[tokio::test]
async fn a_batch_of_traces_is_sent_again_only_after_what_otlp_calls_retryable() {
    let collector = Backend::answering(|request| match request.number {
        1 => Reply::new(429, "").header("retry-after", "2"),
        2 => Reply::hang_up(),
        _ => Reply::new(500, ""),
    });
    let telemetry = format!(r#"telemetry.otlp_url = "{}/v1/traces""#, collector.url());
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[&telemetry])).await;
    place(&gateway).await;
    gateway.wait_for_log("takes no traces").await;
    let tries = collector.requests();
    assert!(tries.len() == 3 && tries.iter().all(|it| it.body == tries[0].body));
    assert!((tries[1].time - tries[0].time).as_secs() >= 2);
}

#[tokio::test]
async fn a_collector_that_never_answers_stalls_no_request() {
    let (shop, collector) = (Shop::open(), Backend::orders());
    let gate = collector.hold();
    let telemetry = format!(r#"telemetry.otlp_url = "{}/v1/traces""#, collector.url());
    let gateway = Gateway::start(&shop.config(&[&telemetry])).await;
    place(&gateway).await;
    gate.wait_for(1).await;
    for _ in 0..50 {
        gateway.get("/orders/1").answer().await.expect(200);
    }
}

#[tokio::test]
async fn a_blocked_stdout_loses_lines_and_stalls_neither_requests_nor_the_exit() {
    let shop = Shop::open();
    let gateway = Setup::new(&shop.config(&[])).stall_stdout().start().await;
    // Together these lines are several times what the pipe and the gateway's buffer hold.
    let path = format!("/{}", "x".repeat(24_000));
    for _ in 0..500 {
        gateway.get(&path).answer().await.expect(404);
    }
    assert!(gateway.metric("ordergate_log_lines_dropped_total", &[]).await > 0.0);
    place(&gateway).await;
    gateway.stop().await.ok();
}

#[tokio::test]
async fn a_caller_from_a_session_field_of_any_kind_is_logged_only_as_a_digest() {
    let backend = ordergate_tests::Backend::orders();
    for caller in [
        "caller = '{json.auth.sessionId}'",
        "caller = '{var.id}'\nvars.id = { from = '{json.auth.sessionId}', matches = '.+' }",
    ] {
        let gateway = Gateway::start(&crate::main_path::orders(&backend, caller)).await;
        let order = gateway.post("/orders").json_body(r#"{"auth":{"sessionId":"s3cret"}}"#);
        order.answer().await.expect(201);
        let line =
            gateway.access_log().wait_for("its line", |line| line["path"] == "/orders").await;
        assert!(line["caller"].as_str().unwrap().starts_with('#'), "{line}");
    }
}
