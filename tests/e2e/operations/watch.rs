//! Reloading by watching the config, its plugins and its certificates.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use ordergate_tests::{Authority, Gateway, RequestExt, Setup, eventually, plugin, until};

use super::reload::{mark, marked};
use crate::order_rules::shop::Shop;

async fn in_force(gateway: &Gateway, wanted: usize) {
    eventually("the new config", async || (mark(gateway).await == wanted).then_some(())).await;
}

#[tokio::test]
async fn a_broken_edit_is_refused_and_its_repair_is_loaded() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[&marked(1)])).await;
    gateway.write_config("[routes");
    gateway.wait_for_log("reload refused").await;
    assert_eq!(mark(&gateway).await, 1);
    gateway.write_config(&shop.config(&[&marked(2)]));
    in_force(&gateway, 2).await;
}

#[tokio::test]
async fn a_symlink_through_dot_dot_data_is_followed_each_time_it_is_repointed() {
    let shop = Shop::open();
    let publish = |setup: &Setup, mark: usize| {
        let config = setup.complete(&shop.config(&[&marked(mark)]));
        setup.write(&format!("..{mark}/ordergate.toml"), config);
        symlink(format!("..{mark}"), setup.folder().join("..next")).unwrap();
        fs::rename(setup.folder().join("..next"), setup.folder().join("..data")).unwrap();
    };
    let setup = Setup::new("");
    publish(&setup, 1);
    fs::remove_file(setup.config_path()).unwrap();
    symlink("..data/ordergate.toml", setup.config_path()).unwrap();
    let gateway = setup.start().await;
    for mark in [2, 3] {
        publish(&gateway, mark);
        fs::remove_dir_all(gateway.folder().join(format!("..{}", mark - 1))).unwrap();
        in_force(&gateway, mark).await;
    }
}

#[tokio::test]
async fn a_file_that_is_emptied_half_written_and_finished_causes_no_404() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[&marked(1)])).await;
    // The half is a sound config that lacks the route under traffic.
    let half = gateway.complete(&shop.config(&[]));
    let rest = marked(2).parse::<toml::Table>().unwrap().to_string();
    let writing = Cell::new(true);
    let write = async {
        for text in ["", &half, &format!("{half}\n{rest}")] {
            gateway.write("ordergate.toml", text);
            // Longer than the gateway's polls are apart, and shorter than a change must hold still.
            tokio::time::sleep(Duration::from_millis(350)).await;
        }
        in_force(&gateway, 2).await;
        writing.set(false);
    };
    let traffic = async {
        while writing.get() {
            mark(&gateway).await;
        }
    };
    tokio::join!(write, traffic);
    until("the reload's log line", || !gateway.reloads().is_empty()).await;
    assert_eq!(gateway.reloads().len(), 1, "{:?}", gateway.reloads());
}

#[tokio::test]
async fn a_replaced_plugin_is_loaded() {
    let shop = Shop::open();
    let checked = r#"
        plugins.rule.path = "rule.wasm"
        routes.checked = { path = "/checked", upstream = "shop", plugins = ["rule"] }
    "#;
    let wasm = |name| fs::read(plugin(name)).unwrap();
    let setup = Setup::new(&shop.config(&[checked])).file("rule.wasm", wasm("order_total"));
    let gateway = setup.start().await;
    // To one plugin this is a malformed order, and to the other an empty list of steps.
    let empty_list = || gateway.post("/checked").json_body("[]").answer();
    empty_list().await.expect(400);

    gateway.write("rule.wasm", wasm("probe"));
    let line = gateway.wait_for_log("reloaded").await;
    assert!(line["changes"].to_string().contains("rule"), "{line}");
    empty_list().await.expect(200);
}

#[tokio::test]
async fn a_renewed_certificate_is_served() {
    let shop = Shop::open();
    let tls =
        r#"tls = { listen = "127.0.0.1:0", certificates = [{ cert = "c.pem", key = "k.pem" }] }"#;
    let install = |setup: &Setup| {
        let authority = Authority::generate();
        let identity = authority.issue(&["127.0.0.1"]);
        setup.write("c.pem", identity.cert);
        setup.write("k.pem", identity.key);
        authority.client().build().unwrap()
    };
    let setup = Setup::new(&shop.config(&[tls, &marked(1)]));
    let trusts_old = install(&setup);
    let gateway = setup.start().await;
    let url = format!("https://{}/mark", gateway.listener("https"));
    trusts_old.get(&url).answer().await.expect(200);

    let trusts_new = install(&gateway);
    let renewed = async || trusts_new.get(&url).try_answer().await.ok();
    eventually("the new certificate", renewed).await.expect(200);
}
