//! Quotas.

use ordergate_tests::{Backend, Gateway, RequestExt, Store, all_at_once, on_both_stores};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::config;
use crate::order_rules::shop::{SHORT_LEASES, Shop, act, listed, order, resolve, text};
use crate::plugins::assert_mentions;

on_both_stores!(a_crowd_gets_exactly_the_limit, it_is_given_back_only_when_nothing_was_bought);

const SALE: &str = r#"
quotas.sale = { each = "{json.items}", key = "{item.sku}", amount = "{item.qty}", limit = 100 }
"#;

fn buying(request: RequestBuilder, items: &[(&str, u32)]) -> RequestBuilder {
    let items: Value = items.iter().map(|(sku, qty)| json!({ "sku": sku, "qty": qty })).collect();
    request.json(&json!({ "items": items }))
}

async fn left(gateway: &Gateway, key: &str) -> Value {
    gateway.api_get(&format!("/quotas/sale?key={key}")).await["left"].clone()
}

async fn a_crowd_gets_exactly_the_limit(store: &Store) {
    let backend = Backend::orders();
    let sale = config(&backend, &[SALE, "routes.order.quotas = ['sale']\nserver.watch = false"]);
    let mut gateways = store.gateways(&sale).await;
    let crowd = gateways.iter().cycle().take(171).map(|it| buying(it.post("/orders"), &[("A", 1)]));
    let answers = all_at_once(crowd).await;
    let refused = answers.iter().filter(|it| (it.status, &*it.code()) == (422, "quota-exceeded"));
    assert_eq!((backend.count(), refused.count()), (100, 71));

    let gateway = &mut gateways[0];
    gateway.restart().await;
    buying(gateway.post("/orders"), &[("B", 1), ("A", 1), ("C", 1)]).answer().await.expect(422);
    assert_eq!(
        [left(gateway, "A").await, left(gateway, "B").await, left(gateway, "C").await],
        [0, 100, 100]
    );
    let set = gateway.admin_cli(&["quotas", "set", "sale", "A", "--left", "150", "--json"]).await;
    assert_eq!(set.ok().json()["left"], 150);
    buying(gateway.post("/orders"), &[("A", 100), ("A", 51)]).answer().await.expect(422);
    buying(gateway.post("/orders"), &[("A", 149)]).answer().await.expect(201);
    assert_mentions(
        gateway.admin_cli(&["quotas", "show", "sale", "A"]).await.ok().stdout,
        &["left:       1"],
    );
    assert_mentions(gateway.admin_cli(&["quotas", "show", "sale"]).await.stderr, &["{item.sku}"]);

    gateway.write_config(&sale.replace("sale", "offer"));
    assert_mentions(gateway.hang_up().await, &["reload refused", "quotas.sale has counts"]);
}

async fn it_is_given_back_only_when_nothing_was_bought(store: &Store) {
    let shop = Shop::open();
    let uses = "routes.create.quotas = ['sale']\nmachines.order.actions.cancel.release = true";
    let gateway = store.gateway(&shop.config(&[SALE, uses, SHORT_LEASES])).await;
    let buy = |key, then| {
        buying(order(&gateway, "ada").key(key).header("x-then", then), &[("A", 10)]).answer()
    };
    let first = buy("a", "").await.expect(201);
    buy("a", "").await.expect_replay_of(&first);
    buy("b", "refuse").await.expect(402);
    buy("c", "hang-up").await.expect(504);
    assert_eq!(left(&gateway, "A").await, 80);

    let unknown = listed(&gateway, "/requests?state=unknown", 1).await;
    resolve(&gateway, &format!("/requests/{}", text(&unknown[0]["id"])), json!({ "free": true }))
        .await;
    act(&gateway, text(&first.json()["id"]), "cancel").answer().await.expect(200);
    assert_eq!(left(&gateway, "A").await, 100);
}

#[tokio::test]
async fn a_request_that_cannot_be_counted_gets_400_and_takes_nothing() {
    let backend = Backend::orders();
    let more =
        "quotas.sale.when = { '{item.gift}' = { not = true } }\nroutes.order.quotas = ['sale']";
    let gateway = Gateway::start(&config(&backend, &[SALE, more])).await;
    let send = |body: String| gateway.post("/orders").json_body(body).answer();
    let after_one = |item: &str| format!(r#"{{"items": [{{"sku": "A", "qty": 1}}, {item}]}}"#);
    let amounts = ["0", "-1", "1.5", r#""1e1""#, r#""x""#, "true", "null", r#"1, "qty": 2"#];
    let bodies = (amounts.iter().map(|qty| after_one(&format!(r#"{{"sku": "A", "qty": {qty}}}"#))))
        .chain(
            [r#"{"qty": 1}"#, r#"{"sku": "A", "qty": 1, "gift": true, "gift": false}"#]
                .map(after_one),
        )
        .chain(["", "{}", r#"{"items": {"0": {"sku": "A", "qty": 1}}}"#].map(String::from))
        .chain([r#"{"items": [], "items": [{"sku": "A", "qty": 1}]}"#.into()]);
    for body in bodies {
        assert_eq!(send(body.clone()).await.status, 400, "{body}");
    }
    send(after_one(r#"{"sku": "A", "qty": 99999999999999999999}"#)).await.expect(422);
    assert_eq!((backend.count(), left(&gateway, "A").await), (0, json!(100)));
    send(after_one(r#"{"sku": "A", "qty": "2"}, {"sku": "A", "qty": 3.0}, {"gift": true}"#))
        .await
        .expect(201);
    assert_eq!(left(&gateway, "A").await, 94);
}

#[tokio::test]
async fn one_xml_element_is_a_list_and_shadow_mode_counts_without_refusing() {
    let backend = Backend::orders();
    let sale = r#"
        quotas.sale = { each = "{xml.order.item}", key = "{item.@sku}", limit = 2, window = "1h", mode = "shadow" }
        routes.order.quotas = ["sale"]
    "#;
    let gateway = Gateway::start(&config(&backend, &[sale])).await;
    for items in ["<item sku='A'/>", "<item sku='B'/><item sku='A'/><item sku='A'/>", "<other/>"] {
        gateway.post("/orders").body(format!("<order>{items}</order>")).answer().await.expect(201);
    }
    assert_eq!([left(&gateway, "A").await, left(&gateway, "B").await], [1, 2]);
    assert!(gateway.api_get("/quotas/sale?key=A").await["until"].is_string());
    assert_eq!(gateway.metric("ordergate_shadow_refusals_total", &[("guard", "sale")]).await, 2.0);
}
