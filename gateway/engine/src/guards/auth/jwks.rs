//! An issuer's published keys: fetched on first use, when they grow old, and when one is missing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use arc_swap::ArcSwapOption;
use bytes::Bytes;
use config::{Jwt, Url};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, DecodingKeyKind};
use proxy::problem::Problem;
use proxy::upstream::{Network, Terms, Upstream};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use super::key::Key;

/// Tokens with made-up key ids cause no more than one fetch in this time.
const REST: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SIZE: usize = 1 << 20;

pub(super) struct Jwks {
    issuer: Arc<Upstream>,
    target: String,
    refresh: Duration,
    config: Jwt,
    /// Old keys stay for as long as no new ones can be had.
    known: ArcSwapOption<(Arc<[Key]>, Instant)>,
    /// When the last fetch ended. Whoever holds this is fetching.
    fetched: Arc<Mutex<Option<Instant>>>,
}

impl Jwks {
    pub(super) fn new(
        url: &Url,
        refresh: Duration,
        ca: Option<&str>,
        config: &Jwt,
        network: &Arc<dyn Network>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            issuer: Arc::new(Upstream::new("jwks", &config::Upstream::at(url), ca, network)?),
            target: url.path_and_query().map_or("/", |target| target.as_str()).into(),
            refresh,
            config: config.clone(),
            known: ArcSwapOption::empty(),
            fetched: Arc::default(),
        })
    }

    /// The keys, among them the one named `id` if the issuer has it.
    pub(super) async fn keys(self: &Arc<Self>, id: Option<&str>) -> Result<Arc<[Key]>, Problem> {
        let has_key = |keys: &[Key]| id.is_none() || keys.iter().any(|key| key.id.as_deref() == id);
        if let Some((keys, since)) = self.known.load().as_deref().filter(|(keys, _)| has_key(keys))
        {
            if since.elapsed() > self.refresh
                && let Ok(turn) = self.fetched.clone().try_lock_owned()
            {
                tokio::spawn(self.clone().update(turn));
            }
            return Ok(keys.clone());
        }
        let turn = self.fetched.clone().lock_owned().await;
        // In a task, so that it ends even if this client leaves.
        let _ = tokio::spawn(self.clone().update(turn)).await;
        self.known.load().as_deref().map(|(keys, _)| keys.clone()).ok_or(Problem::AuthUnavailable)
    }

    async fn update(self: Arc<Self>, mut fetched: OwnedMutexGuard<Option<Instant>>) {
        if fetched.is_some_and(|time| time.elapsed() < REST.min(self.refresh)) {
            return;
        }
        match self.fetch().await {
            Ok(keys) => self.known.store(Some(Arc::new((keys, Instant::now())))),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "`jwks_url` can't be read"),
        }
        *fetched = Some(Instant::now());
    }

    async fn fetch(&self) -> anyhow::Result<Arc<[Key]>> {
        #[derive(serde::Deserialize)]
        struct Set {
            keys: Vec<serde_json::Value>,
        }

        self.issuer.tend();
        let request = http::Request::get(&self.target).body(Bytes::new())?;
        let terms = Terms { timeout: TIMEOUT, is_repeatable: true, ..self.issuer.terms(MAX_SIZE) };
        let answer = self.issuer.call(request, &terms).await.into_result();
        let answer = answer.map_err(|problem| anyhow!("{}", problem.code()))?;
        ensure!(answer.status().is_success(), "it answered {}", answer.status());
        let set: Set = serde_json::from_slice(answer.plain().map_err(|why| anyhow!("{why}"))?)?;
        // One key of a kind that we don't know must not cost us the others.
        let keys = set.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        Ok(keys.filter_map(|jwk| self.usable(jwk)).collect())
    }

    fn usable(&self, jwk: Jwk) -> Option<Key> {
        // A secret that is published is no secret.
        let key =
            DecodingKey::from_jwk(&jwk).ok().filter(|k| k.family() != AlgorithmFamily::Hmac)?;
        let mut key = Key::new(jwk.common.key_id, without_sign_byte(key), &self.config);
        if let Some(only) = jwk.common.key_algorithm.and_then(|name| name.to_string().parse().ok())
        {
            key.rules.algorithms.retain(|algorithm| *algorithm == only);
        }
        jwk.common
            .public_key_use
            .is_none_or(|usage| usage == PublicKeyUse::Signature)
            .then_some(key)
    }
}

/// Issuers written in Java put a zero before the modulus, which the verifier doesn't take.
fn without_sign_byte(key: DecodingKey) -> DecodingKey {
    match key.kind() {
        DecodingKeyKind::RsaModulusExponent { n, e } => {
            DecodingKey::from_rsa_raw_components(n.strip_prefix(&[0]).unwrap_or(n), e)
        }
        DecodingKeyKind::SecretOrDer(_) => key,
    }
}
