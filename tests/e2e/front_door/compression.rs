//! `server.compress`.

use std::io::{Read, Write};

use ordergate_tests::{Answer, Backend, Gateway, RawBackend, Reply, RequestExt};

use super::{head, proxy, proxy_with};

const ON: &str = "[server]\ncompress = true";

fn text(length: usize) -> String {
    (0..)
        .flat_map(|line| format!("line {line}\n").into_bytes())
        .take(length)
        .map(char::from)
        .collect()
}

/// Answers with as many bytes as the path says, and with the request's `X-Set-NAME` headers.
fn backend() -> Backend {
    Backend::answering(|request| {
        let status = request.header("x-status").map_or(200, |it| it.parse().unwrap());
        let reply =
            Reply::new(status, text(request.path[1..].parse().unwrap())).header("etag", "\"v1\"");
        let kind = request.header("x-type").unwrap_or("text/html; charset=gbk");
        let set = request
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.as_str().strip_prefix("x-set-")?, value)));
        set.fold(reply.header("content-type", kind), |it, (name, value)| {
            it.header(name, value.to_str().unwrap())
        })
    })
}

fn decoded(answer: &Answer) -> String {
    let body = &answer.body[..];
    let mut reader: Box<dyn Read> = match answer.header("content-encoding") {
        Some("gzip") => Box::new(flate2::read::GzDecoder::new(body)),
        Some("br") => Box::new(brotli::Decompressor::new(body, 4096)),
        Some("zstd") => Box::new(ruzstd::decoding::StreamingDecoder::new(body).unwrap()),
        _ => Box::new(body),
    };
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    text
}

#[tokio::test]
async fn text_is_compressed_as_each_client_asks() {
    let backend = backend();
    let gateway = Gateway::start(&proxy(&backend, ON)).await;
    for (accepted, coding) in [
        ("gzip, deflate", Some("gzip")),
        ("gzip, BR", Some("br")),
        ("gzip, br, zstd", Some("zstd")),
        ("zstd;q=0.5, gzip; q=0.8, br;q=0", Some("gzip")),
        ("*", Some("gzip")),
        ("gzip;q=0.1, identity", None),
        ("identity", None),
        ("*;q=0", None),
    ] {
        for length in [2000, 300_000] {
            let answer = gateway
                .get(&format!("/{length}"))
                .header("accept-encoding", accepted)
                .answer()
                .await;
            assert_eq!(
                (answer.header("content-encoding"), answer.header("vary")),
                (coding, Some("Accept-Encoding"))
            );
            assert_eq!(
                answer.header("etag"),
                Some(if coding.is_some() { "W/\"v1\"" } else { "\"v1\"" })
            );
            assert!(
                decoded(&answer) == text(length)
                    && (answer.body.len() < length / 2) == coding.is_some()
            );
        }
    }
    let head = gateway
        .request(reqwest::Method::HEAD, "/2000")
        .header("accept-encoding", "br")
        .answer()
        .await;
    assert_eq!(
        (head.header("content-encoding"), head.header("etag")),
        (Some("br"), Some("W/\"v1\""))
    );
    let fresh = gateway.get("/0").header("x-status", "304").header("accept-encoding", "gzip");
    let fresh = fresh.header("if-none-match", "W/\"v1\"").answer().await.expect(304);
    assert_eq!(
        (fresh.header("etag"), fresh.header("vary")),
        (Some("W/\"v1\""), Some("Accept-Encoding"))
    );
}

#[tokio::test]
async fn what_must_not_be_compressed_passes_as_it_is() {
    let backend = backend();
    let gateway = Gateway::start(&proxy(&backend, ON)).await;
    for (length, name, value) in [
        (100, "x-type", "text/plain"),
        (2000, "x-type", "image/png"),
        (2000, "x-type", "text/event-stream"),
        (2000, "x-status", "206"),
        (2000, "x-set-cache-control", "public, No-Transform"),
        (2000, "x-set-content-encoding", "deflate"),
    ] {
        let request = gateway.get(&format!("/{length}")).header("accept-encoding", "gzip");
        let answer = request.header(name, value).answer().await;
        assert_eq!(
            (answer.text(), answer.header("etag")),
            (text(length), Some("\"v1\"")),
            "{value}"
        );
    }
    gateway.reload(&proxy(&backend, "")).await;
    assert_eq!(
        gateway.get("/2000").header("accept-encoding", "gzip").answer().await.text(),
        text(2000)
    );
}

#[tokio::test]
async fn a_replay_suits_its_own_client() {
    let backend = backend();
    let gateway = Gateway::start(&proxy(&backend, &format!("idempotency = {{}}\n{ON}"))).await;
    for coding in ["br", "identity", "gzip", "zstd"] {
        let answer =
            gateway.post("/2000").key("k").header("accept-encoding", coding).answer().await;
        assert_eq!(
            (answer.header("content-encoding").unwrap_or("identity"), decoded(&answer)),
            (coding, text(2000))
        );
    }
    assert_eq!(backend.count(), 1);
}

#[tokio::test]
async fn a_piece_of_a_stream_is_not_held_back() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "", ON)).await;
    let mut client = gateway.send_raw(head("GET /", &["Accept-Encoding: gzip"])).await;
    let mut server = backend.accept().await;
    server.head().await;
    server.send("HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n{}\n\r\n").await;
    assert_eq!(client.head().await.header("content-encoding"), Some("gzip"));
    let mut decoder = flate2::write::GzDecoder::new(Vec::new());
    while decoder.get_ref() != b"{}\n" {
        decoder.write_all(&client.chunk().await.unwrap()).unwrap();
        decoder.flush().unwrap();
    }
}
