//! A webhook's signature: an HMAC of its raw body, and often of a timestamp.

use anyhow::Context;
use aws_lc_rs::{constant_time, hmac};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use config::{Algorithm, Encoding, Scheme, SignatureFormat};
use proxy::problem::Problem;
use proxy::request::{Request, Values};
use store::Time;

pub(super) struct Verifier {
    keys: Vec<hmac::Key>,
    format: SignatureFormat,
    /// In seconds.
    tolerance: u64,
}

impl Verifier {
    pub(super) fn new(config: &config::Signature) -> anyhow::Result<Self> {
        let algorithm = match config.format.algorithm {
            Algorithm::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            Algorithm::Sha256 => hmac::HMAC_SHA256,
            Algorithm::Sha512 => hmac::HMAC_SHA512,
        };
        let key = |secret: &String| {
            let bytes = match config.format.scheme {
                Some(Scheme::StandardWebhooks) => {
                    let decoded =
                        BASE64_STANDARD.decode(secret.trim().trim_start_matches("whsec_"));
                    let key = decoded.ok().filter(|key| !key.is_empty());
                    key.context("a secret of this scheme is `whsec_` and then Base64")?
                }
                _ => secret.as_bytes().into(),
            };
            Ok(hmac::Key::new(algorithm, &bytes))
        };
        let keys = config.secrets.iter().map(key).collect::<anyhow::Result<_>>()?;
        Ok(Self { keys, format: config.format.clone(), tolerance: config.tolerance.as_secs() })
    }

    /// `line` is the signature's header.
    pub(super) fn verify(&self, line: &[u8], request: &Request, now: Time) -> Result<(), Problem> {
        let lacking = |_| refuse("The request lacks a header that is signed.");
        let line = str::from_utf8(line).unwrap_or_default();
        let is_stripe = self.format.scheme == Some(Scheme::Stripe);
        // A sender that is changing its secret signs with both.
        let entries = || line.split(if is_stripe { ',' } else { ' ' }).map(str::trim);
        let stripe_time =
            is_stripe.then(|| entries().find_map(|it| it.strip_prefix("t=")).unwrap_or(""));
        let pieces = self.format.message.iter().map(|piece| request.identity(piece));
        let pieces = pieces.collect::<Result<Vec<_>, _>>().map_err(lacking)?;

        let spaced =
            line.strip_prefix(&self.format.prefix).filter(|_| self.format.prefix.contains(' '));
        let given = entries().filter_map(|it| it.strip_prefix(&self.format.prefix)).chain(spaced);
        let given = Vec::from_iter(given.filter_map(|text| match self.format.encoding {
            Encoding::Hex => hex::decode(text).ok(),
            Encoding::Base64 => BASE64_STANDARD.decode(text).ok(),
        }));
        let has_signed = |key: &hmac::Key| {
            let mut signing = hmac::Context::with_key(key);
            signing.update(stripe_time.unwrap_or_default().as_bytes());
            for (place, piece) in pieces.iter().enumerate() {
                signing.update(if place > 0 { request.content.raw() } else { &[] });
                signing.update(piece);
            }
            let tag = signing.sign();
            given.iter().any(|it| constant_time::verify_slices_are_equal(tag.as_ref(), it).is_ok())
        };
        if !self.keys.iter().any(has_signed) {
            return Err(refuse("The signature doesn't match the body."));
        }

        let time = self.format.timestamp.as_ref().map(|it| request.identity(it)).transpose();
        let Some(time) = time.map_err(lacking)?.or(stripe_time.map(Vec::from)) else {
            return Ok(());
        };
        let seconds = str::from_utf8(&time).ok().and_then(|text| text.parse::<u64>().ok());
        match seconds.is_some_and(|seconds| seconds.abs_diff(now.0 / 1000) <= self.tolerance) {
            true => Ok(()),
            false => Err(refuse("The signature's timestamp is too far from now.")),
        }
    }
}

pub(super) fn refuse(why: &'static str) -> Problem {
    Problem::Unauthenticated { why, scheme: "Signature" }
}
