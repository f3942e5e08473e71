//! What the gateway gives a filter: calls, shared data, metrics, ticks, facts and a log.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, all_at_once, eventually, unix_time};
use serde_json::json;

use super::{config, scripted, start, told};
use crate::plugins::{assert_mentions, logged};

#[tokio::test]
async fn a_call_needs_a_grant_and_one_that_fails_has_no_headers() {
    let (gateway, backend) = start("", "").await;
    let answer =
        scripted(gateway.get("/f"), json!({"headers": ["call shop /a", "tell"]})).answer().await;
    assert_eq!(told(&backend), json!(["BadArgument"]));
    assert_mentions(&logged(&gateway, "plugin log", &answer).await["text"], &["add `upstreams"]);

    let backend = Backend::answering(|_| Reply::hang_up());
    let gateway = Gateway::start(&config(&backend, "upstreams = ['shop']", "")).await;
    let script = json!({"headers": ["call shop /a", "pause"], "called": ["reply 503"]});
    let answer = scripted(gateway.get("/f"), script).answer().await;
    assert_eq!(answer.json(), json!(["failed none"]));
    assert_eq!(backend.last().header("x-request-id"), answer.header("x-request-id"));
}

#[tokio::test]
async fn a_call_from_the_log_callback_is_made() {
    let (gateway, backend) = start("upstreams = ['shop']", "").await;
    let script =
        json!({"headers": ["reply 429"], "log": ["number response.code", "call shop /audit"]});
    scripted(gateway.get("/f"), script).answer().await.expect(429);
    assert_eq!(backend.wait_for(1).await[0].json(), json!(["429"]));
}

#[tokio::test]
async fn ticks_and_their_calls_go_on_with_no_request_and_end_with_the_filter() {
    let script = "config = { configure = ['every 20'], tick = ['call shop /poll'], called = ['count replies'] }";
    let (gateway, backend) = start(&format!("upstreams = ['shop']\n{script}"), "").await;
    let count =
        async |name| gateway.metric("ordergate_filter_events_total", &[("name", name)]).await;
    eventually("three replies", async || (count("replies").await >= 3.).then_some(())).await;

    gateway
        .reload(&config(
            &backend,
            "config = { configure = ['every 20'], tick = ['count ticks'] }",
            "",
        ))
        .await;
    eventually("the new filter's ticks", async || (count("ticks").await >= 5.).then_some(())).await;
    let (calls, ticks) = (backend.count(), count("ticks").await);
    eventually("more ticks", async || (count("ticks").await >= ticks + 5.).then_some(())).await;
    assert_eq!(backend.count(), calls);
}

#[tokio::test]
async fn metrics_are_shared_by_instances_and_their_names_stay_text() {
    let (gateway, _backend) = start("", "").await;
    let script = json!({"headers": ["count a\"}\nb", "gauge level 7", "sample size 3"]});
    all_at_once((0..20).map(|_| scripted(gateway.get("/f"), script.clone()))).await;
    let metric =
        async |family, name| gateway.metric(family, &[("plugin", "f"), ("name", name)]).await;
    assert_mentions(
        gateway.metrics().await,
        &[r#"ordergate_filter_events_total{plugin="f",name="a_}_b"} 20"#],
    );
    assert_eq!(metric("ordergate_filter_value", "level").await, 7.);
    assert_eq!(metric("ordergate_filter_samples_sum", "size").await, 60.);
}

#[tokio::test]
async fn shared_data_is_bounded() {
    let (gateway, _backend) = start("max_storage = '1KiB'", "").await;
    let store = |key| {
        scripted(gateway.get("/f"), json!({"headers": [format!("swap {key} {}", "x".repeat(600))]}))
    };
    store("a").answer().await.expect(201);
    store("a").answer().await.expect(201);
    let full = store("b").answer().await.expect(503);
    assert_mentions(&logged(&gateway, "plugin failed", &full).await["error"], &["`max_storage`"]);
}

#[tokio::test]
async fn a_filter_knows_its_request_and_what_is_not_served_gives_an_error() {
    let (gateway, backend) = start("", "caller = '{header.x-user}'").await;
    let steps = [
        "property route_name",
        "property ordergate.caller",
        "number request.size",
        "unserved",
        "property request.id",
        "property source.address",
        "number source.port",
        "now",
        "tell",
    ];
    let request = gateway.post("/f").header("x-user", "ada").body("1234");
    let answer = scripted(request, json!({"headers": steps})).answer().await;
    let notes: Vec<String> = serde_json::from_value(told(&backend)).unwrap();
    assert_eq!(notes[..4], ["f", "ada", "4", "Err(InternalFailure) None Err(NotFound)"]);
    assert_eq!(Some(&*notes[4]), answer.header("x-request-id"));
    assert_eq!(notes[5], format!("127.0.0.1:{}", notes[6]));
    assert!(notes[7].parse::<u64>().unwrap().abs_diff(unix_time()) < 120);
}

#[tokio::test]
async fn log_lines_come_in_the_order_of_their_callbacks() {
    let (gateway, _backend) = start("", "[server]\nworkers = 1").await;
    let say = |word: &str| json!([format!("note {word}"), "say"]);
    let script = json!({"headers": say("a"), "response headers": say("b"), "log": say("c")});
    scripted(gateway.get("/f"), script).answer().await.expect(201);
    let lines = || gateway.log().events("plugin log");
    eventually("three lines", async || (lines().len() == 3).then_some(())).await;
    let texts = Vec::from_iter(lines().into_iter().map(|line| line["text"].clone()));
    assert_eq!(texts, [r#"["a"]"#, r#"["a","b"]"#, r#"["a","b","c"]"#]);
}
