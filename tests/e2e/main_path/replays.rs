//! What a replay holds.

use ordergate_tests::{Answer, Backend, Reply, RequestExt, Store, on_both_stores};

use super::{KEYED, order, orders, route};

on_both_stores!(
    a_replay_has_the_original_status_headers_and_bytes,
    cookies_are_replayed_only_on_request,
    a_response_too_large_to_keep_replays_without_its_body,
    a_replay_is_logged_and_counted,
);

fn lines<'a>(answer: &'a Answer, name: &str) -> Vec<&'a str> {
    answer.headers.get_all(name).iter().map(|line| line.to_str().unwrap()).collect()
}

async fn a_replay_has_the_original_status_headers_and_bytes(store: &Store) {
    const PDF: &[u8] = b"%PDF\xff\xfe\x00\x80";
    let backend = Backend::answering(|_| {
        Reply::new(202, PDF)
            .header("content-disposition", r#"attachment; filename="x,y.pdf""#)
            .header("link", "</b>; rel=next")
            .header("link", "</a>; rel=prev")
            .header("connection", "x-hop")
            .header("x-hop", "1")
            .header("keep-alive", "timeout=5")
    });
    let gateway = store.gateway(&orders(&backend, KEYED)).await;

    let first = order(&gateway, "k").answer().await.expect(202);
    let replay = order(&gateway, "k").answer().await.expect_replay_of(&first);
    for answer in [&first, &replay] {
        assert_eq!(answer.body, PDF);
        assert_eq!(lines(answer, "content-disposition"), [r#"attachment; filename="x,y.pdf""#]);
        assert_eq!(lines(answer, "link"), ["</b>; rel=next", "</a>; rel=prev"]);
        assert_eq!((answer.header("x-hop"), answer.header("keep-alive")), (None, None));
    }
    assert_ne!(first.header("x-request-id"), replay.header("x-request-id"));
}

async fn cookies_are_replayed_only_on_request(store: &Store) {
    let backend = Backend::answering(|_| {
        Reply::new(201, "ok").header("set-cookie", "a=1").header("set-cookie", "b=2")
    });
    let login = route("login", "idempotency = { replay_cookies = true }");
    let gateway = store.gateway(&(orders(&backend, KEYED) + &login)).await;

    for (path, replayed) in [("/orders", &[][..]), ("/login", &["a=1", "b=2"])] {
        let first = gateway.post(path).key("k").answer().await;
        assert_eq!(lines(&first, "set-cookie"), ["a=1", "b=2"]);
        let replay = gateway.post(path).key("k").answer().await.expect_replay_of(&first);
        assert_eq!(lines(&replay, "set-cookie"), replayed);
    }
}

async fn a_response_too_large_to_keep_replays_without_its_body(store: &Store) {
    let invoice: bytes::Bytes = (0..=250).cycle().take(3 << 20).collect();
    let sent = invoice.clone();
    let backend = Backend::answering(move |_| Reply::new(201, sent.clone()).header("etag", "v1"));
    let gateway = store.gateway(&orders(&backend, KEYED)).await;

    let first = order(&gateway, "k").answer().await;
    assert!(first.status == 201 && first.body == invoice, "{} bytes", first.body.len());
    assert_eq!(first.header("ordergate-body-omitted"), None);

    let replay = order(&gateway, "k").answer().await.expect(201);
    assert!(replay.replayed() && replay.body.is_empty());
    assert_eq!(replay.header("ordergate-body-omitted"), Some("true"));
    assert_eq!(replay.header("etag"), Some("v1"));
    assert_eq!(backend.count(), 1);
}

async fn a_replay_is_logged_and_counted(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&orders(&backend, KEYED)).await;
    order(&gateway, "k").answer().await;
    let replay = order(&gateway, "k").answer().await;

    let line = gateway.access_log().wait_for("a replay", |line| line["replayed"] == true).await;
    assert_eq!(line["request_id"].as_str(), replay.header("x-request-id"));
    assert_eq!(gateway.metric("ordergate_replays_total", &[("route", "orders")]).await, 1.0);
}
