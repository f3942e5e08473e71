//! Proxy-Wasm filters. Most tests give a script to the one in `tests/plugins/filter`.

mod beside_envoy;
mod faults;
mod loading;
mod promises;
mod services;

use ordergate_tests::{Backend, Gateway, plugin};
use reqwest::RequestBuilder;
use serde_json::Value;

use super::{route, shop, table};

/// The filter `f` with these settings, on the route `/f` with these.
fn config(backend: &Backend, settings: &str, route_settings: &str) -> String {
    shop(backend) + &table("f", &plugin("filter"), settings) + &route("f", &["f"], route_settings)
}

async fn start(settings: &str, route_settings: &str) -> (Gateway, Backend) {
    let backend = Backend::orders();
    (Gateway::start(&config(&backend, settings, route_settings)).await, backend)
}

fn scripted(request: RequestBuilder, script: Value) -> RequestBuilder {
    request.header("x-script", script.to_string())
}

/// What the step `tell` has passed to the backend.
fn told(backend: &Backend) -> Value {
    serde_json::from_str(backend.last().header("x-notes").unwrap()).unwrap()
}
