//! Certificates from a real ACME authority, Pebble.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use ordergate_tests::{
    Authority, Backend, Gateway, Port, Process, Redis, RequestExt, Setup, Signal, client,
    eventually, until,
};
use reqwest::tls::TlsInfo;
use serde_json::json;

use super::proxy;

struct Pebble {
    process: Process,
    _names: Process,
    /// It signs the certificate of Pebble's own listeners.
    authority: Authority,
    /// The directory, the management API, and where challenges are fetched.
    ports: [Port; 3],
    _rest: (Setup, [Port; 3]),
}

impl Pebble {
    /// Every name leads to this machine.
    async fn start(lifetime_seconds: u32) -> Self {
        let (ports, unused) =
            ([(); 3].map(|()| Port::reserve()), [(); 3].map(|()| Port::reserve()));
        let (authority, dns) = (Authority::generate(), unused[0].address().to_string());
        let identity = authority.issue(&["127.0.0.1"]);
        let config = json!({"pebble": {
            "listenAddress": ports[0].address(), "managementListenAddress": ports[1].address(),
            "httpPort": ports[2].number(), "tlsPort": unused[1].number(),
            "certificate": "cert", "privateKey": "key", "certificateValidityPeriod": lifetime_seconds,
        }});
        let folder = Setup::new("").file("cert", identity.cert).file("key", identity.key);
        folder.write("pebble.json", config.to_string());
        let mut names = Command::new("pebble-challtestsrv");
        names.args([
            "-http01",
            "",
            "-https01",
            "",
            "-tlsalpn01",
            "",
            "-defaultIPv6",
            "",
            "-dns01",
            &dns,
        ]);
        let _names = Process::spawn(names.args(["-management", &unused[2].address().to_string()]));
        let mut pebble = Command::new("pebble");
        pebble.args(["-config", "pebble.json", "-dnsserver", &dns]).current_dir(folder.folder());
        let process =
            Process::spawn(pebble.env("PEBBLE_VA_NOSLEEP", "1").env("PEBBLE_WFE_NONCEREJECT", "0"));
        for port in [&ports[0], &ports[1], &unused[2]] {
            eventually("Pebble", async || {
                tokio::net::TcpStream::connect(port.address()).await.ok()
            })
            .await;
        }
        Self { process, _names, authority, ports, _rest: (folder, unused) }
    }

    /// That of a gateway that Pebble's challenges reach, or else of one that they don't.
    fn config(&self, backend: &Backend, domains: &[&str], is_reached: bool) -> String {
        let listen =
            if is_reached { self.ports[2].address().to_string() } else { "127.0.0.1:0".into() };
        let acme = format!(
            "domains = {domains:?}\nemail = 'ops@shop.test'\nca = 'ca.pem'\ndirectory = 'https://{}/dir'",
            self.ports[0].address()
        );
        let tls = "[tls]\nlisten = '127.0.0.1:0'\nredirect = true";
        proxy(backend, &format!("[server]\nlisten = '{listen}'\n{tls}\n[tls.acme]\n{acme}"))
    }

    fn setup(&self, backend: &Backend, is_reached: bool) -> Setup {
        Setup::new(&self.config(backend, &["Shop.test"], is_reached))
            .file("ca.pem", self.authority.pem())
    }

    async fn root(&self) -> reqwest::Certificate {
        let url = format!("https://{}/roots/0", self.ports[1].address());
        let pem = self.authority.client().build().unwrap().get(url).answer().await.body;
        reqwest::Certificate::from_pem(&pem).unwrap()
    }

    fn count(&self, event: &str) -> usize {
        self.process.stdout.text().matches(event).count()
    }
}

/// The certificate that a new connection for this name gets, if it is a valid one.
async fn served(root: &reqwest::Certificate, name: &str, address: SocketAddr) -> Option<Vec<u8>> {
    let client = client().tls_certs_only([root.clone()]).tls_info(true).resolve(name, address);
    let response =
        client.build().unwrap().get(format!("https://{name}:{}/", address.port())).send();
    Some(response.await.ok()?.extensions().get::<TlsInfo>()?.peer_certificate()?.to_vec())
}

async fn certificate(root: &reqwest::Certificate, name: &str, gateway: &Gateway) -> Vec<u8> {
    eventually("a certificate", async || served(root, name, gateway.listener("https")).await).await
}

#[tokio::test]
async fn a_certificate_is_ordered_once_and_outlasts_restarts_reloads_and_the_authority() {
    let (pebble, backend) = (Pebble::start(86_400).await, Backend::orders());
    let root = pebble.root().await;
    let mut gateway = pebble.setup(&backend, true).start().await;
    let first = certificate(&root, "shop.test", &gateway).await;
    gateway.wait_for_log("a certificate is issued").await;
    assert!(gateway.metric("ordergate_certificate_expiry_timestamp_seconds", &[]).await > 1e9);

    pebble.process.signal(Signal::STOP);
    gateway.restart().await;
    assert_eq!(served(&root, "shop.test", gateway.listener("https")).await.as_ref(), Some(&first));
    gateway.reload(&pebble.config(&backend, &["shop.test", "www.shop.test"], true)).await;
    assert_eq!(served(&root, "shop.test", gateway.listener("https")).await, Some(first));

    pebble.process.signal(Signal::CONT);
    let second = certificate(&root, "www.shop.test", &gateway).await;
    until("it to be stored", || gateway.log().text().contains("shop.test, www.shop.test")).await;
    assert_eq!((pebble.count("Issued certificate"), pebble.count("accounts in memory")), (2, 1));
    assert!(!gateway.log().text().contains("PRIVATE KEY"));
    assert_eq!(gateway.folder().join("ordergate-data").metadata().unwrap().mode() & 0o077, 0);

    pebble.process.signal(Signal::STOP);
    gateway.reload(&pebble.config(&backend, &["a.test", "www.shop.test"], true)).await;
    gateway.restart().await;
    assert_eq!(served(&root, "www.shop.test", gateway.listener("https")).await, Some(second));
}

#[tokio::test]
async fn gateways_on_one_store_order_once_and_any_of_them_answers_the_challenge() {
    let (pebble, backend, redis) =
        (Pebble::start(86_400).await, Backend::orders(), Redis::start().await);
    let root = pebble.root().await;
    // So that the one that can't be reached has taken its turn before the other starts.
    pebble.process.signal(Signal::STOP);
    let ordering = pebble.setup(&backend, false).redis(&redis.url()).start().await;
    let has_turn = async || redis.command::<Vec<String>>(&["KEYS", "*}:16*"]).await.pop();
    eventually("a turn to order", has_turn).await;
    let answering = pebble.setup(&backend, true).redis(&redis.url()).start().await;
    pebble.process.signal(Signal::CONT);

    let theirs = certificate(&root, "shop.test", &answering).await;
    assert_eq!(certificate(&root, "shop.test", &ordering).await, theirs);
    assert_eq!(pebble.count("Issued certificate"), 1);
    assert!(answering.log().events("a certificate is issued").is_empty());
}

#[tokio::test]
async fn a_certificate_is_renewed_while_it_is_still_valid() {
    let (pebble, backend) = (Pebble::start(24).await, Backend::orders());
    let (root, gateway) = (pebble.root().await, pebble.setup(&backend, true).start().await);
    let first = certificate(&root, "shop.test", &gateway).await;
    let renewed = async || {
        let now = served(&root, "shop.test", gateway.listener("https")).await;
        Some(now.expect("a valid certificate at every moment")).filter(|now| *now != first)
    };
    eventually("a new certificate", renewed).await;
}

#[tokio::test]
async fn a_challenge_that_fails_is_logged_with_the_authority_s_reason_and_tried_again() {
    let (pebble, backend) = (Pebble::start(86_400).await, Backend::orders());
    let gateway = pebble.setup(&backend, false).start().await;
    let failures = || gateway.log().events("no certificate could be ordered");
    until("two failures", || failures().len() >= 2).await;
    assert!(
        failures()[0]["error"].as_str().unwrap().contains("acme-challenge"),
        "{:?}",
        failures()
    );
    // A challenge that is not ours is a request like any other.
    gateway.get("/.well-known/acme-challenge/other").answer().await.expect(308);
}
