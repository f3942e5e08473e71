//! Loading filters: their settings, their languages, and the commands that take them.

use ordergate_tests::{Backend, RequestExt, Setup, plugin};
use serde_json::json;

use super::{config, scripted, start, told};
use crate::plugins::{assert_mentions, logged, route, shop, table};

const ANY_ROUTE: &str = "[tokens.t]\n[routes.t]\npath = '/'\nissue_token = 't'";

async fn refusal(setup: Setup) -> String {
    let output = setup.cli(&["check"]).await;
    assert_eq!(output.code, Some(1), "{}", output.stdout);
    output.stderr
}

#[tokio::test]
async fn a_config_may_be_a_string_or_a_table() {
    let steps = r#"["vm", "property plugin_name", "property plugin_root_id", "tell"]"#;
    for (settings, vm) in [
        (format!("config = '{{\"headers\": {steps}}}'\nvm_config = ' a b '"), " a b "),
        (format!("config = {{ headers = {steps} }}\nvm_config = {{ a = 1 }}"), r#"{"a":1}"#),
    ] {
        let (gateway, backend) = start(&format!("{settings}\nroot_id = 'main'"), "").await;
        gateway.get("/f").answer().await.expect(201);
        assert_eq!(told(&backend), json!([vm, "f", "main"]));
    }
}

#[tokio::test]
async fn check_refuses_what_a_filter_rejects_and_makes_none_of_its_calls() {
    let backend = Backend::orders();
    let with = |settings| Setup::new(&config(&backend, settings, ""));
    assert_mentions(
        refusal(with("config = 'nonsense'")).await,
        &["rejected its `config`", "that is no script"],
    );
    assert_mentions(
        refusal(with("config = { configure = ['oops'] }")).await,
        &["failed at its start", "oops"],
    );
    assert_mentions(refusal(with("config = 7")).await, &["a table, or a string"]);
    assert_mentions(refusal(with("storage = true")).await, &["`storage`"]);
    let calling = with("upstreams = ['shop']\nconfig = { configure = ['call shop /hello'] }");
    calling.cli(&["check"]).await.ok();
    assert_eq!(backend.count(), 0);
    let _gateway = calling.start().await;
    assert_eq!(backend.wait_for(1).await[0].path, "/hello");
}

#[tokio::test]
async fn a_filter_s_settings_are_refused_for_a_native_plugin() {
    for settings in ["config = 'text'", "root_id = 'a'", "vm_config = 'a'", "buffer = false"] {
        let setup = Setup::new(&(table("p", &plugin("probe"), settings) + ANY_ROUTE));
        assert_mentions(refusal(setup).await, &["Proxy-Wasm filter"]);
    }
}

/// The test filter, with a name changed to another of the same length.
fn altered(from: &str, to: &str) -> Vec<u8> {
    let mut bytes = std::fs::read(plugin("filter")).unwrap();
    let at = bytes.windows(from.len()).position(|it| it == from.as_bytes()).unwrap();
    bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
    bytes
}

#[tokio::test]
async fn another_abi_or_an_unknown_import_is_named() {
    for (from, to, why) in
        [("version_0_2_1", "version_0_1_0", "0.1.0"), ("proxy_log", "proxy_lag", "proxy_lag")]
    {
        let setup =
            Setup::new(&(table("f", "f.wasm", "") + ANY_ROUTE)).file("f.wasm", altered(from, to));
        assert_mentions(refusal(setup).await, &[why, "Proxy-Wasm ABI"]);
    }
}

#[tokio::test]
async fn a_go_filter_runs_with_no_files_and_no_environment() {
    let backend = Backend::orders();
    let config =
        shop(&backend) + &table("go", &plugin("go_filter"), "") + &route("go", &["go"], "");
    let setup = Setup::new(&config);
    // This fills the cache: a debug build may compile Go's runtime for longer than a start may take.
    let checked = setup.command(&["check"]).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    let gateway = setup.start().await;
    let failed = gateway.get("/go?panic").answer().await.expect_problem(503, "plugin-failed");
    assert_mentions(&logged(&gateway, "plugin log", &failed).await["text"], &["panic: as asked"]);
    for _ in 0..3 {
        let answer = gateway.get("/go?a").answer().await.expect(201);
        assert_eq!(backend.last().header("x-go"), Some("/go?a file:false environment:0 random:8"));
        assert_eq!(logged(&gateway, "plugin log", &answer).await["text"], "seen /go?a");
    }
}

#[tokio::test]
async fn a_reload_lets_a_request_finish_on_its_instance_and_keeps_shared_data() {
    let (gateway, backend) = start("", "").await;
    let gate = backend.hold();
    let script = json!({"headers": ["swap key kept"], "response headers": ["tell"]});
    let held = tokio::spawn(scripted(gateway.get("/f"), script).answer());
    gate.wait_for(1).await;
    gateway.reload(&config(&backend, "config = { headers = ['shared key', 'tell'] }", "")).await;
    gate.open();
    assert_eq!(held.await.unwrap().header("x-notes"), Some(r#"["Ok(())"]"#));
    gateway.get("/f").answer().await.expect(201);
    assert_eq!(told(&backend), json!(["kept"]));
}

#[tokio::test]
async fn plugin_run_and_test_take_a_filter() {
    let setup = Setup::new(&config(&Backend::orders(), "config = { body = ['reply 422'] }", ""));
    let script = r#"{"headers": ["vm", "say", "set :path /b?c"], "body": ["append !"]}"#;
    let arguments =
        ["plugin", "run", &plugin("filter"), "-d", "hi", "--config", script, "--vm-config", "v"];
    let output = setup.cli(&arguments).await.ok().stdout;
    assert_mentions(
        output,
        &["verdict: allow", "set body hi!", "set path /b", "set query c", r#"log: ["v"]"#],
    );
    setup.write("ordergate.test.toml", SCENARIO);
    setup.cli(&["test"]).await.ok();
}

const SCENARIO: &str = r#"
[scenarios.refused]
steps = [
  { send = "POST /f", json = {}, expect = { status = 422 } },
  { received = "POST /f", count = 0 },
]
"#;
