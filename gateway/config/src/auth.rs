//! `[auth.NAME]`: how callers prove who they are.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use http::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Named;
use super::units::{FieldName, List, Pause, Span, Url, same_schema, text_setting};

#[derive(Deserialize)]
#[serde(try_from = "AuthTable")]
pub enum Auth {
    Jwt(Box<Jwt>),
    ApiKey(ApiKeys),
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
        let Self::Jwt(jwt) = self else { return None };
        match &jwt.keys {
            JwtKeys::Secret(_) => None,
            JwtKeys::PublicKey(path) => Some(path),
            JwtKeys::Jwks { ca, .. } => ca.as_ref(),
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
    /// The shared secret of HS256, HS384 or HS512 tokens.
    secret: Option<String>,
    /// A PEM file with the RSA or EC public key.
    public_key: Option<PathBuf>,
    /// Where the issuer publishes its keys.
    jwks_url: Option<Url>,
    /// How long those keys are used before they are fetched again; 5 minutes by default.
    jwks_refresh: Option<Span>,
    /// A PEM file with the authority that signed the certificate of `jwks_url`.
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
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Jwt,
    ApiKey,
}

impl TryFrom<AuthTable> for Auth {
    type Error = &'static str;

    fn try_from(table: AuthTable) -> Result<Self, Self::Error> {
        let header = |default| table.header.map_or(HeaderName::from_static(default), |name| name.0);
        let keys = match (table.r#type, table.keys, table.secret, table.public_key, table.jwks_url)
        {
            (Kind::ApiKey, Some(keys), None, None, None) => {
                return Ok(Self::ApiKey(ApiKeys { header: header("x-api-key"), keys }));
            }
            (Kind::ApiKey, ..) => return Err("type \"api-key\" takes `keys` and `header`"),
            (Kind::Jwt, None, Some(secret), None, None) if secret.is_empty() => {
                return Err("`secret` is empty");
            }
            (Kind::Jwt, None, Some(secret), None, None) => JwtKeys::Secret(secret),
            (Kind::Jwt, None, None, Some(path), None) => JwtKeys::PublicKey(path),
            (Kind::Jwt, None, None, None, Some(url)) => {
                let refresh = *table.jwks_refresh.unwrap_or(Span::seconds(300));
                JwtKeys::Jwks { url, refresh, ca: table.ca }
            }
            (Kind::Jwt, ..) => {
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
