//! The Wasm host, the SDK and the ready-made plugins. Most tests give steps to the `probe` plugin.

mod agreement;
pub(crate) mod authoring;
mod faults;
mod filters;
mod grants;
mod loading;
mod ready_made;
mod reservations;
mod verdicts;

use ordergate_tests::{Answer, Backend, Gateway, RequestExt, plugin};
use serde_json::Value;

/// The upstream `shop`.
fn shop(backend: &Backend) -> String {
    format!("[upstreams.shop]\nservers = [\"{}\"]\n", backend.url())
}

/// A plugin's table. Unless `settings` say otherwise, it has time to spare on a busy machine.
fn table(name: &str, path: &str, settings: &str) -> String {
    let mut table: toml::Table = settings.parse().unwrap();
    for (key, value) in [("path", path), ("cpu", "20s"), ("timeout", "40s")] {
        table.entry(key).or_insert(value.into());
    }
    let lines: String = table.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    format!("[plugins.{name}]\n{lines}")
}

/// The route `/NAME`, to `shop`.
fn route(name: &str, plugins: &[&str], settings: &str) -> String {
    let head = format!("[routes.{name}]\npath = \"/{name}\"\nupstream = \"shop\"");
    format!("{head}\nplugins = {plugins:?}\n{settings}\n")
}

/// A config with a probe for each name and settings, alone on the route of the same name.
fn probes(backend: &Backend, probes: &[(&str, &str)]) -> String {
    let tables = probes.iter().map(|(name, settings)| table(name, &plugin("probe"), settings));
    let routes = probes.iter().map(|(name, _)| route(name, &[name], ""));
    tables.chain([shop(backend)]).chain(routes).collect()
}

pub(crate) async fn send(gateway: &Gateway, name: &str, body: Value) -> Answer {
    gateway.post(&format!("/{name}")).json(&body).answer().await
}

/// What the probe's steps gave. The request must be allowed.
async fn results(gateway: &Gateway, backend: &Backend, name: &str, steps: Value) -> Value {
    send(gateway, name, steps).await.expect(201);
    last_results(backend)
}

fn last_results(backend: &Backend) -> Value {
    serde_json::from_slice(backend.last().headers["x-probe"].as_bytes()).unwrap()
}

/// The first log line with this message about this answer's request.
async fn logged(gateway: &Gateway, message: &str, answer: &Answer) -> Value {
    let id = answer.header("x-request-id").unwrap();
    gateway.log().wait_for(message, |l| l["message"] == message && l["request_id"] == id).await
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}
