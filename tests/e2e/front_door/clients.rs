//! The client's address, with and without trusted proxies.

use ordergate_tests::{Gateway, RequestExt};

use super::pair;

const ONE_EACH: &str = "limits = 'once'\n[limits.once]\nrate = '1/h'\n";
const TRUSTING: &str = "[server]\ntrusted_proxies = ['127.0.0.0/8', '10.0.0.0/8']";

async fn status_for(gateway: &Gateway, forwarded_for: &str) -> u16 {
    gateway.get("/").header("x-forwarded-for", forwarded_for).answer().await.status
}

#[tokio::test]
async fn a_client_s_own_forwarded_headers_are_ignored_with_a_warning() {
    let (backend, gateway) = pair(ONE_EACH).await;
    let forged = gateway
        .get("/")
        .header("x-forwarded-for", "192.0.2.1")
        .header("x-forwarded-proto", "https")
        .header("x-forwarded-host", "bank.test")
        .header("x-real-ip", "192.0.2.1")
        .header("forwarded", "for=192.0.2.1");
    forged.answer().await.expect(201);

    let seen = backend.last();
    assert_eq!(seen.header("x-forwarded-for"), Some("127.0.0.1"));
    assert_eq!(seen.header("x-forwarded-proto"), Some("http"));
    assert_eq!(seen.header("x-forwarded-host"), seen.header("host"));
    assert_eq!((seen.header("x-real-ip"), seen.header("forwarded")), (None, None));
    assert_eq!(status_for(&gateway, "192.0.2.2").await, 429);
    assert_eq!(gateway.wait_for_log("server.trusted_proxies").await["level"], "WARN");
}

#[tokio::test]
async fn behind_trusted_proxies_the_address_is_read_from_the_right() {
    let (backend, gateway) = pair(&format!("{ONE_EACH}{TRUSTING}")).await;
    assert_eq!(status_for(&gateway, "198.51.100.1, 192.0.2.1, 10.0.0.9").await, 201);
    let chain = "198.51.100.1, 192.0.2.1, 10.0.0.9, 127.0.0.1";
    assert_eq!(backend.last().header("x-forwarded-for"), Some(chain));
    gateway.access_log().wait_for("the client", |line| line["client"] == "192.0.2.1").await;

    assert_eq!(status_for(&gateway, "198.51.100.2, 192.0.2.1").await, 429);
    assert_eq!(status_for(&gateway, "192.0.2.1, 192.0.2.2").await, 201);
}

#[tokio::test]
async fn a_trusted_proxy_s_scheme_host_and_request_id_are_kept() {
    let (backend, gateway) = pair(TRUSTING).await;
    let told =
        [("x-forwarded-proto", "https"), ("x-forwarded-host", "a.test"), ("x-request-id", "r1")];
    let request = told.iter().fold(gateway.get("/"), |r, (name, value)| r.header(*name, *value));
    assert_eq!(request.answer().await.header("x-request-id"), Some("r1"));
    for (name, value) in told {
        assert_eq!(backend.last().header(name), Some(value));
    }
}

#[tokio::test]
async fn a_disguised_header_is_dropped_even_from_a_trusted_proxy() {
    let (backend, gateway) = pair(TRUSTING).await;
    let dropped = ["x_forwarded_user", "x-forwarded-a.b", "x.real.ip", "x_http_method", "proxy"];
    let kept = ["x-forwarded-user", "x-real-ip", "x-http-method", "x_forwarder", "proxy_"];
    let names = dropped.into_iter().chain(kept);
    let request = names.fold(gateway.get("/"), |request, name| request.header(name, "GET"));
    request.answer().await.expect(201);

    let seen = backend.last();
    assert_eq!(dropped.map(|name| seen.header(name)), [None; 5]);
    assert_eq!(kept.map(|name| seen.header(name)), [Some("GET"); 5]);
}

#[tokio::test]
async fn a_peer_outside_the_trusted_ranges_is_not_believed() {
    let (_backend, gateway) =
        pair(&format!("{ONE_EACH}[server]\ntrusted_proxies = '10.0.0.0/8'")).await;
    assert_eq!(status_for(&gateway, "192.0.2.1").await, 201);
    assert_eq!(status_for(&gateway, "192.0.2.2").await, 429);
}

#[tokio::test]
async fn ipv6_clients_are_limited_by_their_64() {
    let (_backend, gateway) = pair(&format!("{ONE_EACH}{TRUSTING}")).await;
    for (address, status) in [
        ("2001:db8:0:1::1", 201),
        ("2001:db8:0:1:ffff::2", 429),
        ("2001:db8:0:2::1", 201),
        ("::ffff:192.0.2.1", 201),
        ("::ffff:192.0.2.2", 201),
        ("192.0.2.1", 429),
    ] {
        assert_eq!(status_for(&gateway, address).await, status, "{address}");
    }
}
