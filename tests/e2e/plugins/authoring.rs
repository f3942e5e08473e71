//! An author's tools: the page "Write a plugin", `plugin run`, and a plugin in Python.

use std::process::Command;

use ordergate_tests::{Backend, Port, Setup, binary, plugin, root, target};
use serde_json::json;

use super::{assert_mentions, logged, route, send, shop, table};

#[test]
fn the_page_write_a_plugin_ends_with_a_refusal() {
    let (gateway, backend) = (Port::reserve(), Port::reserve());
    let page = std::fs::read_to_string(root().join("docs/write-a-plugin.md")).unwrap();
    let page = page.replace("127.0.0.1:8080", &gateway.address().to_string());
    let page = page.replace("127.0.0.1:3000", &backend.address().to_string());
    let blocks = |language: &str| -> String {
        let fenced = page.split("```").skip(1).step_by(2);
        fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
    };
    // The empty folder is inside a workspace that knows nothing of the new crate.
    let workspace = tempfile::tempdir().unwrap();
    std::fs::write(workspace.path().join("Cargo.toml"), "[workspace]").unwrap();
    let folder = workspace.path().join("empty");
    std::fs::create_dir(&folder).unwrap();

    let path =
        format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("trap 'kill $! || true' EXIT\n{}", blocks("sh"))]);
    shell.current_dir(&folder).env("PATH", path).env("ORDERGATE_SRC", root());
    // Dependencies are built once for all runs; the plugin still lands where the page says.
    shell.env_remove("CARGO_TARGET_DIR").env("CARGO_BUILD_BUILD_DIR", target().join("tutorial"));
    let printed = finish(&mut shell);

    assert_mentions(&printed, &["test result: ok. 1 passed"]);
    let promised = blocks("text");
    assert_mentions(
        &printed,
        &promised.lines().flat_map(|line| line.split("...")).collect::<Vec<_>>(),
    );
    let source = std::fs::read_to_string(folder.join("max-qty/src/lib.rs")).unwrap();
    assert_mentions(source, &[&blocks("rust")]);
}

#[tokio::test]
async fn plugin_run_prints_the_verdict_changes_logs_time_and_memory() {
    let (setup, probe) = (Setup::new(""), plugin("probe"));
    let run = async |args: &[&str]| setup.cli(&[&["plugin", "run", &probe], args].concat()).await;

    let steps = r#"[{"log": "hello"}, {"add": ["n", 2, null]}, {"set_query": "page=1"}]"#;
    let allowed = run(&["-d", steps]).await.ok().stdout;
    assert_mentions(
        allowed,
        &["verdict: allow", "page=1", "hello", "[null,2,null]", "time: ", "memory: "],
    );

    let config = r#"{"steps": ["describe", {"deny": [403, "closed"]}]}"#;
    let request =
        ["/a?b=1", "-X", "PUT", "-H", "X-Note: gift", "--caller", "ada", "--config", config];
    let denied = run(&request).await.ok().stdout;
    assert_mentions(denied, &["verdict: deny 403 closed", "PUT", "b=1", "gift", "ada"]);

    let failed = run(&["-d", r#"[{"panic": "out of luck"}]"#]).await;
    assert_eq!(failed.code, Some(1));
    assert_mentions(failed.stdout + &failed.stderr, &["out of luck", "probe::explode"]);
}

#[tokio::test]
async fn a_plugin_in_python_keeps_the_same_contract() {
    let wasm = finish(&mut Command::new(root().join("sdk/python/build")));
    let backend = Backend::orders();
    let config = |blocked: &str| {
        let settings = format!("config.{blocked} = ['AQ']");
        shop(&backend)
            + &table("python", wasm.trim(), &settings)
            + &route("orders", &["python"], "")
    };
    let setup = Setup::new(&config("blocked"));
    // This compiles the interpreter into the cache, which can take longer than a start may.
    finish(&mut setup.command(&["check"]));
    let gateway = setup.start().await;

    let refused = send(&gateway, "orders", json!({ "country": "aq" })).await;
    let line =
        logged(&gateway, "plugin log", &refused.expect_problem(422, "country-blocked")).await;
    assert_eq!(line["text"], "refused an order for AQ");
    send(&gateway, "orders", json!([])).await.expect_problem(400, "bad-request");
    send(&gateway, "orders", json!({ "country": "NO" })).await.expect(201);
    assert_eq!((backend.count(), backend.last().header("x-country")), (1, Some("NO")));

    gateway.write_config(&config("blokced"));
    assert_mentions(gateway.hang_up().await, &["reload refused", "unknown setting `blokced`"]);
}

/// The output of a command that must succeed, and that may build for minutes.
fn finish(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}\n{stderr}");
    stdout.into_owned()
}
