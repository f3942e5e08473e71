//! The server finds the same requests in a stream of bytes as hyper's does, however it is cut or damaged.

use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncWriteExt, DuplexStream, split};

use crate::request::{Body, Paced};

const LONG: Duration = Duration::from_secs(60);
const REQUESTS: [&str; 7] = [
    "GET /a?b=c HTTP/1.1\r\nHost: shop\r\n\r\n",
    "HEAD / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
    "POST /b HTTP/1.1\r\nContent-Length: 5\r\nX-Two: 1\r\nx-two: 2\r\n\r\nhello",
    "POST /c HTTP/1.1\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi\r\n",
    "POST /d HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\nA ;x=y\r\n0123456789\r\n0\r\n\r\n",
    "PUT /e HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n1\r\na\r\n0\r\nSum: 7\r\n\r\n",
    "POST /f HTTP/1.1\nExpect: 100-continue\nContent-Length: 3\n\nabc",
];
const DAMAGE: [&str; 14] = [
    "",
    " ",
    "\t",
    "\n",
    "\r",
    "\r\n",
    "\0",
    ",",
    ";",
    ":",
    "+",
    "0",
    "f",
    "Content-Length: 1\r\n",
];

/// Each request that had a whole body.
#[derive(Default)]
struct Found(Mutex<Vec<String>>);

impl Found {
    async fn note(&self, request: Request<Body>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        head.headers.remove("content-length");
        let mut lines = Vec::from_iter(head.headers.iter().map(|line| format!("{line:?}")));
        lines.sort();
        if let Ok(body) = body.collect().await {
            let trailers = body.trailers().cloned();
            let start = (head.method, head.uri, head.version);
            self.0.lock().push(format!("{start:?} {lines:?} {:?} {trailers:?}", body.to_bytes()));
        }
        Response::default()
    }
}

/// Writes the bytes to a server, at most `piece` at a time.
async fn feed<F: Future>(bytes: &[u8], piece: usize, serve: impl FnOnce(DuplexStream) -> F) {
    let (ours, theirs) = tokio::io::duplex(piece);
    let (mut from, mut to) = split(ours);
    let writing = async {
        let _ = to.write_all(bytes).await;
        to.shutdown().await
    };
    let mut sink = tokio::io::sink();
    let _ = tokio::join!(serve(theirs), writing, tokio::io::copy(&mut from, &mut sink));
}

async fn by_us(bytes: &[u8], piece: usize) -> Vec<String> {
    let found = Found::default();
    let answer = |request: Request<super::Upload>| found.note(request.map(|it| it.into_body(LONG)));
    let serve =
        |socket| super::serve(super::socket(split(socket)), 4096, Default::default(), answer);
    feed(bytes, piece, serve).await;
    found.0.into_inner()
}

async fn by_hyper(bytes: &[u8]) -> Vec<String> {
    let found = Found::default();
    let service = service_fn(|request: Request<hyper::body::Incoming>| async {
        Ok::<_, Infallible>(found.note(request.map(|body| Paced::upload(body, LONG))).await)
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.half_close(true);
    feed(bytes, 4096, |socket| server.serve_connection(TokioIo::new(socket), service)).await;
    found.0.into_inner()
}

#[tokio::test]
async fn requests_end_where_hyper_ends_them() {
    let (mut random, mut count) = (StdRng::seed_from_u64(9112), 0);
    for _ in 0..4000 {
        let pick = |_| REQUESTS[random.random_range(..REQUESTS.len())];
        let mut text = String::from_iter((0..3).map(pick));
        // A head of over 1 KiB is found in another way than a short one.
        if random.random_ratio(1, 16) {
            text = text.replacen(
                "\n",
                &format!("\nCookie: {}\r\n", "c".repeat(random.random_range(850..1100))),
                1,
            );
        }
        for _ in 0..random.random_range(0..3) {
            let at = random.random_range(..text.len() - 1);
            let end = at + random.random_range(0..2);
            text.replace_range(at..end, DAMAGE[random.random_range(..DAMAGE.len())]);
        }
        let ours = by_us(text.as_bytes(), 4096).await;
        assert_eq!(ours, by_hyper(text.as_bytes()).await, "{text:?}");
        assert_eq!(ours, by_us(text.as_bytes(), random.random_range(1..40)).await, "{text:?}");
        count += ours.len();
    }
    assert!(count > 4000, "only {count} requests were whole");
}
