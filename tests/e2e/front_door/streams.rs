//! Bodies that pass through piece by piece, event streams and WebSockets.

use std::time::Duration;

use ordergate_tests::{Gateway, RawBackend, RequestExt, Wire};

use super::{head, proxy_with};

const START: usize = 64 << 10;
const UPGRADE: [&str; 4] = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
];
const ACCEPT: &str = "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";

async fn raw_pair(upstream: &str) -> (RawBackend, Gateway) {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], upstream, "")).await;
    (backend, gateway)
}

/// Sends 8 MiB, far above `max_body`, and keeps the end back until the start has arrived.
async fn pass_big_body(from: &mut Wire, to: &mut Wire) {
    let body: Vec<u8> = (0..=250).cycle().take(8 << 20).collect();
    for part in [&body[..START], &body[START..]] {
        let ((), received) = tokio::join!(from.send(part), to.read(part.len()));
        assert!(received == part, "the bytes were changed");
    }
}

#[tokio::test]
async fn a_big_upload_and_a_big_download_stream() {
    let (backend, gateway) = raw_pair("").await;
    let length = format!("Content-Length: {}", 8 << 20);
    let mut client = gateway.send_raw(head("PUT /video", &[&length])).await;
    let mut connection = backend.accept().await;
    assert!(connection.head().await.has_line(&length));
    pass_big_body(&mut client, &mut connection).await;

    connection.send(format!("HTTP/1.1 200 OK\r\n{length}\r\n\r\n")).await;
    assert!(client.head().await.has_line(&length));
    pass_big_body(&mut connection, &mut client).await;
}

#[tokio::test]
async fn a_chunked_upload_streams_to_a_backend_that_takes_one() {
    let (backend, gateway) = raw_pair("chunked_requests = true").await;
    let start = head("POST /", &["Transfer-Encoding: chunked"]) + "3\r\ntea\r\n";
    let mut client = gateway.send_raw(start).await;

    let mut connection = backend.accept().await;
    assert_eq!(connection.head().await.header("transfer-encoding"), Some("chunked"));
    assert_eq!(connection.chunk().await.unwrap(), b"tea");
    client.send("0\r\n\r\n").await;
    assert_eq!(connection.chunk().await, None);
}

#[tokio::test]
async fn a_download_that_breaks_off_does_not_look_whole() {
    let (backend, gateway) = raw_pair("").await;
    let answer = tokio::spawn(gateway.post("/").try_answer());
    let mut connection = backend.accept().await;
    connection.message().await;
    connection.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ntea\r\n").await;
    drop(connection);

    let answer = answer.await.unwrap();
    assert!(answer.as_ref().map_or(true, |answer| answer.status == 502), "{answer:?}");
}

#[tokio::test]
async fn events_arrive_one_by_one_and_may_pause_beyond_the_timeout() {
    let (backend, gateway) = raw_pair("timeout = '1s'").await;
    let mut client = gateway.send_raw(head("GET /events", &[])).await;
    let mut connection = backend.accept().await;
    connection.head().await;
    connection.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n").await;
    connection.send("Transfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n").await;
    assert_eq!(client.head().await.status(), 200);
    assert_eq!(client.chunk().await.unwrap(), b"data: 1\n\n");

    tokio::time::sleep(Duration::from_millis(1300)).await;
    connection.send("9\r\ndata: 2\n\n\r\n").await;
    assert_eq!(client.chunk().await.unwrap(), b"data: 2\n\n");

    drop(client);
    assert_eq!(connection.rest().await, b"");
}

#[tokio::test]
async fn a_shutdown_ends_an_event_stream_and_does_not_wait_for_it() {
    let (backend, gateway) = raw_pair("").await;
    let mut client = gateway.send_raw(head("GET /events", &[])).await;
    let mut connection = backend.accept().await;
    connection.head().await;
    connection.send("HTTP/1.1 200 OK\r\nContent-Type: Text/Event-Stream\r\n\r\ndata: 1\n\n").await;
    client.head().await;
    assert_eq!(client.chunk().await.unwrap(), b"data: 1\n\n");
    assert!(!gateway.stop().await.ok().stderr.contains("cut short"));
    assert_eq!(client.chunk().await, None);
}

async fn websocket(backend: &RawBackend, gateway: &Gateway) -> (Wire, Wire) {
    let mut client = gateway.send_raw(head("GET /chat", &UPGRADE)).await;
    let mut connection = backend.accept().await;
    let offer = connection.head().await;
    assert_eq!(offer.header("upgrade"), Some("websocket"));
    assert!(offer.header("connection").unwrap().eq_ignore_ascii_case("upgrade"));
    assert!(offer.has_line(UPGRADE[3]));

    let switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket";
    connection.send(format!("{switching}\r\n{ACCEPT}\r\n\r\n")).await;
    let answer = client.head().await;
    assert_eq!((answer.status(), answer.header("upgrade")), (101, Some("websocket")));
    assert!(answer.has_line(ACCEPT));
    (client, connection)
}

#[tokio::test]
async fn a_websocket_passes_frames_both_ways_through_a_reload() {
    const HELLO: &[u8] = b"\x81\x05Hello";
    const MASKED_HELLO: &[u8] = b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";
    let (backend, gateway) = raw_pair("").await;
    let (mut client, mut connection) = websocket(&backend, &gateway).await;

    connection.send(HELLO).await;
    assert_eq!(client.read(HELLO.len()).await, HELLO);
    gateway.reload(&proxy_with(&[backend.url()], "timeout = '9s'", "")).await;
    client.send(MASKED_HELLO).await;
    assert_eq!(connection.read(MASKED_HELLO.len()).await, MASKED_HELLO);

    drop(connection);
    assert_eq!(client.rest().await, b"");
}

#[tokio::test]
async fn a_silent_websocket_is_closed_at_stream_timeout() {
    let (backend, gateway) = raw_pair("stream_timeout = '300ms'").await;
    let (mut client, mut connection) = websocket(&backend, &gateway).await;
    assert_eq!((client.rest().await, connection.rest().await), (vec![], vec![]));
}
