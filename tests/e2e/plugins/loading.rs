//! Loading plugins: bad files and configs, the cache, reloads, and files compiled long ago.

use std::fs::{File, FileTimes};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use ordergate_tests::{Backend, Setup, Signal, plugin, root};
use serde_json::json;

use super::{assert_mentions, route, send, shop, table};

fn config(backend: &Backend, settings: &str) -> String {
    shop(backend) + &table("rule", "rule.wasm", settings) + &route("orders", &["rule"], "")
}

fn first_release() -> Vec<u8> {
    std::fs::read(root().join("tests/fixtures/order_total-1.0.wasm")).unwrap()
}

/// What `check` says of a plugin that must not load.
async fn refusal(file: impl AsRef<[u8]>, settings: &str) -> String {
    let setup = Setup::new(&config(&Backend::orders(), settings)).file("rule.wasm", file);
    let output = setup.cli(&["check"]).await;
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    assert_mentions(&output.stderr, &["ordergate.toml:"]);
    output.stderr
}

#[tokio::test]
async fn a_plugin_compiled_for_the_first_contract_still_loads_and_judges() {
    let backend = Backend::orders();
    let setup = Setup::new(&config(&backend, "")).file("rule.wasm", first_release());
    let gateway = setup.start().await;
    let order = |total: u32| json!({ "items": [{ "qty": 2, "price": 5 }], "total": total });
    send(&gateway, "orders", order(10)).await.expect(201);
    send(&gateway, "orders", order(9)).await.expect_problem(422, "total-mismatch");
}

#[tokio::test]
async fn a_file_that_is_not_wasm_is_named() {
    for text in ["", "fn main() {}"] {
        assert_mentions(refusal(text, "").await, &["rule.wasm", "not a WebAssembly file"]);
    }
    assert_mentions(refusal(&first_release()[..5000], "").await, &["rule.wasm", "damaged"]);
}

#[tokio::test]
async fn wasm_that_is_no_plugin_says_so() {
    for text in ["(module)", "(component)"] {
        let wasm = wat::parse_str(text).unwrap();
        assert_mentions(refusal(wasm, "").await, &["not an ordergate plugin"]);
    }
}

#[tokio::test]
async fn another_contract_version_says_so() {
    let text = r#"(component (instance $i) (export "ordergate:plugin/guest@2.0.0" (instance $i)))"#;
    let message = refusal(wat::parse_str(text).unwrap(), "").await;
    assert_mentions(message, &["version 2.0.0", "serves 1.0.0"]);
}

#[tokio::test]
async fn an_import_that_is_not_served_is_named() {
    let component = r#"(component
        (import "acme:shop/ledger@1.0.0" (instance (export "post" (func))))
        (instance $i) (export "ordergate:plugin/guest@1.0.0" (instance $i)))"#;
    for text in [component, r#"(module (import "ledger" "post" (func)))"#] {
        let message = refusal(wat::parse_str(text).unwrap(), "").await;
        assert_mentions(message, &["doesn't serve", "ledger"]);
    }
}

#[tokio::test]
async fn the_plugin_checks_its_config_at_load() {
    let file = std::fs::read(plugin("order_total")).unwrap();
    assert_mentions(refusal(&file, "config.max_totl = 5").await, &["unknown setting `max_totl`"]);
    assert_mentions(refusal(&file, "config.max_total = -5").await, &["max_total: invalid value"]);
}

#[tokio::test]
async fn a_reload_to_a_broken_file_leaves_the_old_plugin_judging() {
    let backend = Backend::orders();
    let setup = Setup::new(&config(&backend, "")).file("rule.wasm", first_release());
    let gateway = setup.start().await;
    gateway.write("rule.wasm", "not Wasm");
    let line = gateway.hang_up().await;
    assert_mentions(line, &["reload refused", "not a WebAssembly file"]);

    let answer = send(&gateway, "orders", json!({ "items": [], "total": 1 })).await;
    answer.expect_problem(422, "total-mismatch");
}

#[tokio::test]
async fn a_plugin_is_compiled_once_for_each_content() {
    let config = config(&Backend::orders(), "") + "[server]\nplugin_cache = 'cache'";
    let setup = Setup::new(&config).file("rule.wasm", allow_all(1));
    let compiled = async || {
        setup.cli(&["check"]).await.ok();
        let entries = files(&setup.folder().join("cache")).into_iter();
        let modules =
            entries.filter(|path| !path.file_name().unwrap().to_str().unwrap().contains('.'));
        modules.map(|path| path.metadata().unwrap().modified().unwrap()).collect::<Vec<_>>()
    };
    let first = compiled().await;
    assert_eq!(first.len(), 1);

    setup.write("renamed.wasm", allow_all(1));
    setup.write_config(&config.replace("rule.wasm", "renamed.wasm"));
    assert_eq!(compiled().await, first);
    setup.write("renamed.wasm", allow_all(2));
    assert_eq!(compiled().await.len(), 2);
}

#[tokio::test]
async fn the_cache_removes_only_its_own_disused_files() {
    let config = config(&Backend::orders(), "") + "[server]\nplugin_cache = 'cache'";
    let theirs = ["cache/notes.txt", "cache/sub/ledger.csv", "cache/ordergate-backup"];
    let setup = theirs.iter().fold(Setup::new(&config), |setup, name| setup.file(name, "mine"));
    let in_cache = || files(&setup.folder().join("cache"));
    for edition in 1..=3 {
        let long_ago = FileTimes::new().set_accessed(UNIX_EPOCH).set_modified(UNIX_EPOCH);
        in_cache().iter().for_each(|path| File::open(path).unwrap().set_times(long_ago).unwrap());
        setup.write("rule.wasm", allow_all(edition));
        setup.cli(&["check"]).await.ok();
        for name in theirs {
            assert_eq!(std::fs::read(setup.folder().join(name)).unwrap(), b"mine", "{name}");
        }
        assert_eq!(in_cache().len(), theirs.len() + 1);
    }
}

#[tokio::test]
async fn a_damaged_entry_in_the_cache_is_compiled_again() {
    let config = config(&Backend::orders(), "") + "[server]\nplugin_cache = 'cache'";
    let setup = Setup::new(&config).file("rule.wasm", allow_all(1));
    setup.cli(&["check"]).await.ok();
    let entry = files(&setup.folder().join("cache")).remove(0);
    let whole = std::fs::read(&entry).unwrap();
    let mut damaged = whole.clone();
    damaged[whole.len() / 2] ^= 1;
    std::fs::write(&entry, damaged).unwrap();
    setup.cli(&["check"]).await.ok();
    assert!(std::fs::read(&entry).unwrap() == whole);
}

#[tokio::test]
async fn requests_are_served_while_a_plugin_compiles() {
    let backend = Backend::orders();
    let config = config(&backend, "") + "[server]\nworkers = 1\nplugin_cache = 'cache'";
    let gateway = Setup::new(&config).file("rule.wasm", allow_all(1)).start().await;
    gateway.write("rule.wasm", first_release());
    gateway.signal(Signal::HUP);

    // The new plugin is the first to refuse this body.
    while send(&gateway, "orders", json!({})).await.status == 201 {
        assert!(backend.count() < 100_000, "the new plugin never loaded");
    }
    assert_eq!(gateway.wait_for_log("reloaded").await["message"], "reloaded");
    assert!(backend.count() >= 5, "only {} requests were served meanwhile", backend.count());
}

#[tokio::test]
async fn memory_stays_flat_over_200_reloads_of_a_changing_plugin() {
    let backend = Backend::orders();
    let config = config(&backend, "") + "[server]\nplugin_cache = 'cache'";
    let gateway = Setup::new(&config).file("rule.wasm", allow_all(0)).start().await;
    let mut sizes = Vec::new();
    for edition in 1..=200 {
        gateway.write("rule.wasm", allow_all(edition));
        assert_eq!(gateway.hang_up().await["message"], "reloaded");
        send(&gateway, "orders", json!({})).await.expect(201);
        sizes.push(gateway.resident());
    }
    // Keeping the editions between these two stretches would take three times as much.
    let (early, late) = (sizes[40..60].iter().max().unwrap(), sizes[180..].iter().min().unwrap());
    assert!(late.saturating_sub(*early) < 40 * BALLAST as u64, "from {early} to {late} bytes");
}

const BALLAST: usize = 256 << 10;

/// A plugin that is quick to compile, with `BALLAST` bytes of data that differ by edition.
fn allow_all(edition: u32) -> Vec<u8> {
    // Both exports point to zeroed memory, which reads as `ok` and as `ok(allow([]))`.
    let module = format!(
        r#"(module (memory (export "memory") 8) (data (i32.const 65536) "{edition}{ballast}")
        (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
        (func (export "{GUEST}#configure") (param i32 i32) (result i32) i32.const 0)
        (func (export "{GUEST}#check") (param i32) (result i32) i32.const 0))"#,
        GUEST = "ordergate:plugin/guest@1.0.0",
        ballast = "x".repeat(BALLAST),
    );
    [wat::parse_str(module).unwrap(), contract_sections(&first_release())].concat()
}

/// The custom sections in which wit-bindgen describes the contract.
fn contract_sections(wasm: &[u8]) -> Vec<u8> {
    let after_number = |bytes: &[u8]| bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    let (mut rest, mut found) = (&wasm[8..], Vec::new());
    while !rest.is_empty() {
        let head = 1 + after_number(&rest[1..]);
        let size = rest[1..head].iter().rfold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
        let (section, content) = (&rest[..head + size], &rest[head..]);
        if section[0] == 0 && content[after_number(content)..].starts_with(b"component-type") {
            found.extend(section);
        }
        rest = &rest[head + size..];
    }
    found
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn check_warns_of_a_grant_that_the_code_uses_and_the_table_lacks() {
    let limit = "config = { limit = 3, window = '1h' }";
    for (name, settings, advice) in [
        ("purchase-limit", limit, Some("`storage = true`")),
        ("purchase-limit", &format!("{limit}\nstorage = true"), None),
        ("stock-check", "", Some("`upstreams`")),
        ("stock-check", "config.upstream = 'shop'\nupstreams = ['shop']", None),
        ("order-total", "", None),
    ] {
        let file = std::fs::read(plugin(name)).unwrap();
        let setup = Setup::new(&config(&Backend::orders(), settings)).file("rule.wasm", file);
        let said = setup.cli(&["check"]).await.ok().stderr;
        match advice {
            Some(advice) => assert_mentions(&said, &["plugins.rule", advice, "(a warning)"]),
            None => assert_eq!(said, "", "{name}"),
        }
    }
}
