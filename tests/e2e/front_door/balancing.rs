//! Sharing requests among servers, and the cap on requests in flight.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ordergate_tests::{Backend, Gateway, Reply, RequestExt, until};

use super::proxy_with;

/// Two servers that answer with their names, and start a session at `/login`.
async fn two_servers(upstream: &str) -> ([Backend; 2], Gateway) {
    let backends = ["a", "b"].map(|name| {
        Backend::answering(move |request| match &*request.path {
            "/login" => Reply::new(200, name)
                .header("set-cookie", &format!("JSESSIONID={name}{}; Path=/", request.number)),
            _ => Reply::new(200, name),
        })
    });
    let config = proxy_with(&backends.each_ref().map(Backend::url), upstream, "");
    (backends, Gateway::start(&config).await)
}

#[tokio::test]
async fn servers_get_requests_by_their_weight() {
    let (big, small) = (Backend::orders(), Backend::orders());
    let weighted = format!("{{ url = '{}', weight = 3 }}", big.url());
    let config = proxy_with(&["BIG".into(), small.url()], "", "").replace("\"BIG\"", &weighted);
    let gateway = Gateway::start(&config).await;

    let gates = [big.hold(), small.hold()];
    for sent in 1..=20 {
        tokio::spawn(gateway.get("/").try_answer());
        until("the request to arrive", || big.count() + small.count() == sent).await;
    }
    assert_eq!(gates.map(|gate| gate.arrived()), [15, 5]);
}

#[tokio::test]
async fn a_busy_server_is_passed_over() {
    let (backends, gateway) = two_servers("").await;
    let gates = backends.each_ref().map(|backend| backend.hold_when(|r| r.path == "/slow"));
    tokio::spawn(gateway.get("/slow").try_answer());
    until("one server to be busy", || gates.iter().any(|gate| gate.arrived() == 1)).await;

    let idle = if gates[0].arrived() == 1 { "b" } else { "a" };
    for _ in 0..10 {
        assert_eq!(gateway.get("/").answer().await.text(), idle);
    }
}

#[tokio::test]
async fn a_sticky_value_keeps_its_server_until_that_one_stops() {
    let (backends, gateway) = two_servers("sticky = '{header.x-user}'").await;
    let servers = async || {
        let mut servers = Vec::new();
        for user in 0..31 {
            servers.push(gateway.get("/").header("x-user", user).answer().await.expect(200).text());
        }
        servers
    };
    let first = servers().await;
    assert_eq!(first.iter().collect::<BTreeSet<_>>().len(), 2);
    assert_eq!(servers().await, first);
    gateway.get("/").answer().await.expect(200);

    backends[0].stop().await;
    assert_eq!(servers().await, ["b"; 31]);
}

#[tokio::test]
async fn a_session_stays_on_the_server_that_started_it() {
    let (_backends, gateway) = two_servers("sticky = '{cookie.JSESSIONID}'").await;
    let mut homes = BTreeSet::new();
    for _ in 0..12 {
        let login = gateway.post("/login").answer().await;
        let lines = login.headers.get_all("set-cookie").iter();
        let jar: Vec<_> =
            lines.filter_map(|line| line.to_str().unwrap().split(';').next()).collect();
        for _ in 0..2 {
            let page = gateway.get("/cart").header("cookie", jar.join("; ")).answer().await;
            assert_eq!(page.body, login.body);
        }
        homes.insert(login.text());
    }
    assert_eq!(homes.len(), 2);
}

#[tokio::test]
async fn a_session_that_replaces_another_in_one_answer_is_pinned_too() {
    let backend = Backend::answering(|_| {
        let ended = Reply::new(200, "").header("set-cookie", "sid=deleted; Max-Age=0");
        ended.header("set-cookie", "sid=new; Path=/")
    });
    let config = proxy_with(&[backend.url()], "sticky = '{cookie.sid}'", "");
    let login = Gateway::start(&config).await.post("/login").answer().await;
    let lines = login.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap());
    let pins =
        lines.filter_map(|line| Some(line.strip_prefix("ordergate-shop=")?.split_once("; ")?.1));
    assert_eq!(Vec::from_iter(pins), ["Max-Age=0", "Path=/"]);
}

#[tokio::test]
async fn requests_over_the_cap_queue_and_those_over_the_queue_are_refused() {
    let backend = Backend::orders();
    let upstream = "max_requests = 2\nmax_queue = 3\nqueue_timeout = '50s'";
    let gateway = Gateway::start(&proxy_with(&[backend.url()], upstream, "")).await;
    let gate = backend.hold();

    let mut answers: FuturesUnordered<_> = (0..10).map(|_| gateway.post("/").answer()).collect();
    for _ in 0..5 {
        answers.next().await.unwrap().expect_problem(503, "overloaded");
    }
    gate.wait_for(2).await;
    assert_eq!(backend.count(), 2);

    gate.open();
    assert_eq!(answers.map(|answer| answer.status).collect::<Vec<_>>().await, [201; 5]);
}

#[tokio::test]
async fn a_request_that_queues_too_long_is_refused_and_its_key_freed() {
    let backend = Backend::orders();
    let upstream = "max_requests = 1\nqueue_timeout = '200ms'";
    let gateway = Gateway::start(&proxy_with(&[backend.url()], upstream, "idempotency = {}")).await;
    let gate = backend.hold();
    let first = tokio::spawn(gateway.post("/").key("first").answer());
    gate.wait_for(1).await;

    gateway.post("/").key("second").answer().await.expect_problem(503, "overloaded");
    gate.open();
    first.await.unwrap().expect(201);
    assert!(!gateway.post("/").key("second").answer().await.expect(201).replayed());
}

#[tokio::test]
async fn a_session_is_pinned_however_its_cookie_and_its_upstream_are_spelled() {
    let backend =
        Backend::answering(|_| Reply::new(200, "").header("set-cookie", "sid = 1; Path=/"));
    let config = format!(
        "upstreams.'店' = {{ servers = '{}', sticky = '{{cookie.sid}}' }}\nroutes.all = {{ path = '/', upstream = '店' }}",
        backend.url()
    );
    let login = Gateway::start(&config).await.post("/").answer().await;
    let pin = login.headers.get_all("set-cookie").iter().next_back().unwrap().to_str().unwrap();
    assert!(pin.starts_with("ordergate-%E5%BA%97=") && pin.ends_with("; Path=/"), "{pin}");
}
