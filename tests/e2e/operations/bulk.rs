//! One action on all that a filter matches, and the token that may only look.

use futures_util::future::join_all;
use ordergate_tests::{Gateway, RequestExt, Store, client, on_both_stores};
use serde_json::json;

use super::incidents::{DOOMED_JOB, column, keyed, lose, lose_and_wait};
use crate::order_rules::shop::{SHORT_LEASES, Shop, listed, place, text};

on_both_stores!(
    an_action_touches_only_what_its_dry_run_listed_and_has_not_changed,
    jobs_are_counted_and_cancelled_past_one_portion,
);

async fn an_action_touches_only_what_its_dry_run_listed_and_has_not_changed(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[SHORT_LEASES])).await;
    let again = lose(&gateway, "bob", "again").await;
    lose(&gateway, "eve", "other").await;
    lose_and_wait(&gateway, "bob", "plain").await;
    let filter = ["bulk", "free", "--state", "unknown", "--caller", "bob"];
    let counted = gateway.admin_cli(&filter).await.ok().stdout;
    assert!(counted.contains("2 match. Nothing has been changed."), "{counted}");
    listed(&gateway, "/requests?state=unknown", 3).await;

    gateway
        .api_post(&format!("/requests/{again}/resolve"), json!({"free": true}))
        .await
        .expect(200);
    lose(&gateway, "bob", "again").await;
    lose_and_wait(&gateway, "bob", "later").await;
    let selection = counted.split_whitespace().last().unwrap();
    let applied = gateway.admin_cli(&["bulk", "apply", selection]).await;
    assert!(applied.code == Some(1) && applied.stderr.contains("1 of 2 failed"), "{applied:?}");
    assert!(applied.stdout.contains("changed") && applied.stdout.contains("freed"), "{applied:?}");
    let left = listed(&gateway, "/requests?state=unknown", 3).await;
    assert_eq!(column(&left, "key"), ["again", "later", "other"]);
    keyed(&gateway, "bob", "plain").answer().await.expect(201);

    let everything = json!({"action": "free", "filter": {}});
    assert!(gateway.api_post("/bulk", everything).await.expect(400).text().contains("`state`"));
}

async fn jobs_are_counted_and_cancelled_past_one_portion(store: &Store) {
    let shop = Shop::open();
    let gateway = store.gateway(&shop.config(&[DOOMED_JOB])).await;
    join_all((0..60).map(|_| place(&gateway))).await;
    let dead = listed(&gateway, "/jobs?state=dead&limit=25", 60).await;
    assert!(dead.is_sorted_by_key(|job| text(&job["time"])), "{dead:#?}");
    let attention = gateway.api_get("/attention").await;
    let kind = attention["kinds"].as_array().unwrap().iter().find(|it| it["state"] == "dead");
    assert_eq!((&kind.unwrap()["count"], &kind.unwrap()["oldest"]), (&json!(60), &dead[0]["time"]));

    let filter = ["bulk", "cancel", "--state", "dead", "--name", "notify"];
    let counted = gateway.admin_cli(&filter).await.ok().stdout;
    let selection = counted.split_whitespace().last().unwrap();
    let applied = gateway.admin_cli(&["bulk", "apply", selection]).await.ok().stdout;
    assert_eq!(applied.matches(": cancelled").count(), 60, "{applied}");
    let cancelled = listed(&gateway, "/jobs?state=cancelled&limit=25", 60).await;
    assert!(cancelled.iter().rev().is_sorted_by_key(|job| text(&job["time"])), "{cancelled:#?}");
}

#[tokio::test]
async fn the_read_token_finds_and_lists_but_changes_nothing() {
    let shop = Shop::open();
    let tokens = r#"admin = { token = "sesame", read_token = "just-looking" }"#;
    let gateway = Gateway::start(&shop.config(&[tokens, SHORT_LEASES])).await;
    let id = lose_and_wait(&gateway, "bob", "lost").await;
    let (client, url) =
        (client().build().unwrap(), |it| gateway.admin_url(&format!("/api/v1{it}")));
    let resolve = format!("/requests/{id}/resolve");
    for path in ["/find?q=lost", "/requests", "/attention", "/actions", "/status"] {
        client.get(url(path)).bearer_auth("just-looking").answer().await.expect(200);
    }
    for path in [&*resolve, "/bulk", "/reload"] {
        let change = client.post(url(path)).json(&json!({"free": true}));
        change.bearer_auth("just-looking").answer().await.expect(403);
    }
    listed(&gateway, "/requests?state=unknown", 1).await;
}

#[tokio::test]
async fn an_action_goes_on_when_nobody_reads_its_output() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[DOOMED_JOB])).await;
    join_all((0..60).map(|_| place(&gateway))).await;
    let dead = listed(&gateway, "/jobs?state=dead", 60).await;
    let unread = async |args: &[&str]| {
        let mut command = gateway.command(&[args, &["--admin", &gateway.admin_url("")]].concat());
        command.stdout(std::io::pipe().unwrap().1);
        let status = tokio::task::spawn_blocking(move || command.status()).await;
        assert!(status.unwrap().unwrap().success());
    };
    unread(&["jobs", "cancel", text(&dead[0]["id"]), text(&dead[1]["id"])]).await;
    listed(&gateway, "/jobs?state=cancelled", 2).await;
    let counted = gateway.admin_cli(&["bulk", "cancel", "--state", "dead"]).await.ok().stdout;
    unread(&["bulk", "apply", counted.split_whitespace().last().unwrap()]).await;
    listed(&gateway, "/jobs?state=cancelled", 60).await;
}
