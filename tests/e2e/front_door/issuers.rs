//! Key sets and tokens as real issuers publish them.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P521_SHA512_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair,
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ordergate_tests::{Authority, Backend, Gateway, Reply, RequestExt, Signer, claims, until};
use serde_json::{Value, json};

use super::keys::{issuer, status_for, until_status, verifying};
use crate::plugins::assert_mentions;

async fn trusting(issuer: &Backend, settings: &str) -> (Gateway, Backend) {
    let backend = Backend::orders();
    let settings = format!("jwks_url = '{}/keys'\n{settings}", issuer.url());
    (verifying(&backend, &settings).start().await, backend)
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn token(header: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let message = [header, claims("ann", &[])].map(|it| encode(it.to_string())).join(".");
    format!("{message}.{}", encode(sign(message.as_bytes())))
}

#[tokio::test]
async fn es512_ed25519_and_a_padded_modulus_are_accepted() {
    let (ed, ec) = (
        Ed25519KeyPair::generate().unwrap(),
        EcdsaKeyPair::generate(&ECDSA_P521_SHA512_FIXED_SIGNING).unwrap(),
    );
    let ((x, y), rsa) = (ec.public_key().as_ref()[1..].split_at(66), Signer::rsa("r"));
    let mut padded = rsa.jwk();
    let modulus = BASE64_URL_SAFE_NO_PAD.decode(padded["n"].as_str().unwrap()).unwrap();
    padded["n"] = BASE64_STANDARD.encode([&[0], &modulus[..]].concat()).into();
    // Some issuers leave a coordinate's leading zero out.
    let x = encode(x.strip_prefix(&[0]).unwrap_or(x));
    let (issuer, _) = issuer(vec![
        json!({"kty": "EC", "crv": "P-521", "x": x, "y": encode(y), "alg": "ES512"}),
        json!({"kty": "OKP", "crv": "Ed25519", "x": encode(ed.public_key()), "alg": "Ed25519"}),
        padded,
    ]);
    let (gateway, _backend) = trusting(&issuer, "").await;
    let by_ec = |message: &[u8]| ec.sign(&SystemRandom::new(), message).unwrap().as_ref().to_vec();
    let by_ed = |message: &[u8]| ed.sign(message).as_ref().to_vec();
    for (token, status) in [
        (token(json!({"alg": "ES512"}), by_ec), 201),
        (token(json!({"alg": "Ed25519"}), by_ed), 201),
        (token(json!({"alg": "EdDSA"}), by_ed), 201),
        (rsa.sign(&claims("ann", &[])), 201),
        (token(json!({"alg": "ES256"}), by_ec), 401),
        (token(json!({"alg": "EdDSA", "crit": ["b64"]}), by_ed), 401),
        (token(json!({"alg": "none"}), |_| Vec::new()), 401),
    ] {
        gateway.get("/").bearer_auth(token).answer().await.expect(status);
    }
}

#[tokio::test]
async fn a_key_for_encryption_verifies_nothing_and_is_logged() {
    let marks =
        [("use", json!("enc")), ("key_ops", json!(["encrypt"])), ("alg", json!("RSA-OAEP-256"))];
    let (signer, good) = (Signer::rsa("sealed"), Signer::ec("good"));
    for (name, value) in marks {
        let mut key = signer.jwk();
        key[name] = value;
        let (issuer, _) = issuer(vec![key, good.jwk()]);
        let (gateway, _backend) = trusting(&issuer, "").await;
        assert_eq!(
            [status_for(&gateway, &signer).await, status_for(&gateway, &good).await],
            [401, 201]
        );
        assert_eq!(gateway.wait_for_log("is passed over").await["kid"], "sealed");
    }
}

#[tokio::test]
async fn a_set_with_no_usable_key_leaves_the_good_ones() {
    let signer = Signer::ec("1");
    let (issuer, keys) = issuer(vec![signer.jwk()]);
    let (gateway, _backend) = trusting(&issuer, "jwks_refresh = '10ms'").await;
    assert_eq!(status_for(&gateway, &signer).await, 201);
    for set in [vec![], vec![json!({"kty": "oct", "k": "AAAA"}), json!(7)]] {
        *keys.lock().unwrap() = set;
        let fetches = issuer.count();
        while issuer.count() < fetches + 3 {
            assert_eq!(status_for(&gateway, &signer).await, 201);
        }
    }
    assert_mentions(gateway.wait_for_log("can't be read").await, &["no usable key"]);
}

#[tokio::test]
async fn a_token_with_no_key_id_has_the_keys_fetched_after_a_rotation() {
    let [old, new] = ["old", "new"].map(|id| {
        let mut signer = Signer::ec(id);
        signer.header.kid = None;
        signer
    });
    let (issuer, keys) = issuer(vec![old.jwk()]);
    let (gateway, _backend) = trusting(&issuer, "").await;
    assert_eq!(status_for(&gateway, &old).await, 201);
    *keys.lock().unwrap() = vec![new.jwk()];
    until_status(&gateway, &new, 201).await;
    until("the log", || gateway.log().events("an issuer has new keys").len() == 2).await;
}

#[tokio::test]
async fn a_redirect_is_followed_unless_it_leaves_https() {
    let signer = Signer::ec("1");
    let (issuer, _) = issuer(vec![signer.jwk()]);
    let moved = || {
        let target = format!("{}/moved", issuer.url());
        Backend::answering(move |request| match &*request.path {
            "/keys" => Reply::new(301, "").header("location", "next"),
            _ => Reply::new(302, "").header("location", &target),
        })
    };
    let plain = moved();
    let (gateway, backend) = trusting(&plain, "").await;
    assert_eq!(status_for(&gateway, &signer).await, 201);
    assert_eq!(gateway.wait_for_log("new keys").await["from"], format!("{}/moved", issuer.url()));

    let authority = Authority::generate();
    let secure = moved().with_tls(&authority.issue(&["127.0.0.1"]));
    let setup = verifying(&backend, &format!("jwks_url = '{}/keys'\nca = 'ca.pem'", secure.url()));
    let gateway = setup.file("ca.pem", authority.pem()).start().await;
    assert_eq!(status_for(&gateway, &signer).await, 503);
    assert_mentions(gateway.wait_for_log("can't be read").await, &["away from HTTPS"]);
}

#[tokio::test]
async fn a_claim_s_own_name_may_have_dots() {
    let signer = Signer::ec("1");
    let (issuer, _) = issuer(vec![signer.jwk()]);
    let settings =
        "caller_claim = 'https://shop.example/user.id'\nroles_claim = 'access.shop.example.roles'";
    let (gateway, backend) = trusting(&issuer, settings).await;
    let mut claims = claims("unused", &[]);
    claims["https://shop.example/user"] = json!({"id": "ada"});
    claims["access"] = json!({"shop": {}, "shop.example": {"roles": ["buyer"]}});
    gateway.get("/").bearer_auth(signer.sign(&claims)).answer().await.expect(201);
    let sent = backend.last();
    assert_eq!(
        [sent.header("ordergate-caller"), sent.header("ordergate-roles")],
        [Some("ada"), Some("buyer")]
    );
}
