//! JSON Web Tokens: finding the key, and the caller in the claims.

use std::sync::Arc;

use anyhow::Context;
use config::{Jwt, JwtKeys};
use proxy::problem::Problem;
use proxy::request::{Caller, Identity, claim};
use proxy::upstream::{Network, Trust};
use serde_json::Value;

use super::jwks::{IssuerKeys, Jwks};
use super::key::Key;
use super::token::{INVALID, Token, refuse};

pub(super) struct Verifier {
    config: Jwt,
    keys: Keys,
}

enum Keys {
    One(Key),
    Published(Arc<Jwks>),
}

impl Verifier {
    pub(super) fn new(
        name: &str,
        config: &Jwt,
        pem: Option<&str>,
        known: Arc<IssuerKeys>,
        network: &Arc<dyn Network>,
    ) -> anyhow::Result<Self> {
        let keys = match &config.keys {
            JwtKeys::Secret(secret) => Keys::One(Key::of_secret(secret)),
            JwtKeys::PublicKey(path) => {
                let unfit = || format!("{} holds no public key in PEM form", path.display());
                let key = pem.and_then(Key::of_pem).with_context(unfit)?;
                if !key.is_usable() {
                    tracing::warn!(
                        auth = name,
                        "`public_key` can verify no token: it must be RSA of 2,048 to 8,192 bits, \
                         P-256, P-384, P-521 or Ed25519"
                    );
                }
                Keys::One(key)
            }
            JwtKeys::Jwks { url, refresh, .. } => Keys::Published(Arc::new(Jwks::new(
                name,
                url,
                *refresh,
                (Trust::new(pem)?, known),
                network,
            ))),
        };
        Ok(Self { config: config.clone(), keys })
    }

    pub(super) async fn verify(&self, token: &[u8]) -> Result<Identity, Problem> {
        let token = Token::parse(token).ok_or(refuse(INVALID))?;
        let is_signed = match &self.keys {
            Keys::One(key) => key.has_signed(&token),
            Keys::Published(jwks) => jwks.has_signed(&token).await?,
        };
        if !is_signed {
            return Err(refuse(INVALID));
        }
        let claims = token.valid_claims(&self.config)?;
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
