//! A key that signs JWTs. It decides which algorithms are allowed, never the token.

use config::Jwt;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Validation};
use proxy::problem::Problem;
use serde_json::Value;

/// A key, with the rules for the tokens that it signs.
pub(super) struct Key {
    pub id: Option<String>,
    key: DecodingKey,
    pub rules: Validation,
}

impl Key {
    pub(super) fn new(id: Option<String>, key: DecodingKey, config: &Jwt) -> Self {
        let mut rules = Validation::new_for_family(key.family());
        rules.leeway = config.leeway.as_secs();
        rules.validate_nbf = true;
        rules.validate_aud = config.audience.is_some();
        rules.aud = config.audience.as_ref().map(|names| names.iter().cloned().collect());
        rules.iss = config.issuer.as_ref().map(|names| names.iter().cloned().collect());
        // Otherwise a token that leaves the claim out would pass.
        rules.required_spec_claims.extend(config.audience.iter().map(|_| "aud".into()));
        rules.required_spec_claims.extend(config.issuer.iter().map(|_| "iss".into()));
        Self { id, key, rules }
    }

    pub(super) fn decode(&self, token: &[u8]) -> Result<Value, Problem> {
        let decoded = jsonwebtoken::decode(token, &self.key, &self.rules);
        decoded.map(|token| token.claims).map_err(|error| {
            refuse(match error.kind() {
                ErrorKind::ExpiredSignature => "The token has expired.",
                ErrorKind::ImmatureSignature => "The token is not valid yet.",
                ErrorKind::InvalidIssuer => "The token is from another issuer.",
                ErrorKind::InvalidAudience => "The token is for another audience.",
                ErrorKind::MissingRequiredClaim(_) => "The token lacks `exp`, `iss` or `aud`.",
                _ => INVALID,
            })
        })
    }
}

pub(super) const INVALID: &str = "The token is malformed, or not signed by a known key.";

pub(super) fn refuse(why: &'static str) -> Problem {
    Problem::Unauthenticated { why, scheme: "Bearer error=\"invalid_token\"" }
}
