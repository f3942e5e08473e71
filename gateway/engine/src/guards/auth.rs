//! Verifies who the caller is, by a JWT, an API key, a signature or a certificate.

mod certificate;
mod jwks;
mod jwt;
mod key;
mod signature;
mod token;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use proxy::problem::Problem;
use proxy::request::{Caller, Identity, Request};
use proxy::upstream::Network;
use rustls::DistinguishedName;
use store::Store;

pub use self::jwks::IssuerKeys;
use self::jwt::Verifier;
use crate::stage::{Passage, Stage, Stop};

pub struct Auth(Proof);

enum Proof {
    Header(Credential),
    Certificate(certificate::Verifier),
}

struct Credential {
    header: HeaderName,
    method: Method,
}

enum Method {
    Jwt(Box<Verifier>),
    /// Names and roles, by the key's SHA-256. Timing can tell only about a digest, never a key.
    ApiKey(HashMap<[u8; 32], (String, Vec<String>)>),
    /// The caller has the table's name.
    Signature(String, Box<signature::Verifier>),
}

/// Who a request is from, whatever credential it has. Only a scenario can put one on a request.
#[derive(Clone)]
pub struct Vouched(pub Identity);

impl Auth {
    /// `pem` is the text of the file that the table names. A `jwks_url` keeps its keys in `known`.
    pub fn new(
        name: &str,
        config: &config::Auth,
        pem: Option<&str>,
        known: Arc<IssuerKeys>,
        network: &Arc<dyn Network>,
    ) -> anyhow::Result<Self> {
        let credential = match config {
            config::Auth::ClientCertificate(_) => {
                return Ok(Self(Proof::Certificate(certificate::Verifier::new(
                    pem.unwrap_or_default(),
                )?)));
            }
            config::Auth::Jwt(jwt) => {
                let verifier = Verifier::new(name, jwt, pem, known, network)?;
                Credential { header: jwt.header.clone(), method: Method::Jwt(Box::new(verifier)) }
            }
            config::Auth::Signature(signed) => {
                let method =
                    Method::Signature(name.into(), signature::Verifier::new(signed)?.into());
                Credential { header: signed.format.header.clone(), method }
            }
            config::Auth::ApiKey(config::ApiKeys { header, keys }) => {
                let known: HashMap<_, _> = keys
                    .iter()
                    .map(|(name, key)| (key.sha256.0, (name.clone(), key.roles.to_vec())))
                    .collect();
                anyhow::ensure!(known.len() == keys.len(), "two callers have the same key");
                Credential { header: header.clone(), method: Method::ApiKey(known) }
            }
        };
        Ok(Self(Proof::Header(credential)))
    }

    /// Those whose client certificates it takes.
    pub fn authorities(&self) -> &[DistinguishedName] {
        if let Proof::Certificate(verifier) = &self.0 { verifier.authorities() } else { &[] }
    }
}

impl Credential {
    async fn verify(&self, request: &mut Request, store: &Store) -> Result<Identity, Problem> {
        let credential = self.credential(&request.head.headers)?;
        match &self.method {
            Method::Signature(name, verifier) => {
                verifier.verify(credential, request, store.time_of_day())?;
                Ok(Identity { caller: Ok(Some(Caller::verified(name))), ..Identity::default() })
            }
            Method::Jwt(verifier) => verifier.verify(credential).await,
            Method::ApiKey(known) => {
                let found = known.get(digest(&SHA256, credential).as_ref());
                let (name, roles) =
                    found.ok_or_else(|| self.refuse("The API key is not known."))?;
                Ok(Identity {
                    caller: Ok(Some(Caller::verified(name))),
                    roles: roles.clone(),
                    claims: None,
                })
            }
        }
    }

    fn credential<'a>(&self, headers: &'a HeaderMap) -> Result<&'a [u8], Problem> {
        let mut lines = headers.get_all(&self.header).iter();
        let line = lines.next().ok_or_else(|| self.refuse("The request has no credential."))?;
        if lines.any(|other| other != line) {
            return Err(self.refuse("The request has two credentials."));
        }
        Ok(bearer(line.as_bytes()).unwrap_or(line.as_bytes()))
    }

    fn refuse(&self, why: &'static str) -> Problem {
        if let Method::Signature(..) = self.method {
            return signature::refuse(why);
        }
        let is_bearer = matches!(self.method, Method::Jwt(_)) || self.header == AUTHORIZATION;
        Problem::Unauthenticated { why, scheme: if is_bearer { "Bearer" } else { "ApiKey" } }
    }
}

#[async_trait]
impl Stage for Auth {
    async fn run(&self, Passage { request, store, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        request.identity = match (request.head.extensions.remove(), &self.0) {
            (Some(Vouched(identity)), _) => identity,
            (None, Proof::Header(credential)) => credential.verify(request, store).await?,
            (None, Proof::Certificate(verifier)) => verifier.verify(&request.client)?,
        };
        Ok(())
    }
}

/// The token in `Bearer TOKEN`.
pub fn bearer(value: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = value.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}
