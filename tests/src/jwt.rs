//! JSON Web Tokens, as an identity provider would sign them.

use std::time::UNIX_EPOCH;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rcgen::KeyPair;
use serde_json::{Value, json};

/// What [`jwt`] signs with. Every gateway has it as `${JWT_SECRET}`.
pub const JWT_SECRET: &str = "a secret that only these tests use";

/// An HS256 token for this caller. No two are the same.
pub fn jwt(caller: &str, roles: &[&str]) -> String {
    Signer::hmac(JWT_SECRET).sign(&claims(caller, roles))
}

/// Claims that are good for an hour.
pub fn claims(caller: &str, roles: &[&str]) -> Value {
    let id = rand::random::<u64>().to_string();
    json!({"sub": caller, "roles": roles, "exp": unix_time() + 3600, "jti": id})
}

pub fn unix_time() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub struct Signer {
    pub header: Header,
    /// As PEM; empty for a shared secret.
    pub public_key: String,
    key: EncodingKey,
}

impl Signer {
    pub fn hmac(secret: &str) -> Self {
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        Self { header: Header::new(Algorithm::HS256), public_key: String::new(), key }
    }

    /// A new RS256 key with this id.
    pub fn rsa(id: &str) -> Self {
        let pair = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
        let key = EncodingKey::from_rsa_pem(pair.serialize_pem().as_bytes()).unwrap();
        Self::with_pair(id, Algorithm::RS256, &pair, key)
    }

    /// A new ES256 key with this id.
    pub fn ec(id: &str) -> Self {
        let pair = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let key = EncodingKey::from_ec_pem(pair.serialize_pem().as_bytes()).unwrap();
        Self::with_pair(id, Algorithm::ES256, &pair, key)
    }

    pub fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(&self.header, claims, &self.key).unwrap()
    }

    /// The public key as a member of a key set.
    pub fn jwk(&self) -> Value {
        let mut jwk = Jwk::from_encoding_key(&self.key, self.header.alg).unwrap();
        jwk.common.key_id.clone_from(&self.header.kid);
        json!(jwk)
    }

    fn with_pair(id: &str, algorithm: Algorithm, pair: &KeyPair, key: EncodingKey) -> Self {
        let mut header = Header::new(algorithm);
        header.kid = Some(id.into());
        Self { header, public_key: pair.public_key_pem(), key }
    }
}
