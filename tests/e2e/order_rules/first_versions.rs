//! The version of an entity that the backend knew before the gateway.

use ordergate_tests::{RequestExt, Store, on_both_stores};

use super::shop::{Shop, act};

on_both_stores!(a_clients_version_is_remembered_only_once_the_backend_accepts_it);

async fn a_clients_version_is_remembered_only_once_the_backend_accepts_it(store: &Store) {
    let shop = Shop::open();
    let versioned = r#"routes.edit.entity.version = "{header.if-match}""#;
    let gateway = store.gateway(&shop.config(&[versioned])).await;
    shop.set("old", "unpaid");
    let edit = |version: u32| act(&gateway, "old", "edit").header("if-match", version);
    edit(2).header("x-then", "refuse").answer().await.expect(402);

    assert_eq!(edit(7).answer().await.expect(200).header("ordergate-version"), Some("8"));
    edit(7).answer().await.expect_problem(412, "stale-version");
    edit(8).answer().await.expect(200);
}
