//! Finding an order, and what its story holds.

use futures_util::{StreamExt, stream};
use ordergate_tests::topology::Server;
use ordergate_tests::{Gateway, Redis, RequestExt, Store, eventually, on_both_stores};
use serde_json::{Value, json};

use super::incidents::{DOOMED_JOB, column, keyed, lose_and_wait};
use crate::order_rules::shop::{SHORT_LEASES, Shop, act, listed, order, place, text};

on_both_stores!(
    every_value_of_an_order_leads_to_its_story_in_time_order,
    a_flood_of_refusals_is_bounded_and_pushes_out_no_order,
    orders_that_come_one_by_one_use_no_more_room_than_a_rush,
    with_the_history_off_only_what_operators_did_is_kept,
    the_shadow_report_counts_by_check_and_reason_across_restarts,
);

const TRACK: &str = r#"routes.create.track = { phone = "{json.phone}" }"#;
const SMALL: &str = r#"
routes.create.rules = ["small"]
rules.small = { require = "json.total <= 500", detail = "A total of {json.total} is too high." }
"#;

/// Waits until the story of `sought` has a sentence with `wanted`, and gives all of them.
async fn story(gateway: &Gateway, sought: &str, wanted: &str) -> Vec<String> {
    eventually(&format!("{wanted:?} in the story of {sought}"), async || {
        let told = told(gateway, sought).await;
        told.iter().any(|sentence| sentence.contains(wanted)).then_some(told)
    })
    .await
}

/// The story of `sought`, as far as it is known now.
async fn told(gateway: &Gateway, sought: &str) -> Vec<String> {
    sentences(&gateway.api_get(&format!("/find?q={sought}")).await["events"])
}

async fn place_with_key(gateway: &Gateway, key: String) {
    keyed(gateway, "alice", &key).answer().await.expect(201);
}

fn sentences(events: &Value) -> Vec<String> {
    events.as_array().unwrap().iter().map(|event| text(&event["text"]).into()).collect()
}

async fn every_value_of_an_order_leads_to_its_story_in_time_order(store: &Store) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[TRACK, SMALL, DOOMED_JOB])).await;
    let send = |key: &str, total: u32| {
        let body = json!({"total": total, "phone": "555-0101", "card": "4111-secret"});
        order(&gateway, "alice").key(key).json(&body).answer()
    };
    let created = send("k-first", 20).await.expect(201);
    let job = listed(&gateway, "/jobs?state=dead", 1).await.remove(0);
    for _ in 0..3 {
        assert!(send("k-first", 20).await.replayed());
    }
    act(&gateway, "1", "pay").answer().await.expect(200);
    act(&gateway, "1", "cancel").answer().await.expect_problem(409, "wrong-state");
    let cancel = ["jobs", "cancel", text(&job["id"]), "--note", "told them by phone"];
    gateway.admin_cli(&cancel).await.ok();
    send("k-second", 900).await.expect_problem(422, "small");
    order(&gateway, "bob").key("k-bob").json(&json!({"total": 1})).answer().await.expect(201);

    let refused = story(&gateway, "k-second", "422 small").await;
    assert!(refused[0].ends_with("from rule small: A total of 900 is too high."), "{refused:?}");
    gateway.stop().await;
    gateway.restart().await;
    let request_id = created.header("x-request-id").unwrap();
    for sought in ["1", "k-first", "555-0101", request_id, "alice", "%20k-first%20"] {
        let told = story(&gateway, sought, "Their note: told them by phone").await;
        let place = |wanted: &str| {
            let place = told.iter().position(|sentence| sentence.contains(wanted));
            place.unwrap_or_else(|| panic!("{sought} lacks {wanted:?}: {told:#?}"))
        };
        let places = [
            "POST /orders by alice succeeded (201)",
            "Job notify is dead after attempt 1",
            "got the stored answer again (201) (3 times)",
            "order 1 is paid",
            "got 409 wrong-state",
            "Their note",
        ];
        assert!(places.map(place).is_sorted(), "{sought}: {told:#?}");
        assert!(!told.concat().contains("bob"), "{sought}: {told:#?}");
    }

    let found = gateway.api_get("/find?q=1").await;
    assert_eq!(found["entities"][0]["state"], "paid");
    assert_eq!(column(found["requests"].as_array().unwrap(), "key"), ["k-first"]);
    assert_eq!(found["jobs"][0]["id"], job["id"]);
    assert!(!["4111", "Bearer", "eyJ"].iter().any(|it| found.to_string().contains(it)), "{found}");
    let printed = gateway.admin_cli(&["find", "555-0101"]).await.ok().stdout;
    assert!(printed.contains("order 1 is paid") && printed.contains("Its jobs now:"), "{printed}");
    let none = gateway.admin_cli(&["find", "555"]).await;
    assert!(none.code == Some(1) && none.stderr.contains("nothing is known"), "{none:?}");
}

async fn a_flood_of_refusals_is_bounded_and_pushes_out_no_order(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SMALL, r#"history.max_size = "1MiB""#])).await;
    let send = |caller, key: String, total: u32| {
        order(&gateway, caller).key(&key).json(&json!({"total": total})).answer()
    };
    send("alice", "kept".into(), 1).await.expect(201);
    send("eve", "flood-first".into(), 900).await.expect(422);
    story(&gateway, "flood-first", "422 small").await;
    let mut sent = 0;
    eventually("the first refusal to give way", async || {
        let wave = stream::iter(sent..sent + 40).map(|n| send("eve", format!("flood-{n}"), 900));
        wave.buffer_unordered(8).count().await;
        sent += 40;
        told(&gateway, "flood-first").await.is_empty().then_some(())
    })
    .await;
    let kept = told(&gateway, "eve").await.len();
    assert!((1..=256).contains(&kept), "{kept} of {sent}");
    story(&gateway, "kept", "succeeded").await;
}

async fn orders_that_come_one_by_one_use_no_more_room_than_a_rush(store: &Store) {
    let shop = Shop::open();
    // That is room for 32 records of events.
    let gateway = store.gateway(&shop.config(&[r#"history.max_size = "1MiB""#])).await;
    for number in 0..40 {
        let key = format!("slow-{number}");
        place_with_key(&gateway, key.clone()).await;
        story(&gateway, &key, "succeeded").await;
    }
    let told = story(&gateway, "slow-0", "succeeded").await;
    assert_eq!(told.iter().filter(|it| it.contains("succeeded")).count(), 1, "{told:?}");
}

#[tokio::test]
async fn a_busy_gateway_pushes_out_the_oldest_events_of_a_quiet_one_and_not_the_newest() {
    let (shop, store) = (Shop::open(), Store::Redis(Redis::start().await));
    let gateways = store.gateways(&shop.config(&[r#"history.max_size = "1MiB""#])).await;
    let (quiet, busy, mut round) = (&gateways[0], &gateways[1], 0);
    let is_told = async |round| !told(busy, &format!("quiet-{round}")).await.is_empty();
    eventually("the first order to give way", async || {
        round += 1;
        place_with_key(quiet, format!("quiet-{round}")).await;
        story(quiet, &format!("quiet-{round}"), "succeeded").await;
        let wave = stream::iter(0..48).map(|n| place_with_key(busy, format!("busy-{round}-{n}")));
        wave.buffer_unordered(8).count().await;
        (!is_told(1).await).then_some(())
    })
    .await;
    assert!(is_told(round).await && is_told(round - 1).await, "after {round} rounds");
}

async fn with_the_history_off_only_what_operators_did_is_kept(store: &Store) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[SHORT_LEASES, r#"history.keep = "0s""#])).await;
    place(&gateway).await;
    let id = lose_and_wait(&gateway, "bob", "lost").await;
    let freeing = json!({"free": true, "note": "not in the ledger"});
    gateway.api_post(&format!("/requests/{id}/resolve"), freeing).await.expect(200);
    gateway.kill().await;
    gateway.restart().await;

    let actions = gateway.admin_cli(&["actions"]).await.ok().stdout;
    assert!(actions.lines().count() == 1 && actions.contains("not in the ledger"), "{actions}");
    let found = gateway.api_get("/find?q=1").await;
    assert_eq!((&found["events"], &found["indexed"]), (&json!([]), &json!(false)));
    assert_eq!(found["entities"][0]["state"], "unpaid");
    keyed(&gateway, "bob", "lost").answer().await.expect(201);
    listed(&gateway, "/requests?caller=bob", 1).await;
}

async fn the_shadow_report_counts_by_check_and_reason_across_restarts(store: &Store) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[SMALL, r#"rules.small.mode = "shadow""#])).await;
    for totals in [[1, 901, 902, 903], [904, 905, 2, 906]] {
        for total in totals {
            order(&gateway, "alice").json(&json!({"total": total})).answer().await.expect(201);
        }
        gateway.stop().await;
        gateway.restart().await;
    }
    let report = gateway.admin_cli(&["shadow", "report", "--since", "2h"]).await.ok().stdout;
    assert!(report.starts_with("small on route create would have refused 6\n"), "{report}");
    assert!(report.contains("A total of 906 is too high."), "{report}");
    story(&gateway, "8", "In shadow mode, small would have refused it").await;
}

#[tokio::test]
async fn events_expire_after_keep() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[r#"history.keep = "3s""#])).await;
    let id = place(&gateway).await;
    story(&gateway, &id, "succeeded").await;
    eventually("the story to end", async || {
        sentences(&gateway.api_get(&format!("/find?q={id}")).await["events"])
            .is_empty()
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_crowded_redis_gives_no_shadow_report_and_loses_no_count() {
    let (shop, redis) = (Shop::open(), Server::start().await);
    let config = shop.config(&[SMALL, r#"rules.small.mode = "shadow""#, &redis.store()]);
    let gateway = Gateway::start(&config).await;
    redis.command::<()>(&["SETRANGE", "ballast", "40000000", "x"]).await;
    let memory: redis::InfoDict = redis.command(&["INFO", "memory"]).await;
    let limit = memory.get::<u64>("used_memory").unwrap() * 5 / 4;
    redis.command::<()>(&["CONFIG", "SET", "maxmemory", &limit.to_string()]).await;
    gateway.wait_for_log("over 70%").await;
    order(&gateway, "alice").json(&json!({"total": 901})).answer().await.expect(201);
    let report = || gateway.admin_cli(&["shadow", "report"]);
    assert!(report().await.stderr.contains("no room for the history"));
    // A search has the history try to write its notes.
    gateway.api_get("/actions").await;

    redis.command::<()>(&["DEL", "ballast"]).await;
    let given = async || Some(report().await).filter(|output| output.code == Some(0));
    assert!(eventually("a report", given).await.stdout.contains("would have refused 1\n"));
}
