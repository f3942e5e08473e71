//! The keys that verify JWTs: a PEM file, or an issuer's key set.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ordergate_tests::{
    Authority, Backend, Gateway, Reply, RequestExt, Setup, Signer, claims, eventually,
};
use serde_json::{Value, json};

use super::proxy;

pub(super) fn verifying(backend: &Backend, settings: &str) -> Setup {
    Setup::new(&proxy(backend, &format!("auth = 'idp'\n[auth.idp]\ntype = 'jwt'\n{settings}")))
}

pub(super) async fn status_for(gateway: &Gateway, signer: &Signer) -> u16 {
    gateway.get("/").bearer_auth(signer.sign(&claims("ann", &[]))).answer().await.status
}

pub(super) async fn until_status(gateway: &Gateway, signer: &Signer, status: u16) {
    let probe = async || (status_for(gateway, signer).await == status).then_some(());
    eventually(&format!("status {status}"), probe).await;
}

/// Serves whatever keys the test has put in the list.
pub(super) fn issuer(keys: Vec<Value>) -> (Backend, Arc<Mutex<Vec<Value>>>) {
    let keys = Arc::new(Mutex::new(keys));
    let served = keys.clone();
    (Backend::answering(move |_| Reply::json(200, json!({"keys": *served.lock().unwrap()}))), keys)
}

#[tokio::test]
async fn a_public_key_accepts_only_its_own_signatures() {
    let backend = Backend::orders();
    for make in [Signer::rsa, Signer::ec] {
        let signer = make("1");
        let setup = verifying(&backend, "public_key = 'idp.pem'");
        let gateway = setup.file("idp.pem", &signer.public_key).start().await;

        assert_eq!(status_for(&gateway, &signer).await, 201);
        assert_eq!(status_for(&gateway, &make("1")).await, 401);
        // Anyone has the public key, so it must not pass for a shared secret.
        assert_eq!(status_for(&gateway, &Signer::hmac(&signer.public_key)).await, 401);
    }
}

#[tokio::test]
async fn a_modulus_may_start_with_a_zero_byte() {
    let (backend, signer) = (Backend::orders(), Signer::rsa("java"));
    let mut key = signer.jwk();
    let modulus = BASE64_URL_SAFE_NO_PAD.decode(key["n"].as_str().unwrap()).unwrap();
    key["n"] = BASE64_URL_SAFE_NO_PAD.encode([&[0], &modulus[..]].concat()).into();
    let (issuer, _) = issuer(vec![key]);
    let gateway = verifying(&backend, &format!("jwks_url = '{}'", issuer.url())).start().await;
    assert_eq!(status_for(&gateway, &signer).await, 201);
}

#[tokio::test]
async fn a_key_set_is_fetched_once_over_https() {
    let (backend, authority) = (Backend::orders(), Authority::generate());
    let signers = [Signer::rsa("r"), Signer::ec("e")];
    let (issuer, _) = issuer(signers.iter().map(Signer::jwk).collect());
    let issuer = issuer.with_tls(&authority.issue(&["127.0.0.1"]));
    let setup = verifying(&backend, &format!("jwks_url = '{}/keys'\nca = 'ca.pem'", issuer.url()));
    let gateway = setup.file("ca.pem", authority.pem()).start().await;

    for signer in signers.iter().cycle().take(10) {
        assert_eq!(status_for(&gateway, signer).await, 201);
    }
    assert_eq!(issuer.requests_to("/keys").len(), 1);
}

#[tokio::test]
async fn a_new_key_is_fetched_on_sight_but_made_up_ids_cause_no_flood() {
    let (backend, old, new) = (Backend::orders(), Signer::ec("old"), Signer::ec("new"));
    let (issuer, keys) = issuer(vec![old.jwk()]);
    let gateway = verifying(&backend, &format!("jwks_url = '{}'", issuer.url())).start().await;
    assert_eq!(status_for(&gateway, &old).await, 201);

    keys.lock().unwrap().push(new.jwk());
    until_status(&gateway, &new, 201).await;

    let before = issuer.count();
    for id in 0..20 {
        assert_eq!(status_for(&gateway, &Signer::ec(&id.to_string())).await, 401);
    }
    assert!(issuer.count() - before < 5, "{} fetches", issuer.count() - before);
}

#[tokio::test]
async fn a_withdrawn_key_stops_working() {
    let (backend, old, new) = (Backend::orders(), Signer::ec("old"), Signer::ec("new"));
    let (issuer, keys) = issuer(vec![old.jwk(), new.jwk()]);
    let settings = format!("jwks_url = '{}'\njwks_refresh = '300ms'", issuer.url());
    let gateway = verifying(&backend, &settings).start().await;
    assert_eq!(status_for(&gateway, &old).await, 201);

    keys.lock().unwrap().remove(0);
    until_status(&gateway, &old, 401).await;
    assert_eq!(status_for(&gateway, &new).await, 201);

    // After twice `jwks_refresh` with no request, not even the first one passes.
    *keys.lock().unwrap() = vec![old.jwk()];
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(status_for(&gateway, &new).await, 401);
}

#[tokio::test]
async fn an_issuer_that_is_down_matters_only_until_its_keys_are_known() {
    let (backend, signer) = (Backend::orders(), Signer::ec("1"));
    let (issuer, _) = issuer(vec![signer.jwk()]);
    issuer.stop().await;
    let settings = format!("jwks_url = '{}'\njwks_refresh = '100ms'", issuer.url());
    let gateway = verifying(&backend, &settings).start().await;
    let early = gateway.get("/").bearer_auth(signer.sign(&claims("ann", &[])));
    early.answer().await.expect_problem(503, "auth-unavailable");

    issuer.resume();
    until_status(&gateway, &signer, 201).await;

    issuer.stop().await;
    for _ in 0..5 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        assert_eq!(status_for(&gateway, &signer).await, 201);
    }
    let table = format!("auth = 'idp'\n[auth.idp]\ntype = 'jwt'\n{settings}\nleeway = '5s'");
    gateway.reload(&proxy(&backend, &table)).await;
    for (signer, status) in [(signer, 201), (Signer::ec("1"), 401), (Signer::ec("2"), 503)] {
        assert_eq!(status_for(&gateway, &signer).await, status);
    }
}

#[tokio::test]
async fn a_public_key_that_can_verify_nothing_is_warned_of() {
    for (kind, is_usable) in [
        ("RSA -pkeyopt rsa_keygen_bits:1024", false),
        ("EC -pkeyopt ec_paramgen_curve:secp256k1", false),
        ("EC -pkeyopt ec_paramgen_curve:P-521", true),
        ("ED25519", true),
    ] {
        let setup = verifying(&Backend::orders(), "public_key = 'idp.pem'");
        let make = format!("openssl genpkey -algorithm {kind} | openssl pkey -pubout >idp.pem");
        super::mutual_tls::shell(&setup, &make).await;
        let log = setup.start().await.log().text();
        assert_eq!(log.contains("can verify no token"), !is_usable, "{kind}: {log}");
    }
}
