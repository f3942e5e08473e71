//! Which route a request takes, and what the route changes on the way.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt};
use reqwest::{Method, RequestBuilder};

use super::{exchange, head, proxy, proxy_with};

/// Each route names itself in the response.
async fn with_routes(routes: &[(&str, &str)]) -> (Backend, Gateway) {
    let backend = Backend::orders();
    let mut config = format!("[upstreams.shop]\nservers = '{}'\n", backend.url());
    for (name, settings) in routes {
        config += &format!("[routes.{name}]\nupstream = 'shop'\n");
        config += &format!("response_headers.set.X-Route = '{name}'\n{settings}\n");
    }
    let gateway = Gateway::start(&config).await;
    (backend, gateway)
}

async fn route_of(request: RequestBuilder) -> String {
    request.answer().await.expect(201).header("x-route").unwrap().into()
}

#[tokio::test]
async fn the_most_specific_path_and_method_win() {
    let (_backend, gateway) = with_routes(&[
        ("a-rest", "path = '/{*rest}'"),
        ("b-order", "path = '/orders/{id}'"),
        ("c-search", "path = '/orders/search'\nmethods = ['GET']"),
        ("d-delete", "path = '/orders/{id}'\nmethods = ['DELETE']"),
    ])
    .await;
    for (method, path, route) in [
        (Method::GET, "/", "a-rest"),
        (Method::GET, "/orders/7/lines", "a-rest"),
        (Method::GET, "/orders/7", "b-order"),
        (Method::GET, "/orders/7/", "b-order"),
        (Method::GET, "/orders/search", "c-search"),
        (Method::HEAD, "/orders/search", "c-search"),
        (Method::POST, "/orders/search", "b-order"),
        (Method::DELETE, "/orders/7", "d-delete"),
    ] {
        assert_eq!(route_of(gateway.request(method, path)).await, route, "{path}");
    }
}

#[tokio::test]
async fn no_route_is_404_and_another_method_is_405() {
    let (backend, gateway) = with_routes(&[("orders", "path = '/orders'\nmethods = 'POST'")]).await;
    gateway.post("/other").answer().await.expect_problem(404, "no-route");
    let refusal = gateway.get("/orders").answer().await.expect_problem(405, "method-not-allowed");
    assert_eq!(refusal.header("allow"), Some("POST"));
    assert_eq!(refusal.json()["request_id"].as_str(), refusal.header("x-request-id"));
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn hosts_match_whatever_their_case_port_or_final_dot() {
    let (_backend, gateway) = with_routes(&[
        ("any", "path = '/'"),
        ("family", "path = '/'\nhosts = ['*.shop.test']"),
        ("api", "path = '/'\nhosts = ['api.shop.test']"),
    ])
    .await;
    for (host, route) in [
        ("api.shop.test", "api"),
        ("API.Shop.Test.:8443", "api"),
        ("www.shop.test", "family"),
        ("shop.test", "any"),
        ("workshop.test", "any"),
    ] {
        assert_eq!(route_of(gateway.get("/").header("host", host)).await, route, "{host}");
    }
}

#[tokio::test]
async fn when_reads_the_query_the_form_and_headers() {
    let (backend, gateway) = with_routes(&[
        ("other", "path = '/order.do'"),
        ("pay", "path = '/order.do'\nwhen = { '{param.action}' = ['pay', 'repay'] }"),
        ("page", "path = '/page'"),
        ("app", "path = '/page'\nwhen = { '{header.user-agent}' = { prefix = 'ShopApp/' } }"),
    ])
    .await;
    assert_eq!(route_of(gateway.get("/order.do?action=pay")).await, "pay");
    assert_eq!(route_of(gateway.get("/order.do?%61ction=re%70ay")).await, "pay");
    assert_eq!(route_of(gateway.get("/order.do?action=list")).await, "other");
    assert_eq!(route_of(gateway.get("/order.do")).await, "other");
    assert_eq!(route_of(gateway.post("/order.do").form_body("no=1&action=pay")).await, "pay");
    assert_eq!(backend.last().body, "no=1&action=pay");
    assert_eq!(route_of(gateway.get("/page").header("user-agent", "ShopApp/2")).await, "app");
    assert_eq!(route_of(gateway.get("/page").header("user-agent", "Browser")).await, "page");

    gateway.post("/order.do?action=list").form_body("action=pay").answer().await.expect(400);
}

#[tokio::test]
async fn letter_case_in_paths_counts_unless_told_otherwise() {
    let (backend, gateway) = with_routes(&[
        ("rest", "path = '/{*rest}'"),
        ("strict", "path = '/orders'"),
        ("iis", "path = '/Pay.aspx'\ncase_insensitive = true"),
    ])
    .await;
    assert_eq!(route_of(gateway.get("/ORDERS")).await, "rest");
    assert_eq!(route_of(gateway.get("/PAY.ASPX")).await, "iis");
    assert_eq!(backend.last().target, "/PAY.ASPX");

    let everywhere = ("orders", "path = '/orders'\n[server]\ncase_insensitive = true");
    let (_backend, gateway) = with_routes(&[everywhere]).await;
    assert_eq!(route_of(gateway.get("/ORDERS")).await, "orders");
}

#[tokio::test]
async fn a_stripped_prefix_leaves_the_rest_as_it_was() {
    let (backend, gateway) =
        with_routes(&[("api", "path = '/api/v1/{*rest}'\nstrip_prefix = '/api/v1'")]).await;
    for (target, forwarded) in [
        ("/api/v1/orders/%7e7//a?z=1&a=2", "/orders/%7e7//a?z=1&a=2"),
        ("/api/v1?z=1", "/?z=1"),
        ("//api/x/../v1/orders", "/orders"),
    ] {
        assert_eq!(exchange(&gateway, head(&format!("GET {target}"), &[])).await.status(), 201);
        assert_eq!(backend.last().target, forwarded);
        assert_eq!(backend.last().header("x-forwarded-prefix"), Some("/api/v1"));
    }
}

#[tokio::test]
async fn headers_are_set_and_removed_both_ways() {
    let backend = Backend::answering(|_| {
        Reply::new(200, "").header("x-powered-by", "PHP/5").header("cache-control", "public")
    });
    let edits = r#"
        request_headers = { set = { X-Tenant = "t-{query.tenant}" }, remove = ["X-Debug"] }
        response_headers = { set = { Cache-Control = "no-store" }, remove = ["X-Powered-By"] }
    "#;
    let gateway = Gateway::start(&proxy(&backend, edits)).await;
    let send = |target| gateway.get(target).header("x-tenant", "mine").header("x-debug", "1");

    let answer = send("/?tenant=7").answer().await;
    assert_eq!(answer.header("cache-control"), Some("no-store"));
    assert_eq!(answer.header("x-powered-by"), None);
    let seen = backend.last();
    assert_eq!((seen.header("x-tenant"), seen.header("x-debug")), (Some("t-7"), None));

    send("/").answer().await.expect(200);
    assert_eq!(backend.last().header("x-tenant"), None);

    send("/?tenant=7%0D%0AX-Admin:%201").answer().await;
    assert_eq!(backend.last().header("x-admin"), None);
}

#[tokio::test]
async fn the_client_s_host_is_kept_unless_the_upstream_names_one() {
    let backend = Backend::orders();
    for (upstream, host) in [("", "shop.test"), ("host = 'inner.test'", "inner.test")] {
        let gateway = Gateway::start(&proxy_with(&[backend.url()], upstream, "")).await;
        exchange(&gateway, head("GET /", &[])).await;
        assert_eq!(backend.last().header("host"), Some(host));
        assert_eq!(backend.last().header("x-forwarded-host"), Some("shop.test"));
    }
}
