//! The memory that idle connections and huge bodies take.

use ordergate_tests::{Gateway, RawBackend, Wire};

use crate::load::Load;
use crate::ordergate::{self, ONE_QUIET_WORKER, route};
use crate::report::{Bar, LOADED_MEMORY, PLAIN_MEMORY, Table};
use crate::rig::Rig;
use crate::system::peak_memory;

const CONNECTIONS: usize = 10_000;
const MIB: usize = 1 << 20;

pub(crate) async fn idle(rig: &Rig) -> Table {
    let gateway = ordergate::start(rig, &[ONE_QUIET_WORKER, &route("orders", "")].concat()).await;
    let (Load(requests), mut connections) = (Load::to("/orders", None), Vec::new());
    for _ in 0..CONNECTIONS {
        let mut connection = gateway.send_raw(&requests[0]).await;
        assert_eq!(connection.message().await.status(), 201);
        connections.push(connection);
    }
    let open = gateway.metric("ordergate_connections", &[]).await;
    assert!(open >= CONNECTIONS as f64, "only {open} connections are still open");

    let mut table = Table::of_figures("Idle connections");
    let title = format!("Peak resident with {CONNECTIONS}, each after one request");
    table.figure(&title, peak_memory(gateway.process().id()), "MB", Bar::Under(LOADED_MEMORY));
    table
}

pub(crate) async fn stream(rig: &Rig) -> Table {
    let backend = RawBackend::start();
    let files = format!(
        r#"upstreams.files.servers = ["{}"]
        routes.files = {{ path = "/file", upstream = "files" }}"#,
        backend.url()
    );
    let gateway = ordergate::start(rig, &[ONE_QUIET_WORKER, &files].concat()).await;
    let mut table = Table::of_figures("Large bodies, on an unguarded route");
    for (size, mebibytes) in [("8 MiB", 8), ("1 GiB", 1024)] {
        up_and_down(&gateway, &backend, mebibytes).await;
        let title = format!("Peak resident after {size} up and {size} down");
        table.figure(&title, peak_memory(gateway.process().id()), "MB", Bar::Under(PLAIN_MEMORY));
    }
    table
}

async fn up_and_down(gateway: &Gateway, backend: &RawBackend, mebibytes: usize) {
    let headers = format!("Connection: close\r\nContent-Length: {}\r\n\r\n", mebibytes * MIB);
    let piece: Vec<u8> = rand::random_iter().take(MIB).collect();
    let send = async |wire: &mut Wire| {
        for _ in 0..mebibytes {
            wire.send(&piece).await;
        }
    };
    let receive = async |wire: &mut Wire| {
        wire.head().await;
        for _ in 0..mebibytes {
            assert!(wire.read(MIB).await == piece, "the body changed on its way");
        }
    };
    let client = async {
        let mut wire =
            gateway.send_raw(format!("PUT /file HTTP/1.1\r\nHost: files\r\n{headers}")).await;
        send(&mut wire).await;
        receive(&mut wire).await;
    };
    let server = async {
        let mut wire = backend.accept().await;
        receive(&mut wire).await;
        wire.send(format!("HTTP/1.1 200 OK\r\n{headers}")).await;
        send(&mut wire).await;
    };
    tokio::join!(client, server);
}
