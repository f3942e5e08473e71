//! Refuses a request unless a header has the HMAC-SHA256 of its body. For the auth stage.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use hex::FromHex;
use hmac_sha256::HMAC;
use ordergate_sdk::{Request, Result, Verdict, plugin};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    secret: Secret,
    header: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Secret(String);

impl TryFrom<String> for Secret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() { Err("anyone can sign with an empty secret") } else { Ok(Self(text)) }
    }
}

#[plugin]
fn check(request: &Request, config: &Config) -> Result<Verdict> {
    let header = config.header.as_deref().unwrap_or("X-Signature");
    let given = request.header(header).unwrap_or_default();
    let signature = decode(given.strip_prefix("sha256=").unwrap_or(given));
    // `verify` takes the same time wherever the difference is.
    if signature.is_some_and(|signature| HMAC::verify(request.body(), &config.secret.0, &signature))
    {
        return Ok(Verdict::allow());
    }
    let detail = format!("Send the body's HMAC-SHA256, in hex or base64, in {header}.");
    Ok(Verdict::deny(401, "signature-invalid", detail))
}

/// The two can't be mixed up: a digest is 64 digits in hex, and 43 in base64.
fn decode(text: &str) -> Option<[u8; 32]> {
    let digits = text.trim_end_matches('=');
    let base64 = || STANDARD_NO_PAD.decode(digits).or_else(|_| URL_SAFE_NO_PAD.decode(digits));
    FromHex::from_hex(text).ok().or_else(|| base64().ok()?.try_into().ok())
}

#[cfg(test)]
mod tests {
    use ordergate_sdk::testing::{Host, json};

    use super::*;

    // Test case 2 of RFC 4231.
    const BODY: &str = "what do ya want for nothing?";
    const SIGNATURE: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";

    fn status(body: &str, header: &str, signature: &str) -> Option<u16> {
        let host = Host::new().with_auth_stage();
        let host = host.with_config(json!({ "secret": "Jefe", "header": "X-Hub-Signature" }));
        let request = Request::post("/hooks").with_body(body).with_header(header, signature);
        host.run(check, &request).unwrap().status()
    }

    #[test]
    fn a_signed_body_is_allowed() {
        for signature in [SIGNATURE, &SIGNATURE.to_uppercase(), &format!("sha256={SIGNATURE}")] {
            assert_eq!(status(BODY, "x-hub-signature", signature), None);
        }
    }

    #[test]
    fn a_signature_may_be_in_base64() {
        let signature = "W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM=";
        assert_eq!(status(BODY, "x-hub-signature", signature), None);
        assert_eq!(status(BODY, "x-hub-signature", signature.trim_end_matches('=')), None);
        assert_eq!(status("another", "x-hub-signature", signature), Some(401));
    }

    #[test]
    fn a_changed_body_is_refused() {
        assert_eq!(status(&format!("{BODY}\n"), "x-hub-signature", SIGNATURE), Some(401));
    }

    #[test]
    fn a_missing_short_or_malformed_signature_is_refused() {
        assert_eq!(status(BODY, "x-signature", SIGNATURE), Some(401));
        for signature in ["", &SIGNATURE[..62], &"z".repeat(64)] {
            assert_eq!(status(BODY, "x-hub-signature", signature), Some(401));
        }
    }

    #[test]
    fn an_empty_secret_fails_the_load() {
        let host = Host::new().with_config(json!({ "secret": "" }));
        assert!(host.run(check, &Request::post("/hooks")).unwrap_err().starts_with("secret: "));
    }
}
