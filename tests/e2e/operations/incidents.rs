//! The things that call for an operator, brought about on purpose.

use ordergate_tests::{Gateway, RequestExt, eventually};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::order_rules::shop::{order, text};

/// Markup, terminal escapes and a change of writing direction.
pub(super) const HOSTILE: &str = "<img src=x onerror=alert(1)>\u{1b}[2J\u{9b}31m\u{7}\u{202e}eve";

/// Keys that may hold any text, unlike those in a header.
pub(super) const KEY_IN_BODY: &str = r#"routes.create.idempotency.key = "{json.no}""#;

/// A job on every order, which dies at its first attempt.
pub(super) const DOOMED_JOB: &str = r#"
routes.create.jobs = ["notify"]
jobs.notify = { upstream = "shop", path = "/notify", attempts = 1, headers.X-Then = "refuse" }
"#;

/// An order with this key, both in the header and in the body where it fits there.
pub(super) fn keyed(gateway: &Gateway, caller: &str, key: &str) -> RequestBuilder {
    let request = order(gateway, caller).json(&json!({"no": key}));
    if key.is_ascii() { request.key(key) } else { request }
}

/// Places an order whose answer is lost, and gives the id under which it is listed as unknown.
pub(super) async fn lose(gateway: &Gateway, caller: &str, key: &str) -> String {
    let lost = keyed(gateway, caller, key).header("x-then", "hang-up").answer().await;
    lost.expect_problem(504, "outcome-unknown");
    eventually("the request to be unknown", async || {
        let unknown = gateway.api_list("/requests?state=unknown").await;
        let ours = unknown.iter().find(|item| item["caller"] == caller && item["key"] == key)?;
        Some(text(&ours["id"]).into())
    })
    .await
}

/// The same, once its lease has lapsed and it can be resolved.
pub(super) async fn lose_and_wait(gateway: &Gateway, caller: &str, key: &str) -> String {
    let id = lose(gateway, caller, key).await;
    eventually("its lease to lapse", async || {
        let unknown = gateway.api_list("/requests?state=unknown").await;
        unknown.iter().any(|item| item["id"] == *id && item["lease_ends"].is_null()).then_some(())
    })
    .await;
    id
}

/// One field of every item, sorted.
pub(super) fn column<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    let mut values: Vec<_> = items.iter().map(|item| text(&item[field])).collect();
    values.sort_unstable();
    values
}
