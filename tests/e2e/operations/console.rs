//! The console, in real browsers.

use ordergate_tests::{Gateway, Redis, RequestExt, Setup, eventually, plugin};
use serde_json::json;

use super::browser::{Browser, Make};
use super::incidents::{DOOMED_JOB, HOSTILE, KEY_IN_BODY, keyed, lose, lose_and_wait};
use crate::order_rules::shop::{SHORT_LEASES, Shop, act, entity, listed, place};

const ENTER: &str = "\u{e007}";

async fn sign_in(browser: &Browser, token: &str) {
    browser.fill("token", token).await;
    browser.press("sign-in", "Sign in").await;
}

#[tokio::test]
async fn after_the_token_it_shows_traffic_health_plugins_machines_and_the_last_reload() {
    let shop = Shop::open();
    let rules = format!(
        r#"
        admin = {{ token = "sesame", read_token = "just-looking" }}
        routes.create.plugins = ["total"]
        plugins.total = {{ path = "{}", mode = "shadow" }}
        "#,
        plugin("order_total")
    );
    let gateway = Gateway::start(&shop.config(&[&rules])).await;
    let id = place(&gateway).await;
    act(&gateway, &id, "pay").answer().await.expect(200);
    let browser = Browser::open(Make::Chromium, &gateway.admin_url("/")).await;
    for (token, verdict) in [("“sesame”", "curly quote"), ("wrong", "doesn't know that token")]
    {
        sign_in(&browser, token).await;
        browser.shows("sign-in", verdict).await;
    }
    sign_in(&browser, " sesame ").await;
    browser.shows("connection", "live").await;
    browser.shows("attention", "Nothing needs a person.").await;

    browser.shows("upstreams", &format!("{}", shop.address())).await;
    let plugins = browser.shows("plugins", "total 1 ").await;
    assert!(plugins.ends_with(" 0 1"), "no failure and one shadow refusal: {plugins:?}");
    let diagram =
        "[...document.querySelectorAll('#machine-order .state')].map(s => s.textContent).sort()";
    assert_eq!(browser.evaluate(diagram).await, json!(["cancelled", "paid", "shipped", "unpaid"]));
    browser.shows("machine-order", "ship (warehouse)").await;

    act(&gateway, &id, "pay").answer().await.expect_problem(409, "wrong-state");
    browser.shows("charts", "wrong-state").await;
    let drawn = "[...document.querySelectorAll('.chart')].every(c => c.querySelector('[d^=M]'))";
    eventually("a line in each chart", async || {
        (browser.evaluate(drawn).await == true).then_some(())
    })
    .await;
    assert_eq!(browser.barriers().await, json!([]));

    gateway.write_config(&shop.config(&[&rules, r#"routes.pay.auth = "nobody""#]));
    gateway.api_post("/reload", json!({})).await.expect(422);
    assert!(browser.shows("reload", "refused").await.contains("there is no [auth.nobody]"));
    browser.click("//a[.='Shadow mode']").await;
    browser.shows("shadow", "create total").await;

    browser.click("//button[.='Sign out']").await;
    sign_in(&browser, "just-looking").await;
    browser.fill("q", &format!("  {id} {ENTER}")).await;
    assert!(!browser.shows("story", &format!("order {id} is paid")).await.contains("Set state"));
}

#[tokio::test]
async fn in_chromium_all_that_waits_is_resolved_and_hostile_text_stays_text() {
    let browser = resolve_all_that_waits(Make::Chromium).await;
    assert_eq!(browser.errors().await, [""; 0]);
}

#[tokio::test]
async fn in_firefox_all_that_waits_is_resolved_and_hostile_text_stays_text() {
    resolve_all_that_waits(Make::Firefox).await;
}

async fn resolve_all_that_waits(make: Make) -> Browser {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[KEY_IN_BODY, DOOMED_JOB, SHORT_LEASES])).await;
    lose_and_wait(&gateway, HOSTILE, HOSTILE).await;
    let browser = Browser::open(make, &gateway.admin_url("/")).await;
    browser.press("attention", "1 request with no answer").await;
    let spelled = r"<img src=x onerror=alert(1)>\u{1b}[2J\u{9b}31m\u{7}\u{202e}eve";
    browser.shows("list", &format!("{spelled} {spelled}")).await;
    assert_eq!(browser.evaluate("location.hash").await, "#/requests?state=unknown");

    browser.press("list", "Supply answer").await;
    assert!(browser.shows("dialog", spelled).await.contains("must give {response.json.id}"));
    assert_eq!(browser.evaluate("document.images.length").await, 0);
    browser.fill("status", &format!("201{ENTER}")).await;
    for (body, fault) in [("{", "the body is not JSON"), ("{}", "{response.json.id}")] {
        browser.fill("body", body).await;
        browser.press("dialog", "Preview").await;
        assert!(!browser.shows("dialog", fault).await.contains("Store this answer"));
    }
    browser.fill("body", r#"{"id": 1}"#).await;
    browser.press("dialog", "Preview").await;
    browser.shows("dialog", "These jobs start, if their conditions hold: notify.").await;
    listed(&gateway, "/requests?state=unknown", 1).await;
    browser.fill("note", "seen in the ledger").await;
    browser.press("dialog", "Store this answer").await;
    browser.shows("results", "its retries now get this 201").await;
    browser.shows("list", "None.").await;
    let replay = keyed(&gateway, HOSTILE, HOSTILE).answer().await.expect(201);
    assert!(replay.replayed() && replay.json() == json!({"id": 1}), "{replay:?}");

    browser.click("//a[.='Overview']").await;
    browser.press("attention", "1 dead job").await;
    browser.press("list", "Retry all that match").await;
    browser.press("dialog", "Retry 1").await;
    shop.wait_for(3).await;
    browser.shows("results", "due now").await;
    listed(&gateway, "/jobs?state=dead", 1).await;
    browser.go(&gateway.admin_url("/#/jobs?name=notify")).await;
    browser.shows("list", "dead the upstream answered 402").await;
    browser.click("//td//button[.='Cancel']").await;
    browser.press("dialog", "Cancel 1").await;
    listed(&gateway, "/jobs?state=cancelled", 1).await;

    act(&gateway, "1", "pay").header("x-then", "hang-up").answer().await.expect(504);
    for key in ["lost-1", "lost-2"] {
        lose(&gateway, "bob", key).await;
    }
    lose_and_wait(&gateway, "eve", "lost-3").await;
    browser.go(&gateway.admin_url("/#/requests?state=unknown&caller=bob")).await;
    assert!(!browser.shows("list", "lost-2").await.contains("lost-3"));
    browser.press("list", "Select this page").await;
    browser.press("list", "Free 2 selected").await;
    browser.press("dialog", "Free 2").await;
    browser.shows("results", "key lost-2 by bob: freed.").await;
    let left = listed(&gateway, "/requests?state=unknown&route=create", 1).await;
    assert_eq!(left[0]["key"], "lost-3");

    browser.click("//a[.='Overview']").await;
    browser.press("attention", "1 uncertain entity").await;
    browser.press("list", "Set state").await;
    browser.click("//dialog//option[.='paid']").await;
    browser.press("dialog", "Set this state").await;
    browser.shows("results", "order 1: it is now paid.").await;
    assert_eq!(entity(&gateway, "1").await["state"], "paid");
    browser.press("results", "1").await;
    browser.shows("story", "Their note: seen in the ledger").await;
    browser
}

#[tokio::test]
async fn on_a_phone_every_view_fits_meets_wcag_aa_and_leaves_the_focus_where_it_is() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[DOOMED_JOB, SHORT_LEASES])).await;
    place(&gateway).await;
    lose_and_wait(&gateway, "alice", &"long".repeat(30)).await;
    let browser = Browser::open(Make::Chromium, &gateway.admin_url("/")).await;
    let check = async |view: &str| {
        assert_eq!(browser.barriers().await, json!([]), "{view}");
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth").await, 360, "{view}");
    };
    for scheme in ["light", "dark"] {
        browser.be_a_phone(scheme).await;
        for (view, id, wanted) in [
            ("", "attention", "1 dead job"),
            ("jobs?state=dead", "list", "notify"),
            ("find?q=alice", "story", "Its jobs now"),
            ("requests?state=unknown", "list", "Free key"),
        ] {
            browser.go(&gateway.admin_url(&format!("/#/{view}"))).await;
            browser.shows(id, wanted).await;
            check(view).await;
        }
        browser.press("list", "Supply answer").await;
        browser.shows("dialog", "Preview").await;
        check("the dialog").await;
        browser.press("dialog", "Back").await;
    }

    lose(&gateway, "bob", "another").await;
    browser.shows("list", "another").await;
    assert_eq!(browser.evaluate("document.activeElement.innerText").await, "Supply answer");
}

#[tokio::test]
async fn with_two_gateways_it_says_whose_figures_it_shows_and_what_it_cannot_know() {
    let (shop, redis) = (Shop::open(), Redis::start().await);
    let config = shop.config(&[SHORT_LEASES]);
    let start = || Setup::new(&config).redis(&redis.url()).start();
    let (ours, other) = tokio::join!(start(), start());
    let browser = Browser::open(Make::Chromium, &ours.admin_url("/")).await;
    browser.shows("traffic", "Traffic, on this gateway alone").await;
    lose_and_wait(&other, "bob", "elsewhere").await;
    browser.shows("attention", "1 request with no answer").await;
    let freeing = json!({"action": "free", "filter": {"state": "unknown"}});
    let selection = other.api_post("/bulk", freeing).await.expect(200).json();
    ours.api_post(&format!("/bulk/{}", selection["id"].as_str().unwrap()), json!({})).await;
    browser.shows("attention", "Nothing needs a person.").await;

    redis.stop().await;
    browser.shows("connection", "The store is down").await;
    let doubt = browser.shows("attention", "Can't tell now: the store is not answering").await;
    assert!(doubt.contains("may no longer be true") && !doubt.contains("Nothing needs"), "{doubt}");
    ours.kill().await;
    browser.shows("connection", "No answer from the gateway for").await;
    browser.shows("upstreams", "Can't tell now").await;
}
