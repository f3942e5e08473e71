//! Stores that fail, move and come back, seen through the gateway.

mod cluster;
mod damage;
mod embedded;
mod failover;
mod format_1;
mod outages;
mod resets;
mod restarts;
mod transfer;

use ordergate_tests::{Answer, Backend, Gateway, RequestExt, eventually, until};

/// Keyed orders, each with a confirmation that is sent `after` it, and an unguarded route.
fn config(backend: &Backend, store: &str, after: &str) -> String {
    format!(
        r#"
        [upstreams.shop]
        servers = ["{}"]
        # Short leases, for the attempts that an outage cuts off.
        timeout = "5s"
        late_answer = "0s"

        [jobs.confirm]
        after = "{after}"
        upstream = "shop"
        path = "/confirm/{{response.json.id}}"
        max_backoff = "1s"

        [routes]
        order = {{ path = "/orders", upstream = "shop", idempotency = {{}}, jobs = ["confirm"] }}
        catalog = {{ path = "/catalog", upstream = "shop" }}

        {store}
        "#,
        backend.url()
    )
}

/// With a deadline for Redis that a busy machine keeps.
async fn gateway_on(store: &str, backend: &Backend) -> Gateway {
    Gateway::start(&config(backend, &format!("{store}timeout = \"3s\""), "0s")).await
}

async fn order(gateway: &Gateway, key: &str) -> Answer {
    gateway.post("/orders").key(key).answer().await
}

/// Sends the order again for as long as the gateway asks for that.
async fn order_patiently(gateway: &Gateway, key: &str) -> Answer {
    let attempt = async || {
        let answer = order(gateway, key).await;
        (!matches!(&*answer.code(), "store-unavailable" | "in-progress")).then_some(answer)
    };
    eventually("the store to take an order", attempt).await.expect(201)
}

/// Guarded requests get 503 and stay here, and all others are served.
async fn assert_refuses(gateway: &Gateway, backend: &Backend, key: &str) {
    order(gateway, key).await.expect_problem(503, "store-unavailable");
    assert_eq!(times_forwarded(backend, key), 0);
    gateway.get("/catalog").answer().await.expect(201);
}

/// The order replays, reached the backend once, and gets its confirmation.
async fn assert_kept(gateway: &Gateway, backend: &Backend, key: &str, first: &Answer) {
    order_patiently(gateway, key).await.expect_replay_of(first);
    assert_eq!(times_forwarded(backend, key), 1, "{key}");
    let confirmation = format!("/confirm/{}", first.json()["id"]);
    until(&format!("the job of order {key}"), || !backend.requests_to(&confirmation).is_empty())
        .await;
}

/// A new order goes through, with no restart.
async fn assert_recovers(gateway: &Gateway, backend: &Backend, key: &str) {
    let answer = order_patiently(gateway, key).await;
    assert_kept(gateway, backend, key, &answer).await;
}

fn times_forwarded(backend: &Backend, key: &str) -> usize {
    let orders = backend.requests_to("/orders");
    orders.iter().filter(|order| order.header("idempotency-key") == Some(key)).count()
}
