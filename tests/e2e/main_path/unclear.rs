//! Answers that don't tell whether the backend acted: they free nothing, and wait to be resolved.

use ordergate_tests::{
    Answer, Backend, Gateway, Reply, RequestExt, Store, eventually, on_both_stores, until,
};
use serde_json::{Value, json};

use super::{order, orders_with};
use crate::order_rules::shop::{listed, resolve, text};

on_both_stores!(
    an_answer_that_cannot_be_judged_is_replayed_and_listed,
    a_supplied_success_starts_the_jobs_and_replaces_the_answer,
    freeing_an_unclear_key_lets_the_retry_through,
    what_waits_outlives_the_key_and_never_touches_its_next_claim,
    with_nothing_waiting_it_is_listed_as_long_as_its_key,
    a_key_that_release_on_freed_owes_nothing,
    a_request_with_no_key_is_listed_and_resolved_too,
    a_resend_that_is_turned_away_stays_unknown,
);

const BY_CODE: &str = r#"
    success = { "{response.json.code}" = "0" }
    idempotency.release_on = "failure"
"#;
const JOB: &str = r#"
    jobs = ["timer"]
    [jobs.timer]
    upstream = "shop"
    path = "/timer/{response.json.id}"
"#;

/// The `X-Then` header of a request chooses its answer.
async fn start(store: &Store, route: &str) -> (Backend, Gateway) {
    let backend = Backend::answering(|request| match request.header("x-then") {
        None => Reply::json(200, json!({"code": 0, "id": request.number})),
        Some("notice") => Reply::new(200, r#"<b>Notice</b>: undefined index{"code":0}"#),
        Some("empty") => Reply::new(200, ""),
        Some("doubled") => Reply::new(200, r#"{"code": 0, "code": 1}"#),
        Some("damaged") => Reply::new(200, &b"{\"code\": \"\xb3\xc9\"}"[..]),
        Some("coded") => Reply::new(200, r#"{"code": 1}"#).header("content-encoding", "rot13"),
        Some("no-code") => Reply::new(200, "{}"),
        Some("hang-up") => Reply::hang_up(),
        Some(status) => Reply::new(status.parse().unwrap(), "<h1>Error</h1>"),
    });
    let short = "timeout = '2s'\nlate_answer = '0s'\nconnect_timeout = '1s'\nmax_fails = 99";
    let gateway = store.gateway(&orders_with(&backend, short, route)).await;
    (backend, gateway)
}

async fn send(gateway: &Gateway, key: &str, then: &str) -> Answer {
    order(gateway, key).header("x-then", then).answer().await
}

async fn only(gateway: &Gateway, state: &str) -> String {
    let items = listed(gateway, &format!("/requests?state={state}"), 1).await;
    format!("/requests/{}", text(&items[0]["id"]))
}

fn found(id: &str) -> Value {
    json!({"response": {"status": 200, "body": json!({"code": 0, "id": id}).to_string()}})
}

async fn an_answer_that_cannot_be_judged_is_replayed_and_listed(store: &Store) {
    let (backend, gateway) = start(store, BY_CODE).await;
    let cases = [
        ("notice", "not JSON"),
        ("empty", "empty"),
        ("doubled", "twice"),
        ("damaged", "not UTF-8"),
        ("coded", "can't be read"),
        ("502", "answered 502"),
    ];
    for (then, reason) in cases {
        let first = send(&gateway, then, then).await;
        order(&gateway, then).answer().await.expect_replay_of(&first);
        let unclear = listed(&gateway, &format!("/requests?state=unclear&key={then}"), 1).await;
        assert!(text(&unclear[0]["reason"]).contains(reason), "{unclear:?}");
    }
    assert_eq!(backend.count(), cases.len());
    for failure in ["no-code", "404"] {
        send(&gateway, failure, failure).await;
        assert!(!order(&gateway, failure).answer().await.expect(200).replayed());
    }
    assert_eq!(gateway.api_list("/requests?state=unclear").await.len(), cases.len());
    assert_eq!(gateway.api_list("/requests?state=done").await.len(), cases.len() + 2);

    let table = gateway.admin_cli(&["requests", "list", "--state", "unclear"]).await.ok().stdout;
    assert!(table.contains("answered 502") && !table.contains("undefined index"), "{table}");
    let route = [("route", "orders")];
    assert_eq!(gateway.metric("ordergate_unclear_answers_total", &route).await, 6.0);
    assert!(gateway.metric("ordergate_oldest_unclear_seconds", &route).await > 0.0);
}

async fn a_supplied_success_starts_the_jobs_and_replaces_the_answer(store: &Store) {
    let (backend, mut gateway) = start(store, &format!("{BY_CODE}{JOB}")).await;
    send(&gateway, "k", "502").await.expect(502);
    gateway.restart().await;
    let request = only(&gateway, "unclear").await;
    gateway.api_post(&format!("{request}/resolve"), found("A7")).await.expect(200);
    gateway.api_post(&format!("{request}/resolve"), found("A8")).await.expect(404);

    let replay = order(&gateway, "k").answer().await.expect(200);
    assert!(replay.replayed() && replay.json()["id"] == "A7");
    assert_eq!(backend.wait_for(2).await[1].path, "/timer/A7");
    assert_eq!(gateway.api_list("/jobs").await.len(), 1);
    assert_eq!(gateway.api_list("/requests?state=unclear").await.len(), 0);
}

async fn freeing_an_unclear_key_lets_the_retry_through(store: &Store) {
    let (_backend, gateway) = start(store, BY_CODE).await;
    send(&gateway, "k", "502").await.expect(502);
    resolve(&gateway, &only(&gateway, "unclear").await, json!({"free": true})).await;
    assert!(!order(&gateway, "k").answer().await.expect(200).replayed());
}

async fn what_waits_outlives_the_key_and_never_touches_its_next_claim(store: &Store) {
    let (backend, gateway) = start(store, &format!("idempotency.ttl = '2s'\n{JOB}")).await;
    send(&gateway, "k", "502").await.expect(502);
    let request = only(&gateway, "unclear").await;
    let short = "timeout = '2s'\nlate_answer = '0s'";
    gateway.reload(&orders_with(&backend, short, &format!("idempotency.ttl = '1h'\n{JOB}"))).await;
    let is_new = async || Some(order(&gateway, "k").answer().await).filter(|a| !a.replayed());
    let later = eventually("the key to expire", is_new).await.expect(200);

    assert_eq!(only(&gateway, "unclear").await, request);
    resolve(&gateway, &request, found("A7")).await;
    until("the first order's job", || !backend.requests_to("/timer/A7").is_empty()).await;
    order(&gateway, "k").answer().await.expect_replay_of(&later);
}

async fn with_nothing_waiting_it_is_listed_as_long_as_its_key(store: &Store) {
    let (_backend, gateway) = start(store, "idempotency.ttl = '5s'").await;
    send(&gateway, "k", "502").await.expect(502);
    only(&gateway, "unclear").await;
    listed(&gateway, "/requests", 0).await;
}

async fn a_key_that_release_on_freed_owes_nothing(store: &Store) {
    let release = r#"idempotency.release_on = { "{response.status}" = "503" }"#;
    let (_backend, gateway) = start(store, &format!("{release}\n{JOB}")).await;
    send(&gateway, "k", "503").await.expect(503);
    assert_eq!(gateway.api_list("/requests").await, Vec::<Value>::new());
    assert!(!order(&gateway, "k").answer().await.expect(200).replayed());
}

async fn a_request_with_no_key_is_listed_and_resolved_too(store: &Store) {
    let (backend, mut gateway) = start(store, JOB).await;
    send(&gateway, "k", "502").await.expect(502);
    resolve(&gateway, &only(&gateway, "unclear").await, found("A7")).await;
    until("the unclear order's job", || !backend.requests_to("/timer/A7").is_empty()).await;

    let gate = backend.hold();
    tokio::spawn(gateway.post("/orders").try_answer());
    gate.wait_for(1).await;
    gateway.restart().await;
    gate.open();
    resolve(&gateway, &only(&gateway, "unknown").await, found("A8")).await;
    until("the lost order's job", || !backend.requests_to("/timer/A8").is_empty()).await;

    gateway.post("/orders").answer().await.expect(200);
    assert_eq!(gateway.api_list("/requests").await, Vec::<Value>::new());
}

async fn a_resend_that_is_turned_away_stays_unknown(store: &Store) {
    let (backend, gateway) = start(store, "idempotency.on_unknown = 'resend'").await;
    for then in ["hang-up", "401", "403", "429"] {
        send(&gateway, "k", then).await.expect_problem(504, "outcome-unknown");
        only(&gateway, "unknown").await;
    }
    assert_eq!(backend.count(), 4);
    order(&gateway, "k").answer().await.expect(200);
    only(&gateway, "done").await;
}

#[tokio::test]
async fn a_resend_that_is_refused_as_a_duplicate_is_unclear() {
    let (_backend, gateway) = start(&Store::Embedded, "idempotency.on_unknown = 'resend'").await;
    send(&gateway, "k", "hang-up").await.expect(504);
    send(&gateway, "k", "409").await.expect(409);
    let record = gateway.api_get(&only(&gateway, "unclear").await).await;
    assert!(text(&record["reason"]).contains("may have taken the first"), "{record}");

    let freeing =
        "idempotency = { on_unknown = 'resend', release_on = { '{response.status}' = 409 } }";
    let (_backend, gateway) = start(&Store::Embedded, freeing).await;
    send(&gateway, "k", "hang-up").await.expect(504);
    send(&gateway, "k", "409").await.expect(409);
    let is_failure = async || {
        let events = gateway.api_get("/find?q=k").await["events"].take();
        events.as_array()?.iter().any(|it| it["facts"]["outcome"] == "failure").then_some(())
    };
    eventually("its failure", is_failure).await;
}

#[tokio::test]
async fn an_error_is_no_success_for_what_it_lacks() {
    let backend = Backend::answering(|request| {
        let (status, body) = request.header("x-then").unwrap_or("200 ").split_once(' ').unwrap();
        Reply::new(status.parse().unwrap(), body.to_owned())
    });
    let success = r#"
        success = [{ "{response.json.error}" = ["", "twice"] }, { "{response.json.code}" = 0 }]
        idempotency = {}
    "#;
    let gateway = Gateway::start(&orders_with(&backend, "max_fails = 99", success)).await;
    for (then, outcome) in [
        ("200 {}", "success"),
        ("404 {}", "failure"),
        (r#"409 {"error":"twice"}"#, "success"),
        ("502 {}", "unclear"),
        (r#"500 {"code":0}"#, "success"),
    ] {
        send(&gateway, &then[..3], then).await;
        let told = async || {
            gateway.api_get(&format!("/find?q={}", &then[..3])).await["events"].get(0).cloned()
        };
        assert_eq!(eventually("its event", told).await["facts"]["outcome"], outcome, "{then}");
    }
}

#[tokio::test]
async fn an_operator_s_slip_frees_no_key() {
    let either = r#"
        success = [
            { "{response.json.code}" = 0 },
            { "{response.json.code}" = 2, "{response.json.id}" = { not = "" } },
            { "{response.json.ok}" = true },
        ]
        idempotency = {}
    "#;
    let (backend, gateway) = start(&Store::Embedded, either).await;
    send(&gateway, "k", "502").await.expect(502);
    let record = only(&gateway, "unclear").await;
    let id = &record["/requests/".len()..];
    eventually("the lease to end", async || gateway.api_get(&record).await["lease_ends"].as_null())
        .await;
    let resolve = async |body| {
        let headers = ["-H", "link: <a>", "-H", "link: <b>"];
        let args = ["requests", "resolve", id, "--status", "200", "--body", body];
        gateway.admin_cli(&[&args[..], &headers].concat()).await
    };

    assert!(resolve(r#"{"id":1}"#).await.stdout.contains("lacks {response.json.code}"));
    assert!(resolve(r#"{"code":2}"#).await.stdout.contains("lacks {response.json.id}"));
    let all = json!({ "ids": [id], "free": true });
    gateway.api_post("/requests/resolve?dry_run=true", all).await.expect(400);
    order(&gateway, "k").answer().await.expect(502);
    assert_eq!(backend.count(), 1);
    assert!(resolve(r#"{"code":1}"#).await.ok().stdout.contains("as a failure"));
    assert_eq!(order(&gateway, "k").answer().await.headers.get_all("link").iter().count(), 2);
}

#[tokio::test]
async fn a_request_with_no_key_is_found_by_its_request_id() {
    let (_backend, gateway) = start(&Store::Embedded, JOB).await;
    let answer = gateway.post("/orders").header("x-then", "502").answer().await.expect(502);
    let found =
        gateway.api_get(&format!("/find?q={}", answer.header("x-request-id").unwrap())).await;
    assert_eq!(found["requests"][0]["state"], "unclear", "{found}");
}
