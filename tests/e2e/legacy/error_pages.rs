//! Each client gets refusals in its own form.

use ordergate_tests::{Backend, Gateway, RequestExt, Setup};

use crate::main_path::{orders, route};

#[tokio::test]
async fn a_soap_client_gets_a_fault_and_a_browser_a_redirect() {
    let soap = r#"
        when = { "{xml.a}" = "1" }
        idempotency = {}
        errors.default = { status = 500, xml = "<Fault code='{code}'>{detail}</Fault>" }
        errors.idempotency-key-invalid = { status = 418 }
    "#;
    let browser = r#"
        idempotency = {}
        [routes.form.errors.idempotency-key-required]
        status = 303
        headers = { Location = "/sorry?why={detail}", Content-Type = "text/plain" }
    "#;
    let global = r#"
        [errors]
        idempotency-key-required = { status = 422, headers.X-Global = "yes" }
        idempotency-key-invalid = { status = 423, headers.X-Global = "yes" }
        default = { status = 424 }
    "#;
    let backend = Backend::orders();
    let rules = format!("{soap}{}{global}", route("form", browser));
    let gateway = Gateway::start(&orders(&backend, &rules)).await;

    let fault = gateway.post("/orders").body("<a>1</a>").answer().await.expect(500);
    assert!(
        fault.text().starts_with("<Fault code='idempotency-key-required'>Send an"),
        "{fault:?}"
    );
    assert_eq!(fault.header("content-type"), Some("text/xml; charset=utf-8"));
    assert_eq!(fault.header("x-global"), None);
    let unread = gateway.post("/orders").body("<p:a/>").answer().await.expect(500);
    assert!(unread.text().contains("doesn&#39;t declare"), "{unread:?}");
    gateway.post("/orders").key("").body("<a>1</a>").answer().await.expect(418);

    let redirect = gateway.post("/form").answer().await.expect(303);
    assert!(redirect.header("location").unwrap().starts_with("/sorry?why=Send%20an%20Idem"));
    assert_eq!(redirect.header("content-type"), Some("text/plain"));
    let global = gateway.post("/form").key("").answer().await.expect(423);
    assert_eq!(global.header("x-global"), Some("yes"));
    gateway.post("/form").key("k").json_body("{").answer().await.expect(424);
    gateway.post("/orders").body("<a>2</a>").answer().await.expect(424);
}

#[tokio::test]
async fn check_knows_what_a_routes_errors_may_be() {
    for (rules, code, message) in [
        ("errors.default.status = 302", 0, "hides the refusals"),
        ("errors.rate-limitd.status = 302", 1, "`rate-limited`"),
        ("errors.locked = { json = {}, xml = '<a/>' }", 1, "only one of"),
        ("errors.locked.headers.Content-Length = '1'", 1, "gateway's to set"),
        ("errors.locked.html = 'gone.html'", 1, "can't be read"),
    ] {
        let output = Setup::new(&orders(&Backend::orders(), rules)).cli(&["check"]).await;
        assert_eq!(output.code, Some(code), "{rules}");
        assert!(output.stderr.contains(message), "{}", output.stderr);
        assert!(output.stderr.contains("routes.orders.errors"), "{}", output.stderr);
    }
}
