//! The gateway as a front door: faithful HTTP, TLS, routing, auth, balancing and limits.

mod acme;
mod addresses;
mod auth;
mod balancing;
mod bounds;
mod browsers;
mod clients;
mod compression;
mod connections;
mod faithful;
mod framing;
mod health;
mod issuers;
mod keys;
mod mutual_tls;
mod odd_backends;
mod own_answers;
mod rewriting;
mod routing;
mod spellings;
mod streams;
mod tls;
mod trailers;
mod ways_around;

use ordergate_tests::{Backend, Gateway, Message};

/// A config that sends everything to these servers. More tables may follow the route's settings.
fn proxy_with(servers: &[String], upstream: &str, route: &str) -> String {
    format!(
        r#"
        [upstreams.shop]
        servers = {servers:?}
        {upstream}

        [routes.all]
        path = "/{{*rest}}"
        upstream = "shop"
        {route}
        "#
    )
}

fn proxy(backend: &Backend, route: &str) -> String {
    proxy_with(&[backend.url()], "", route)
}

/// A new backend, and a gateway in front of it with these settings on its one route.
async fn pair(route: &str) -> (Backend, Gateway) {
    let backend = Backend::orders();
    let gateway = Gateway::start(&proxy(&backend, route)).await;
    (backend, gateway)
}

/// An HTTP/1.1 head with a `Host` and these further lines.
fn head(method_and_target: &str, lines: &[&str]) -> String {
    let lines: String = lines.iter().flat_map(|line| [line, "\r\n"]).collect();
    format!("{method_and_target} HTTP/1.1\r\nHost: shop.test\r\n{lines}\r\n")
}

/// Sends exactly these bytes on a new connection, and reads the response.
async fn exchange(gateway: &Gateway, request: impl AsRef<[u8]>) -> Message {
    gateway.send_raw(request).await.message().await
}
