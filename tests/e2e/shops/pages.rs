//! Which forms of a page get a token, and what else of the page changes.

use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use ordergate_tests::{Backend, Gateway, RawBackend, Reply, RequestExt};

use super::{FORM, RULES, html, only_token, tokens_in};
use crate::order_rules::shop::{merge, upstream};

/// Answers with the page that this makes, on `/checkout`.
async fn showing(page: fn() -> Reply, change: &str) -> (Backend, Gateway) {
    let backend = Backend::answering(move |_| page());
    let gateway = Gateway::start(&merge(&[&upstream("shop", &backend), RULES, change])).await;
    (backend, gateway)
}

fn open(gateway: &Gateway) -> reqwest::RequestBuilder {
    gateway.get("/checkout").header("cookie", "sid=ann").header("host", "shop.example")
}

#[tokio::test]
async fn each_same_origin_post_form_that_matches_gets_a_token_of_its_own() {
    const PAGE: &str = r#"
        <FORM class=pay METHOD=Post>yes</FORM>
        <form class=pay method=post action="https://shop.example/a?b&amp;c">yes</form>
        <form class=pay method=post action="../pay">yes</form>
        <form class=other method=post>no</form>
        <form class=pay>no</form>
        <form class=pay method=post action="https://bank.example/">no</form>
        <form class=pay method=post action="//bank.example/">no</form>
        <form class=pay method=post action="&#47;\bank.example/">no</form>
        <!-- <form class=pay method=post>no --><script>"<form class=pay method=post>no"</script>
        <base href="https://bank.example/"><form class=pay method=post action="pay">no</form>"#;
    let (_backend, gateway) =
        showing(|| html(200, PAGE), "routes.page.issue_token.into = 'form.pay'").await;
    let page = open(&gateway).answer().await;
    let (mut tokens, mut expected) = (tokens_in(&page.body), PAGE.to_owned());
    for token in &tokens {
        let input =
            format!(r#"><input type="hidden" name="_ordergate_token" value="{token}"/>YES"#);
        expected = expected.replacen(">yes", &input, 1);
    }
    assert_eq!(page.text(), expected.replace("YES", "yes"));
    tokens.dedup();
    assert_eq!(tokens.len(), 3);
}

#[tokio::test]
async fn a_compressed_gbk_page_keeps_its_bytes_and_loses_its_validators() {
    fn plain() -> Vec<u8> {
        encoding_rs::GBK.encode(&format!("<p>订单乗</p>{FORM}")).0.into()
    }
    let page = || {
        let mut packed = Vec::new();
        GzEncoder::new(&plain()[..], Compression::fast()).read_to_end(&mut packed).unwrap();
        let headers = [
            ("content-type", "Text/HTML; charset=GBK"),
            ("content-encoding", "gzip"),
            ("etag", "\"1\""),
            ("last-modified", "Sun, 06 Nov 1994 08:49:37 GMT"),
            ("cache-control", "public, max-age=600"),
        ];
        headers.iter().fold(Reply::new(200, packed), |reply, (name, it)| reply.header(name, it))
    };
    let (backend, gateway) = showing(page, "routes.page.issue_token.field = 'once'").await;
    let page = open(&gateway).header("if-none-match", "\"1\"").answer().await.expect(200);
    assert!(page.body.starts_with(&plain()[..20]) && page.text().contains(r#"name="once""#));
    assert_eq!(page.header("cache-control"), Some("no-store"));
    for gone in ["etag", "last-modified", "content-encoding"] {
        assert_eq!(page.header(gone), None);
    }
    assert_eq!(backend.last().header("if-none-match"), None);
}

#[tokio::test]
async fn what_is_no_page_passes_unchanged() {
    let json =
        || Reply::new(200, FORM).header("content-type", "text/plain").header("etag", "\"1\"");
    let (_backend, gateway) = showing(json, "").await;
    let answer = open(&gateway).answer().await;
    assert_eq!((&*answer.text(), answer.header("etag")), (FORM, Some("\"1\"")));
}

#[tokio::test]
async fn forms_past_the_limit_get_no_token() {
    let (_backend, gateway) = showing(|| html(200, FORM.repeat(300)), "").await;
    assert_eq!(tokens_in(&open(&gateway).answer().await.body).len(), 256);
}

#[tokio::test]
async fn a_page_streams() {
    let backend = RawBackend::start();
    let servers = format!("upstreams.shop.servers = ['{}']", backend.url());
    let gateway = Gateway::start(&merge(&[RULES, &servers])).await;
    let request = "GET /checkout HTTP/1.1\r\nHost: shop\r\nCookie: sid=ann\r\n\r\n";
    let mut client = gateway.send_raw(request).await;
    let mut connection = backend.accept().await;
    connection.head().await;
    connection.send(format!("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{FORM}")).await;
    client.head().await;
    assert_eq!(tokens_in(&client.chunk().await.unwrap()).len(), 1);
    connection.send("<p>The end</p>").await;
    assert_eq!(client.chunk().await.unwrap(), b"<p>The end</p>");
}

#[tokio::test]
async fn a_multipart_form_carries_its_token_too_and_is_forwarded_whole() {
    let (backend, gateway) = showing(|| html(200, FORM), "").await;
    let token = only_token(&open(&gateway).answer().await);
    let part = format!(
        "--b\r\nContent-Disposition: form-data; name=\"_ordergate_token\"\r\n\r\n{token}\r\n--b--\r\n"
    );
    let post = gateway.post("/checkout").header("cookie", "sid=ann").body(part.clone());
    post.header("content-type", "multipart/form-data; boundary=b").answer().await.expect(200);
    assert_eq!(backend.last().text(), part);
}
