//! The compiled plugins of `plugins/`, in the real gateway. Their crates test the finer points.

use aws_lc_rs::hmac;
use ordergate_tests::{Backend, Gateway, Reply, RequestExt, plugin};
use serde_json::json;

use super::{assert_mentions, route, send, shop, table};

fn config(backend: &Backend, name: &str, settings: &str) -> String {
    shop(backend) + &table(name, &plugin(name), settings) + &route("orders", &[name], "")
}

#[tokio::test]
async fn order_total_forwards_only_an_order_that_adds_up() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&config(&backend, "order-total", "config.max_total = 500")).await;
    let order = |qty: i64, total: i64| {
        send(&gateway, "orders", json!({ "items": [{ "qty": qty, "price": 100 }], "total": total }))
    };
    order(2, 199).await.expect_problem(422, "total-mismatch");
    order(1 << 62, 0).await.expect_problem(422, "total-mismatch");
    order(6, 600).await.expect_problem(422, "total-too-high");
    let negative = order(-1, 0).await.expect_problem(400, "bad-request");
    assert_mentions(&negative.json()["detail"], &["items[0].qty"]);
    let cut_short = gateway.post("/orders").json_body(r#"{"items": [{"#);
    cut_short.answer().await.expect_problem(400, "bad-request");
    assert_eq!(backend.count(), 0);

    order(5, 500).await.expect(201);
}

#[tokio::test]
async fn page_cap_changes_only_the_page_size() {
    let backend = Backend::orders();
    let settings = "config = { param = 'pageSize', max = 100 }";
    let gateway = Gateway::start(&config(&backend, "page-cap", settings)).await;
    for (sent, received) in [
        ("?z=%d6%D0+x&&pageSize=5000&a", "?z=%d6%D0+x&&pageSize=100&a"),
        ("?pageSize=7", "?pageSize=7"),
        ("", "?pageSize=100"),
    ] {
        gateway.get(&format!("/orders{sent}")).answer().await.expect(201);
        assert_eq!(backend.last().target, format!("/orders{received}"));
    }
}

#[tokio::test]
async fn webhook_signature_guards_the_first_delivery_and_its_replays() {
    let backend = Backend::orders();
    let settings = "stage = 'auth'\nconfig = { secret = 'shared', header = 'X-Signature' }";
    let config = config(&backend, "webhook-signature", settings) + "idempotency = {}";
    let gateway = Gateway::start(&config).await;
    // Longer than the memory that an instance starts with.
    let body = "paid ".repeat(20_000);
    let deliver = |secret: &str| {
        let signature =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
        let request = gateway.post("/orders").key("event-1").body(body.clone());
        request.header("X-Signature", hex::encode(signature)).answer()
    };
    deliver("guessed").await.expect_problem(401, "signature-invalid");
    let first = deliver("shared").await.expect(201);
    deliver("guessed").await.expect_problem(401, "signature-invalid");
    deliver("shared").await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}

#[tokio::test]
async fn stock_check_asks_the_inventory_first() {
    let backend = Backend::orders();
    let stock = Backend::answering(|_| Reply::json(200, json!({ "available": 2 })));
    let config = config(&backend, "stock-check", "upstreams = ['stock']")
        + &format!(
            "[upstreams.stock]\nservers = ['{}']\nservice_headers.X-Key = 'ours'",
            stock.url()
        );
    let gateway = Gateway::start(&config).await;
    let order =
        |qty: u32| send(&gateway, "orders", json!({ "items": [{ "sku": "A 1", "qty": qty }] }));
    order(2).await.expect(201);
    order(3).await.expect_problem(422, "out-of-stock");
    let asked = stock.last();
    assert_eq!((&*asked.target, asked.header("x-key")), ("/stock/A%201", Some("ours")));

    stock.stop().await;
    order(1).await.expect_problem(503, "plugin-failed");
    assert_eq!(backend.count(), 1);
}
