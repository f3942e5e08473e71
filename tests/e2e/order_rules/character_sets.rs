//! Callers and ids that are not UTF-8.

use ordergate_tests::{Gateway, RequestExt, Store, on_both_stores};

use super::shop::{Shop, listed};

on_both_stores!(
    two_gbk_callers_stay_distinct_in_a_jobs_path_and_key,
    a_gbk_id_is_listed_shown_and_resolved_percent_encoded,
);

/// Two names in GBK, which are alike once read as UTF-8 with replacement characters.
const NAMES: [&str; 2] = ["%D5%C5%C8%FD", "%C0%EE%CB%C4"];

async fn two_gbk_callers_stay_distinct_in_a_jobs_path_and_key(store: &Store) {
    let shop = Shop::open();
    let rules = r#"
        routes.login = { path = "/login", upstream = "shop", caller = "{form.u}", jobs = ["gift"] }
        jobs.gift = { upstream = "shop", path = "/gifts/{caller}", key = "{caller}" }
    "#;
    let gateway = store.gateway(&shop.config(&[rules])).await;
    for name in NAMES {
        gateway.post("/login").form_body(format!("u={name}")).answer().await.expect(200);
    }
    listed(&gateway, "/jobs?state=delivered", 2).await;
    assert_eq!(NAMES.map(|name| shop.requests_to(&format!("/gifts/{name}")).len()), [1, 1]);
}

async fn a_gbk_id_is_listed_shown_and_resolved_percent_encoded(store: &Store) {
    let shop = Shop::open();
    let by_query = r#"routes.pay = { path = "/pay", entity.id = "{query.id}" }"#;
    let gateway = store.gateway(&shop.config(&[by_query])).await;
    let (id, token) = (NAMES[0], ordergate_tests::jwt("alice", &[]));
    let pay = || gateway.post(&format!("/pay?id={id}")).bearer_auth(&token).answer();
    pay().await.expect(200);
    pay().await.expect_problem(409, "wrong-state");

    assert_eq!(listed(&gateway, "/entities", 1).await[0]["id"], id);
    let shown = gateway.admin_cli(&["entities", "show", "order", id, "--json"]).await.ok().json();
    assert!(shown["id"] == id && shown["state"] == "paid", "{shown}");
    gateway.admin_cli(&["entities", "resolve", "order", id, "--state", "unpaid"]).await.ok();
    pay().await.expect(200);
}

#[tokio::test]
async fn a_value_is_escaped_in_a_jobs_xml_whatever_the_case_of_its_label() {
    let shop = Shop::open();
    let rules = r#"
        routes.note = { path = "/note", upstream = "shop", jobs = ["file"] }
        jobs.file = { upstream = "shop", path = "/file", headers.Content-Type = "text/XML", body = "<a>{form.u}</a>" }
    "#;
    let gateway = Gateway::start(&shop.config(&[rules])).await;
    gateway.post("/note").form_body("u=%3C%26").answer().await.expect(200);
    shop.wait_for(2).await;
    assert_eq!(shop.last().text(), "<a>&lt;&amp;</a>");
}
