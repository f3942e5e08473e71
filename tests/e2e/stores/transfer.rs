//! `ordergate store export` and `import`, and the records of earlier versions.

use std::path::{Path, PathBuf};

use ordergate_tests::{
    Backend, Gateway, Received, Reply, RequestExt, Setup, Store, on_both_stores, root, until,
};
use reqwest::RequestBuilder;
use serde_json::json;

on_both_stores!(an_export_of_the_embedded_store_moves_to, the_records_of_format_1_still_work_on);

async fn an_export_of_the_embedded_store_moves_to(store: &Store) {
    let folder = tempfile::tempdir().unwrap();
    let export = folder.path().join("backup");
    fill_and_export(&Store::Embedded, &export).await;
    import_and_use(store, &export).await;
}

#[tokio::test]
async fn an_export_of_redis_moves_to_the_embedded_store() {
    let folder = tempfile::tempdir().unwrap();
    let export = folder.path().join("backup");
    fill_and_export(&Store::Redis(ordergate_tests::Redis::start().await), &export).await;
    import_and_use(&Store::Embedded, &export).await;
}

async fn the_records_of_format_1_still_work_on(store: &Store) {
    import_and_use(store, &fixture()).await;
}

#[tokio::test]
#[ignore = "writes the fixture, which must stay as it is: a new format gets a new file"]
async fn write_the_fixture() {
    assert!(!fixture().exists(), "the fixture exists already");
    std::fs::create_dir_all(fixture().parent().unwrap()).unwrap();
    fill_and_export(&Store::Embedded, &fixture()).await;
}

#[tokio::test]
async fn a_cut_export_is_refused() {
    let whole = std::fs::read(fixture()).unwrap();
    let setup = Setup::new(&config(&shop())).file("cut", &whole[..whole.len() - 10]);
    assert_eq!(setup.cli(&["store", "import", "cut"]).await.code, Some(1));
}

#[tokio::test]
async fn an_export_with_one_digit_changed_is_refused_and_one_with_crlf_is_not() {
    let setup = Setup::new(&config(&shop()));
    fill_and_export(&Store::Embedded, &setup.folder().join("whole")).await;
    let whole = std::fs::read_to_string(setup.folder().join("whole")).unwrap();
    let mut changed = whole.clone().into_bytes();
    let digit = &mut changed[whole.find('\n').unwrap() + 30];
    *digit = if *digit == b'0' { b'1' } else { b'0' };
    let setup = setup.file("changed", changed).file("crlf", whole.replace('\n', "\r\n"));
    let refusal = setup.cli(&["store", "import", "changed"]).await;
    assert!(refusal.code == Some(1) && refusal.stderr.contains("checksum"), "{refusal:?}");
    let import = setup.cli(&["store", "import", "crlf"]).await.ok();
    assert!(import.stdout.contains("; 0 were in the store already"), "{import:?}");
}

#[tokio::test]
async fn a_folder_with_no_store_gives_no_export() {
    let setup = Setup::new(&config(&shop()));
    let refusal = setup.cli(&["store", "export", "backup"]).await;
    assert!(refusal.code == Some(1) && refusal.stderr.contains("holds no store"), "{refusal:?}");
    assert!(!setup.folder().join("backup").exists());
}

fn fixture() -> PathBuf {
    root().join("tests/fixtures/store-1.export")
}

fn shop() -> Backend {
    let answer =
        |_: &Received| Reply::json(201, json!({"id": "A7"})).header("location", "/orders/A7");
    Backend::answering(answer)
}

/// Nothing in it expires, so that the fixture lasts.
fn config(backend: &Backend) -> String {
    let upstream = format!("upstreams.shop.servers = [{:?}]", backend.url());
    upstream
        + r#"
        [machines.order.actions]
        create = { to = "unpaid" }
        pay = { from = ["unpaid"], to = "paid" }

        [jobs.confirm]
        upstream = "shop"
        path = "/orders/{response.json.id}/confirm"
        json = { sku = "{json.sku}" }

        [jobs.archive]
        after = "90years"
        upstream = "shop"
        path = "/orders/{response.json.id}/archive"

        [routes.create]
        path = "/orders"
        upstream = "shop"
        caller = "{header.x-customer}"
        idempotency = { ttl = "forever" }
        entity = { machine = "order", id = "{response.json.id}", action = "create" }
        jobs = ["confirm", "archive"]

        [routes.pay]
        path = "/orders/{id}/pay"
        upstream = "shop"
        entity = { machine = "order", id = "{path.id}", action = "pay" }
        "#
}

fn create(gateway: &Gateway, sku: &str) -> RequestBuilder {
    gateway.post("/orders").key("first").header("x-customer", "ada").json(&json!({"sku": sku}))
}

/// Exports a key, a paid order, a job that is due but paused, and a job that is far from due.
async fn fill_and_export(store: &Store, export: &Path) {
    let backend = shop();
    let gateway = store.gateway(&config(&backend)).await;
    gateway.admin_cli(&["jobs", "pause", "confirm"]).await.ok();
    create(&gateway, "tea").answer().await.expect(201);
    gateway.post("/orders/A7/pay").answer().await.expect(201);
    gateway.stop().await.ok();
    assert_eq!(backend.count(), 2);
    gateway.cli(&["store", "export", export.to_str().unwrap()]).await.ok();
}

async fn import_and_use(store: &Store, export: &Path) {
    let backend = shop();
    let setup = store.setup(&config(&backend));
    setup.cli(&["store", "import", export.to_str().unwrap()]).await.ok();
    let gateway = setup.start().await;

    let replay = create(&gateway, "tea").answer().await.expect(201);
    assert!(replay.replayed());
    assert_eq!(
        (replay.json(), replay.header("location")),
        (json!({"id": "A7"}), Some("/orders/A7"))
    );
    create(&gateway, "coffee").answer().await.expect_problem(422, "idempotency-key-reused");

    gateway.post("/orders/A7/pay").answer().await.expect_problem(409, "wrong-state");
    assert_eq!(gateway.api_get("/entities/order/A7").await["state"], "paid");

    assert_eq!(gateway.api_list("/jobs?state=pending").await.len(), 2);
    assert_eq!(backend.count(), 0);
    gateway.admin_cli(&["jobs", "resume", "confirm"]).await.ok();
    until("the imported job", || backend.count() > 0).await;
    let job = backend.last();
    assert_eq!((&*job.path, job.json()), ("/orders/A7/confirm", json!({"sku": "tea"})));
    assert_eq!(gateway.api_list("/jobs?name=archive&state=pending").await.len(), 1);
}
