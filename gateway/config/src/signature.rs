//! `type = "signature"`: how a webhook's sender signs it.

use std::time::Duration;

use http::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::template::{Phase, Placeholder, Template};

#[derive(Clone)]
pub struct Signature {
    /// Any one of them will do.
    pub secrets: Vec<String>,
    pub format: SignatureFormat,
    pub tolerance: Duration,
}

#[derive(Clone)]
pub struct SignatureFormat {
    /// `None` if the table spells the format out.
    pub scheme: Option<Scheme>,
    pub header: HeaderName,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    /// What comes before each signature in the header.
    pub prefix: String,
    /// What is signed is these, with the body between each two.
    pub message: Vec<Template>,
    /// When it was signed, in seconds since 1970.
    pub timestamp: Option<Template>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// It has its timestamp in the signature's header, and signs that before the message.
    Stripe,
    Github,
    Shopify,
    /// Its secrets are in Base64.
    StandardWebhooks,
}

/// The hash function of the HMAC.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    #[serde(alias = "hmac-sha1")]
    Sha1,
    #[default]
    #[serde(alias = "hmac-sha256")]
    Sha256,
    #[serde(alias = "hmac-sha512")]
    Sha512,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
}

impl SignatureFormat {
    pub(super) fn of(scheme: Scheme) -> Result<Self, String> {
        let (header, encoding, prefix, message, timestamp) = match scheme {
            Scheme::Stripe => ("stripe-signature", Encoding::Hex, "v1=", ".{body}", None),
            Scheme::Github => ("x-hub-signature-256", Encoding::Hex, "sha256=", "{body}", None),
            Scheme::Shopify => ("x-shopify-hmac-sha256", Encoding::Base64, "", "{body}", None),
            Scheme::StandardWebhooks => (
                "webhook-signature",
                Encoding::Base64,
                "v1,",
                "{header.webhook-id}.{header.webhook-timestamp}.{body}",
                Some("{header.webhook-timestamp}".parse()?),
            ),
        };
        let format = Self::new(HeaderName::from_static(header), message, timestamp)?;
        Ok(Self { scheme: Some(scheme), encoding, prefix: prefix.into(), ..format })
    }

    pub(super) fn new(
        header: HeaderName,
        message: &str,
        timestamp: Option<Template>,
    ) -> Result<Self, String> {
        let message: Vec<Template> =
            message.split("{body}").map(str::parse).collect::<Result<_, _>>()?;
        let signed = || message.iter().flat_map(Template::placeholders);
        if message.len() < 2 {
            return Err("`message` must have `{body}`, or anyone could change that".into());
        }
        if let Some(late) = signed().find(|value| value.source.phase() != Phase::Head) {
            return Err(format!("`message` can't read `{}`: only the request's head", late.name));
        }
        if timestamp.as_ref().is_some_and(Template::is_fixed) {
            return Err("`timestamp` reads no value; try \"{header.x-timestamp}\"".into());
        }
        let is_signed = |value: &Placeholder| signed().any(|it| it.source == value.source);
        if !timestamp.iter().flat_map(Template::placeholders).all(is_signed) {
            return Err("`timestamp` must be in `message` too, or anyone could change it".into());
        }
        let (scheme, algorithm, encoding, prefix) = Default::default();
        Ok(Self { scheme, header, algorithm, encoding, prefix, message, timestamp })
    }
}
