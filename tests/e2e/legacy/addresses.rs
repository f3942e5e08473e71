//! A backend's redirects and cookies work from outside.

use ordergate_tests::{Gateway, RequestExt};

use super::mirror;
use crate::main_path::{orders_with, route};

#[tokio::test]
async fn a_stripped_prefix_comes_back_once() {
    let backend = mirror();
    let shop = r#"
        [routes.shop]
        path = "/shop/{*rest}"
        strip_prefix = "/shop"
        upstream = "shop"
        idempotency = {}
        cookie_domain = "shop.example"
    "#;
    let gateway = Gateway::start(&orders_with(&backend, "cookie_domain = ''", shop)).await;
    let own = format!("{}/login", backend.url());
    let cases = [
        ("location", "/login?next=/", "/shop/login?next=/"),
        ("location", "/shopping", "/shop/shopping"),
        ("location", "/shop/login", "/shop/login"),
        ("location", &own, "/shop/login"),
        ("location", "http://shop.example/login", "http://shop.example/shop/login"),
        ("location", "login", "login"),
        ("location", "//cdn.example/a", "//cdn.example/a"),
        ("location", "https://bank.example/pay", "https://bank.example/pay"),
        ("refresh", "5; URL='/done'", "5; URL='/shop/done'"),
        ("refresh", &format!("0;url={own}"), "0;url=/shop/login"),
        ("refresh", "5", "5"),
        ("set-cookie", "a=1; path=/; HttpOnly", "a=1; Path=/shop; HttpOnly"),
        (
            "set-cookie",
            "path=/;Path=/cart;domain=.lan",
            "path=/; Path=/shop/cart; Domain=shop.example",
        ),
        ("set-cookie", "__Host-a=1; Path=/; Secure", "__Host-a=1; Path=/; Secure"),
    ];
    for (key, (name, said, public)) in cases.into_iter().enumerate() {
        let request = || {
            let request = gateway.post("/shop/go").key(&key.to_string());
            request.header("host", "shop.example").header(format!("x-reply-{name}"), said).answer()
        };
        assert_eq!(request().await.header(name), Some(public));
        if name != "set-cookie" {
            assert_eq!(request().await.header(name), Some(public), "in a replay");
        }
    }
    let cookie = gateway.post("/orders").header("x-reply-set-cookie", "a=1; Domain=lan; Path=/");
    assert_eq!(cookie.answer().await.header("set-cookie"), Some("a=1; Path=/"));
}

#[tokio::test]
async fn a_redirect_to_the_public_host_with_the_backends_port_or_scheme_is_mended() {
    let backend = mirror();
    let rules = format!("{}[server]\ntrusted_proxies = '127.0.0.1'", route("go", ""));
    let gateway = Gateway::start(&orders_with(&backend, "", &rules)).await;
    let port = backend.address().port();
    for (scheme, said, mended) in [
        ("http", format!("http://shop.example:{port}/a?b"), Some("/a?b")),
        ("https", format!("https://SHOP.example:{port}"), Some("/")),
        ("https", "http://shop.example/a".into(), Some("/a")),
        ("https", "http://shop.example:443/a".into(), Some("/a")),
        ("HTTPS, https", "http://shop.example/a".into(), Some("/a")),
        ("http", "https://shop.example/a".into(), None),
        ("http", "http://shop.example/a".into(), None),
        ("http", "http://shop.example:1/a".into(), None),
        ("http", format!("http://other.example:{port}/a"), None),
        ("http", format!("http://shop.example:{port}//evil.example"), None),
    ] {
        let request = gateway.get("/go").header("host", "shop.example");
        let request = request.header("x-forwarded-proto", scheme).header("x-reply-location", &said);
        assert_eq!(request.answer().await.header("location"), Some(mended.unwrap_or(&said)));
    }
}

#[tokio::test]
async fn a_prefix_that_is_not_ascii_comes_back_as_a_url_has_it() {
    let backend = mirror();
    let cafe = "[routes.cafe]\npath = '/café/{*rest}'\nstrip_prefix = '/café'\nupstream = 'shop'";
    let gateway = Gateway::start(&orders_with(&backend, "", cafe)).await;
    for (name, said, public) in [
        ("location", "/caf%C3%A9/login", "/caf%C3%A9/login"),
        ("set-cookie", "a=1; Path=/", "a=1; Path=/caf%C3%A9"),
    ] {
        let answer = gateway.get("/café/go").header(format!("x-reply-{name}"), said).answer().await;
        assert_eq!(answer.header(name), Some(public));
    }
}
