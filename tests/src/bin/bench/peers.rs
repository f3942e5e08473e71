//! nginx, HAProxy and Envoy, each with one worker, no access log, and `X-Forwarded-For`.

use std::net::SocketAddr;
use std::process::Command;

use ordergate_tests::{Port, Process, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Rig, tools};

pub(crate) struct Peer {
    pub process: Process,
    port: Port,
    _folder: TempDir,
}

impl Peer {
    /// nginx, answering every request with the same 201.
    pub(crate) async fn backend() -> Self {
        let answer =
            r#"default_type application/json; return 201 '{"id":"B200300400","status":"unpaid"}';"#;
        Self::nginx_with(|address| format!("server {{ listen {address}; {answer} }}")).await
    }

    pub(crate) async fn nginx(rig: &Rig, tls: bool) -> Self {
        let (cert, key) = (rig.path("cert.pem"), rig.path("key.pem"));
        let tls = match tls {
            true => format!(
                "ssl; ssl_protocols TLSv1.3; ssl_certificate {cert:?}; ssl_certificate_key {key:?}"
            ),
            false => String::new(),
        };
        let config = |address| {
            format!(
                r#"upstream shop {{ server {}; keepalive 128; keepalive_requests 1000000000; }}
                server {{
                    listen {address} {tls};
                    location / {{
                        proxy_pass http://shop;
                        proxy_http_version 1.1;
                        proxy_set_header Connection "";
                        proxy_set_header X-Forwarded-For $remote_addr;
                    }}
                }}"#,
                rig.backend()
            )
        };
        Self::nginx_with(config).await
    }

    pub(crate) async fn haproxy(rig: &Rig) -> Self {
        let config = |address| {
            format!(
                "global
                    nbthread 1
                    maxconn 1000
                listen shop
                    bind {address}
                    mode http
                    option forwardfor
                    http-reuse always
                    timeout connect 2s
                    timeout client 75s
                    timeout server 30s
                    server shop {}\n",
                rig.backend()
            )
        };
        Self::start(daemon("haproxy").arg("-f"), "haproxy.cfg", config).await
    }

    pub(crate) async fn envoy(rig: &Rig, with_rule: bool) -> Self {
        let mut command = Command::new(tools().join("envoy"));
        command.args(["--concurrency", "1", "--disable-hot-restart", "-l", "error", "-c"]);
        Self::start(&mut command, "envoy.json", |address| {
            envoy_config(address, rig.backend(), with_rule).to_string()
        })
        .await
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address()
    }

    async fn nginx_with(http: impl Fn(SocketAddr) -> String) -> Self {
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path {name};")).join(" ");
        let config = |address| {
            format!(
                "daemon off; master_process off; pid pid; events {{ worker_connections 4096; }}
                http {{ access_log off; keepalive_requests 1000000000; {folders} {} }}",
                http(address)
            )
        };
        Self::start(daemon("nginx").args(["-p", ".", "-e", "stderr", "-c"]), "nginx.conf", config)
            .await
    }

    /// The config's `file` is the command's last argument.
    async fn start(
        command: &mut Command,
        file: &str,
        config: impl Fn(SocketAddr) -> String,
    ) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        std::fs::write(folder.path().join(file), config(port.address())).unwrap();
        let process = Process::spawn(command.arg(file).current_dir(&folder));
        let listens = async || {
            assert_eq!(process.status(), None, "{command:?} ended");
            tokio::net::TcpStream::connect(port.address()).await.ok()
        };
        eventually("a peer to listen", listens).await;
        Self { process, port, _folder: folder }
    }
}

/// Debian keeps these in a folder that is not on a user's path.
fn daemon(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command
}

fn envoy_config(listen: SocketAddr, backend: SocketAddr, with_rule: bool) -> Value {
    let address =
        |at: SocketAddr| json!({"socket_address": {"address": at.ip(), "port_value": at.port()}});
    let filter = |kind: &str, mut config: Value| {
        config["@type"] = format!("type.googleapis.com/envoy.extensions.filters.{kind}").into();
        json!({"name": kind, "typed_config": config})
    };
    let code = json!({"local": {"filename": tools().join("envoy_rule.wasm")}});
    let rule = json!({"config": {"vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": code}}});
    let mut filters = Vec::from_iter(with_rule.then(|| filter("http.wasm.v3.Wasm", rule)));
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
