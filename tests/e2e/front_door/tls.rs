//! TLS and HTTP/2 towards clients, and HTTPS towards backends.

use std::convert::Infallible;

use ordergate_tests::{Authority, Backend, Gateway, Identity, RequestExt, Setup, all_at_once};
use reqwest::tls::TlsInfo;
use reqwest::{Client, ClientBuilder, Version};

use super::{proxy, proxy_with};

const LISTENER: &str = r#"
    [tls]
    listen = "127.0.0.1:0"
    certificates = [{ cert = "shop.crt", key = "shop.key" }, { cert = "eu.crt", key = "eu.key" }]
"#;

struct Site {
    backend: Backend,
    gateway: Gateway,
    authority: Authority,
    shop: Identity,
    eu: Identity,
}

impl Site {
    async fn start(route: &str) -> Self {
        let (backend, authority) = (Backend::orders(), Authority::generate());
        let shop = authority.issue(&["shop.test", "127.0.0.1"]);
        let eu = authority.issue(&["*.eu.test"]);
        let setup = Setup::new(&proxy(&backend, &format!("{route}{LISTENER}")));
        install(&setup, "shop", &shop);
        install(&setup, "eu", &eu);
        Self { backend, gateway: setup.start().await, authority, shop, eu }
    }

    fn client(&self, adjust: fn(ClientBuilder) -> ClientBuilder) -> Client {
        let address = self.gateway.listener("https");
        let client = self.authority.client().tls_info(true);
        adjust(client.resolve("shop.test", address).resolve("de.eu.test", address)).build().unwrap()
    }

    fn url(&self, host: &str) -> String {
        format!("https://{host}:{}/orders", self.gateway.listener("https").port())
    }

    /// Whether a new connection for this name is served with this certificate.
    async fn presents(&self, host: &str, identity: &Identity) -> bool {
        let response = self.client(|client| client).get(self.url(host)).send().await.unwrap();
        response.extensions().get::<TlsInfo>().unwrap().peer_certificate() == Some(&identity.der())
    }
}

fn install(setup: &Setup, name: &str, identity: &Identity) {
    setup.write(&format!("{name}.crt"), &identity.cert);
    setup.write(&format!("{name}.key"), &identity.key);
}

#[tokio::test]
async fn the_certificate_is_chosen_by_name_and_the_first_is_the_default() {
    let site = Site::start("").await;
    assert!(site.presents("shop.test", &site.shop).await);
    assert!(site.presents("de.eu.test", &site.eu).await);
    assert!(site.presents("127.0.0.1", &site.shop).await);
}

#[tokio::test]
async fn a_reload_takes_a_new_certificate_but_not_one_with_the_wrong_key() {
    let site = Site::start("").await;
    let renewed = site.authority.issue(&["shop.test"]);

    site.gateway.write("shop.crt", &renewed.cert);
    assert_eq!(site.gateway.hang_up().await["message"], "reload refused");
    assert!(site.presents("shop.test", &site.shop).await);

    install(&site.gateway, "shop", &renewed);
    assert_eq!(site.gateway.hang_up().await["message"], "reloaded");
    assert!(site.presents("shop.test", &renewed).await);
}

#[tokio::test]
async fn a_binary_certificate_is_refused_with_the_format_that_is_wanted() {
    let site = Site::start("").await;
    site.gateway.write("shop.crt", site.shop.der());
    let said = site.gateway.cli(&["check"]).await.stderr;
    assert!(said.contains("shop.crt") && said.contains("PEM"), "{said}");
}

#[tokio::test]
async fn clients_choose_http_2_or_1_1_and_the_backend_is_told_of_https() {
    let site = Site::start("hosts = ['shop.test']").await;
    let tls_1_2 = |client: ClientBuilder| client.tls_version_max(reqwest::tls::Version::TLS_1_2);
    for (client, version) in [
        (site.client(|client| client), Version::HTTP_2),
        (site.client(tls_1_2), Version::HTTP_2),
        (site.client(ClientBuilder::http1_only), Version::HTTP_11),
    ] {
        let response = client.get(site.url("shop.test") + "?a=1").send().await.unwrap();
        assert_eq!((response.status().as_u16(), response.version()), (201, version));
        let seen = site.backend.last();
        assert_eq!(
            (&*seen.target, seen.header("x-forwarded-proto")),
            ("/orders?a=1", Some("https"))
        );
        assert!(seen.header("host").unwrap().starts_with("shop.test:"));
    }
}

#[tokio::test]
async fn http_2_cookie_fields_become_one_line() {
    let site = Site::start("request_headers.set.X-B = '{cookie.b}'").await;
    let request = site.client(|client| client).get(site.url("shop.test"));
    request.header("cookie", "a=1").header("cookie", "b=2").answer().await.expect(201);

    let seen = site.backend.last();
    assert_eq!(seen.headers.get_all("cookie").iter().collect::<Vec<_>>(), ["a=1; b=2"]);
    assert_eq!(seen.header("x-b"), Some("2"));
}

#[tokio::test]
async fn an_http_2_body_without_a_length_arrives_with_one() {
    let site = Site::start("").await;
    let pieces = futures_util::stream::iter(["te", "a"].map(Ok::<_, Infallible>));
    let request = site.client(|client| client).post(site.url("shop.test"));
    request.body(reqwest::Body::wrap_stream(pieces)).answer().await.expect(201);

    let seen = site.backend.last();
    assert_eq!((seen.header("content-length"), &*seen.text()), (Some("3"), "tea"));
}

#[tokio::test]
async fn http_2_streams_run_side_by_side_and_are_guarded() {
    let site = Site::start("idempotency = {}").await;
    let (client, url) = (site.client(|client| client), site.url("shop.test"));
    let submits = || (0..10).map(|key| client.post(&url).key(&key.to_string())).collect::<Vec<_>>();
    let gate = site.backend.hold();

    let firsts = tokio::spawn(all_at_once(submits()));
    gate.wait_for(10).await;
    gate.open();
    let firsts = firsts.await.unwrap();
    for (again, first) in all_at_once(submits()).await.into_iter().zip(firsts) {
        again.expect_replay_of(&first.expect(201));
    }
}

#[tokio::test]
async fn a_client_that_never_finishes_its_handshake_is_dropped() {
    let site = Site::start("[server]\nheader_timeout = '1s'").await;
    let mut silent = ordergate_tests::Wire::connect(site.gateway.listener("https")).await;
    assert!(site.presents("shop.test", &site.shop).await);
    assert_eq!(silent.rest().await, b"");
}

#[tokio::test]
async fn an_https_backend_needs_the_right_authority_and_name() {
    let (authority, stranger) = (Authority::generate(), Authority::generate());
    let backend = Backend::orders().with_tls(&authority.issue(&["orders.internal"]));
    let name = "server_name = 'orders.internal'";
    for (upstream, status) in [
        (name.to_owned(), 502),
        (format!("{name}\nca = 'stranger.pem'"), 502),
        ("ca = 'ca.pem'".into(), 502),
        (format!("{name}\nca = 'ca.pem'"), 201),
    ] {
        let setup = Setup::new(&proxy_with(&[backend.url()], &upstream, ""));
        let setup = setup.file("ca.pem", authority.pem()).file("stranger.pem", stranger.pem());
        let answer = setup.start().await.post("/").body("tea").answer().await.expect(status);
        assert_eq!(answer.code() == "upstream-unreachable", status == 502);
    }
    assert_eq!((backend.count(), &*backend.last().text()), (1, "tea"));
}
