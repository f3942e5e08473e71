//! Envoy, with one worker, in front of one backend.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{root, run};

/// It takes the path of a config as one more argument.
pub async fn command() -> Command {
    let path = run(&mut Command::new(root().join("scripts/envoy"))).await.ok().stdout;
    let mut command = Command::new(path.trim());
    command.args(["--concurrency", "1", "--disable-hot-restart", "-l", "error", "-c"]);
    command
}

/// The backend is the cluster `shop`. The `filters` are Proxy-Wasm files, each with its config.
pub fn config(listen: SocketAddr, backend: SocketAddr, filters: &[(&Path, &str)]) -> Value {
    let address =
        |at: SocketAddr| json!({"socket_address": {"address": at.ip(), "port_value": at.port()}});
    let filter = |kind: &str, mut config: Value| {
        config["@type"] = format!("type.googleapis.com/envoy.extensions.filters.{kind}").into();
        json!({"name": kind, "typed_config": config})
    };
    let wasm = |(path, config): &(&Path, &str)| {
        let vm = json!({"runtime": "envoy.wasm.runtime.v8", "code": {"local": {"filename": path}}});
        let text =
            json!({"@type": "type.googleapis.com/google.protobuf.StringValue", "value": config});
        filter("http.wasm.v3.Wasm", json!({"config": {"vm_config": vm, "configuration": text}}))
    };
    let mut filters = Vec::from_iter(filters.iter().map(wasm));
    filters.push(filter("http.router.v3.Router", json!({})));
    let route = json!({"match": {"prefix": "/"}, "route": {"cluster": "shop"}});
    let manager = json!({
        "stat_prefix": "shop",
        "generate_request_id": false,
        "use_remote_address": true,
        "route_config": {"virtual_hosts": [{"name": "shop", "domains": ["*"], "routes": [route]}]},
        "http_filters": filters,
    });
    let manager = filter("network.http_connection_manager.v3.HttpConnectionManager", manager);
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address(backend)}}]}]);
    json!({"static_resources": {
        "listeners": [{"address": address(listen), "filter_chains": [{"filters": [manager]}]}],
        "clusters": [{"name": "shop", "load_assignment": {"cluster_name": "shop", "endpoints": endpoints}}],
    }})
}
