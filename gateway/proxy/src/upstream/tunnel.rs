//! WebSockets: once the backend agrees, bytes pass both ways unread.

use std::io;
use std::time::Duration;

use http::HeaderValue;
use http::header::{CONNECTION, UPGRADE};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::time::{Instant, sleep_until};

use crate::request::{Body, Response, headers};

/// If the client asked for a WebSocket, asks the backend for one, and returns the client's side.
pub(super) fn offer(request: &mut http::Request<Body>) -> Option<OnUpgrade> {
    let client = request.extensions().get::<OnUpgrade>()?.clone();
    announce(request.headers_mut());
    Some(client)
}

/// Joins the two sides until one closes or both are silent for `silence`, and holds `busy` as long.
pub(super) fn open(
    mut response: http::Response<Incoming>,
    client: OnUpgrade,
    silence: Duration,
    busy: impl Send + 'static,
) -> Response {
    let backend = hyper::upgrade::on(&mut response);
    tokio::spawn(async move {
        let _busy = busy;
        let (Ok(client), Ok(backend)) = (client.await, backend.await) else { return };
        let (from_client, to_client) = split(TokioIo::new(client));
        let (from_backend, to_backend) = split(TokioIo::new(backend));
        let heard = Mutex::new(Instant::now());
        let fell_silent = async {
            let deadline = || *heard.lock() + silence;
            while deadline() > Instant::now() {
                sleep_until(deadline()).await;
            }
        };
        tokio::select! {
            _ = copy(from_client, to_backend, &heard) => {}
            _ = copy(from_backend, to_client, &heard) => {}
            () = fell_silent => {}
        }
    });
    headers::strip_hop_by_hop(response.headers_mut());
    announce(response.headers_mut());
    response.map(|_| Body::default())
}

fn announce(headers: &mut http::HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    heard: &Mutex<Instant>,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(8 << 10);
    while from.read_buf(&mut buffer).await? > 0 {
        *heard.lock() = Instant::now();
        to.write_all(&buffer).await?;
        to.flush().await?;
        buffer.clear();
    }
    to.shutdown().await
}
