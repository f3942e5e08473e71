//! Connections to backends: reuse, failures, and when a request may be sent again.

use std::time::{Duration, Instant, SystemTime};

use ordergate_tests::{Backend, Gateway, Port, RawBackend, Reply, RequestExt, Setup, eventually};

use super::{pair, proxy, proxy_with};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

#[tokio::test]
async fn connections_are_reused() {
    let (backend, gateway) = pair("").await;
    for _ in 0..20 {
        gateway.post("/").body("tea").answer().await.expect(201);
    }
    let mut peers: Vec<_> = backend.requests().iter().map(|request| request.peer).collect();
    peers.sort();
    peers.dedup();
    assert!(peers.len() <= 4, "{} connections for 20 requests in turn", peers.len());
}

#[tokio::test]
async fn a_post_succeeds_after_the_backend_closed_an_idle_connection() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "idle_timeout = '1h'", "")).await;
    for _ in 0..3 {
        let answer = tokio::spawn(gateway.post("/").body("tea").answer());
        let mut connection = backend.accept().await;
        assert_eq!(connection.message().await.text(), "tea");
        connection.send(OK).await;
        answer.await.unwrap().expect(200);
        connection.close().await;
    }
}

#[tokio::test]
async fn by_default_a_connection_idle_for_5_seconds_is_not_used_again() {
    let (backend, gateway) = pair("").await;
    gateway.post("/").answer().await.expect(201);
    tokio::time::sleep(Duration::from_millis(4900)).await;
    gateway.post("/").answer().await.expect(201);
    assert_ne!(backend.requests()[0].peer, backend.last().peer);
}

#[tokio::test]
async fn a_post_written_to_a_reused_connection_is_never_resent() {
    let backend = Backend::answering(|request| match &*request.path {
        "/drop" => Reply::hang_up(),
        _ => Reply::new(200, ""),
    });
    let gateway = Gateway::start(&proxy(&backend, "")).await;
    gateway.post("/").answer().await.expect(200);
    gateway.post("/drop").answer().await.expect_problem(502, "upstream-failed");
    assert_eq!(backend.requests_to("/drop").len(), 1);
}

#[tokio::test]
async fn a_post_that_stalls_is_not_offered_to_the_second_server() {
    let backends = [Backend::orders(), Backend::orders()];
    let gates = backends.each_ref().map(Backend::hold);
    let config = proxy_with(&backends.each_ref().map(Backend::url), "timeout = '1s'", "");
    let gateway = Gateway::start(&config).await;

    gateway.post("/").body("tea").answer().await.expect_problem(504, "upstream-timeout");
    assert_eq!(gates[0].arrived() + gates[1].arrived(), 1);
}

#[tokio::test]
async fn only_a_safe_method_on_an_unguarded_route_is_sent_again() {
    let backends = [(); 2].map(|()| Backend::answering(|_| Reply::hang_up()));
    let guarded = "[routes.pay]\npath = '/pay'\nupstream = 'shop'\nidempotency = {}";
    let config = proxy_with(&backends.each_ref().map(Backend::url), "", guarded);
    let gateway = Gateway::start(&config).await;
    let deliveries = |path| backends.iter().map(|b| b.requests_to(path).len()).sum::<usize>();

    gateway.get("/read").answer().await.expect_problem(502, "upstream-failed");
    gateway.post("/write").answer().await.expect_problem(502, "upstream-failed");
    gateway.get("/pay").key("k").answer().await.expect_problem(504, "outcome-unknown");
    assert_eq!(["/read", "/write", "/pay"].map(deliveries), [2, 1, 1]);
}

#[tokio::test]
async fn a_request_that_was_never_written_moves_to_another_server() {
    let (nobody, backend) = (Port::reserve(), Backend::orders());
    let config = proxy_with(&[nobody.url(), backend.url()], "", "idempotency = {}");
    let gateway = Gateway::start(&config).await;
    for key in ["a", "b", "c", "d"] {
        gateway.post("/").key(key).body(key).answer().await.expect(201);
        assert_eq!(backend.last().text(), key);
    }

    backend.stop().await;
    gateway.post("/").key("e").answer().await.expect_problem(502, "upstream-unreachable");
}

#[tokio::test]
async fn a_route_s_timeout_replaces_the_upstream_s() {
    let backend = Backend::orders();
    let _gate = backend.hold();
    let config = proxy_with(&[backend.url()], "timeout = '1h'", "timeout = '300ms'");
    let gateway = Gateway::start(&config).await;
    let start = Instant::now();
    gateway.get("/").answer().await.expect_problem(504, "upstream-timeout");
    assert!(start.elapsed() >= Duration::from_millis(300));
}

#[tokio::test]
async fn an_answer_that_is_not_http_is_a_502() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&proxy_with(&[backend.url()], "", "")).await;
    let answer = tokio::spawn(gateway.post("/").answer());
    let mut connection = backend.accept().await;
    connection.message().await;
    connection.send("Fatal error: out of memory\r\n\r\n").await;
    answer.await.unwrap().expect_problem(502, "upstream-failed");
}

#[tokio::test]
async fn busy_traffic_follows_a_name_to_its_new_address() {
    let old = Backend::answering(|_| Reply::new(200, "old"));
    let port = old.address().port();
    let elsewhere = Port::at(([127, 0, 0, 2], port).into());
    let _new = Backend::answering(|_| Reply::new(200, "new")).on(elsewhere);
    let servers = [format!("http://shop.localhost:{port}")];
    let setup = Setup::new(&proxy_with(&servers, "dns_refresh = '200ms'", ""))
        .file("hosts", "127.0.0.1 shop.localhost\n")
        .env("LD_PRELOAD", "libnss_wrapper.so")
        .env("NSS_WRAPPER_HOSTS", "hosts");
    let gateway = setup.start().await;
    let served_by = async || gateway.post("/").answer().await.expect(200).text();
    assert_eq!(served_by().await, "old");

    // The wrapper reads the file again when its time changes, which it compares in whole seconds.
    gateway.write("next-hosts", "127.0.0.2 shop.localhost\n");
    let next = gateway.folder().join("next-hosts");
    let later = SystemTime::now() + Duration::from_secs(10);
    std::fs::File::open(&next).unwrap().set_modified(later).unwrap();
    std::fs::rename(next, gateway.folder().join("hosts")).unwrap();

    let start = Instant::now();
    eventually("the new address", async || (served_by().await == "new").then_some(())).await;
    assert!(start.elapsed() < Duration::from_secs(8), "`dns_refresh` was not followed");
    for _ in 0..10 {
        assert_eq!(served_by().await, "new");
    }
}
