//! Client certificates: from clients, and to backends.

use std::process::Command;

use ordergate_tests::{Answer, Authority, Backend, Gateway, Identity, RequestExt, Setup, run};

use super::{proxy, proxy_with};
use crate::plugins::assert_mentions;

const GUARDED: &str = r#"
    auth = "partner"
    [routes.open]
    path = "/open"
    upstream = "shop"
    [auth.partner]
    type = "client-certificate"
    ca = "partners.pem"
    [tls]
    listen = "127.0.0.1:0"
    certificates = [{ cert = "shop.crt", key = "shop.key" }]
"#;

async fn start(backend: &Backend, own: &Authority, partners: &Authority) -> Gateway {
    let identity = own.issue(&["127.0.0.1"]);
    let setup = Setup::new(&proxy(backend, GUARDED)).file("partners.pem", partners.pem());
    setup.file("shop.crt", identity.cert).file("shop.key", identity.key).start().await
}

#[tokio::test]
async fn a_client_is_known_by_its_certificate() {
    let (backend, own, partners) =
        (Backend::orders(), Authority::generate(), Authority::generate());
    let gateway = start(&backend, &own, &partners).await;
    let client = |identity: Option<Identity>| {
        let pem =
            identity.map(|it| reqwest::Identity::from_pem((it.cert + &it.key).as_bytes()).unwrap());
        pem.into_iter().fold(own.client(), |client, it| client.identity(it)).build().unwrap()
    };
    let get = async |client: &reqwest::Client, path: &str| -> Answer {
        client.get(format!("https://{}{path}", gateway.listener("https"))).answer().await
    };
    let bank = client(Some(partners.issue_to("bank", "payments")));
    get(&bank, "/").await.expect(201);
    let sent = backend.last();
    assert_eq!(
        [sent.header("ordergate-caller"), sent.header("ordergate-roles")],
        [Some("bank"), Some("payments")]
    );
    for stranger in [client(None), client(Some(own.issue_to("bank", "payments")))] {
        get(&stranger, "/").await.expect_problem(401, "unauthenticated");
        get(&stranger, "/open").await.expect(201);
    }
    gateway.get("/").answer().await.expect_problem(401, "unauthenticated");

    // This holds for the connection that is open too.
    gateway.write("partners.pem", Authority::generate().pem());
    gateway.hang_up().await;
    get(&bank, "/").await.expect(401);
}

#[tokio::test]
async fn an_upstream_is_shown_the_gateway_s_certificate() {
    let (backend, own, partners) =
        (Backend::orders(), Authority::generate(), Authority::generate());
    let inner = start(&backend, &own, &partners).await;
    let upstream = "ca = 'ca.pem'\nclient_cert = 'me.crt'\nclient_key = 'me.key'";
    let setup =
        Setup::new(&proxy_with(&[format!("https://{}", inner.listener("https"))], upstream, ""));
    let install = |setup: &Setup, name| {
        let identity = partners.issue_to(name, "edge");
        setup.write("me.crt", identity.cert);
        setup.write("me.key", identity.key);
    };
    install(&setup, "first");
    let outer = setup.file("ca.pem", own.pem()).start().await;
    for name in ["first", "second"] {
        outer.get("/").answer().await.expect(201);
        assert_eq!(backend.last().header("ordergate-caller"), Some(name));
        install(&outer, "second");
        outer.hang_up().await;
    }
    outer.write("me.key", partners.issue_to("third", "edge").key);
    assert!(outer.cli(&["check"]).await.stderr.contains("me.key is not the key of me.crt"));
}

#[tokio::test]
async fn a_certificate_of_version_1_is_refused_in_words_and_only_where_one_is_needed() {
    let (backend, own) = (Backend::orders(), Authority::generate());
    let gateway = start(&backend, &own, &own).await;
    let make = "openssl req -new -newkey rsa:2048 -nodes -keyout old.key -subj /CN=old >old.csr && \
        openssl x509 -req -in old.csr -signkey old.key >old.crt && cat old.crt old.key >old.pem";
    shell(&gateway, make).await;
    gateway.write("own.pem", own.pem());
    for (path, said) in [("/open", r#"{"id":1}"#), ("/", "version 3")] {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "--cacert", "own.pem", "--cert", "old.pem"]);
        curl.arg(format!("https://{}{path}", gateway.listener("https")))
            .current_dir(gateway.folder());
        assert_mentions(run(&mut curl).await.ok().stdout, &[said]);
    }
    gateway.write("shop.crt", std::fs::read(gateway.folder().join("old.crt")).unwrap());
    assert_mentions(gateway.cli(&["check"]).await.stderr, &["version 1"]);
}

#[tokio::test]
async fn a_refusal_of_head_has_no_body_on_http_2() {
    let (backend, own) = (Backend::orders(), Authority::generate());
    let gateway = start(&backend, &own, &own).await;
    let head = own
        .client()
        .http2_prior_knowledge()
        .build()
        .unwrap()
        .head(format!("https://{}/", gateway.listener("https")));
    let answer = head.answer().await.expect(401);
    assert!(answer.body.is_empty() && answer.header("content-length").unwrap() != "0");
}

pub(super) async fn shell(setup: &Setup, script: &str) {
    run(Command::new("sh").args(["-ec", script]).current_dir(setup.folder())).await.ok();
}

#[tokio::test]
async fn old_names_and_a_server_s_own_certificate_are_taken_as_openssl_makes_them() {
    let backend = Backend::orders();
    let inner = Setup::new(&proxy(&backend, GUARDED));
    let make = r"new='openssl req -newkey rsa:2048 -nodes -utf8'
        $new -x509 -subj /CN=shop -addext subjectAltName=IP:127.0.0.1 -keyout shop.key -out shop.crt
        $new -x509 -subj /CN=shop -addext subjectAltName=IP:127.0.0.1 -keyout twin.key -out twin.crt
        $new -x509 -subj /CN=partners -keyout partners.key -out partners.pem
        printf '[req]\nstring_mask=default\ndistinguished_name=dn\n[dn]\n' >old.cnf
        echo extendedKeyUsage=clientAuth >use.cnf
        $new -config old.cnf -subj /CN=acme_1/OU=仓 -keyout me.key |
            openssl x509 -req -CA partners.pem -CAkey partners.key -extfile use.cnf -out me.crt";
    shell(&inner, make).await;
    let inner = inner.start().await;
    let file = |name| inner.folder().join(name);
    let servers = [format!("https://{}", inner.listener("https"))];
    for (ca, more, status) in [
        ("shop.crt", "", 201),
        ("shop.crt", "server_name = 'a.example'", 502),
        ("twin.crt", "", 502),
    ] {
        let [ca, cert, key] = [ca, "me.crt", "me.key"].map(file);
        let upstream = format!("ca = {ca:?}\nclient_cert = {cert:?}\nclient_key = {key:?}\n{more}");
        let outer = Gateway::start(&proxy_with(&servers, &upstream, "")).await;
        outer.get("/").answer().await.expect(status);
    }
    let sent = backend.last();
    assert_eq!(
        [sent.header("ordergate-caller"), sent.header("ordergate-roles")],
        [Some("acme_1"), Some("%E4%BB%93")]
    );
}
