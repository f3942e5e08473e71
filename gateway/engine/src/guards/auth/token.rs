//! A JWT taken apart (RFC 7515), and the checks of its claims (RFC 7519).

use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use config::{Jwt, List};
use proxy::problem::Problem;
use serde::Deserialize;
use serde_json::Value;

pub(super) const INVALID: &str = "The token is malformed, or not signed by a known key.";

pub(super) struct Token<'a> {
    pub header: Header,
    /// The header and the claims, as they were signed.
    pub message: &'a [u8],
    pub signature: Vec<u8>,
    claims: &'a [u8],
}

#[derive(Deserialize)]
pub(super) struct Header {
    pub alg: String,
    pub kid: Option<String>,
    /// Extensions that must be understood, and we know none.
    crit: Option<Vec<String>>,
}

impl<'a> Token<'a> {
    pub(super) fn parse(text: &'a [u8]) -> Option<Self> {
        let parts = Vec::from_iter(text.splitn(4, |byte| *byte == b'.'));
        let [header, claims, signature] = parts[..] else { return None };
        let message = &text[..header.len() + 1 + claims.len()];
        let header: Header = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(header).ok()?).ok()?;
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        header.crit.iter().all(Vec::is_empty).then_some(Self { header, message, signature, claims })
    }

    /// For a token whose signature is good.
    pub(super) fn valid_claims(&self, config: &Jwt) -> Result<Value, Problem> {
        let claims = URL_SAFE_NO_PAD.decode(self.claims).map_err(|_| refuse(INVALID))?;
        let claims: Value = serde_json::from_slice(&claims).map_err(|_| refuse(INVALID))?;
        let required =
            [("exp", true), ("iss", config.issuer.is_some()), ("aud", config.audience.is_some())];
        let lacks_one =
            required.iter().any(|(name, is_required)| *is_required && claims[name].is_null());
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let leeway = config.leeway.as_secs() as f64;
        let why = match (claims["exp"].as_f64(), &claims["nbf"]) {
            _ if lacks_one => "The token lacks `exp`, `iss` or `aud`.",
            (None, _) => INVALID,
            (_, start) if !start.is_null() && !start.is_number() => INVALID,
            (Some(end), _) if end < now.floor() - leeway => "The token has expired.",
            (_, start) if start.as_f64() > Some(now + leeway) => "The token is not valid yet.",
            _ if !names_one(&claims["iss"], &config.issuer) => "The token is from another issuer.",
            _ if !names_one(&claims["aud"], &config.audience) => {
                "The token is for another audience."
            }
            _ => return Ok(claims),
        };
        Err(refuse(why))
    }
}

/// The claim may be a name or a list of names.
fn names_one(claim: &Value, wanted: &Option<List<String>>) -> bool {
    let names = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    wanted.iter().all(|wanted| wanted.iter().any(|it| names.iter().any(|name| name == it)))
}

pub(super) fn refuse(why: &'static str) -> Problem {
    Problem::Unauthenticated { why, scheme: "Bearer error=\"invalid_token\"" }
}
