//! An author's tools: the page "Write a plugin", `plugin run`, and projects in each language.

use std::path::Path;
use std::process::Command;

use ordergate_tests::{Backend, Port, RequestExt, Setup, binary, plugin, root, target};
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
    shell.current_dir(&folder).env("PATH", path).env("CARGO", root().join("scripts/wasm-cargo"));
    // Dependencies are built once for all runs; the plugin still lands where the page says.
    shell.env_remove("CARGO_TARGET_DIR").env("CARGO_BUILD_BUILD_DIR", target().join("tutorial"));
    let printed = finish(&mut shell);

    assert_mentions(
        &printed,
        &["test result: ok. 1 passed", "ok      an-order-above-the-limit-is-refused"],
    );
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
async fn a_ready_made_plugin_builds_as_a_project_of_its_own() {
    let setup = Setup::new("");
    let unknown = setup.cli(&["plugin", "new", "mine", "--from", "total"]).await;
    assert_mentions(unknown.stderr, &["order-total, page-cap"]);
    for entry in std::fs::read_dir(root().join("plugins")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        setup.cli(&["plugin", "new", &name, "--from", &name]).await.ok();
    }
    let mut build = setup.command(&["plugin", "build", "order-total"]);
    build.env("CARGO", root().join("scripts/wasm-cargo")).env_remove("CARGO_TARGET_DIR");
    finish(build.env("CARGO_BUILD_BUILD_DIR", target().join("tutorial")));
    let order = r#"{"items": [{"qty": "3", "price": 19.99}], "total": 59.97}"#;
    let run = setup.cli(&["plugin", "run", "order-total/order-total.wasm", "-d", order]).await;
    assert_mentions(run.ok().stdout, &["verdict: allow"]);
}

#[tokio::test]
async fn a_plugin_in_python_keeps_the_same_contract() {
    let project = Setup::new("");
    project.cli(&["plugin", "new", "qty", "--lang", "python"]).await.ok();
    let folder = project.folder().join("qty");
    ordergate(&folder, &["plugin", "build"]);
    // This compiles the interpreter into the cache, which can take longer than a start may.
    assert_mentions(ordergate(&folder, &["test"]), &["1 passed"]);

    let (backend, wasm) = (Backend::orders(), folder.join("qty.wasm"));
    let config = |setting: &str| {
        let cache = format!("server.plugin_cache = {:?}\n", folder.join("ordergate"));
        let plugin = table("python", wasm.to_str().unwrap(), &format!("config.{setting} = 3"));
        cache + &shop(&backend) + &plugin + &route("orders", &["python"], "")
    };
    let gateway = Setup::new(&config("max_qty")).start().await;
    let refused = send(&gateway, "orders", json!({ "qty": 4 })).await;
    let line = logged(&gateway, "plugin log", &refused.expect_problem(422, "too-many")).await;
    assert_eq!(line["text"], "refused an order for 4");
    send(&gateway, "orders", json!({ "qty": 3 })).await.expect(201);
    assert_eq!((backend.count(), backend.last().header("x-qty")), (1, Some("3")));

    gateway.write_config(&config("max_qyt"));
    assert_mentions(gateway.hang_up().await, &["reload refused", "unknown setting `max_qyt`"]);
}

#[tokio::test]
async fn a_plugin_in_javascript_or_typescript_has_all_of_the_gateway() {
    let project = Setup::new("");
    project.cli(&["plugin", "new", "qty", "--lang", "js"]).await.ok();
    let folder = project.folder().join("qty");
    let npm_test = || finish(Command::new("npm").arg("test").current_dir(&folder));
    ordergate(&folder, &["plugin", "build"]);
    assert_mentions(npm_test(), &["pass 1"]);
    assert_mentions(ordergate(&folder, &["test"]), &["1 passed"]);

    for old in ["src/plugin.js", "test/plugin.test.js", "build/plugin.test.js"] {
        std::fs::remove_file(folder.join(old)).unwrap();
    }
    std::fs::copy(root().join("tests/js/tour.ts"), folder.join("src/plugin.ts")).unwrap();
    std::fs::copy(root().join("tests/js/tour.test.ts"), folder.join("test/tour.test.ts")).unwrap();
    assert_mentions(npm_test(), &["pass 6"]);
    ordergate(&folder, &["plugin", "build"]);
    let (backend, wasm) = (Backend::orders(), folder.join("qty.wasm"));
    // Its imports are the interpreter's, so they are no reason for a warning.
    let ungranted = shop(&backend) + &table("tour", wasm.to_str().unwrap(), "");
    let ungranted = Setup::new(&(ungranted + &route("orders", &["tour"], "")));
    let checked = ungranted.command(&["check"]).output().unwrap();
    assert_eq!((checked.status.code(), &*String::from_utf8_lossy(&checked.stderr)), (Some(0), ""));
    let plugin = table("tour", wasm.to_str().unwrap(), "storage = true\nupstreams = ['shop']");
    let setup = Setup::new(&(shop(&backend) + &plugin + &route("orders", &["tour"], "")));
    finish(&mut setup.command(&["check"]));
    let gateway = setup.start().await;

    let order = |body| gateway.post("/orders?sku=a+b").json(&body).answer();
    let seated = order(json!({ "seats": 2, "note": "né 🎫" })).await.expect(202);
    assert_eq!((&*seated.text(), seated.header("x-seats")), ("POST /orders 201", Some("2")));
    let seen = json!({
        "note": "né 🎫", "gone": true, "visits": 1, "stock": 201, "denied": "not-granted",
        "year": true, "random": 4,
    });
    assert_eq!(backend.last().json(), seen);
    assert_eq!(backend.requests_to("/stock")[0].json(), json!({ "sku": "a b" }));
    assert_eq!(order(json!({ "seats": 2 })).await.expect(409).text(), "<p>Épuisé");
    gateway.post("/orders").body("{").answer().await.expect_problem(400, "bad-request");
    let failed = order(json!({ "explode": true })).await.expect_problem(503, "plugin-failed");
    let line = logged(&gateway, "plugin failed", &failed).await;
    assert_mentions(
        &line["error"],
        &["TypeError", "explode (src/plugin.ts:8)", "check (src/plugin.ts:21)"],
    );
}

/// Runs a command in a project, whose folder is its cache too.
fn ordergate(folder: &Path, args: &[&str]) -> String {
    let mut command = Command::new(binary());
    command
        .args(args)
        .current_dir(folder)
        .envs((args == ["test"]).then_some(("XDG_CACHE_HOME", folder)));
    finish(&mut command)
}

/// The output of a command that must succeed, and that may build for minutes.
pub(crate) fn finish(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}\n{stderr}");
    stdout.into_owned()
}
