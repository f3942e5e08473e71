//! How configs, bodies and errors reach a plugin and leave it.

use ordergate_sdk::http::{Call, Reply};
use ordergate_sdk::testing::{Host, json};
use ordergate_sdk::{Answer, Changes, Request, Result, Span, Verdict, plugin, storage};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    window: Span,
    #[serde(default)]
    tiers: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    qty: u32,
}

#[derive(Deserialize)]
struct Order {
    items: Vec<Item>,
}

#[plugin]
fn describe(_: &Request, config: &Config) -> Result<Verdict> {
    let text = format!("{} {}", config.window.0.as_secs(), config.tiers.len());
    Ok(Verdict::deny(200, "config", text))
}

fn configure(config: serde_json::Value) -> Result<Verdict, String> {
    Host::new().with_config(config).run(describe, &Request::get("/"))
}

fn count_json(request: &Request) -> Result<Verdict> {
    let count: u32 = request.json::<Order>()?.items.iter().map(|item| item.qty).sum();
    Ok(Verdict::deny(200, "count", count.to_string()))
}

fn count_form(request: &Request) -> Result<Verdict> {
    Ok(Verdict::deny(200, "count", request.form::<Item>()?.qty.to_string()))
}

#[test]
fn a_config_is_typed() {
    let verdict = configure(json!({ "window": "2H", "tiers": [{ "qty": 1 }] })).unwrap();
    assert_eq!(verdict.detail(), Some("7200 1"));
}

#[test]
fn an_unknown_setting_is_named_at_any_depth() {
    let nested = configure(json!({ "window": "1h", "tiers": [{ "qty": 1, "qyt": 2 }] }));
    assert_eq!(nested.unwrap_err(), "unknown setting `tiers.0.qyt`");
    let misspelt = configure(json!({ "windw": "1h" }));
    assert_eq!(misspelt.unwrap_err(), "unknown setting `windw`; missing field `window`");
}

#[test]
fn a_time_that_is_zero_ambiguous_or_has_no_unit_is_refused() {
    for window in [json!("0s"), json!("5M"), json!("60"), json!(60), json!("200y")] {
        assert!(configure(json!({ "window": window })).unwrap_err().starts_with("window: "));
    }
}

#[test]
fn json_may_start_with_a_byte_order_mark() {
    let request = Request::post("/").with_body("\u{feff}{\"items\":[{\"qty\":2}]}\r\n");
    assert_eq!(Host::new().run(count_json, &request).unwrap().detail(), Some("2"));
}

#[test]
fn malformed_json_is_a_short_400_that_says_where() {
    let long = format!(r#"{{"items":"{}"}}"#, "é".repeat(5000));
    for (body, place) in [
        (r#"{"items":[{"qty":1},{"qty":"2"}]}"#, "items[1].qty"),
        (r#"{"items":[{"qty":1,"qty":2}]}"#, "duplicate field `qty`"),
        (r#"{"items":[]} {}"#, "trailing characters"),
        ("", "EOF"),
        (&long, "items"),
    ] {
        let verdict = Host::new().run(count_json, &Request::post("/").with_body(body)).unwrap();
        assert_eq!((verdict.status(), verdict.code()), (Some(400), Some("bad-request")));
        let detail = verdict.detail().unwrap();
        assert!(detail.contains(place) && detail.len() < 400, "{detail}");
    }
}

#[test]
fn a_form_names_its_bad_field() {
    let verdict = Host::new().run(count_form, &Request::post("/").with_form("qty=many")).unwrap();
    assert_eq!(verdict.status(), Some(400));
    assert!(verdict.detail().unwrap().contains("qty"));
}

#[test]
fn a_body_of_another_type_is_not_read_as_a_form() {
    let request = Request::post("/").with_json(json!({ "note": "&qty=1&" }));
    assert_eq!(Host::new().run(count_form, &request).unwrap().status(), Some(400));
}

#[test]
fn any_other_error_is_the_plugins_failure() {
    let parse = |request: &Request| Ok(Verdict::deny(request.path().parse()?, "code", ""));
    let failure = Host::new().run(parse, &Request::get("/")).unwrap_err();
    assert_eq!(failure, "invalid digit found in string");
}

#[test]
fn a_field_that_an_upstream_leaves_out_is_not_the_clients_fault() {
    let price = |_: &Request| {
        let reply = Call::get("/price").send("shop")?;
        Ok(Verdict::allow().set_var("price", reply.fields()?.get("price")?.text()?))
    };
    let host = Host::new().with_upstream("shop", |_| Some(Reply::new(500, r#"{"error":1}"#)));
    assert!(host.run(price, &Request::get("/")).unwrap_err().contains("price is missing"));
}

#[test]
fn a_request_keeps_its_reservations_while_its_answer_is_shown() {
    let seat = |_: &Request| match storage::reserve("seats", 1, 1, None)? {
        true => Ok(Verdict::allow()),
        false => Ok(Verdict::deny(409, "sold-out", "")),
    };
    let (host, order) = (Host::new().with_storage(), Request::post("/"));
    assert!(host.run(seat, &order).unwrap().is_allowed());
    let answer = Answer::to(&order, 422, "old").with_header("ETag", "1");
    let shown = host.show(|_: &Answer| Ok(Changes::none().set_body("")), &answer).unwrap();
    assert!(shown.header("etag").is_none());
    host.give_back();
    assert!(host.run(seat, &order).unwrap().is_allowed());
}
