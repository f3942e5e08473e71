//! `[auth.NAME]`: how callers prove who they are.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use http::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{FieldName, List, Pause, Span, Url, same_schema, text_setting};
use super::{Algorithm, Encoding, Named, Scheme, Signature, SignatureFormat};
use crate::template::Template;

#[derive(Deserialize)]
#[serde(try_from = "AuthTable")]
pub enum Auth {
    Jwt(Box<Jwt>),
    ApiKey(ApiKeys),
    Signature(Box<Signature>),
    /// With the PEM file of the authorities that sign them.
    ClientCertificate(PathBuf),
}

#[derive(Clone)]
pub struct Jwt {
    pub keys: JwtKeys,
    pub header: HeaderName,
    pub issuer: Option<List<String>>,
    pub audience: Option<List<String>>,
    pub caller_claim: String,
    pub roles_claim: String,
    pub leeway: Duration,
}

#[derive(Clone)]
pub enum JwtKeys {
    Secret(String),
    PublicKey(PathBuf),
    Jwks { url: Url, refresh: Duration, ca: Option<PathBuf> },
}

impl Auth {
    /// The PEM file that it names.
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::ClientCertificate(ca) => Some(ca),
            Self::ApiKey(_) | Self::Signature(_) => None,
            Self::Jwt(jwt) => match &jwt.keys {
                JwtKeys::Secret(_) => None,
                JwtKeys::PublicKey(path) => Some(path),
                JwtKeys::Jwks { ca, .. } => ca.as_ref(),
            },
        }
    }
}

#[derive(Clone)]
pub struct ApiKeys {
    pub header: HeaderName,
    pub keys: Named<ApiKey>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiKey {
    pub sha256: Sha256,
    #[serde(default)]
    pub roles: List<String>,
}

#[derive(Clone)]
pub struct Sha256(pub [u8; 32]);

impl FromStr for Sha256 {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digest = hex::FromHex::from_hex(text.trim());
        digest.map(Self).map_err(|_| "expected 64 hex digits, from `printf %s KEY | sha256sum`")
    }
}

same_schema!(Auth, AuthTable);
text_setting!(Sha256, "the key's SHA-256, in hex");

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AuthTable {
    r#type: Kind,
    /// Where the credential is: `Authorization` for a JWT and `X-API-Key` for a key, by default.
    header: Option<FieldName>,
    /// The shared secret of HS256, HS384 or HS512 tokens, or of a signature, which may have several.
    secret: Option<List<String>>,
    /// A PEM file with the RSA or EC public key.
    public_key: Option<PathBuf>,
    /// Where the issuer publishes its keys.
    jwks_url: Option<Url>,
    /// How long those keys are used before they are fetched again; 5 minutes by default.
    jwks_refresh: Option<Span>,
    /// A PEM file with the authority that signs clients' certificates, or that of `jwks_url`.
    ca: Option<PathBuf>,
    issuer: Option<List<String>>,
    audience: Option<List<String>>,
    /// The claim that is the caller; `sub` by default.
    caller_claim: Option<String>,
    /// The claim that lists roles; `roles` by default. Dots go into objects.
    roles_claim: Option<String>,
    /// How far the issuer's clock may be off.
    #[serde(default)]
    leeway: Pause,
    /// API keys, by the caller's name.
    keys: Option<Named<ApiKey>>,
    /// A provider's own way to sign. Without it, `header` and the five settings below spell one out.
    scheme: Option<Scheme>,
    algorithm: Option<Algorithm>,
    encoding: Option<Encoding>,
    /// What comes before the signature in its header, such as "sha256=".
    prefix: Option<String>,
    /// What is signed; "{body}" by default.
    message: Option<String>,
    /// When it was signed, in seconds since 1970, such as "{header.x-timestamp}".
    timestamp: Option<Template>,
    /// How far that may be from now; 5 minutes by default.
    tolerance: Option<Span>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Jwt,
    ApiKey,
    Signature,
    ClientCertificate,
}

impl TryFrom<AuthTable> for Auth {
    type Error = String;

    fn try_from(table: AuthTable) -> Result<Self, String> {
        if table.secret.iter().any(|all| all.is_empty() || all.iter().any(String::is_empty)) {
            return Err("`secret` is empty".into());
        }
        if table.r#type == Kind::Signature {
            return table.signature().map(|signature| Self::Signature(Box::new(signature)));
        }
        if table.spells_a_format() || table.scheme.is_some() || table.tolerance.is_some() {
            return Err("it has a setting that only type \"signature\" takes".into());
        }
        Ok(Self::of_credential(table)?)
    }
}

impl AuthTable {
    fn spells_a_format(&self) -> bool {
        let Self { algorithm, encoding, prefix, message, timestamp, .. } = self;
        algorithm.is_some()
            || encoding.is_some()
            || prefix.is_some()
            || message.is_some()
            || timestamp.is_some()
    }

    fn signature(self) -> Result<Signature, String> {
        let is_spelled = self.spells_a_format();
        let (Some(List(secrets)), None, None, None) =
            (self.secret, self.keys, self.public_key, self.jwks_url)
        else {
            return Err("type \"signature\" takes a `secret`, and no other key".into());
        };
        let format = match (self.scheme, self.header) {
            (Some(scheme), None) if !is_spelled => SignatureFormat::of(scheme)?,
            (None, Some(header)) => SignatureFormat {
                algorithm: self.algorithm.unwrap_or_default(),
                encoding: self.encoding.unwrap_or_default(),
                prefix: self.prefix.unwrap_or_default(),
                ..SignatureFormat::new(
                    header.0,
                    self.message.as_deref().unwrap_or("{body}"),
                    self.timestamp,
                )?
            },
            _ => return Err("give either a `scheme`, or a `header` and how it is signed".into()),
        };
        let has_time = format.timestamp.is_some() || format.scheme == Some(Scheme::Stripe);
        if self.tolerance.is_some() && !has_time {
            return Err("`tolerance` needs a signature with a timestamp".into());
        }
        Ok(Signature { secrets, format, tolerance: *self.tolerance.unwrap_or(Span::seconds(300)) })
    }
}

impl Auth {
    fn of_credential(table: AuthTable) -> Result<Self, &'static str> {
        let header = |default| table.header.map_or(HeaderName::from_static(default), |name| name.0);
        let keys = match (table.r#type, table.keys, table.secret, table.public_key, table.jwks_url)
        {
            (Kind::ApiKey, Some(keys), None, None, None) => {
                return Ok(Self::ApiKey(ApiKeys { header: header("x-api-key"), keys }));
            }
            (Kind::ClientCertificate, None, None, None, None) if let Some(ca) = table.ca => {
                return Ok(Self::ClientCertificate(ca));
            }
            (Kind::ClientCertificate, ..) => {
                return Err("type \"client-certificate\" takes a `ca`, and no other key");
            }
            (Kind::ApiKey, ..) => return Err("type \"api-key\" takes `keys` and `header`"),
            (Kind::Jwt, None, Some(secret), None, None) => match &secret[..] {
                [secret] => JwtKeys::Secret(secret.clone()),
                _ => return Err("type \"jwt\" takes one `secret`"),
            },
            (Kind::Jwt, None, None, Some(path), None) => JwtKeys::PublicKey(path),
            (Kind::Jwt, None, None, None, Some(url)) => {
                let refresh = *table.jwks_refresh.unwrap_or(Span::seconds(300));
                JwtKeys::Jwks { url, refresh, ca: table.ca }
            }
            _ => {
                return Err("type \"jwt\" takes exactly one of `secret`, `public_key`, `jwks_url`");
            }
        };
        Ok(Self::Jwt(Box::new(Jwt {
            keys,
            header: header("authorization"),
            issuer: table.issuer,
            audience: table.audience,
            caller_claim: table.caller_claim.unwrap_or_else(|| "sub".into()),
            roles_claim: table.roles_claim.unwrap_or_else(|| "roles".into()),
            leeway: *table.leeway,
        })))
    }
}
