//! A faulty plugin fails its own requests, and no others.

use ordergate_tests::{Backend, Gateway, RequestExt, plugin};
use serde_json::{Value, json};

use super::{assert_mentions, logged, probes, results, route, send, shop, table};

/// The failure's log line. Nothing is forwarded, and the next request is served.
async fn failure(settings: &str, steps: Value) -> Value {
    let backend = Backend::orders();
    let gateway = Gateway::start(&probes(&backend, &[("faulty", settings)])).await;
    let answer = send(&gateway, "faulty", steps).await.expect_problem(503, "plugin-failed");
    assert_eq!(backend.count(), 0);
    send(&gateway, "faulty", json!([])).await.expect(201);

    let line = logged(&gateway, "plugin failed", &answer).await;
    assert_eq!(line["plugin"], "faulty");
    assert_eq!(gateway.log().events("plugin failed").len(), 1);
    assert_eq!(
        gateway.metric("ordergate_plugin_failures_total", &[("plugin", "faulty")]).await,
        1.
    );
    line
}

#[tokio::test]
async fn an_endless_loop_is_stopped_at_its_cpu_limit() {
    assert_mentions(&failure("cpu = '50ms'", json!(["spin"])).await["error"], &["`cpu`"]);
}

#[tokio::test]
async fn a_panic_logs_one_line_with_its_message_place_and_demangled_frames() {
    let line = failure("", json!([{ "panic": "the price list is empty" }])).await;
    assert_mentions(&line["error"], &["the price list is empty", "probe/src/lib.rs:"]);
    assert_mentions(&line["frames"], &["probe::explode"]);
}

#[tokio::test]
async fn a_trap_fails_only_its_request() {
    assert_mentions(&failure("", json!(["trap"])).await["error"], &["unreachable"]);
}

#[tokio::test]
async fn endless_recursion_fails_only_its_request() {
    assert_mentions(&failure("", json!(["recurse"])).await["frames"], &["probe::recurse"]);
}

#[tokio::test]
async fn an_error_fails_only_its_request() {
    assert_eq!(failure("", json!([{ "fail": "no rates today" }])).await["error"], "no rates today");
}

#[tokio::test]
async fn memory_that_grows_without_end_is_stopped_at_the_cap() {
    let line = failure("memory = '8MiB'", json!([{ "repeat": [9, { "leak": 1 }] }])).await;
    assert_mentions(&line["error"], &["`memory`"]);
}

#[tokio::test]
async fn too_many_random_bytes_fail_the_plugin() {
    assert_mentions(&failure("", json!([{ "random": 65_537 }])).await["error"], &["random"]);
}

#[tokio::test]
async fn a_call_that_hangs_ends_at_the_plugins_timeout() {
    let backend = Backend::orders();
    let _gate = backend.hold();
    let config = probes(&backend, &[("slow", "upstreams = ['shop']\ntimeout = '500ms'")]);
    let gateway = Gateway::start(&config).await;
    let answer =
        send(&gateway, "slow", json!([{ "call": ["shop", "GET", "/rates", "", ""] }])).await;

    let line =
        logged(&gateway, "plugin failed", &answer.expect_problem(503, "plugin-failed")).await;
    assert_mentions(&line["error"], &["`timeout`"]);
    assert!(backend.requests_to("/slow").is_empty());
}

#[tokio::test]
async fn other_routes_answer_while_one_routes_plugin_loops_under_load() {
    const LOOPS: usize = 16;
    let backend = Backend::orders();
    let tables = probes(&backend, &[("looping", "upstreams = ['shop']"), ("sound", "")]);
    let gateway = Gateway::start(&(tables + &route("plain", &[], ""))).await;
    let steps = json!([{ "call": ["shop", "GET", "/begun", "", ""] }, "spin"]);
    let start = |_| tokio::spawn(gateway.post("/looping").json(&steps).try_answer());
    let loops: Vec<_> = (0..LOOPS).map(start).collect();
    backend.wait_for(LOOPS).await;

    for name in ["plain", "sound"].repeat(20) {
        send(&gateway, name, json!([])).await.expect(201);
    }
    assert!(loops.iter().all(|request| !request.is_finished()));
}

#[tokio::test]
async fn requests_over_max_instances_wait_for_a_place() {
    let backend = Backend::orders();
    let gate = backend.hold_when(|request| request.path == "/rates");
    let config =
        probes(&backend, &[("narrow", "upstreams = ['shop']\nmax_instances = 2"), ("wide", "")]);
    let gateway = Gateway::start(&config).await;
    let steps = json!([{ "call": ["shop", "GET", "/rates", "", ""] }]);
    let start = |_| tokio::spawn(gateway.post("/narrow").json(&steps).answer());
    let requests: Vec<_> = (0..6).map(start).collect();
    gate.wait_for(2).await;

    send(&gateway, "wide", json!([])).await.expect(201);
    assert_eq!(gate.arrived(), 2);
    gate.open();
    for request in requests {
        request.await.unwrap().expect(201);
    }
}

#[tokio::test]
async fn on_error_allow_goes_on_without_the_plugins_changes() {
    let backend = Backend::orders();
    let config = shop(&backend)
        + &table("lenient", &plugin("probe"), "on_error = 'allow'")
        + &route("orders", &["lenient"], "");
    let gateway = Gateway::start(&config).await;
    let answer = send(&gateway, "orders", json!([{ "set_header": ["X-Note", "1"] }, "trap"])).await;

    logged(&gateway, "plugin failed", &answer.expect(201)).await;
    assert_eq!(backend.last().header("x-note"), None);
    send(&gateway, "orders", json!([{ "deny": [403, "no"] }])).await.expect_problem(403, "no");
}

#[tokio::test]
async fn a_reused_instance_keeps_its_memory_until_it_traps() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&probes(&backend, &[("reused", "instance = 'reused'")])).await;
    let remember =
        async |text| results(&gateway, &backend, "reused", json!([{ "remember": text }])).await;
    remember("a").await;
    assert_eq!(remember("b").await, json!(["ab"]));

    send(&gateway, "reused", json!(["trap"])).await.expect_problem(503, "plugin-failed");
    assert_eq!(remember("c").await, json!(["c"]));
}

#[tokio::test]
async fn a_reused_instance_that_leaks_is_replaced_before_it_fails() {
    let backend = Backend::orders();
    let config = probes(&backend, &[("leaky", "instance = 'reused'\nmemory = '16MiB'")]);
    let gateway = Gateway::start(&config).await;
    let mut oldest = 0;
    for _ in 0..40 {
        let seen =
            results(&gateway, &backend, "leaky", json!([{ "remember": "x" }, { "leak": 1 }])).await;
        oldest = oldest.max(seen[0].as_str().unwrap().len());
    }
    assert!((2..16).contains(&oldest), "an instance served {oldest} requests");
}
