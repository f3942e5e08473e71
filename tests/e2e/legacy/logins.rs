//! NTLM and Negotiate log a connection in, which must then serve no other client.

use ordergate_tests::{Backend, Gateway, RawBackend, RequestExt, Wire};

use crate::main_path::orders_with;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

fn request(authorization: &str) -> String {
    format!("POST /orders HTTP/1.1\r\nHost: a\r\n{authorization}\r\n")
}

#[tokio::test]
async fn a_logged_in_connection_serves_its_own_client_and_no_stranger() {
    let (one, other) = (Backend::orders(), Backend::orders());
    let both = format!("servers = [\"{}\", \"{}\"]", one.url(), other.url());
    let config = orders_with(&one, "", "idempotency.required = false");
    let gateway =
        Gateway::start(&config.replace(&format!("servers = [\"{}\"]", one.url()), &both)).await;
    let exchange = async |client: &mut Wire, authorization: &str| {
        client.send(request(authorization)).await;
        assert_eq!(client.message().await.status(), 201);
        let all = one.requests().into_iter().chain(other.requests());
        all.max_by_key(|request| request.time).unwrap().peer
    };
    for scheme in ["NTLM", "negotiate"] {
        let mut owner = Wire::connect(gateway.address()).await;
        let mut stranger = Wire::connect(gateway.address()).await;
        let pooled = [exchange(&mut stranger, "").await, exchange(&mut stranger, "").await];
        let own = exchange(&mut owner, &format!("Authorization: {scheme} TlRM1\r\n")).await;
        assert!(!pooled.contains(&own));
        for authorization in [format!("Authorization: {scheme} TlRM3\r\n"), "".into(), "".into()] {
            assert_ne!(exchange(&mut stranger, "").await, own);
            assert_eq!(exchange(&mut owner, &authorization).await, own);
        }
    }
}

#[tokio::test]
async fn it_closes_with_the_clients_connection() {
    let backend = RawBackend::start();
    let route = "routes.all = { path = '/orders', upstream = 'shop' }";
    let config = format!(
        "upstreams.shop = {{ servers = ['{}'], idle_timeout = '1h' }}\n{route}",
        backend.url()
    );
    let gateway = Gateway::start(&config).await;
    let mut client = gateway.send_raw(request("Authorization: NTLM TlRM\r\n")).await;
    let mut wire = backend.accept().await;
    wire.message().await;
    wire.send(OK).await;
    client.message().await;
    client.close().await;
    assert_eq!(wire.rest().await, b"");
}

#[tokio::test]
async fn a_login_through_a_trusted_proxy_is_refused_unless_it_shares_no_connection() {
    let backend = Backend::orders();
    let config =
        |upstream| orders_with(&backend, upstream, "[server]\ntrusted_proxies = '127.0.0.1'");
    let gateway = Gateway::start(&config("")).await;
    let log_in = || gateway.post("/orders").header("authorization", "Negotiate YII").answer();
    assert!(log_in().await.expect(400).text().contains("share its connections"));
    gateway.post("/orders").bearer_auth("t").answer().await.expect(201);
    gateway.reload(&config("proxies_share_connections = false")).await;
    log_in().await.expect(201);
}
