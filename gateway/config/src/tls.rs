//! `[tls]`: HTTPS for clients, with certificates from files or from an authority.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{Address, List, Url};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// Where HTTPS and HTTP/2 are served.
    pub listen: Address,
    /// Chosen by the name that the client asks for; the first is the default.
    #[serde(default)]
    pub certificates: List<Certificate>,
    pub acme: Option<Acme>,
    /// Send plain HTTP to HTTPS.
    #[serde(default)]
    pub redirect: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// A PEM file with the certificate, then its chain.
    pub cert: PathBuf,
    /// A PEM file with the private key.
    pub key: PathBuf,
}

/// A certificate that the gateway orders and renews by itself.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acme {
    /// The names on it. Port 80 of each must lead to `server.listen`.
    pub domains: List<String>,
    /// Where the authority may write to.
    pub email: Option<String>,
    /// The authority; Let's Encrypt by default.
    #[serde(default = "lets_encrypt")]
    pub directory: Url,
    /// A PEM file with the authority that signed the certificate of `directory`.
    pub ca: Option<PathBuf>,
}

fn lets_encrypt() -> Url {
    Url(http::Uri::from_static("https://acme-v02.api.letsencrypt.org/directory"))
}
