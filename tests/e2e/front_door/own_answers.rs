//! Routes that answer by themselves, and the redirect to HTTPS.

use ordergate_tests::{Authority, Backend, Gateway, RequestExt, Setup};

use super::{exchange, head, proxy};

async fn location(gateway: &Gateway, target: &str) -> (u16, String) {
    let response = exchange(gateway, head(&format!("GET {target}"), &[])).await;
    (response.status(), response.header("location").unwrap_or_default().into())
}

#[tokio::test]
async fn a_redirect_keeps_the_rest_and_the_query_and_never_leaves_its_host() {
    let gateway = Gateway::start(
        r#"
        routes.old = { path = "/old/{*rest}", redirect = "https://shop.example/new/{path.rest}" }
        routes.item = { path = "/item/{id}", redirect = { to = "/show?id={path.id}#top", status = 301 } }
        routes.bare = { path = "/bare/{*rest}", redirect = "/{path.rest}?", allow_encoded_slash = true }
        routes.next = { path = "/next", redirect = "/{query.to}?" }
        "#,
    )
    .await;
    for (target, status, to) in [
        ("/old/a/b%20c/?x=1&y", 308, "https://shop.example/new/a/b%20c/?x=1&y"),
        ("/old", 308, "https://shop.example/new/"),
        ("/old/@evil.test", 308, "https://shop.example/new/%40evil.test"),
        ("/item/a&b=c?ID=2&v=3", 301, "/show?id=a%26b%3Dc&v=3#top"),
        ("/bare//evil.test?a", 308, "/evil.test"),
        ("/bare/%2Fevil.test", 308, "/%2Fevil.test"),
        ("/next?to=/evil.test", 308, "/%2Fevil.test"),
        ("/next?to=%5Cevil.test%0d%0aa:b", 308, "/%5Cevil.test%0D%0Aa%3Ab"),
        ("/next", 400, ""),
    ] {
        assert_eq!(location(&gateway, target).await, (status, to.into()), "{target}");
    }
}

#[tokio::test]
async fn check_refuses_a_route_whose_answer_is_unsafe_or_unclear() {
    for (settings, why) in [
        ("redirect = '{query.to}'", "could choose the host"),
        ("redirect = 'https://shop.example{query.to}'", "could choose the host"),
        ("redirect = 'https://{header.host}/'", "could choose the host"),
        ("redirect = '//{query.to}'", "could choose the host"),
        ("redirect = { to = '/a', status = 200 }", "301, 302"),
        ("redirect = '/{path.id}'", "the route's path has no"),
        ("redirect = '/a', respond = {}", "only one of"),
        ("respond = { body = 'a', json = 1 }", "at most one"),
        ("respond = { file = 'gone.html' }", "gone.html can't be read"),
        ("respond = {}, idempotency = {}", "answers by itself"),
        ("respond = {}, allow = []", "refuse everyone"),
    ] {
        let output =
            Setup::new(&format!("routes.a = {{ path = '/', {settings} }}")).cli(&["check"]).await;
        assert!(
            output.code == Some(1) && output.stderr.contains(why),
            "{settings}: {}",
            output.stderr
        );
    }
}

#[tokio::test]
async fn a_fixed_response_is_given_and_its_file_is_read_again() {
    let setup = Setup::new(
        r#"
        routes.robots = { path = "/robots.txt", respond = { body = "Disallow: {x}" } }
        routes.status = { path = "/status", respond = { json = { since = 2026-01-31 } } }
        routes.all = { path = "/{*rest}", respond = { status = 503, file = "down.html", headers.Retry-After = "60" } }
        "#,
    );
    let gateway = setup.file("down.html", "<p>Soon</p>").start().await;
    for (path, status, kind, body) in [
        ("/robots.txt", 200, "text/plain; charset=utf-8", "Disallow: {x}"),
        ("/status", 200, "application/json", r#"{"since":"2026-01-31"}"#),
        ("/orders", 503, "text/html; charset=utf-8", "<p>Soon</p>"),
    ] {
        let answer = gateway.post(path).body("an order").answer().await.expect(status);
        assert_eq!((answer.header("content-type"), &*answer.text()), (Some(kind), body));
    }
    gateway.write("down.html", b"\xC9\xD4");
    gateway.wait_for_log("reloaded").await;
    let page = gateway.get("/").answer().await;
    assert_eq!(
        (page.header("content-type"), page.header("retry-after")),
        (Some("text/html"), Some("60"))
    );
    assert_eq!(&page.body[..], b"\xC9\xD4");
    assert!(
        gateway.cli(&["explain", "GET", "/status"]).await.ok().stdout.contains("1. respond = ")
    );
}

#[tokio::test]
async fn plain_http_is_sent_to_https() {
    let (backend, authority) = (Backend::orders(), Authority::generate());
    let tls = "[tls]\nlisten = '127.0.0.1:0'\nredirect = true\ncertificates = [{ cert = 'c', key = 'k' }]";
    let identity = authority.issue(&["127.0.0.1"]);
    let setup = Setup::new(&proxy(&backend, "")).file("c", identity.cert).file("k", identity.key);
    let mut gateway = setup.start().await;
    gateway.reload(&proxy(&backend, tls)).await;
    assert_eq!(location(&gateway, "/before-the-listener").await, (201, String::new()));

    gateway.restart().await;
    assert_eq!(
        location(&gateway, "//evil.test?a=\"").await,
        (308, "https://shop.test//evil.test?a=%22".into())
    );
    let claiming = || gateway.post("/a?b").header("x-forwarded-proto", "https").answer();
    let secure = claiming().await.expect(308).header("location").unwrap().to_owned();
    assert_eq!(
        (&secure, backend.count()),
        (&format!("https://{}/a?b", gateway.listener("https")), 1)
    );
    authority.client().build().unwrap().post(secure).answer().await.expect(201);

    gateway
        .reload(&proxy(&backend, &format!("{tls}\n[server]\ntrusted_proxies = '127.0.0.1'")))
        .await;
    claiming().await.expect(201);
    assert!(
        gateway.cli(&["explain", "GET", "/"]).await.ok().stdout.contains("tls.redirect = true")
    );
}
