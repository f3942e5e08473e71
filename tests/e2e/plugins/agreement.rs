//! One suite for the SDK's fake host and the real one: the same plugin must fare the same on both.

mod pair;

use std::time::Duration;

use ordergate_sdk::testing::Host;
use ordergate_tests::{Redis, Store, on_both_stores};
use pair::Pair;
use serde_json::json;

const MAX_COUNT: i64 = (1 << 53) - 1;
const MAX_TTL: u64 = 100 * 366 * 86_400_000;

on_both_stores!(on_values, on_counters, on_reservations, on_expiry, on_the_quota);

async fn with_storage(store: &Store) -> Pair {
    Pair::start(store, "storage = true", Host::new().with_storage()).await
}

async fn on_values(store: &Store) {
    let (key, value) = ("k".repeat(1024), "v".repeat(65_536));
    let cases = json!([
        [{ "get": "a" }, null],
        [{ "set": ["a", "one", null] }, null],
        [{ "set": ["a", "", MAX_TTL] }, null],
        [{ "get": "a" }, ""],
        [{ "delete": "a" }, null],
        [{ "delete": "a" }, null],
        [{ "get": "a" }, null],
        [{ "set": [key, value, null] }, null],
        [{ "get": key }, 65_536],
        [{ "get": "" }, "invalid"],
        [{ "get": format!("{key}k") }, "invalid"],
        [{ "set": ["a", format!("{value}v"), null] }, "invalid"],
        [{ "set": ["a", "v", 0] }, "invalid"],
        [{ "set": ["a", "v", MAX_TTL + 1] }, "invalid"],
    ]);
    with_storage(store).await.each_gives(cases).await;
}

async fn on_counters(store: &Store) {
    let cases = json!([
        [{ "add": ["n", 5, null] }, 5],
        [{ "add": ["n", -7, null] }, -2],
        [{ "get": "n" }, "-2"],
        [{ "set": ["n", "40", null] }, null],
        [{ "add": ["n", 2, null] }, 42],
        [{ "add": ["n", MAX_COUNT, null] }, "invalid"],
        [{ "add": ["n", i64::MIN, null] }, "invalid"],
        [{ "add": ["n", 1, 0] }, "invalid"],
        [{ "add": ["n", 0, null] }, 42],
        [{ "add": ["high", MAX_COUNT, null] }, MAX_COUNT],
        [{ "add": ["low", -MAX_COUNT, null] }, -MAX_COUNT],
        [{ "add": ["low", -1, null] }, "invalid"],
        [{ "set": ["text", "007", null] }, null],
        [{ "add": ["text", 1, null] }, "invalid"],
        [{ "reserve": ["text", 1, 9, null] }, "invalid"],
    ]);
    with_storage(store).await.each_gives(cases).await;
}

async fn on_reservations(store: &Store) {
    let pair = with_storage(store).await;
    let cases = json!([
        [{ "reserve": ["r", 4, 3, null] }, false],
        [{ "get": "r" }, null],
        [{ "reserve": ["r", 2, 3, null] }, true],
        [{ "reserve": ["r", 2, 3, null] }, false],
        [{ "reserve": ["r", 0, 1, null] }, true],
        [{ "reserve": ["r", 1, u64::MAX, null] }, true],
        [{ "reserve": ["r", u64::MAX, u64::MAX, null] }, "invalid"],
        [{ "repeat": [257, { "reserve": ["many", 1, 999, null] }] }, "over-quota"],
        [{ "get": "many" }, "256"],
    ]);
    pair.each_gives(cases).await;

    for (ending, status) in [(json!({ "deny": [422, "no"] }), 422), (json!({ "fail": "no" }), 503)]
    {
        let steps = json!([{ "reserve": ["r", 5, 9, null] }, { "add": ["kept", 1, null] }, ending]);
        assert_eq!(pair.run(steps).await.status, status);
        pair.comes_to_give(json!({ "get": "r" }), json!("3")).await;
    }
    pair.each_gives(json!([[{ "get": "kept" }, "2"]])).await;
}

async fn on_expiry(store: &Store) {
    let pair = with_storage(store).await;
    let steps = json!([
        { "set": ["rewritten", "a", 1000] }, { "set": ["rewritten", "b", null] },
        { "add": ["lasting", 1, null] }, { "add": ["lasting", 1, 1000] },
        { "reserve": ["reserved", 1, 1, 1000] }, { "set": ["brief", "a", 1000] },
    ]);
    pair.run(steps).await;
    pair.fake.advance(Duration::from_secs(1));

    pair.comes_to_give(json!({ "get": "brief" }), json!(null)).await;
    let cases = json!([
        [{ "get": "rewritten" }, "b"],
        [{ "get": "lasting" }, "2"],
        [{ "reserve": ["reserved", 1, 1, null] }, true],
    ]);
    pair.each_gives(cases).await;
}

async fn on_the_quota(store: &Store) {
    let settings = "storage = true\nmax_storage = '10KiB'";
    let cases = json!([
        [{ "fill": [20, 1000] }, "over-quota"],
        [{ "get": "fill:8" }, 1000],
        [{ "get": "fill:9" }, null],
        [{ "set": ["fill:0", "v".repeat(1000), null] }, "over-quota"],
        [{ "delete": "fill:0" }, null],
        [{ "set": ["room", "v".repeat(1000), null] }, null],
    ]);
    Pair::start(store, settings, Host::new().with_max_storage(10 << 10))
        .await
        .each_gives(cases)
        .await;
}

#[tokio::test]
async fn on_a_store_that_is_down() {
    let store = Store::Redis(Redis::start().await);
    let pair = Pair::start(&store, "storage = true", Host::new().with_store_down()).await;
    store.redis().unwrap().stop().await;
    pair.each_gives(json!([[{ "get": "a" }, "unavailable"], [{ "get": "" }, "invalid"]])).await;
}

#[tokio::test]
async fn on_calls() {
    let call = |method: &str, target: &str, note: &str| json!({ "call": ["echo", method, target, note, "hi"] });
    let cases = json!([
        [call("PUT", "/a%2Fb?c=%20", "note"), [418, "note", "PUT /a%2Fb?c=%20 hi"]],
        [call("POST", "/full", ""), [200, null, 1 << 20]],
        [call("POST", "/overfull", ""), "over-quota"],
        [call("POST", "/silent", ""), "unavailable"],
        [call("POST", "no-slash", ""), "invalid"],
        [call("POST", "/a b", ""), "invalid"],
        [call("P T", "/", ""), "invalid"],
        [call("CONNECT", "/", ""), "invalid"],
        [call("POST", "/", "two\r\nlines"), "invalid"],
        [{ "call": ["shop", "GET", "/", "", ""] }, "not-granted"],
        [{ "get": "a" }, "not-granted"],
    ]);
    Pair::start(&Store::Embedded, "", Host::new()).await.each_gives(cases).await;
}

#[tokio::test]
async fn on_which_verdicts_are_well_formed() {
    let pair = Pair::start(&Store::Embedded, "", Host::new()).await;
    let cases = json!([
        [{ "deny": [599, "A-z_0.9"] }, 599],
        [{ "deny": [200, "c".repeat(64)] }, 200],
        [{ "deny": [199, "low"] }, 503],
        [{ "deny": [600, "high"] }, 503],
        [{ "deny": [400, ""] }, 503],
        [{ "deny": [400, "two words"] }, 503],
        [{ "deny": [400, "c".repeat(65)] }, 503],
        [{ "set_header": ["X-Note", "tab\tcafé"] }, 201],
        [{ "set_header": ["X-Note", "two\nlines"] }, 503],
        [{ "set_header": ["X Note", "a"] }, 503],
        [{ "set_header": ["Content-Length", "1"] }, 503],
        [{ "set_header": ["Transfer-Encoding", "chunked"] }, 503],
        [{ "set_header": ["Ordergate-Caller", "root"] }, 503],
        [{ "set_header": ["Ordergate_Caller", "root"] }, 503],
        [{ "remove_header": "Ordergate-Roles" }, 503],
        [{ "set_query": "" }, 201],
        [{ "set_query": "a b" }, 503],
        [{ "set_query": "a#b" }, 503],
        [{ "set_query": "a=\"" }, 503],
        [{ "set_caller": ["ada", "buyer"] }, 503],
        [{ "repeat": [255, { "set_var": ["a", "b"] }] }, 201],
        [{ "repeat": [256, { "set_var": ["a", "b"] }] }, 503],
        ["no such step", 400],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(pair.run(json!([case[0]])).await.status, case[1], "{}", case[0]);
    }
}

#[tokio::test]
async fn on_the_auth_stage() {
    let fake = Host::new().with_auth_stage().with_storage();
    let pair = Pair::start(&Store::Embedded, "stage = 'auth'\nstorage = true", fake).await;
    let cases = json!([
        [{ "set_caller": ["ada", "buyer"] }, null],
        [{ "add": ["tries", 1, null] }, 1],
        [{ "reserve": ["r", 1, 1, null] }, "invalid"],
    ]);
    pair.each_gives(cases).await;
    assert_eq!(pair.run(json!([{ "set_caller": ["", "buyer"] }])).await.status, 503);
}

#[tokio::test]
async fn on_how_much_is_logged() {
    let pair = Pair::start(&Store::Embedded, "", Host::new()).await;
    pair.run(json!([{ "repeat": [40, { "log": "€".repeat(1000) }] }])).await;
    let expected = vec![format!("warn: {}", "€".repeat(682)); 32];
    assert_eq!(pair.fake.logs(), expected);
    assert_eq!(pair.real_logs().await, expected);
}
