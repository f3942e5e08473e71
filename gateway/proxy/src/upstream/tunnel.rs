//! WebSockets: once the backend agrees, bytes pass both ways unread.

use std::io;
use std::time::Duration;

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderMap, HeaderValue, response};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::server::Connection;
use crate::http1::{Handover, Reader, Writer};
use crate::request::headers::{self, WantsWebSocket};
use crate::request::{Body, Response};

/// If the client asked for a WebSocket, asks the backend for one. Says whether it did.
pub(super) fn offer(request: &mut http::Request<Body>) -> bool {
    let is_wanted = request.extensions().get::<WantsWebSocket>().is_some();
    if is_wanted {
        announce(request.headers_mut());
    }
    is_wanted
}

/// Joins the two sides until one closes or both are silent for `silence`, and holds `busy` as long.
pub(super) fn open(
    mut head: response::Parts,
    Connection { link, file, .. }: Connection,
    silence: Duration,
    busy: impl Send + 'static,
) -> Response {
    let (handover, mut client) = mpsc::channel(1);
    tokio::spawn(async move {
        let _held = (busy, file);
        let Some((from_client, to_client)) = client.recv().await else { return };
        let Some((from_backend, to_backend)) = link.into_halves().await else { return };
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
    headers::strip_hop_by_hop(&mut head.headers);
    announce(&mut head.headers);
    head.extensions.insert(Handover(handover));
    Response::from_parts(head, Body::default())
}

fn announce(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

async fn copy(mut from: Reader, mut to: Writer, heard: &Mutex<Instant>) -> io::Result<()> {
    while let bytes @ [_, ..] = &from.read().await?[..] {
        *heard.lock() = Instant::now();
        to.write(bytes).await?;
    }
    to.close().await
}
