//! Rules in CEL and JSON Schema, on real bodies.

use ordergate_tests::{Answer, Backend, Gateway, RequestExt, Setup, jwt};
use serde_json::json;

use super::config;
use crate::order_rules::shop::{Shop, act, place};
use crate::plugins::assert_mentions;

/// A gateway with one route for each expression, at `/0`, `/1` and so on.
async fn requiring(backend: &Backend, expressions: &[&str]) -> Gateway {
    let route = |(n, text)| {
        format!(
            "rules.r{n}.require = {text:?}\nroutes.r{n} = {{ path = '/{n}', upstream = 'shop', rules = 'r{n}' }}\n"
        )
    };
    Gateway::start(&config(
        backend,
        &[&expressions.iter().enumerate().map(route).collect::<String>()],
    ))
    .await
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16, cause: &str) {
    assert_mentions(&answer.expect(status).json()["detail"], &[cause]);
}

#[tokio::test]
async fn a_refusal_frees_the_key_and_a_role_lifts_the_limit() {
    let backend = Backend::orders();
    let rule = r#"
        auth.users = { type = "jwt", secret = "${JWT_SECRET}" }
        routes.order = { auth = "users", idempotency = {}, rules = ["small"] }
        errors.small.status = 409
        [rules.small]
        require = "json.total <= 500000 || 'wholesale' in roles && jwt.sub == caller"
        detail = "A total of {json.total} is too high."
    "#;
    let gateway = Gateway::start(&config(&backend, &[rule])).await;
    let order = |key, total: u32, roles| {
        gateway
            .post("/orders")
            .key(key)
            .bearer_auth(jwt("ada", roles))
            .json(&json!({ "total": total }))
            .answer()
    };
    let refusal = order("a", 500_001, &[]).await.expect_problem(409, "small");
    assert_eq!(refusal.json()["detail"], "A total of 500001 is too high.");
    let first = order("a", 500_000, &[]).await.expect(201);
    order("a", 500_000, &[]).await.expect_replay_of(&first);
    order("b", 500_001, &["wholesale"]).await.expect(201);
    assert_eq!(backend.count(), 2);
    assert_eq!(gateway.metric("ordergate_refusals_total", &[("code", "small")]).await, 1.0);
    assert_mentions(
        gateway.cli(&["explain", "POST", "/orders"]).await.ok().stdout,
        &["rule small"],
    );
}

#[tokio::test]
async fn what_cannot_be_judged_never_passes() {
    let backend = Backend::orders();
    let gateway =
        requiring(&backend, &["json.order.total != 5", "json.id == 9007199254740993"]).await;
    let send = |path, body: &str| gateway.post(path).json_body(body.to_owned()).answer();
    for (body, cause) in [
        (r#"{"order": {}}"#, "no value for json.order.total"),
        (r#"{"order": {"total": "5"}}"#, "`!=` can't take text (json.order.total) and a number"),
        (r#"{"order": {"total": 1, "total": 5}}"#, "json.order.total is given twice"),
        (r#"{"order": {"total": 1}, "\u006frder": {"total": 5}}"#, "json.order is given twice"),
        (r#"{"order": {"total": 5.00000000000000000000000000000001}}"#, "more than 28 digits"),
        ("total=1", "not valid JSON"),
        ("", "The body is empty"),
    ] {
        assert_refused(send("/0", body).await, 400, cause);
    }
    send("/0", r#"{"order": {"total": 5.0}}"#).await.expect_problem(422, "r0");
    send("/1", r#"{"id": 9007199254740992}"#).await.expect_problem(422, "r1");
    assert_eq!(backend.count(), 0);
    send("/0", "\u{feff}{\"order\": {\"total\": 1, \"total\": 1}, \"x\": 1e99}\r\n")
        .await
        .expect(201);
    send("/1", r#"{"id": 9007199254740993}"#).await.expect(201);
}

#[tokio::test]
async fn forms_headers_and_xml_are_read_as_templates_read_them() {
    let backend = Backend::orders();
    let of_form = "int(param.qty) < 3 && form.note == '' && !has(query.x) && header['x-tier'] == 'a' \
                   && cookie.c == 'b' && method == 'POST' && client.ip == '127.0.0.1' && now.getFullYear() > 2000";
    let of_xml = "sum(xml.order.item.map(i, i.price)) == decimal(xml.order['@total']) && size(xml.order.item) < 3 \
                  && size(xml.order.note) < 3";
    let gateway = requiring(&backend, &[of_form, of_xml]).await;
    let form = |path, body| {
        gateway.post(path).header("X-Tier", "a").header("cookie", "c=b").form_body(body).answer()
    };
    form("/0", "qty=2&note=").await.expect(201);
    form("/0", "qty=3&note=").await.expect(422);
    assert_refused(form("/0?qty=9", "qty=2&note=").await, 400, "given twice");
    assert_refused(form("/0", "qty=2").await, 400, "no value for form.note");

    let xml = |total, count, note| {
        let items = "<s:item><price> 19.99 </price></s:item>".repeat(count);
        gateway
            .post("/1")
            .body(format!("<order xmlns:s='urn:s' total='{total}'>{items}{note}</order>"))
            .answer()
    };
    xml("19.99", 1, "<note/>").await.expect(201);
    xml("39.98", 2, "<note>ok</note><note>ok</note>").await.expect(201);
    xml("59.97", 3, "<note/>").await.expect(422);
    xml("19.99", 1, "<note>long</note>").await.expect(422);
    assert_refused(xml("19.99", 1, "<note>a</note><note>b</note>").await, 400, "given twice");
}

#[tokio::test]
async fn a_rule_reads_the_routes_vars() {
    let rule = r#"
        routes.order = { rules = "few", vars.qty = { from = "{json.note}", matches = '(\d+) boxes' } }
        rules.few.require = "int(vars.qty) < 3"
    "#;
    let backend = Backend::orders();
    let gateway = Gateway::start(&config(&backend, &[rule])).await;
    for (note, status) in [("2 boxes", 201), ("3 boxes", 422), ("some", 400)] {
        gateway.post("/orders").json(&json!({ "note": note })).answer().await.expect(status);
    }
}

#[tokio::test]
async fn when_and_shadow_mode_spare_a_request_and_a_method_override_does_not() {
    let backend = Backend::orders();
    let rules = r#"
        rules.gifts = { require = "false", when = { "{json.gift}" = true } }
        rules.trial = { require = "json.other > 1", mode = "shadow" }
        routes.order = { methods = ["PUT"], rules = ["trial", "gifts"] }
        routes.rest = { path = "/{*rest}", upstream = "shop" }
    "#;
    let gateway = Gateway::start(&config(&backend, &[rules])).await;
    let put = |body| gateway.request(reqwest::Method::PUT, "/orders").json_body(body).answer();
    put(r#"{"gift": true}"#).await.expect_problem(422, "gifts");
    put(r#"{"gift": false, "gift": true}"#).await.expect_problem(400, "bad-request");
    put("{}").await.expect(201);
    assert_eq!(gateway.metric("ordergate_shadow_refusals_total", &[("guard", "trial")]).await, 3.0);
    gateway.post("/orders").header("X-HTTP-Method-Override", "PUT").answer().await.expect(400);
}

#[tokio::test]
async fn a_rule_sees_the_entity_and_its_refusal_leaves_that_as_it_was() {
    let shop = Shop::open();
    let rule = "rules.once.require = \"entity.state == 'unpaid' && int(entity.version) < 2\"\nroutes.edit.rules = ['once']";
    let gateway = Gateway::start(&shop.config(&[rule])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "edit").answer().await.expect(200);
    act(&gateway, &id, "edit").answer().await.expect_problem(422, "once");
    act(&gateway, &id, "pay").answer().await.expect(200);
}

#[tokio::test]
async fn one_pass_over_the_largest_body_is_allowed_and_nested_loops_are_not() {
    let backend = Backend::orders();
    let nested = "json.all(a, json.exists_one(b, a.n == b.n))";
    let growing = "json.map(a, json + json).size() > 0";
    let gateway = requiring(&backend, &["sum(json.map(i, i.n)) > 0", nested, growing]).await;
    let send = |path, count| {
        gateway
            .post(path)
            .json(&Vec::from_iter((0..count).map(|n: u32| json!({ "n": n }))))
            .answer()
    };
    send("/0", 80_000).await.expect(201);
    send("/1", 300).await.expect(201);
    for path in ["/1", "/2"] {
        assert_refused(send(path, 80_000).await, 400, "it would take too long");
    }
}

#[tokio::test]
async fn a_schema_lists_each_error_and_reads_only_local_files() {
    let (backend, elsewhere) = (Backend::orders(), Backend::orders());
    let schema = |item: &str| json!({ "$id": "https://shop.example/order", "required": ["total"], "properties": { "items": { "items": { "$ref": item } } } });
    let item =
        json!({ "properties": { "price": { "multipleOf": 0.01 }, "mail": { "format": "email" } } });
    let gateway = Setup::new(&config(
        &backend,
        &["rules.shape.schema = 'a b/order.json'\nroutes.order.rules = 'shape'"],
    ))
    .file("a b/order.json", format!("\u{feff}{}\r\n", schema("parts/item.json")))
    .file("a b/parts/item.json", item.to_string())
    .start()
    .await;
    let send = |body| gateway.post("/orders").json_body(body).answer();
    send(r#"{"total": 1, "items": [{"price": 19.99}, {"price": 0.07}]}"#).await.expect(201);
    let refusal = send(r#"{"items": [{"price": 1.001, "mail": "secret"}]}"#)
        .await
        .expect_problem(422, "shape");
    let errors = refusal.json()["errors"].as_array().unwrap().clone();
    let mut pointers =
        Vec::from_iter(errors.iter().map(|error| error["pointer"].as_str().unwrap()));
    pointers.sort_unstable();
    assert_eq!(pointers, ["", "/items/0/mail", "/items/0/price"]);
    assert!(!refusal.text().contains("secret"));
    assert_refused(send(r#"{"total": 1, "total": 2}"#).await, 400, "given twice");

    gateway.write("a b/parts/item.json", "{}");
    assert_mentions(gateway.wait_for_log("reloaded").await, &["item.json again"]);
    send(r#"{"total": 1, "items": [{"price": 1.001}]}"#).await.expect(201);

    gateway.write("a b/order.json", schema(&format!("{}/item.json", elsewhere.url())).to_string());
    assert_mentions(gateway.hang_up().await, &["reload refused", "local files only"]);
    assert_eq!((backend.count(), elsewhere.count()), (2, 0));
}
