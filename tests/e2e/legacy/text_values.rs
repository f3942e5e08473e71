//! `vars`, the tests of conditions beyond equality, and bare JSON.

use std::time::{Duration, SystemTime};

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Setup, Store, on_both_stores};
use serde_json::json;

use super::{heard, mirror};
use crate::main_path::{orders, route};
use crate::order_rules::shop::{listed, resolve, text};

on_both_stores!(vars_take_values_from_a_page_and_outlast_a_restart, a_job_waits_for_retry_after);

async fn vars_take_values_from_a_page_and_outlast_a_restart(store: &Store) {
    let backend = mirror();
    let rules = r#"
        vars.ref = { from = "{query.note}", matches = 'R\d+' }
        vars.digits = { from = "{var.ref}", matches = '\d+' }
        vars.no = { from = "{response.text}", matches = 'order <b>(\d+)|number (\d+)' }
        when = { "{var.ref}" = { not = "" } }
        idempotency = { key = "{var.ref}", fingerprint = "{var.digits}" }
        success = { "{var.no}" = { not = "" } }
        entity = { machine = "order", id = "{var.no}", action = "create" }
        jobs = ["timer"]
        [machines.order.actions]
        create = { to = "unpaid" }
        [jobs.timer]
        upstream = "shop"
        path = "/timer/{var.no}/{var.digits}"
    "#;
    let mut gateway = store.gateway(&orders(&backend, rules)).await;
    let page = "<p>Your order <b>1042</b> is on its way.";
    let first = gateway.post("/orders?note=see+R7").body(page).answer().await.expect(200);
    heard(&backend, "/timer/1042/7").await;
    assert_eq!(gateway.api_get("/entities/order/1042").await["state"], "unpaid");
    gateway.post("/orders?note=R7+again").answer().await.expect_replay_of(&first);
    gateway.post("/orders?note=none").answer().await.expect(404);

    gateway.post("/orders?note=R8").header("x-status", "502").answer().await.expect(502);
    gateway.restart().await;
    let unclear = listed(&gateway, "/requests?state=unclear", 1).await;
    let found = json!({"response": {"status": 200, "body": "number 1043"}});
    resolve(&gateway, &format!("/requests/{}", text(&unclear[0]["id"])), found).await;
    heard(&backend, "/timer/1043/8").await;
}

#[tokio::test]
async fn conditions_contain_match_equal_and_negate() {
    let cases = [
        ("{ contains = 'ea' }", "green tea", "milk"),
        ("{ matches = '^(?i)a\\d+$' }", "A12", "A12x"),
        ("{ equals = 'to:{query.b}' }", "to:ann", "to:bob"),
        ("{ not = ['x', { prefix = 'y' }] }", "z", "yes"),
        ("{ not = { not = 19.0 } }", "19", "20"),
    ];
    let name = |index: usize| format!("r{index}");
    let routes = cases.iter().enumerate().map(|(index, (test, ..))| {
        route(&name(index), &format!("when = {{ '{{json.a}}' = {test} }}"))
    });
    let backend = Backend::orders();
    let gateway = Gateway::start(&orders(&backend, &routes.collect::<String>())).await;
    for (index, (test, yes, no)) in cases.into_iter().enumerate() {
        let send = || gateway.post(&format!("/{}?b=ann", name(index)));
        assert_eq!(send().json(&json!({"a": yes})).answer().await.status, 201, "{test}");
        assert_eq!(send().json(&json!({"a": no})).answer().await.status, 404, "{test}");
        assert_eq!(send().body("no JSON").answer().await.status, 400, "{test}");
    }
}

#[tokio::test]
async fn a_bare_string_or_number_is_a_value() {
    let backend = mirror();
    let rules = "jobs = ['t']\n[jobs.t]\nupstream = 'shop'\npath = '/timer/{response.json}'";
    let gateway = Gateway::start(&orders(&backend, rules)).await;
    for (body, path) in [("\"42\"\n", "/timer/42"), ("43", "/timer/43")] {
        gateway.post("/orders").body(body).answer().await.expect(200);
        heard(&backend, path).await;
    }
}

#[tokio::test]
async fn check_sees_through_vars() {
    let job = "jobs = ['t']\n[jobs.t]\nupstream = 'shop'\npath = '/{var.a}'";
    let var = |from: &str, matches: &str| {
        format!("vars.a = {{ from = '{from}', matches = '{matches}' }}\n")
    };
    for (rules, error) in [
        (var("{var.a}", "x"), "made of itself"),
        (var("{query.a}", "(x"), "unclosed group"),
        (var("{query.a}", "(x)\\1"), "backreferences"),
        (var("{cookie.sid}", ".+") + job, "credentials"),
        (var("{response.text}", ".+") + "lock.key = '{var.a}'", "no response by then"),
        ("lock.key = '{xml.s:Envelope}'".into(), "local names"),
    ] {
        let output = Setup::new(&orders(&Backend::orders(), &rules)).cli(&["check"]).await;
        assert!(output.code == Some(1) && output.stderr.contains(error), "{}", output.stderr);
    }
}

async fn a_job_waits_for_retry_after(store: &Store) {
    let backend = Backend::answering(|request| match request.path.as_str() {
        "/orders" => Reply::new(201, ""),
        "/tell/seconds" => Reply::new(429, "").header("retry-after", "600"),
        "/tell/forever" => Reply::new(429, "").header("retry-after", &"9".repeat(30)),
        _ => Reply::new(503, "")
            .header("date", "Sun, 06 Nov 1994 08:49:37 GMT")
            .header("retry-after", "Sun, 06 Nov 1994 09:09:37 GMT"),
    });
    let rules = "jobs = ['t']\n[jobs.t]\nupstream = 'shop'\npath = '/tell/{query.how}'";
    let gateway = store.gateway(&orders(&backend, rules)).await;
    for (how, seconds) in [("seconds", 600), ("date", 1200), ("forever", 3600)] {
        gateway.post(&format!("/orders?how={how}")).answer().await.expect(201);
        let has_failed = async || {
            let jobs = gateway.api_list("/jobs?state=pending").await;
            jobs.into_iter()
                .find(|job| job["path"] == format!("/tell/{how}") && job["attempts"] == 1)
        };
        let job = ordergate_tests::eventually("the first attempt", has_failed).await;
        let time =
            |name: &str| -> SystemTime { humantime::parse_rfc3339(text(&job[name])).unwrap() };
        assert_eq!(time("due").duration_since(time("time")).unwrap(), Duration::from_secs(seconds));
    }
}
