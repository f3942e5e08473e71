//! The dashboard, in a real browser.

use ordergate_tests::{Gateway, RequestExt, eventually, plugin};
use serde_json::json;

use super::browser::Browser;
use super::incidents::{DOOMED_JOB, HOSTILE, KEY_IN_BODY, keyed, lose_and_wait};
use crate::order_rules::shop::{SHORT_LEASES, Shop, act, listed, place};

#[tokio::test]
async fn after_the_token_it_shows_traffic_health_plugins_machines_and_the_last_reload() {
    let shop = Shop::open();
    let rules = format!(
        r#"
        admin.token = "sesame"
        routes.create.plugins = ["total"]
        plugins.total = {{ path = "{}", mode = "shadow" }}
        "#,
        plugin("order_total")
    );
    let gateway = Gateway::start(&shop.config(&[&rules])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "pay").answer().await.expect(200);
    let browser = Browser::open(&gateway.admin_url("/")).await;
    for (token, verdict) in [("wrong", "Wrong token"), ("sesame", "live")] {
        browser.type_into("//input[@name='token']", token).await;
        browser.press("sign-in", "Sign in").await;
        browser.shows("connection", verdict).await;
    }

    browser.shows("upstreams", &format!("{}", shop.address())).await;
    browser.shows("tiles", "1 of 1").await;
    let plugins = browser.shows("plugins", "total\t1\t").await;
    assert!(plugins.trim().ends_with("\t0\t1"), "no failure and one shadow refusal: {plugins:?}");
    let diagram =
        "[...document.querySelectorAll('#machines .state')].map(s => s.textContent).sort()";
    assert_eq!(browser.evaluate(diagram).await, json!(["cancelled", "paid", "shipped", "unpaid"]));
    browser.shows("machines", "ship (warehouse)").await;

    act(&gateway, &id, "pay").answer().await.expect_problem(409, "wrong-state");
    browser.shows("charts", "wrong-state").await;
    let drawn = "[...document.querySelectorAll('.chart')].every(c => c.querySelector('[d^=M]'))";
    eventually("a line in each chart", async || {
        (browser.evaluate(drawn).await == true).then_some(())
    })
    .await;

    gateway.write_config(&shop.config(&[&rules, r#"routes.pay.auth = "nobody""#]));
    gateway.api_post("/reload", json!({})).await.expect(422);
    assert!(browser.shows("reload", "refused").await.contains("there is no [auth.nobody]"));
}

#[tokio::test]
async fn hostile_text_stays_text_and_the_buttons_resolve_what_waits() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[KEY_IN_BODY, DOOMED_JOB, SHORT_LEASES])).await;
    lose_and_wait(&gateway, HOSTILE, HOSTILE).await;
    let browser = Browser::open(&gateway.admin_url("/")).await;
    let spelled = r"<img src=x onerror=alert(1)>\u{1b}[2J\u{9b}31m\u{7}\u{202e}eve";
    browser.shows("unknown", &format!("{spelled}\t{spelled}")).await;

    browser.press("unknown", "Supply response").await;
    browser.shows("dialog", spelled).await;
    assert_eq!(browser.evaluate("document.images.length").await, 0);
    browser.type_into("//dialog//textarea", r#"{"id": 1}"#).await;
    browser.press("dialog", "Confirm").await;
    browser.shows("unknown", "None.").await;
    let replay = keyed(&gateway, HOSTILE, HOSTILE).answer().await.expect(201);
    assert!(replay.replayed() && replay.json() == json!({"id": 1}), "{replay:?}");

    assert!(browser.shows("parked", "dead").await.contains(spelled));
    browser.press("parked", "Retry").await;
    browser.press("dialog", "Confirm").await;
    shop.wait_for(3).await;
    listed(&gateway, "/jobs?state=dead", 1).await;
    browser.press("parked", "Cancel").await;
    browser.press("dialog", "Confirm").await;
    listed(&gateway, "/jobs?state=cancelled", 1).await;

    lose_and_wait(&gateway, "bob", "lost-7").await;
    browser.type_into("//input[@name='caller']", "bob").await;
    browser.press("search", "Search").await;
    assert!(!browser.shows("found", "lost-7").await.contains("<img"));
    browser.press("found", "Free key").await;
    browser.press("dialog", "Confirm").await;
    browser.shows("found", "No request matches.").await;

    let mut errors = browser.errors().await;
    errors.retain(|error| !error.contains("favicon.ico"));
    assert_eq!(errors, [""; 0]);
}
