//! A Redis that comes back empty.

use ordergate_tests::topology::Server;
use ordergate_tests::{Backend, Gateway, eventually};

use super::{assert_recovers, assert_refuses, gateway_on, order, times_forwarded};

async fn shows_reset(gateway: &Gateway, is_reset: bool) {
    let shows =
        async || (gateway.api_get("/status").await["store"]["reset"] == is_reset).then_some(());
    eventually("the status to change", shows).await;
    assert_eq!(gateway.metric("ordergate_store_reset", &[]).await, f64::from(is_reset));
}

#[tokio::test]
async fn by_default_a_loss_is_told_of_and_orders_go_on() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    // Its own database, which takes the right to SELECT.
    let store = redis.store().replace("\"\n", "/3\"\n");
    let gateway = gateway_on(&store, &backend).await;
    gateway.wait_for_log("no persistence").await;
    shows_reset(&gateway, false).await;
    redis.command::<()>(&["FLUSHALL"]).await;
    gateway.wait_for_log("has lost its data").await;
    shows_reset(&gateway, true).await;
    assert_recovers(&gateway, &backend, "a").await;
    gateway.api_post("/store/accept-loss", ().into()).await.expect(200);
    shows_reset(&gateway, false).await;
}

#[tokio::test]
async fn with_refuse_no_retry_passes_on_any_gateway_until_the_loss_is_accepted() {
    let (backend, redis) = (Backend::orders(), Server::start().await);
    let store = redis.store() + "on_reset = 'refuse'\n";
    let mut gateway = gateway_on(&store, &backend).await;
    order(&gateway, "a").await.expect(201);
    redis.command::<()>(&["FLUSHALL"]).await;
    order(&gateway, "a").await.expect_problem(503, "store-unavailable");
    shows_reset(&gateway, true).await;

    gateway.restart().await;
    let newcomer = gateway_on(&store, &backend).await;
    for gateway in [&gateway, &newcomer] {
        assert_refuses(gateway, &backend, "b").await;
    }
    gateway.cli(&["store", "accept-loss"]).await.ok();
    assert!(gateway.admin_cli(&["actions"]).await.ok().stdout.contains("accept loss"));
    assert_recovers(&newcomer, &backend, "b").await;
    assert_recovers(&gateway, &backend, "c").await;
    assert_eq!(times_forwarded(&backend, "a"), 1);
}
