//! Backends that close connections or hang.

use std::cell::Cell;
use std::process::Command;
use std::time::Duration;

use ordergate_tests::{Backend, Port, Process, Signal, all_at_once, eventually};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::rig::{Rig, clients, failures, order, with_code};

struct Nginx {
    process: Process,
    port: Port,
    _folder: TempDir,
}

pub(crate) async fn reloads(rig: &Rig) {
    let nginx = Nginx::start("").await;
    let title = "20 graceful reloads of nginx, `pool = \"unguarded\"`";
    let gateway = rig.case(title, &nginx.port.url(), "pool = 'unguarded'", "").start().await;
    let is_over = Cell::new(false);
    let reload = async {
        for _ in 0..20 {
            sleep(Duration::from_millis(500)).await;
            nginx.process.signal(Signal::HUP);
        }
        is_over.set(true);
    };
    let ((), results) =
        tokio::join!(reload, clients(16, || !is_over.get(), || order(&gateway, "/orders")));
    let results = results.concat();
    rig.at_most(&format!("failed, of {} orders", results.len()), 0, failures(&results));
}

pub(crate) async fn keep_alive(rig: &Rig) {
    let nginx = Nginx::start("keepalive_timeout 1 1;").await;
    let title = "`Keep-Alive: timeout=1`, and orders about 1 s apart";
    let gateway = rig.case(title, &nginx.port.url(), "", "").start().await;
    let mut unknowns = 0;
    for round in 0..24 {
        let answers = all_at_once((0..50).map(|_| order(&gateway, "/orders"))).await;
        unknowns += with_code(&answers, "outcome-unknown");
        sleep(Duration::from_millis(980 + round)).await;
    }
    rig.at_most("unknowns, of 1,200 orders", 0, unknowns);
}

pub(crate) async fn hung(rig: &Rig) {
    let backend = Backend::orders();
    let health = "timeout = '2s'\nhealth = { interval = '200ms', timeout = '500ms' }";
    let gateway = rig.case("A hung server", &backend.url(), health, "").start().await;
    backend.wait_for(2).await;
    let _gate = backend.hold();
    gateway.wait_for_log("fails its health check").await;
    let answers = all_at_once((0..300).map(|_| order(&gateway, "/orders"))).await;
    rig.at_least("of 300 orders, refused and not sent", 300, with_code(&answers, "overloaded"));
}

impl Nginx {
    async fn start(lines: &str) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        let config = format!(
            "daemon off; pid pid; error_log stderr; events {{}}
            http {{ access_log off; {lines} server {{ listen {}; return 201; }} }}",
            port.address()
        );
        std::fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let process = Process::spawn(
            Command::new("nginx").args(["-c", "nginx.conf", "-p"]).arg(folder.path()),
        );
        eventually("nginx", async || tokio::net::TcpStream::connect(port.address()).await.ok())
            .await;
        Self { process, port, _folder: folder }
    }
}

impl Drop for Nginx {
    /// A master that is killed leaves its worker behind.
    fn drop(&mut self) {
        self.process.signal(Signal::TERM);
        for _ in 0..500 {
            if self.process.status().is_none() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
