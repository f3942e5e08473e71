//! Filters among the guards: keys, routes, entities and answers.

use ordergate_tests::{
    Backend, Gateway, RawBackend, Reply, RequestExt, Store, on_both_stores, plugin,
};
use serde_json::json;

use super::{config, scripted, start, told};
use crate::plugins::{assert_mentions, logged, route, shop, table};

on_both_stores!(a_local_reply_frees_the_key, a_changed_answer_is_replayed_and_its_order_stands);

async fn keyed(store: &Store, backend: &Backend, settings: &str) -> Gateway {
    store.setup(&config(backend, settings, "idempotency = {}")).start().await
}

async fn a_local_reply_frees_the_key(store: &Store) {
    let backend = Backend::orders();
    let gateway = keyed(store, &backend, "").await;
    let order = || gateway.post("/f").key("k").body("an order");
    let refused = scripted(order(), json!({"body": ["reply 422"]})).answer().await.expect(422);
    assert_eq!((refused.header("x-by"), backend.count()), (Some("filter"), 0));
    scripted(order(), json!({"headers": ["reset"]})).answer().await.expect(403);
    assert!(!order().answer().await.expect(201).replayed());
}

async fn a_changed_answer_is_replayed_and_its_order_stands(store: &Store) {
    let backend = Backend::orders();
    let gateway = keyed(store, &backend, "").await;
    for (key, steps, status) in
        [("a", "append !", 201), ("b", "reply 403", 403), ("c", "oops", 502)]
    {
        let order = || gateway.post("/f").key(key);
        let first =
            scripted(order(), json!({"response body": [steps]})).answer().await.expect(status);
        order().answer().await.expect_replay_of(&first);
    }
    assert_eq!(backend.count(), 3);
}

#[tokio::test]
async fn an_answer_that_an_operator_supplies_passes_the_filter() {
    let backend = Backend::answering(|_| Reply::new(200, "neither"));
    let settings = "config = { 'response body' = ['write masked'] }";
    let route = "idempotency = {}\nsuccess.'{response.status}' = '201'\nfailure.'{response.status}' = '400'";
    let gateway = Gateway::start(&config(&backend, settings, route)).await;
    gateway.post("/f").key("k").answer().await.expect(200);
    let id = gateway.api_list("/requests?state=unclear").await[0]["id"].clone();
    let path = format!("/requests/{}/resolve", id.as_str().unwrap());
    gateway
        .api_post(&path, json!({"response": {"status": 201, "body": "a secret"}}))
        .await
        .expect(200);
    assert_eq!(gateway.post("/f").key("k").answer().await.expect(201).text(), "masked");
}

#[tokio::test]
async fn a_changed_body_gets_its_length() {
    let (gateway, backend) = start("", "").await;
    let script = json!({"headers": ["set content-length 1"], "body": ["append 456"], "response body": ["write ok"]});
    let answer = scripted(gateway.post("/f").body("123"), script).answer().await;
    assert_eq!(
        (backend.last().header("content-length"), &*backend.last().text()),
        (Some("6"), "123456")
    );
    assert_eq!((answer.header("content-length"), &*answer.text()), (Some("2"), "ok"));
}

#[tokio::test]
async fn bodies_stream_past_a_filter_that_does_not_buffer() {
    let large = "x".repeat(200_000);
    let backend = Backend::answering(|request| Reply::new(200, request.body.clone()));
    let script = json!({"headers": ["tell"], "body": ["oops"], "response headers": ["tell"], "response body": ["oops"]});
    let gateway = Gateway::start(&config(&backend, "buffer = false", "max_body = '1KiB'")).await;
    let answer =
        scripted(gateway.post("/f").body(large.clone()), script).answer().await.expect(200);
    assert_eq!((answer.header("x-notes"), answer.text() == large), (Some("[]"), true));

    gateway.reload(&config(&backend, "", "max_body = '1KiB'")).await;
    gateway.post("/f").body(large).answer().await.expect_problem(413, "body-too-large");
}

#[tokio::test]
async fn a_guarded_answer_that_is_too_large_to_keep_passes_a_filter_that_does_not_buffer() {
    let backend = Backend::answering(|_| Reply::new(201, "x".repeat(200_000)));
    let settings = "buffer = false\nconfig = { 'response headers' = ['tell'] }";
    let gateway =
        Gateway::start(&config(&backend, settings, "max_body = '1KiB'\nidempotency = {}")).await;
    let first = gateway.post("/f").key("k").answer().await.expect(201);
    assert_eq!((first.body.len(), first.header("x-notes")), (200_000, Some("[]")));
    let replay = gateway.post("/f").key("k").answer().await.expect(201);
    assert_eq!(
        (replay.header("ordergate-body-omitted"), replay.header("x-notes")),
        (Some("true"), Some("[]"))
    );
}

#[tokio::test]
async fn a_websocket_that_a_filter_refuses_is_not_joined_to_the_client() {
    let backend = RawBackend::start();
    let settings = "buffer = false\nconfig = { 'response headers' = ['reply 403'] }";
    let upstream = format!("upstreams.shop.servers = ['{}']\n", backend.url());
    let config = upstream + &table("f", &plugin("filter"), settings) + &route("f", &["f"], "");
    let gateway = Gateway::start(&config).await;
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let mut client = gateway.send_raw(format!("GET /f HTTP/1.1\r\nHost: a\r\n{upgrade}")).await;
    let mut wire = backend.accept().await;
    wire.head().await;
    wire.send(format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}")).await;
    assert_eq!(client.message().await.status(), 403);
    client.send("GET /nowhere HTTP/1.1\r\nHost: a\r\n\r\n").await;
    assert_eq!((client.message().await.status(), wire.rest().await), (404, vec![]));
}

const ROUTES: &str = r#"
machines.order.actions.touch = { to = "touched" }
routes.open = { path = "/open", upstream = "shop" }
routes.checked = { path = "/checked", upstream = "shop", idempotency = {} }
routes.private = { hosts = ["admin.test"], path = "/f", upstream = "shop", idempotency = {} }
routes.delete = { path = "/f", methods = ["DELETE"], upstream = "shop", idempotency = {} }
routes.pay = { path = "/f", when = { "{query.action}" = "pay" }, upstream = "shop", idempotency = {} }

routes.old = { path = "/old/{id}", rewrite = "/x.do?id={path.id}", upstream = "shop", plugins = "f" }

[routes.seen]
path = "/seen/{id}"
upstream = "shop"
plugins = ["f"]
entity = { machine = "order", id = "{path.id}" }

[routes.order]
path = "/orders/{id}"
upstream = "shop"
plugins = ["f"]
entity = { machine = "order", id = "{path.id}", action = "touch" }
"#;

#[tokio::test]
async fn a_filter_can_not_turn_a_request_into_one_that_other_guards_should_see() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&(ROUTES.to_owned() + &config(&backend, "", ""))).await;
    let send = |path, step| scripted(gateway.post(path), json!({"headers": [step]})).answer();
    for (path, step, why) in [
        ("/f", "set :path /checked", "another route"),
        ("/f", "set :path /f?action=pay", "another route"),
        ("/f", "set :method DELETE", "another route"),
        ("/f", "set x-http-method-override DELETE", "another route"),
        ("/f", "set :authority admin.test", "another route"),
        ("/old/1", "set :path /old/2", "`rewrite`"),
        ("/orders/1", "set :path /orders/2", "another entity"),
    ] {
        let answer = send(path, step).await.expect_problem(503, "plugin-failed");
        assert_mentions(&logged(&gateway, "plugin failed", &answer).await["error"], &[why]);
    }
    assert_eq!(backend.count(), 0);
    for (path, target) in [("/f", "/open"), ("/f", "/old.do?a=b"), ("/orders/1", "/orders/1?v=2")] {
        let script = json!({"headers": [format!("set :path {target}")]});
        scripted(gateway.post(path), script).answer().await.expect(201);
        assert_eq!(backend.last().target, target);
    }
    let script = json!({"headers": ["property ordergate.entity.id", "property ordergate.entity.state", "tell"]});
    scripted(gateway.get("/seen/1"), script).answer().await.expect(201);
    assert_eq!(told(&backend), json!(["1", "touched"]));
}

#[tokio::test]
async fn shadow_mode_and_on_error_let_a_request_pass_unchanged() {
    let changing = json!({"headers": ["set x-a 1"], "response headers": ["set x-a 1"]});
    let failing = json!({"headers": ["set x-a 1", "oops"], "response headers": ["set x-a 1"]});
    for (settings, script) in [
        ("mode = 'shadow'", json!({"headers": ["reply 403"]})),
        ("mode = 'shadow'", changing),
        ("on_error = 'allow'", failing),
    ] {
        let (gateway, backend) = start(settings, "").await;
        let answer = scripted(gateway.get("/f"), script).answer().await.expect(201);
        assert_eq!((backend.last().header("x-a"), answer.header("x-a")), (None, None));
    }
}

#[tokio::test]
async fn a_filter_names_the_caller_for_keys_and_for_a_native_plugin() {
    let backend = Backend::orders();
    let tables = table("f", &plugin("filter"), "stage = 'auth'")
        + &table("total", &plugin("order_total"), "");
    let settings =
        "idempotency = {}\nroles = ['buyer']\nrequest_headers.set = { x-tier = '{var.tier}' }";
    let gateway =
        Gateway::start(&(shop(&backend) + &tables + &route("f", &["f", "total"], settings))).await;
    let order = |name: &str, total: u32| {
        let steps = [
            &format!("put ordergate.caller {name}"),
            "put ordergate.roles buyer",
            "put ordergate.var.tier gold",
        ];
        let order = gateway.post("/f").key("k").json(&json!({"items": [], "total": total}));
        scripted(
            order,
            json!({"headers": steps, "response headers": ["property ordergate.caller", "tell"]}),
        )
        .answer()
    };
    order("ada", 5).await.expect_problem(422, "total-mismatch");
    let first = order("ada", 0).await.expect(201);
    assert_eq!(first.header("x-notes"), Some(r#"["ada"]"#));
    let sent = backend.last();
    assert_eq!(
        (sent.header("ordergate-caller"), sent.header("x-tier")),
        (Some("ada"), Some("gold"))
    );
    order("ada", 0).await.expect_replay_of(&first);
    assert!(!order("bob", 0).await.expect(201).replayed());
}
