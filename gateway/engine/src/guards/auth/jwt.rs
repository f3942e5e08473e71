//! JSON Web Tokens: finding the key, and the caller in the claims.

use std::sync::Arc;

use anyhow::Context;
use config::{Jwt, JwtKeys};
use jsonwebtoken::DecodingKey;
use proxy::problem::Problem;
use proxy::request::{Caller, Identity, claim};
use proxy::upstream::Network;
use serde_json::Value;

use super::jwks::Jwks;
use super::key::{INVALID, Key, refuse};

pub(super) struct Verifier {
    config: Jwt,
    keys: Keys,
}

enum Keys {
    One(Box<Key>),
    Published(Arc<Jwks>),
}

impl Verifier {
    pub(super) fn new(
        config: &Jwt,
        pem: Option<&str>,
        network: &Arc<dyn Network>,
    ) -> anyhow::Result<Self> {
        let one = |key| Keys::One(Box::new(Key::new(None, key, config)));
        let keys = match &config.keys {
            JwtKeys::Secret(secret) => one(DecodingKey::from_secret(secret.as_bytes())?),
            JwtKeys::PublicKey(path) => {
                let pem = pem.unwrap_or_default();
                let readers =
                    [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
                let key = readers.iter().find_map(|read| read(pem.as_bytes()).ok());
                let key = key.filter(|_| !pem.contains("PRIVATE KEY"));
                one(key.with_context(|| {
                    format!("{} holds no public key in PEM form", path.display())
                })?)
            }
            JwtKeys::Jwks { url, refresh, .. } => {
                Keys::Published(Arc::new(Jwks::new(url, *refresh, pem, config, network)?))
            }
        };
        Ok(Self { config: config.clone(), keys })
    }

    pub(super) async fn verify(&self, token: &[u8]) -> Result<Identity, Problem> {
        let claims = match &self.keys {
            Keys::One(key) => key.decode(token)?,
            Keys::Published(jwks) => {
                let id = jsonwebtoken::decode_header(token).map_err(|_| refuse(INVALID))?.kid;
                let keys = jwks.keys(id.as_deref()).await?;
                let candidates =
                    keys.iter().filter(|key| id.is_none() || key.id.is_none() || key.id == id);
                let results = candidates.map(|key| key.decode(token));
                results.reduce(|first, next| first.or(next)).unwrap_or(Err(refuse(INVALID)))?
            }
        };
        let caller = match claim(&claims, &self.config.caller_claim) {
            Some(Value::String(name)) if !name.is_empty() => Caller::verified(name),
            Some(Value::Number(number)) => Caller::verified(&number.to_string()),
            _ => return Err(refuse("The token names no caller.")),
        };
        let roles = match claim(&claims, &self.config.roles_claim) {
            Some(Value::Array(roles)) => {
                roles.iter().filter_map(Value::as_str).map(Into::into).collect()
            }
            Some(Value::String(roles)) => roles.split_whitespace().map(Into::into).collect(),
            _ => Vec::new(),
        };
        Ok(Identity { caller: Ok(Some(caller)), roles, claims: Some(claims) })
    }
}
