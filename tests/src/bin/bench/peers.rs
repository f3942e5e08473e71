//! nginx, HAProxy and Envoy, each with one worker, no access log, and `X-Forwarded-For`.

use std::net::SocketAddr;
use std::process::Command;

use ordergate_tests::{Port, Process, envoy, eventually};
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
        let rule = tools().join("envoy_rule.wasm");
        let filters = Vec::from_iter(with_rule.then_some((&*rule, "")));
        let config = |address| envoy::config(address, rig.backend(), &filters).to_string();
        Self::start(&mut envoy::command().await, "envoy.json", config).await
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
