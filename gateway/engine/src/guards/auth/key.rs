//! A key that signs JWTs (RFC 7517, 7518 and 8037). Its kind decides which algorithms it takes, so a
//! token can't have a public key used as a shared secret.

use std::ops::RangeInclusive;

use anyhow::{Context, bail, ensure};
use aws_lc_rs::hmac;
use aws_lc_rs::signature::{
    self as algorithms, ParsedPublicKey, RsaPublicKeyComponents, UnparsedPublicKey,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use x509_parser::pem::Pem;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::{PublicKey, RSAPublicKey};

use super::token::Token;

const ALGORITHMS: &str = "RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA";
/// Each curve, with the length of a coordinate.
const CURVES: [(&str, usize); 3] = [("P-256", 32), ("P-384", 48), ("P-521", 66)];
/// The lengths that an RSA key may have, in bytes.
const MODULUS: RangeInclusive<usize> = 256..=1024;

pub(super) struct Key {
    pub id: Option<String>,
    /// The one algorithm that its issuer uses it with.
    only: Option<String>,
    material: Material,
}

enum Material {
    Secret(Vec<u8>),
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// A point on a curve. Its length tells which.
    Point(Vec<u8>),
}

impl Key {
    pub(super) fn of_secret(secret: &str) -> Self {
        Self { id: None, only: None, material: Material::Secret(secret.into()) }
    }

    /// From a public key, or from a certificate that has one.
    pub(super) fn of_pem(text: &str) -> Option<Self> {
        let pem = Pem::iter_from_buffer(text.trim().as_bytes()).next()?.ok()?;
        let of_info = |info: &SubjectPublicKeyInfo| match info.parsed() {
            Ok(PublicKey::RSA(key)) => rsa(key.modulus, key.exponent),
            _ => Material::Point(info.subject_public_key.data.to_vec()),
        };
        let material = match pem.label.as_str() {
            _ if text.contains("PRIVATE KEY") => return None,
            "PUBLIC KEY" => of_info(&SubjectPublicKeyInfo::from_der(&pem.contents).ok()?.1),
            "CERTIFICATE" => of_info(pem.parse_x509().ok()?.public_key()),
            _ => RSAPublicKey::from_der(&pem.contents)
                .map(|(_, it)| rsa(it.modulus, it.exponent))
                .ok()?,
        };
        Some(Self { id: None, only: None, material })
    }

    /// An error says why the key is of no use for verifying.
    pub(super) fn of_jwk(jwk: &Value) -> anyhow::Result<Self> {
        let text = |name: &str| jwk[name].as_str();
        let alg = text("alg").map(usual_name).unwrap_or_default();
        let is_for_signing = text("use").is_none_or(|usage| usage == "sig")
            && jwk["key_ops"]
                .as_array()
                .is_none_or(|it| it.iter().any(|op| op == "verify" || op == "sign"))
            && !["RSA-OAEP", "RSA1_5", "ECDH-"].iter().any(|start| alg.starts_with(start));
        ensure!(is_for_signing, "it is not for signatures");
        // Some issuers pad it, or use base64's other alphabet.
        let bytes = |name: &str| {
            let text = text(name)
                .map(|it| it.trim().trim_end_matches('=').replace('+', "-").replace('/', "_"));
            text.and_then(|it| URL_SAFE_NO_PAD.decode(it).ok())
                .with_context(|| format!("its `{name}` is no base64"))
        };
        let curve = CURVES.iter().find(|(name, _)| text("crv") == Some(name));
        let material = match (text("kty"), curve) {
            (Some("RSA"), _) => {
                let n = bytes("n")?;
                ensure!(
                    MODULUS.contains(&unsigned(&n).len()),
                    "it doesn't have 2,048 to 8,192 bits"
                );
                rsa(&n, &bytes("e")?)
            }
            (Some("EC"), Some((_, length))) => {
                let mut point = vec![4];
                for coordinate in [bytes("x")?, bytes("y")?] {
                    let zeros = length
                        .checked_sub(unsigned(&coordinate).len())
                        .context("it is too long")?;
                    point.extend(std::iter::repeat_n(&0, zeros).chain(unsigned(&coordinate)));
                }
                Material::Point(point)
            }
            (Some("OKP"), _) if text("crv") == Some("Ed25519") => Material::Point(bytes("x")?),
            (Some("oct"), _) => bail!("a secret that is published is no secret"),
            _ => bail!("its type or its curve is not supported"),
        };
        let only = ALGORITHMS.split(' ').find(|known| *known == alg).map(String::from);
        Ok(Self { id: text("kid").map(String::from), only, material })
    }

    /// Whether its size or its curve is one that an algorithm takes.
    pub(super) fn is_usable(&self) -> bool {
        let curves: [&'static dyn algorithms::VerificationAlgorithm; 4] = [
            &algorithms::ECDSA_P256_SHA256_FIXED,
            &algorithms::ECDSA_P384_SHA384_FIXED,
            &algorithms::ECDSA_P521_SHA512_FIXED,
            &algorithms::ED25519,
        ];
        match &self.material {
            Material::Secret(_) => true,
            Material::Rsa(key) => MODULUS.contains(&key.n.len()),
            Material::Point(it) => {
                curves.iter().any(|curve| ParsedPublicKey::new(*curve, it).is_ok())
            }
        }
    }

    pub(super) fn has_signed(&self, Token { header, message, signature, .. }: &Token) -> bool {
        let alg = usual_name(&header.alg);
        let by_secret =
            |kind, secret| hmac::verify(&hmac::Key::new(kind, secret), message, signature);
        let by_point = |kind: &'static dyn algorithms::VerificationAlgorithm, point| {
            UnparsedPublicKey::new(kind, point).verify(message, signature)
        };
        let verified = match (&self.material, alg) {
            _ if self.only.as_ref().is_some_and(|only| only != alg) => return false,
            (Material::Secret(it), "HS256") => by_secret(hmac::HMAC_SHA256, it),
            (Material::Secret(it), "HS384") => by_secret(hmac::HMAC_SHA384, it),
            (Material::Secret(it), "HS512") => by_secret(hmac::HMAC_SHA512, it),
            (Material::Point(it), "ES256") => by_point(&algorithms::ECDSA_P256_SHA256_FIXED, it),
            (Material::Point(it), "ES384") => by_point(&algorithms::ECDSA_P384_SHA384_FIXED, it),
            (Material::Point(it), "ES512") => by_point(&algorithms::ECDSA_P521_SHA512_FIXED, it),
            (Material::Point(it), "EdDSA") => by_point(&algorithms::ED25519, it),
            (Material::Rsa(key), alg) => {
                let kind = match alg {
                    "RS256" => &algorithms::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &algorithms::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &algorithms::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &algorithms::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &algorithms::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &algorithms::RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                key.verify(kind, message, signature)
            }
            _ => return false,
        };
        verified.is_ok()
    }
}

/// RFC 9864 gives EdDSA on this curve a name of its own.
fn usual_name(alg: &str) -> &str {
    if alg == "Ed25519" { "EdDSA" } else { alg }
}

fn rsa(n: &[u8], e: &[u8]) -> Material {
    Material::Rsa(RsaPublicKeyComponents { n: unsigned(n).into(), e: unsigned(e).into() })
}

/// DER, and issuers written in Java, put a zero before a number whose first bit is set.
fn unsigned(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|byte| **byte == 0).count()..]
}
