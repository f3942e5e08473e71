//! The main job: idempotency and rate limits in front of a backend, on both stores.

mod bad_input;
mod business_keys;
mod conditions;
mod config;
mod demo;
mod duplicates;
mod fingerprints;
mod keyed_limits;
mod keys;
mod large_answers;
mod limits;
mod outages;
mod outcomes;
mod release;
mod replays;
mod tokens;
mod unclear;
mod unstorable_jobs;

use ordergate_tests::{Answer, Backend, Gateway, RequestExt, eventually};
use reqwest::RequestBuilder;

const KEYED: &str = "idempotency = {}";
const BY_USER: &str = r#"caller = "{header.x-user}""#;

/// A config whose route `POST /orders` has these settings. More tables may follow them.
pub(crate) fn orders(backend: &Backend, route: &str) -> String {
    orders_with(backend, "", route)
}

pub(crate) fn orders_with(backend: &Backend, upstream: &str, route: &str) -> String {
    format!(
        r#"
        [upstreams.shop]
        servers = ["{}"]
        {upstream}

        [routes.orders]
        methods = ["POST"]
        path = "/orders"
        upstream = "shop"
        {route}
        "#,
        backend.url()
    )
}

/// One more route to the same upstream, at `/NAME`.
pub(crate) fn route(name: &str, settings: &str) -> String {
    format!("\n[routes.{name}]\npath = \"/{name}\"\nupstream = \"shop\"\n{settings}\n")
}

pub(crate) fn order(gateway: &Gateway, key: &str) -> RequestBuilder {
    gateway.post("/orders").key(key).json_body(r#"{"sku":"tea","qty":1}"#)
}

/// Retries as a client would, for as long as the key is in progress or the store is away.
async fn settled(request: RequestBuilder) -> Answer {
    eventually("the key to settle", async || {
        let answer = request.try_clone().unwrap().answer().await;
        (!["in-progress", "store-unavailable"].contains(&&*answer.code())).then_some(answer)
    })
    .await
}
