//! XML wherever JSON works, and Faults that are definite failures.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, on_both_stores};

use super::{gbk, heard, mirror};
use crate::main_path::{orders, route};
use crate::order_rules::shop::{listed, text};

on_both_stores!(a_soap_order_is_taken_once_and_its_timer_gets_the_number);

const SOAP: &str = r#"
    when = { "{xml.Envelope.Body.create.name()}" = "create" }
    success = { "{response.xml.Envelope.Body.created.no}" = { not = "" } }
    failure = { "{response.xml.Envelope.Body.Fault.faultcode}" = { contains = "Client" } }
    idempotency = { key = "{xml.Envelope.Body.create.ref}", release_on = "failure" }
    jobs = ["cancel"]
    [jobs.cancel]
    upstream = "shop"
    path = "/cancel"
    xml = """
        <cancel by="{xml.Envelope.Body.create.ref}"><no>{response.xml.Envelope.Body.created.no}</no>\
        <![CDATA[<{xml.Envelope.Body.create.ref}>]]></cancel>"""
"#;

fn envelope(body: &str) -> String {
    format!("<s:Envelope xmlns:s='urn:soap'><s:Body>{body}</s:Body></s:Envelope>")
}

fn service() -> Backend {
    Backend::answering(|request| {
        let fault = |code| format!("<s:Fault><faultcode>s:{code}</faultcode></s:Fault>");
        let created = "<created><no>N&amp;1</no></created>";
        let (status, body) = match request.header("x-then").unwrap_or("created") {
            "created" => (200, envelope(created)),
            "refused" => (500, envelope(&fault("Client"))),
            "crashed" => (500, envelope(&fault("Server"))),
            "both" => (200, envelope(&format!("{created}{}", fault("Client")))),
            "neither" => (200, envelope("<busy/>")),
            status => (status.parse().unwrap(), "<html><p>Error".into()),
        };
        Reply::new(status, body)
    })
}

async fn a_soap_order_is_taken_once_and_its_timer_gets_the_number(store: &Store) {
    let backend = service();
    let gateway = store.gateway(&orders(&backend, SOAP)).await;
    let send = |body: String| gateway.post("/orders").header("content-type", "text/xml").body(body);
    let order = envelope("<create xmlns='urn:shop'><ref>A\"]]&gt;1</ref><qty>2</qty></create>");
    let first = send(order.clone()).answer().await.expect(200);
    assert_eq!(heard(&backend, "/orders").await.text(), order);

    let respelled = "\u{feff}<?xml version=\"1.0\" encoding=\"UTF-8\"?>\r\n\
        <Envelope xmlns=\"urn:soap\" xmlns:o=\"urn:shop\">\r\n <Body><o:create>\r\n\
        <o:ref> <![CDATA[A\"]]>]]&#62;<!-- a comment -->1 </o:ref><o:qty>2</o:qty>\
        </o:create></Body></Envelope>\r\n";
    send(respelled.into()).answer().await.expect_replay_of(&first);
    send(order.replace(">2<", ">3<")).answer().await.expect(422);

    let cancel = heard(&backend, "/cancel").await;
    let name = "A&quot;]]&gt;1";
    let expected =
        format!("<cancel by=\"{name}\"><no>N&amp;1</no><![CDATA[<]]>{name}<![CDATA[>]]></cancel>");
    assert_eq!(cancel.text(), expected);
    assert_eq!(cancel.header("content-type"), Some("text/xml; charset=utf-8"));
}

#[tokio::test]
async fn an_operation_with_only_attributes_or_with_nothing_is_guarded_too() {
    let backend = Backend::orders();
    let rules = r#"
        when = { "{xml.Envelope.Body.create.name()}" = "create" }
        idempotency.fingerprint = "{xml.Envelope.Body.create}"
    "#;
    let gateway = Gateway::start(&orders(&backend, rules)).await;
    let send = |key, body| gateway.post("/orders").key(key).body(envelope(body)).answer();
    for body in ["<create/>", "<create sku='A'/>"] {
        let first = send(body, body).await.expect(201);
        send(body, body).await.expect_replay_of(&first);
        send(body, "<create sku='B'/>").await.expect(422);
    }
    send("k", "<created/>").await.expect(404);
}

#[tokio::test]
async fn failure_says_which_answers_are_definite() {
    let backend = service();
    let gateway = Gateway::start(&orders(&backend, SOAP)).await;
    let cases = [
        ("refused", None),
        ("404", None),
        ("crashed", Some("answered 500")),
        ("502", Some("answered 502")),
        ("both", Some("meets both")),
        ("neither", Some("meets neither")),
        ("200", Some("not XML")),
    ];
    for (then, reason) in cases {
        let body = envelope(&format!("<create><ref>{then}</ref></create>"));
        let order = || gateway.post("/orders").body(body.clone());
        order().header("x-then", then).answer().await;
        assert_eq!(order().answer().await.replayed(), reason.is_some(), "{then}");
        let unclear = gateway.api_list(&format!("/requests?state=unclear&key={then}")).await;
        let found = unclear.first().map(|item| text(&item["reason"]));
        assert_eq!(found.zip(reason).map(|(found, it)| found.contains(it)), reason.map(|_| true));
    }
}

#[tokio::test]
async fn steps_go_by_local_name_index_and_attribute() {
    let backend = mirror();
    let rules = r#"
        [routes.orders.request_headers.set]
        X-Second = "{xml.order.item.1.sku}"
        X-Id = "{xml.order.item.0.@id}"
        X-Unit = "{xml.order.item.unit}"
        X-Third = "{xml.order.item.2.sku}"
    "#;
    let any = route("any", "request_headers.set.X-Sku = '{xml.order.item.sku}'");
    let gateway = Gateway::start(&orders(&backend, &format!("{rules}{any}"))).await;
    let body = "<?xml version='1.0' encoding='gbk'?><!DOCTYPE order SYSTEM 'order.dtd'>\
        <order xmlns:p='urn:p'><p:item p:id=' 7 '><sku>茶</sku><unit>kg</unit></p:item>\
        <item><sku>b</sku><unit>kg</unit></item></order>";
    gateway.post("/orders").body(gbk(body)).answer().await.expect(200);
    let sent = backend.last();
    let values = ["x-second", "x-id", "x-unit", "x-third"].map(|name| sent.header(name));
    assert_eq!(values, [Some("b"), Some("7"), Some("kg"), None]);
    let refusal = gateway.post("/any").body(gbk(body)).answer().await.expect(400);
    assert!(refusal.text().contains("twice"), "{refusal:?}");
}

#[tokio::test]
async fn xml_that_is_unsound_or_past_a_limit_is_refused_and_fetches_nothing() {
    let (backend, outside) = (Backend::orders(), Backend::orders());
    let rules = format!("when = {{ '{{xml.a}}' = {{ not = '' }} }}{}", route("other", ""));
    let gateway = Gateway::start(&orders(&backend, &rules)).await;
    let nested = |depth| format!("{}x{}", "<a>".repeat(depth), "</a>".repeat(depth));
    let cases = [
        (format!("<!DOCTYPE a [<!ENTITY e SYSTEM '{}'>]><a>&e;</a>", outside.url()), "DTD"),
        (format!("<!DOCTYPE a SYSTEM '{}'><a>&e;</a>", outside.url()), "entity"),
        (nested(65), "64 deep"),
        ("<a>1</a><a>2</a>".into(), "second root"),
        ("Notice: <a>1</a>".into(), "outside its root"),
        ("<a><b>1</a>".into(), "malformed"),
        ("<a x='1' x='2'>1</a>".into(), "malformed"),
        ("<a>1".into(), "ends inside"),
        ("<p:a>1</p:a>".into(), "prefix"),
        (" ".into(), "empty"),
    ];
    for (body, why) in cases {
        let refusal = gateway.post("/orders").body(body).answer().await.expect(400);
        assert!(refusal.text().contains(why), "{why}: {refusal:?}");
    }
    gateway.post("/orders").body(nested(64)).answer().await.expect(201);
    assert_eq!((backend.count(), outside.count()), (1, 0));
}

#[tokio::test]
async fn a_lookup_speaks_xml_in_its_declared_character_set() {
    let backend = mirror();
    let rules = r#"
        entity = { machine = "order", id = "{json.id}", action = "pay" }
        [machines.order]
        actions.pay = { from = ["unpaid"], to = "paid" }
        [machines.order.lookup]
        upstream = "shop"
        method = "POST"
        path = "/query"
        xml = "<?xml version='1.0' encoding='GBK'?><q><no>{id}</no><says>状态: 已付.</says></q>"
        success = { "{response.xml.q.no}" = { equals = "{id}" } }
        vars.state = { from = "{response.xml.q.says}", matches = '状态: (\w+)' }
        state = "{var.state}"
        states.paid = ["已付"]
    "#;
    let gateway = Gateway::start(&orders(&backend, rules)).await;
    let refusal = gateway.post("/orders").json_body(r#"{"id":"单<😀"}"#).answer().await;
    assert_eq!(refusal.expect(409).header("ordergate-state"), Some("paid"));
    let asked = heard(&backend, "/query").await;
    assert_eq!(asked.header("content-type"), Some("text/xml; charset=gbk"));
    assert!(asked.body.windows(15).any(|it| it == gbk("单&lt;&#128512;")), "{asked:?}");
    listed(&gateway, "/entities?state=paid", 1).await;
}
