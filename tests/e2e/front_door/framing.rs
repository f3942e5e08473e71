//! Where messages begin and end on HTTP/1, in both directions.

use ordergate_tests::{Gateway, RawBackend, Wire};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";

async fn start() -> (RawBackend, Gateway, Wire) {
    let backend = RawBackend::start();
    let config = format!(
        "upstreams.shop = {{ servers = ['{}'], chunked_requests = true, idle_timeout = '1m' }}
        routes.all = {{ path = '/{{*rest}}', upstream = 'shop' }}
        routes.shut = {{ path = '/shut', respond.status = 403 }}",
        backend.url()
    );
    let gateway = Gateway::start(&config).await;
    let client = Wire::connect(gateway.address()).await;
    (backend, gateway, client)
}

#[tokio::test]
async fn pipelined_requests_are_answered_in_order_and_keep_their_queries() {
    let (backend, _gateway, mut client) = start().await;
    let first = "POST /1 HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nabc\r\n";
    let refused =
        "POST /shut HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n";
    client.send([first, refused, "GET /2?a=\"b\" HTTP/1.1\r\nHost: a\r\n\r\n"].concat()).await;
    let mut wire = backend.accept().await;
    for (line, body) in [("POST /1 HTTP/1.1", "abc"), ("GET /2?a=\"b\" HTTP/1.1", "")] {
        let sent = if body.is_empty() { wire.head().await } else { wire.message().await };
        assert_eq!((sent.first_line(), &*sent.text()), (line, body));
        wire.send(OK).await;
    }
    for status in [200, 403, 200] {
        assert_eq!(client.message().await.status(), status);
    }
}

#[tokio::test]
async fn a_request_whose_end_is_in_doubt_gets_400_and_is_the_last() {
    let (_backend, gateway, _) = start().await;
    for (version, lines) in [
        ("1.1", "Content-Length: 1\r\nContent-Length: 2"),
        ("1.1", "Content-Length: +1"),
        ("1.1", "Content-Length: 1, 1"),
        ("1.1", "Content-Length : 1"),
        ("1.1", "Content-Length: 18446744073709551616"),
        ("1.1", "Transfer-Encoding: chunked, gzip"),
        ("1.1", "Transfer-Encoding:\r\n chunked"),
        ("1.1", "Transfer-Encoding: chunked\r\nContent-Length: x"),
        ("1.0", "Connection: keep-alive\r\nTransfer-Encoding: chunked"),
    ] {
        let mut client = Wire::connect(gateway.address()).await;
        client
            .send(format!("POST /shut HTTP/{version}\r\nHost: a\r\n{lines}\r\n\r\n0\r\n\r\n{GET}"))
            .await;
        let refusal = client.message().await;
        assert_eq!(refusal.status(), 400, "{lines}");
        assert!(!refusal.body.is_empty(), "{lines}");
        assert_eq!(client.rest().await, b"", "{lines}");
    }
}

#[tokio::test]
async fn a_body_that_is_left_unread_ends_the_connection_and_says_so() {
    let (_backend, _gateway, mut client) = start().await;
    client.send("POST /shut HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n").await;
    let refusal = client.message().await;
    assert_eq!((refusal.status(), refusal.header("connection")), (403, Some("close")));
    client.send(GET).await;
    assert_eq!(client.rest().await, b"");
}

#[tokio::test]
async fn an_upload_goes_on_after_an_early_answer_and_the_connection_stays() {
    let (backend, _gateway, mut client) = start().await;
    client.send("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n").await;
    let mut wire = backend.accept().await;
    wire.head().await;
    wire.send("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n12").await;
    assert_eq!(client.head().await.status(), 200);
    client.send("2\r\nab\r\n0\r\n\r\n").await;
    assert_eq!((wire.chunk().await.unwrap(), wire.chunk().await), (b"ab".into(), None));
    wire.send("34").await;
    assert_eq!(client.read(4).await, b"1234");
    client.send("GET /shut HTTP/1.1\r\nHost: a\r\n\r\n").await;
    assert_eq!(client.message().await.status(), 403);
}

#[tokio::test]
async fn interim_answers_are_passed_over_and_the_reason_is_kept() {
    let (backend, _gateway, mut client) = start().await;
    client.send(GET).await;
    let mut wire = backend.accept().await;
    wire.head().await;
    wire.send("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n").await;
    wire.send("HTTP/1.1 200 Fine\r\nX-Long: a\r\n\t b\r\nContent-Length: 2, 2\r\n\r\nok").await;
    let answer = client.message().await;
    assert_eq!((answer.first_line(), &*answer.text()), ("HTTP/1.1 200 Fine", "ok"));
    assert_eq!((answer.header("x-long"), answer.header("link")), (Some("a b"), None));
    assert!(answer.header("date").is_some());
}

#[tokio::test]
async fn what_a_backend_sends_after_its_answer_is_never_taken_for_the_next() {
    let (backend, _gateway, mut client) = start().await;
    client.send(GET).await;
    let mut first = backend.accept().await;
    first.head().await;
    first.send(format!("{OK}HTTP/1.1 500 Stray\r\nContent-Length: 0\r\n\r\n")).await;
    assert_eq!(client.message().await.status(), 200);
    client.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n").await;
    let mut second = backend.accept().await;
    second.head().await;
    second.send(OK).await;
    assert_eq!(client.message().await.status(), 200);
    assert_eq!(first.rest().await, b"");
}

#[tokio::test]
async fn an_upload_arrives_whole_after_a_whole_answer_whichever_side_closes() {
    let (backend, gateway, _) = start().await;
    for (clients, backends) in
        [("close", "close"), ("keep-alive", "close"), ("close", "keep-alive")]
    {
        let mut client = Wire::connect(gateway.address()).await;
        let head = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked";
        client.send(format!("{head}\r\nConnection: {clients}\r\n\r\n")).await;
        let mut wire = backend.accept().await;
        wire.head().await;
        let answer = "HTTP/1.1 202 Accepted\r\nContent-Length: 0";
        wire.send(format!("{answer}\r\nConnection: {backends}\r\n\r\n")).await;
        assert_eq!(client.message().await.status(), 202);
        for piece in 10..50 {
            client.send(format!("2\r\n{piece}\r\n")).await;
            assert_eq!(wire.chunk().await.unwrap(), piece.to_string().as_bytes());
        }
        client.send("0\r\n\r\n").await;
        assert_eq!(wire.chunk().await, None);
    }
}

#[tokio::test]
async fn an_answer_that_breaks_off_at_its_head_keeps_its_length() {
    let (backend, gateway, _) = start().await;
    // The end of the connection comes with the head, or just after it.
    for _ in 0..20 {
        let mut client = Wire::connect(gateway.address()).await;
        client.send("GET / HTTP/1.0\r\n\r\n").await;
        let mut wire = backend.accept().await;
        wire.head().await;
        wire.send("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n").await;
        drop(wire);
        assert_eq!(client.head().await.header("content-length"), Some("100"));
        assert_eq!(client.rest().await, b"");
    }
}

#[tokio::test]
async fn a_connection_is_closed_after_an_answer_whose_end_is_in_doubt() {
    let (backend, _gateway, mut client) = start().await;
    for answer in [
        "200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0",
        "204 No Content\r\nContent-Length: 5",
        "204 No Content\r\nTransfer-Encoding: chunked",
    ] {
        client.send(GET).await;
        let mut wire = backend.accept().await;
        wire.head().await;
        wire.send(format!("HTTP/1.1 {answer}\r\n\r\n")).await;
        assert_eq!(client.message().await.text(), "");
        assert_eq!(wire.rest().await, b"", "{answer}");
    }
}
