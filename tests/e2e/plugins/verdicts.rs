//! What a plugin sees, and what its verdict does to the request.

use ordergate_tests::{Backend, Gateway, RequestExt, Store, jwt, on_both_stores, plugin};
use serde_json::json;

use super::{last_results, logged, probes, route, send, shop, table};

on_both_stores!(a_refusal_frees_the_key, a_refusal_frees_the_token);

async fn a_refusal_frees_the_key(store: &Store) {
    let backend = Backend::orders();
    let config = shop(&backend)
        + &table("probe", &plugin("probe"), "")
        + &route("orders", &["probe"], "idempotency = {}");
    correct_and_retry(&store.gateway(&config).await, &backend, "k").await;
}

async fn a_refusal_frees_the_token(store: &Store) {
    let backend = Backend::orders();
    let config = shop(&backend)
        + &table("probe", &plugin("probe"), "")
        + &route("orders", &["probe"], "idempotency = { token = 'checkout' }")
        + "[tokens.checkout]\n[routes.token]\npath = '/token'\nissue_token = 'checkout'";
    let gateway = store.gateway(&config).await;
    let issued = gateway.post("/token").answer().await.json();
    correct_and_retry(&gateway, &backend, issued["token"].as_str().unwrap()).await;
}

async fn correct_and_retry(gateway: &Gateway, backend: &Backend, key: &str) {
    let submit = |steps| gateway.post("/orders").key(key).json(&steps).answer();
    submit(json!([{ "deny": [422, "wrong"] }])).await.expect_problem(422, "wrong");
    submit(json!(["trap"])).await.expect_problem(503, "plugin-failed");
    let first = submit(json!([])).await.expect(201);
    submit(json!([])).await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}

#[tokio::test]
async fn a_plugin_sees_the_request_its_caller_and_its_entity() {
    let backend = Backend::orders();
    let config = shop(&backend)
        + &table("probe", &plugin("probe"), "config = { steps = ['describe'] }")
        + r#"
        [auth.customers]
        type = "jwt"
        secret = "${JWT_SECRET}"
        [machines.order.actions]
        create = { to = "unpaid" }
        pay = { from = ["unpaid"], to = "paid" }
        [routes.create]
        path = "/orders"
        upstream = "shop"
        entity = { machine = "order", id = "{response.json.id}", action = "create" }
        [routes.pay]
        path = "/orders/{id}/pay"
        upstream = "shop"
        auth = "customers"
        entity = { machine = "order", id = "{path.id}", action = "pay" }
        plugins = ["probe"]
        "#;
    let gateway = Gateway::start(&config).await;
    gateway.post("/orders").answer().await.expect(201);
    let pay = gateway.post("/orders;s=1/1/p%61y?a=%20&b").bearer_auth(jwt("ada", &["buyer"]));
    let answer = pay.header("X-Note", "gift").body("card").answer().await.expect(201);

    let expected = json!([{
        "id": answer.header("x-request-id"), "route": "pay", "method": "POST",
        "path": "/orders/1/pay", "query": "a=%20&b", "note": "gift", "body": "card",
        "param": "1", "var": null, "client_ip": "127.0.0.1", "caller": "ada", "roles": ["buyer"],
        "entity": ["order", "1", "unpaid", "1"],
    }]);
    assert_eq!(last_results(&backend), expected);
}

#[tokio::test]
async fn a_body_that_arrives_in_pieces_is_seen_whole_and_once_before_it_is_forwarded() {
    let backend = Backend::orders();
    let settings =
        "storage = true\nconfig = { steps = ['describe', { add = ['checks', 1, 60000] }] }";
    let gateway = Gateway::start(&probes(&backend, &[("orders", settings)])).await;
    let body: String = (0..14_600).map(|number| format!("{number:05}")).collect();
    let head = "POST /orders HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut wire = gateway.send_raw(head).await;
    for piece in body.as_bytes().chunks(1000) {
        wire.send([b"3e8\r\n", piece, b"\r\n"].concat()).await;
    }
    assert_eq!(backend.count(), 0);
    wire.send("0\r\n\r\n").await;

    assert_eq!(wire.message().await.status(), 201);
    let seen = last_results(&backend);
    assert_eq!((&seen[0]["body"], &seen[1]), (&json!(73_000), &json!(1)));
    assert_eq!(backend.last().text(), body);
}

#[tokio::test]
async fn changes_reach_later_plugins_templates_and_the_backend() {
    let backend = Backend::orders();
    let config = shop(&backend)
        + &table("first", &plugin("probe"), "")
        + &table("second", &plugin("probe"), "config = { steps = ['describe'] }")
        + &route("orders", &["first", "second"], "request_headers.set.X-Tier = '{var.tier}'");
    let gateway = Gateway::start(&config).await;
    let steps = json!([
        { "set_header": ["X-Note", "new"] }, { "remove_header": "X-Debug" }, { "set_query": "b=%202" },
        { "set_body": "shorter" }, { "set_var": ["tier", "tin"] }, { "set_var": ["tier", "gold"] },
    ]);
    let request = gateway.post("/orders?a=1").header("X-Note", "1").header("X-Note", "2");
    request.header("X-Debug", "1").json(&steps).answer().await.expect(201);

    let (received, seen) = (backend.last(), &last_results(&backend)[0]);
    assert_eq!((&*received.target, &*received.text()), ("/orders?b=%202", "shorter"));
    assert_eq!(received.headers.get_all("x-note").iter().collect::<Vec<_>>(), ["new"]);
    assert_eq!((received.header("x-debug"), received.header("x-tier")), (None, Some("gold")));
    let seen = ["note", "query", "body", "var"].map(|field| seen[field].as_str().unwrap());
    assert_eq!(seen, ["new", "b=%202", "shorter", "gold"]);
}

#[tokio::test]
async fn a_denial_can_have_a_page_of_its_own() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&probes(&backend, &[("orders", "")])).await;
    let page =
        send(&gateway, "orders", json!([{ "page": [200, "<p>Sold out"] }])).await.expect(200);

    assert_eq!(page.text(), "<p>Sold out");
    assert_eq!(page.header("content-type"), Some("text/html"));
    assert_eq!((page.header("retry-after"), backend.count()), (Some("9"), 0));
}

#[tokio::test]
async fn an_auth_stage_plugin_names_the_caller_that_keys_and_roles_go_by() {
    let backend = Backend::orders();
    let config = shop(&backend)
        + &table("sign-in", &plugin("probe"), "stage = 'auth'")
        + &route("orders", &["sign-in"], "idempotency = {}\nroles = ['buyer']");
    let gateway = Gateway::start(&config).await;
    let submit = |name: &str, role: &str| {
        gateway.post("/orders").key("k").json(&json!([{ "set_caller": [name, role] }])).answer()
    };
    let first = submit("ada", "buyer").await.expect(201);
    assert_eq!(backend.last().header("ordergate-caller"), Some("ada"));

    assert!(!submit("bob", "buyer").await.expect(201).replayed());
    submit("ada", "buyer").await.expect_replay_of(&first);
    submit("eve", "guest").await.expect_problem(403, "forbidden");
}

#[tokio::test]
async fn only_auth_stage_plugins_run_for_a_replay() {
    let backend = Backend::orders();
    let logs = |stage| format!("stage = '{stage}'\nconfig = {{ steps = [{{ log = 'ran' }}] }}");
    let config = shop(&backend)
        + &table("late", &plugin("probe"), &logs("business"))
        + &table("early", &plugin("probe"), &logs("auth"))
        + &route("orders", &["late", "early"], "idempotency = {}");
    let gateway = Gateway::start(&config).await;
    let first = gateway.post("/orders").key("k").answer().await.expect(201);
    gateway.post("/orders").key("k").answer().await.expect_replay_of(&first);

    gateway.stop().await;
    let lines = gateway.log().events("plugin log");
    let ran: Vec<_> = lines.iter().map(|line| &line["plugin"]).collect();
    assert_eq!(ran, ["early", "late", "early"]);
}

#[tokio::test]
async fn shadow_mode_counts_refusals_and_forwards_every_request_unchanged() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&probes(&backend, &[("trial", "mode = 'shadow'")])).await;
    send(&gateway, "trial", json!([{ "deny": [422, "wrong"] }])).await.expect(201);
    assert_eq!(gateway.metric("ordergate_shadow_refusals_total", &[]).await, 1.);

    let failed = send(&gateway, "trial", json!(["trap"])).await.expect(201);
    logged(&gateway, "plugin failed", &failed).await;
    send(&gateway, "trial", json!([{ "set_query": "a=1" }])).await.expect(201);
    assert_eq!(backend.last().target, "/trial");
}
