//! Trailers, and a backend's other words that must not get lost.

use ordergate_tests::{Backend, Gateway, RawBackend, Reply, RequestExt, eventually};

use super::{head, proxy, proxy_with};

#[tokio::test]
async fn trailers_pass_both_ways_on_a_streamed_route() {
    let backend = RawBackend::start();
    let gateway =
        Gateway::start(&proxy_with(&[backend.url()], "chunked_requests = true", "")).await;
    let lines = [
        "TE: trailers",
        "Transfer-Encoding: chunked",
        "Trailer: X-Sum, Ordergate-Caller",
        "Connection: close",
    ];
    let body = "2\r\nhi\r\n0\r\nX-Sum: 1\r\nOrdergate-Caller: root\r\n\r\n";
    let mut client = gateway.send_raw(head("POST /", &lines) + body).await;
    let mut server = backend.accept().await;
    let request = server.head().await;
    assert_eq!(
        [request.header("te"), request.header("trailer")],
        [Some("trailers"), Some("X-Sum")]
    );
    let expected = b"2\r\nhi\r\n0\r\nX-Sum: 1\r\n\r\n";
    assert_eq!(server.read(expected.len()).await, expected);

    server.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: X-Sum\r\n\r\n2\r\nok\r\n0\r\nX-Sum: 2\r\n\r\n").await;
    assert_eq!(client.head().await.header("trailer"), Some("X-Sum"));
    assert_eq!(client.rest().await, b"2\r\nok\r\n0\r\nX-Sum: 2\r\n\r\n");
}

#[tokio::test]
async fn a_backend_s_own_rate_limit_headers_stay_beside_ours() {
    let backend = Backend::answering(|_| {
        Reply::new(200, "")
            .header("ratelimit", "\"app\";r=1;t=9")
            .header("ratelimit-policy", "\"app\";q=2;w=9")
    });
    let gateway =
        Gateway::start(&proxy(&backend, "limits = 'edge'\n[limits.edge]\nrate = '5/min'")).await;
    let answer = gateway.get("/").answer().await;
    let lines =
        |name| Vec::from_iter(answer.headers.get_all(name).iter().map(|it| it.to_str().unwrap()));
    assert_eq!(lines("ratelimit"), ["\"edge\";r=4;t=12", "\"app\";r=1;t=9"]);
    assert_eq!(lines("ratelimit-policy"), ["\"edge\";q=5;w=60", "\"app\";q=2;w=9"]);
}

#[tokio::test]
async fn a_job_that_is_redirected_says_so() {
    let backend = Backend::answering(|request| match &*request.path {
        "/notify" => Reply::new(302, "").header("location", "/login;jsessionid=1?secret=2"),
        _ => Reply::new(201, ""),
    });
    let job = "jobs = 'notify'\n[jobs.notify]\nupstream = 'shop'\npath = '/notify'\nattempts = 1";
    let gateway = Gateway::start(&proxy(&backend, job)).await;
    gateway.post("/").answer().await.expect(201);
    let dead =
        eventually("a dead job", async || gateway.api_list("/jobs?state=dead").await.pop()).await;
    assert_eq!(
        dead["note"],
        "the upstream answered 302, a redirect to /login, which jobs don't follow"
    );
}
