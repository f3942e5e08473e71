//! Bodies are read in the character set that they declare, and in no other.

use ordergate_tests::{Backend, Gateway, RequestExt};

use super::{BY_CODE, gbk, heard, mirror};
use crate::main_path::{order, orders, orders_with};
use crate::order_rules::shop::listed;

/// In GBK its second byte is a backslash.
const TRAP: char = '誠';
const GBK_JSON: &str = "application/json; Charset=\"GBK\"";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn json_is_read_by_its_label_in_requests_and_answers() {
    assert_eq!(gbk(&TRAP.to_string())[1], b'\\');
    let backend = mirror();
    let rules = r#"
        when = { "{json.name}" = "王誠" }
        success = { "{response.json.name}" = "王誠" }
        idempotency.key = "{json.no}"
        jobs = ["tell"]
        [jobs.tell]
        upstream = "shop"
        path = "/tell/{response.json.no}"
        json = { asked = "{json.name}", said = "{response.json.name}" }
    "#;
    let gateway = Gateway::start(&orders(&backend, rules)).await;
    let json = |no| format!(r#"{{"name":"王{TRAP}","no":{no}}}"#);
    let bodies = [
        (GBK_JSON, gbk(&json(0))),
        ("text/plain;charset=gb2312", gbk(&json(1))),
        ("application/json", utf16(&json(2))),
        ("application/json; charset=utf8", format!("\u{feff}{}", json(3)).into()),
    ];
    for (no, (label, body)) in bodies.into_iter().enumerate() {
        let request = gateway.post("/orders").header("content-type", label).body(body.clone());
        let first = request.header("x-reply-content-type", label).answer().await.expect(200);
        assert_eq!(first.body, body);
        let told = heard(&backend, &format!("/tell/{no}")).await.json();
        assert!(told["asked"] == "王誠" && told["said"] == "王誠", "{label}: {told}");
        gateway.post("/orders").json_body(json(no)).answer().await.expect_replay_of(&first);
    }
}

#[tokio::test]
async fn a_configured_charset_covers_what_declares_none() {
    let backend = mirror();
    let rules = r#"
        when = { "{param.do}" = "下单" }
        success = { "{response.text}" = { contains = "D5%C5" } }
        jobs = ["tell"]
        [jobs.tell]
        upstream = "shop"
        path = "/tell/{form.name}"
        json.name = "{form.name}"
    "#;
    let form = "do=%CF%C2%B5%A5&name=%D5%C5%D2%BB";
    let gateway = Gateway::start(&orders(&backend, rules)).await;
    let refusal = gateway.post("/orders").form_body(form).answer().await.expect(400);
    assert!(refusal.text().contains("declares no character set"), "{refusal:?}");

    gateway.reload(&orders_with(&backend, "charset = 'GBK'", rules)).await;
    gateway.post("/orders").form_body(form).answer().await.expect(200);
    assert_eq!(heard(&backend, "/tell/%D5%C5%D2%BB").await.json()["name"], "张一");
}

#[tokio::test]
async fn an_answers_label_outranks_the_routes_charset_and_nothing_is_sniffed() {
    let backend = mirror();
    let rules = |charset| format!("{charset}\nidempotency.fingerprint = '{{query.n}}'\n{BY_CODE}");
    let gateway = Gateway::start(&orders(&backend, &rules(""))).await;
    let send = async |key, label: &str, body: Vec<u8>| {
        let request = gateway.post("/orders").key(key).header("x-reply-content-type", label);
        request.body(body).answer().await.expect(200);
    };
    send("beside", "text/html", gbk(r#"{"code":0,"msg":"成功","id":1}"#)).await;
    heard(&backend, "/timer/1").await;
    let trapped = |id| gbk(&format!(r#"{{"code":0,"msg":"{TRAP}","id":{id}}}"#));
    send("undeclared", "text/html", trapped(2)).await;
    listed(&gateway, "/requests?state=unclear", 1).await;

    let config = orders_with(&backend, "charset = 'big5'", &rules("charset = 'gbk'"));
    gateway.reload(&config).await;
    send("configured", "text/html", trapped(3)).await;
    heard(&backend, "/timer/3").await;
    send("labelled", "text/html; charset=utf-8", r#"{"code":0,"id":"單"}"#.into()).await;
    heard(&backend, "/timer/%B3%E6").await;
}

#[tokio::test]
async fn a_request_that_can_be_read_in_two_ways_is_refused() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&orders(&backend, "idempotency = {}")).await;
    let cases = [
        // As GBK, the first bracket is half of a character, and `b` is no element.
        (
            "another structure",
            "text/xml; charset=gbk",
            b"<a><![CDATA[\x81]]><b/><![CDATA[]]></a>".into(),
        ),
        ("another structure", GBK_JSON, gbk(&format!(r#"["{TRAP}"a"]"#))),
        ("different character sets", GBK_JSON, "\u{feff}{}".into()),
        ("different character sets", "text/xml; charset=gbk; charset=utf-8", gbk("<a>单</a>")),
        (
            "different character sets",
            "text/xml; charset=utf-8",
            gbk("<?xml version='1.0' encoding='GBK'?><a>单</a>"),
        ),
    ];
    for (why, label, body) in cases {
        let request = gateway.post("/orders").key("k").header("content-type", label).body(body);
        let refusal = request.answer().await.expect_problem(400, "bad-request");
        assert!(refusal.text().contains(why), "{refusal:?}");
    }
    assert_eq!(backend.count(), 0);
    order(&gateway, "k").answer().await.expect(201);
}

#[tokio::test]
async fn half_a_surrogate_pair_is_accepted() {
    let backend = mirror();
    let rules = r#"
        idempotency.key = "{json.no}"
        jobs = ["tell"]
        [jobs.tell]
        upstream = "shop"
        path = "/tell"
        json.note = "{response.json.note}"
    "#;
    let gateway = Gateway::start(&orders(&backend, rules)).await;
    let send = |body: &'static str| gateway.post("/orders").json_body(body).answer();
    let first = send(r#"{"note":"thanks \ud83d","no":"A1"}"#).await.expect(200);
    send(r#"{"no":"A1","note":"thanks \uD83D"}"#).await.expect_replay_of(&first);
    send(r#"{"note":"thanks \ud83e","no":"A1"}"#).await.expect(422);
    assert_eq!(heard(&backend, "/tell").await.json()["note"], "thanks \u{fffd}");
}

#[tokio::test]
async fn whole_numbers_compare_equal_but_keep_their_text_as_keys() {
    let backend = Backend::orders();
    let rules = r#"
        when = [{ "{json.qty}" = 19 }, { "{json.qty}" = "7.0" }]
        idempotency.key = "{json.no}"
    "#;
    let gateway = Gateway::start(&orders(&backend, rules)).await;
    let send = |body: &'static str| gateway.post("/orders").json_body(body).answer();
    let first = send(r#"{"no":1,"qty":19.0}"#).await.expect(201);
    send(r#"{"no":1,"qty":19}"#).await.expect_replay_of(&first);
    assert!(!send(r#"{"no":1.0,"qty":19}"#).await.expect(201).replayed());
    send(r#"{"no":2,"qty":7.0}"#).await.expect(201);
    send(r#"{"no":3,"qty":19.5}"#).await.expect(404);
}
