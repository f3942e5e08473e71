//! Compressed answers and requests are decoded to be read, and forwarded as they came.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, on_both_stores};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::{BY_CODE, heard};
use crate::main_path::{order, orders, orders_with, route};
use crate::order_rules::shop::{listed, text};

on_both_stores!(every_coding_is_read_and_replayed_as_the_client_can_take_it);

const ANSWER: &str = r#"{"code":0,"id":7}"#;

fn compressed(coding: &str, plain: &[u8]) -> Vec<u8> {
    let all = |mut encoder: Box<dyn Read + '_>| {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    };
    match coding {
        "gzip" | "GZIP" => all(Box::new(GzEncoder::new(plain, Compression::fast()))),
        "deflate" => all(Box::new(ZlibEncoder::new(plain, Compression::fast()))),
        // In two frames.
        "zstd" => (plain.chunks(plain.len() / 2 + 1))
            .flat_map(|half| compress_to_vec(half, CompressionLevel::Fastest))
            .collect(),
        "br" => hex::decode("0b08807b22636f6465223a302c226964223a377d03").unwrap(),
        _ => compressed("gzip", &compressed("deflate", plain)),
    }
}

async fn every_coding_is_read_and_replayed_as_the_client_can_take_it(store: &Store) {
    let backend = Backend::answering(|request| {
        let coding = request.header("x-coding").unwrap_or("gzip");
        Reply::new(200, compressed(coding, ANSWER.as_bytes())).header("content-encoding", coding)
    });
    let gateway = store.gateway(&orders(&backend, BY_CODE)).await;
    let codings = ["gzip", "GZIP", "deflate", "br", "zstd", "deflate, gzip"];
    for coding in codings {
        let accepting = |what| order(&gateway, coding).header("accept-encoding", what);
        let first = accepting(coding).header("x-coding", coding).answer().await.expect(200);
        assert_eq!(first.body, compressed(coding, ANSWER.as_bytes()));
        accepting(coding).answer().await.expect_replay_of(&first);
        accepting("*").answer().await.expect_replay_of(&first);
        for retry in
            [order(&gateway, coding), accepting("identity"), accepting("gzip;q=0, *;q=0.0")]
        {
            let plain = retry.answer().await;
            assert_eq!((plain.text(), plain.header("content-encoding")), (ANSWER.into(), None));
        }
    }
    listed(&gateway, "/jobs?state=delivered", codings.len()).await;
    assert_eq!(backend.requests_to("/timer/7").len(), codings.len());
}

#[tokio::test]
async fn an_answer_that_is_cut_off_or_grows_past_max_body_is_unclear() {
    let backend = Backend::answering(|request| {
        let (coding, fault) = request.header("idempotency-key").unwrap().split_once('-').unwrap();
        let padded = format!("{ANSWER}{}", " ".repeat(if fault == "large" { 100_000 } else { 0 }));
        let mut body = compressed(coding, padded.as_bytes());
        body.truncate(body.len() - if fault == "cut" { 3 } else { 0 });
        Reply::new(200, body).header("content-encoding", coding)
    });
    let gateway = Gateway::start(&orders(&backend, &format!("max_body = '4KiB'\n{BY_CODE}"))).await;
    for key in ["gzip-large", "zstd-large", "gzip-cut", "deflate-cut", "br-cut", "zstd-cut"] {
        order(&gateway, key).answer().await.expect(200);
        let is_large = key.ends_with("large");
        let unclear = listed(&gateway, &format!("/requests?state=unclear&key={key}"), 1).await;
        let reason = if is_large { "over `max_body`" } else { "not compressed as" };
        assert!(text(&unclear[0]["reason"]).contains(reason), "{unclear:?}");
        let replay = order(&gateway, key).answer().await;
        assert_eq!(replay.header("ordergate-body-omitted").is_some(), is_large, "{key}");
    }
}

#[tokio::test]
async fn a_compressed_request_is_read_only_if_its_backend_decodes_it() {
    let backend = Backend::orders();
    let routes = r#"
        when = { "{json.kind}" = "order" }
        max_body = "4KiB"
        idempotency.key = "{json.no}"
        request_headers.set.X-No = "{json.no}"
    "#;
    let routes = format!("{routes}{}", route("keyed", "idempotency = {}"));
    let gateway = Gateway::start(&orders(&backend, &routes)).await;
    let plain = r#"{"kind":"order","no":"A1"}"#;
    let send = |path, body: &str| {
        let request = gateway.post(path).key("k").header("content-encoding", "gzip");
        request.json_body(compressed("gzip", body.as_bytes())).answer()
    };
    for path in ["/orders", "/keyed"] {
        send(path, plain).await.expect_problem(400, "bad-request");
    }

    gateway.reload(&orders_with(&backend, "compressed_requests = true", &routes)).await;
    let first = send("/orders", plain).await.expect(201);
    let sent = heard(&backend, "/orders").await;
    assert_eq!(sent.body, compressed("gzip", plain.as_bytes()));
    assert_eq!((sent.header("content-encoding"), sent.header("x-no")), (Some("gzip"), Some("A1")));
    gateway.post("/orders").json_body(plain).answer().await.expect_replay_of(&first);
    for path in ["/orders", "/keyed"] {
        send(path, &format!("{plain}{}", " ".repeat(2 << 20))[..]).await.expect(413);
    }
    assert_eq!(backend.count(), 1);
}

#[tokio::test]
async fn a_character_set_in_the_place_of_a_coding_compresses_nothing() {
    let backend = Backend::answering(|request| {
        Reply::new(200, ANSWER).header("content-encoding", request.header("x-coding").unwrap_or(""))
    });
    let gateway = Gateway::start(&orders(&backend, BY_CODE)).await;
    let labels = ["utf-8", "UTF8", "GBK", "ISO-8859-1", "8bit"];
    for label in labels {
        order(&gateway, label).header("x-coding", label).answer().await.expect(200);
    }
    listed(&gateway, "/jobs?state=delivered", labels.len()).await;
}
