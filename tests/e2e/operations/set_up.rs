//! The commands that get a new user going, and the warning that saves them from a bad deployment.

use std::fs;
use std::process::Command;

use ordergate_tests::{Setup, Store, on_both_stores, run};

use crate::order_rules::shop::{Shop, TIMER};

on_both_stores!(kubernetes_gets_a_warning_only_with_the_embedded_store);

#[tokio::test]
async fn init_writes_a_config_that_passes_check_and_never_overwrites_one() {
    let setup = Setup::new("");
    fs::remove_file(setup.config_path()).unwrap();
    setup.cli(&["init"]).await.ok();
    setup.cli(&["check"]).await.ok();

    setup.write("mine.toml", "# mine");
    let refused = setup.cli(&["init", "-c", "mine.toml"]).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("mine.toml"), "{refused:?}");
    assert_eq!(fs::read_to_string(setup.folder().join("mine.toml")).unwrap(), "# mine");
}

#[tokio::test]
async fn schema_describes_the_settings() {
    let schema = Setup::new("").cli(&["schema"]).await.ok().json();
    assert!(schema["$schema"].is_string());
    assert_eq!(schema["additionalProperties"], false);
    for table in ["server", "store", "upstreams", "machines", "jobs", "routes"] {
        assert!(schema["properties"][table].is_object(), "{table}");
    }
    assert!(schema["$defs"]["Route"]["properties"]["respond_async"]["description"].is_string());
}

#[tokio::test]
async fn explain_shows_the_route_that_a_request_takes_and_its_stages() {
    let shop = Shop::open();
    let servlet = r#"
        routes.refund = { path = "/a.do", upstream = "shop", when."{param.action}" = "refund" }
        routes.fallback = { path = "/{*rest}", upstream = "shop" }
    "#;
    let setup = Setup::new(&shop.config(&[TIMER, servlet]));
    let explained = setup.cli(&["explain", "POST", "//orders;jsessionid=1"]).await.ok().stdout;
    let order = ["create", "users", "idempotency", "shop", "cancel-unpaid"];
    assert!(order.iter().all(|word| explained.contains(word)), "{explained}");

    for (form, route) in [("action=refund", "refund"), ("action=list", "fallback")] {
        let explained = setup.cli(&["explain", "POST", "/a.do", "-d", form]).await.ok().stdout;
        assert!(explained.lines().next().unwrap().contains(route), "{explained}");
    }
    assert_eq!(shop.count(), 0);
    assert!(!setup.folder().join("ordergate-data").exists());
}

#[tokio::test]
async fn completions_name_the_commands() {
    let setup = Setup::new("");
    for shell in ["bash", "zsh", "fish"] {
        let script = setup.cli(&["completions", shell]).await.ok().stdout;
        assert!(script.contains("entities") && script.contains("resolve"), "{shell}");
        setup.write(shell, script);
    }
    run(Command::new("bash").arg("-n").arg(setup.folder().join("bash"))).await.ok();
}

#[tokio::test]
async fn version_is_the_packages() {
    let printed = Setup::new("").cli(&["--version"]).await.ok().stdout;
    assert_eq!(printed.trim(), concat!("ordergate ", env!("CARGO_PKG_VERSION")));
}

async fn kubernetes_gets_a_warning_only_with_the_embedded_store(store: &Store) {
    let setup = store.setup(&Shop::open().config(&[]));
    let gateway = setup.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").start().await;
    let log = gateway.stop().await.stderr;
    let warned = log.lines().any(|line| line.contains("Kubernetes") && line.contains("WARN"));
    assert_eq!(warned, store.redis().is_none(), "{log}");
}
