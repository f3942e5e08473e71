//! Who the client is behind a load balancer, and `allow` and `deny`.

use ordergate_tests::{Backend, Gateway, RequestExt, Setup};

use super::{exchange, head, proxy};

const TRUSTING: &str = "[server]\ntrusted_proxies = ['127.0.0.1']\n";

/// The backend is told the client's address in `X-Client`.
async fn telling(server: &str) -> (Backend, Gateway) {
    let backend = Backend::orders();
    let route = format!("request_headers.set.x-client = '{{client.ip}}'\n{server}");
    let gateway = Gateway::start(&proxy(&backend, &route)).await;
    (backend, gateway)
}

#[tokio::test]
async fn allow_and_deny_go_by_the_client_s_address_and_reload() {
    let backend = Backend::orders();
    let lists = "allow = ['10.0.0.0/8', '2001:db8::/32', '::ffff:192.0.2.7']\ndeny = '10.0.0.9'";
    let gateway =
        Gateway::start(&proxy(&backend, &format!("{lists}\nidempotency = {{}}\n{TRUSTING}"))).await;
    let from =
        |address: &str| gateway.post("/").key("k").header("x-forwarded-for", address).answer();
    for address in
        ["10.1.2.3", "[2001:db8::1]", "[2001:db8::1]:443", "192.0.2.7:80", "::ffff:10.0.0.1"]
    {
        from(address).await.expect(201);
    }
    for address in ["10.0.0.9", "11.0.0.1", "2001:db9::1", "10.0.0.1, 11.0.0.1", "nonsense"] {
        from(address).await.expect_problem(403, "forbidden");
    }
    gateway
        .reload(&proxy(&backend, &format!("deny = '11.0.0.0/8'\nidempotency = {{}}\n{TRUSTING}")))
        .await;
    from("10.0.0.9").await.expect(201);
    for address in ["unknown", "11.0.0.1,"] {
        from(address).await.expect(403);
    }
    assert_eq!(
        exchange(&gateway, head("GET /", &["X-Forwarded-For: é, 11.0.0.1"])).await.status(),
        403
    );
    let explained = gateway.cli(&["explain", "GET", "/"]).await.ok().stdout;
    assert!(explained.contains(r#"1. deny = "11.0.0.0/8""#), "{explained}");
}

#[tokio::test]
async fn an_override_or_another_spelling_does_not_go_round_an_address_list() {
    let backend = Backend::orders();
    let private = "[routes.private]\npath = '/admin'\nmethods = ['GET']\nupstream = 'shop'\nallow = '10.0.0.1'";
    let gateway = Gateway::start(&proxy(&backend, private)).await;
    gateway.post("/admin").header("x-http-method-override", "GET").answer().await.expect(400);
    gateway.post("/admin").form_body("_method=GET").answer().await.expect(400);
    gateway.get("//admin;a=b").answer().await.expect(403);
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn forwarded_is_read_only_where_it_is_chosen() {
    let (backend, gateway) = telling(&format!("{TRUSTING}forwarded_header = 'forwarded'")).await;
    for (header, client) in [
        ("for=192.0.2.1", "192.0.2.1"),
        (r#"For="[2001:db8::1]:4711";by=x, for=127.0.0.1"#, "2001:db8::1"),
        (r#"for="10.0.0.1, proto=http; for="192.0.2.1:_a""#, "192.0.2.1"),
        ("for=10.0.0.1, for=unknown", "127.0.0.1"),
    ] {
        gateway
            .get("/")
            .header("forwarded", header)
            .header("x-forwarded-for", "6.6.6.6")
            .answer()
            .await;
        assert_eq!(backend.last().header("x-client"), Some(client), "{header}");
        assert!(!backend.last().header("x-forwarded-for").unwrap().contains("6.6.6.6"));
    }
    gateway.get("/").header("forwarded", "for=192.0.2.1;proto=https;host=shop.test").answer().await;
    let sent = backend.last();
    assert_eq!(
        [sent.header("x-forwarded-proto"), sent.header("x-forwarded-host")],
        [Some("https"), Some("shop.test")]
    );

    let (backend, gateway) = telling(TRUSTING).await;
    gateway.get("/").header("forwarded", "for=192.0.2.1").answer().await;
    assert_eq!(backend.last().header("x-client"), Some("127.0.0.1"));
}

/// A header of version 2 with this command, family and content.
fn binary(command: u8, family: u8, content: &[u8]) -> Vec<u8> {
    [b"\r\n\r\n\0\r\nQUIT\n", &[0x20 | command, family, 0, content.len() as u8][..], content]
        .concat()
}

#[tokio::test]
async fn the_proxy_protocol_names_the_client() {
    let (backend, gateway) = telling(&format!("{TRUSTING}proxy_protocol = true")).await;
    let with_extension = [192, 0, 2, 2, 10, 0, 0, 1, 1, 2, 0, 80, 4, 0, 1, 0];
    for (header, client) in [
        (b"PROXY TCP4 192.0.2.1 10.0.0.1 5000 80\r\n".to_vec(), "192.0.2.1"),
        (b"PROXY TCP6 2001:db8::1 ::1 5000 80\r\n".to_vec(), "2001:db8::1"),
        (binary(1, 0x11, &with_extension), "192.0.2.2"),
    ] {
        let request = head("GET /", &["X-Forwarded-For: 6.6.6.6"]);
        assert_eq!(exchange(&gateway, [&header, request.as_bytes()].concat()).await.status(), 201);
        assert_eq!(backend.last().header("x-forwarded-for"), Some(client));
    }
    for header in [b"PROXY UNKNOWN\r\n".to_vec(), binary(0, 0, &[])] {
        let mut wire = gateway.send_raw(&header[..7]).await;
        wire.send([&header[7..], head("GET /", &["X-Forwarded-For: 6.6.6.6"]).as_bytes()].concat())
            .await;
        assert_eq!(wire.message().await.status(), 201);
        assert_eq!(backend.last().header("x-client"), Some("127.0.0.1"));
    }
    for wrong in ["", "PROXY TCP4 nonsense\r\n", &format!("PROXY {}", "x".repeat(200))] {
        assert!(
            gateway.send_raw(wrong.to_owned() + &head("GET /", &[])).await.rest().await.is_empty()
        );
    }
    gateway.wait_for_log("PROXY header").await;
    assert_eq!(backend.count(), 5);
}

#[tokio::test]
async fn a_stranger_s_proxy_header_is_not_believed() {
    let (backend, gateway) =
        telling("[server]\ntrusted_proxies = '10.0.0.1'\nproxy_protocol = true").await;
    let forged = format!("PROXY TCP4 192.0.2.1 10.0.0.1 5000 80\r\n{}", head("GET /", &[]));
    assert_eq!(exchange(&gateway, forged).await.status(), 400);
    gateway.get("/").answer().await.expect(201);
    let refused =
        Setup::new(&proxy(&backend, "[server]\nproxy_protocol = true")).cli(&["check"]).await;
    assert!(refused.stderr.contains("needs `trusted_proxies`"), "{}", refused.stderr);
}
