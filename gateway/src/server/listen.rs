//! Opens the ports, and accepts connections up to the limit.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use room::Rank;
use room::files::FILES;
use telemetry::METRICS;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::connection;
use super::front::Front;

const BACKLOG: u32 = 4096;

pub(super) async fn accept(front: Arc<Front>, listener: TcpListener, is_tls: bool) {
    while let Some((socket, address)) = front.closing.run_until_cancelled(next(&listener)).await {
        let gateway = front.gateway.load();
        let server = &gateway.edition.config.server;
        let most = FILES.clients(server.max_connections.get()) as i64;
        let file = FILES.traffic.try_take(1, Rank::Live);
        let Some(file) = file.filter(|_| METRICS.connections.get() < most) else {
            METRICS.connections_refused.inc();
            continue;
        };
        let tls = front.tls.load_full().filter(|_| is_tls);
        gateway.store.tasks.spawn(connection::serve(
            front.clone(),
            (socket, file),
            address,
            tls,
            server,
        ));
    }
}

pub(super) fn bind(listener: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        // Accepted connections inherit it.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let socket = open().with_context(|| format!("can't listen for {listener} on {address}"))?;
    tracing::info!(listener, address = %socket.local_addr()?, "listening");
    Ok(socket)
}

/// Goes on through shutdown, so that `/readyz` can say so.
pub(super) async fn serve_admin(listener: TcpListener, router: axum::Router) {
    loop {
        let file = FILES.admin.take(1, Rank::Live).await;
        let (socket, _) = next(&listener).await;
        let service = TowerToHyperService::new(router.clone());
        let mut http = hyper::server::conn::http1::Builder::new();
        let serving = http.timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service);
        tokio::spawn(async move { drop((serving.await, file)) });
    }
}

async fn next(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            // Most likely there is no file descriptor left, which trying at once won't mend.
            Err(error) => {
                tracing::error!(%error, "can't accept a connection");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}
