//! A faulty filter fails its own request, and its instance is replaced.

use ordergate_tests::{Gateway, RequestExt, all_at_once, eventually};
use serde_json::{Value, json};

use super::{scripted, start, told};
use crate::plugins::{assert_mentions, logged};

/// The log's `error`. Nothing is forwarded, and the next request is served.
async fn failure(settings: &str, script: Value) -> String {
    let (gateway, backend) = start(settings, "").await;
    let answer = scripted(gateway.post("/f").body("an order"), script).answer().await;
    let answer = answer.expect_problem(503, "plugin-failed");
    assert_eq!(backend.count(), 0);
    gateway.post("/f").answer().await.expect(201);
    logged(&gateway, "plugin failed", &answer).await["error"].to_string()
}

#[tokio::test]
async fn a_panic_a_loop_or_a_leak_fails_only_its_request() {
    assert_mentions(failure("", json!({"body": ["oops"]})).await, &["no step `oops`", "lib.rs"]);
    assert_mentions(failure("cpu = '50ms'", json!({"headers": ["spin"]})).await, &["`cpu`"]);
    assert_mentions(failure("memory = '8MiB'", json!({"body": ["leak 9"]})).await, &["`memory`"]);
}

#[tokio::test]
async fn a_filter_that_never_resumes_meets_its_timeout() {
    for script in [json!({"headers": ["pause"]}), json!({"body": ["pause"]})] {
        assert_mentions(failure("timeout = '1s'", script).await, &["`timeout`", "has not resumed"]);
    }
}

#[tokio::test]
async fn a_malformed_change_fails_its_request() {
    for (step, why) in [
        ("set Ordergate-Caller root", "the gateway's to set"),
        ("set ordergate_caller root", "the gateway's to set"),
        ("set x-a a\r\nb: c", "control character"),
        ("remove :path", "removed `:path`"),
        ("set :path /a/..;/f", "`:path`"),
        ("set :method CONNECT", "`:method`"),
        ("set :authority a@b", "`:authority`"),
        ("reply 101", "from 200 to 599"),
        ("put ordergate.caller root", "stage"),
    ] {
        assert_mentions(failure("", json!({"headers": [step]})).await, &[why]);
    }
}

#[tokio::test]
async fn a_slow_leak_is_ended_before_it_fails_a_request() {
    let (gateway, backend) = start("memory = '16MiB'\nmax_instances = 1", "").await;
    for _ in 0..40 {
        scripted(gateway.get("/f"), json!({"headers": ["leak 1", "served", "tell"]}))
            .answer()
            .await
            .expect(201);
    }
    assert!(told(&backend)[0].as_str().unwrap().parse::<u32>().unwrap() < 16);
}

#[tokio::test]
async fn an_instance_serves_one_request_at_a_time_and_the_backend_s_time_is_not_its_own() {
    let (gateway, backend) = start("max_instances = 2\ntimeout = '1s'", "").await;
    let script =
        |name: &str| json!({"headers": [format!("note {name}")], "response headers": ["tell"]});
    let gate = backend.hold();
    let held =
        tokio::spawn(all_at_once(["a", "b"].map(|it| scripted(gateway.get("/f"), script(it)))));
    gate.wait_for(2).await;
    // This takes the whole `timeout`, for which the other two wait on the backend.
    let third = gateway.get("/f").answer().await.expect_problem(503, "plugin-failed");
    assert_mentions(
        &logged(&gateway, "plugin failed", &third).await["error"],
        &["`max_instances`"],
    );
    gate.open();
    let notes =
        Vec::from_iter(held.await.unwrap().into_iter().map(|it| it.headers["x-notes"].clone()));
    assert_eq!(notes, [r#"["a"]"#, r#"["b"]"#]);
}

async fn count(gateway: &Gateway, name: &str) -> f64 {
    gateway.metric("ordergate_filter_events_total", &[("name", name)]).await
}

#[tokio::test]
async fn a_filter_that_keeps_failing_is_started_less_often_and_recovers() {
    let (gateway, _backend) =
        start("timeout = '300ms'\nconfig = { configure = ['count starts'] }", "").await;
    let failing = || scripted(gateway.get("/f"), json!({"headers": ["oops"]}));
    for _ in 0..10 {
        failing().answer().await.expect(503);
    }
    let before = count(&gateway, "starts").await;
    assert!(all_at_once((0..60).map(|_| failing())).await.iter().all(|it| it.status == 503));
    assert!(count(&gateway, "starts").await - before < 30.);
    eventually("a success", async || {
        Some(gateway.get("/f").answer().await).filter(|it| it.status == 201)
    })
    .await;
}

#[tokio::test]
async fn an_instance_that_fails_in_a_tick_is_replaced_without_a_request() {
    let (gateway, _backend) =
        start("config = { configure = ['every 5'], tick = ['count ticks', 'oops'] }", "").await;
    eventually("three ticks", async || (count(&gateway, "ticks").await >= 3.).then_some(())).await;
    assert_mentions(&gateway.log().events("plugin failed")[0]["error"], &["oops"]);
}

#[tokio::test]
async fn a_client_that_leaves_a_paused_filter_frees_its_instance() {
    let (gateway, backend) = start("max_instances = 1\nupstreams = ['shop']", "").await;
    let script = json!({"headers": ["call shop /asked", "pause"], "log": ["note left", "say"]});
    let gate = backend.hold();
    let leaving = tokio::spawn(scripted(gateway.get("/f"), script).try_answer());
    gate.wait_for(1).await;
    leaving.abort();
    assert_mentions(&gateway.wait_for_log("plugin log").await["text"], &["left"]);
    gate.open();
    scripted(gateway.get("/f"), json!({"headers": ["served", "tell"]})).answer().await.expect(201);
    assert_eq!(told(&backend), json!(["2"]));
}
