//! An issuer's published keys: fetched on first use, when they grow old, and when none fits a token.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use arc_swap::ArcSwapOption;
use config::Url;
use proxy::problem::Problem;
use proxy::upstream::{Network, Trust, Web};
use serde_json::Value;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use super::key::Key;
use super::token::Token;

/// Made-up tokens cause no more than one fetch in this time.
const REST: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Jwks {
    /// That of the `auth` table.
    name: String,
    url: Url,
    web: Web,
    refresh: Duration,
    known: Arc<IssuerKeys>,
    /// When the last fetch failed, if it did.
    failed: parking_lot::Mutex<Option<Instant>>,
    /// Whoever holds this is fetching.
    last: Arc<Mutex<LastFetch>>,
}

/// The keys, and when they were fetched. They stay for as long as no usable ones can be had, also
/// through a reload.
#[derive(Default)]
pub struct IssuerKeys(ArcSwapOption<(Vec<Key>, Instant)>);

#[derive(Default)]
struct LastFetch {
    ended: Option<Instant>,
    /// What it has found. The log is told of a set only once.
    set: Vec<Value>,
}

impl Jwks {
    pub(super) fn new(
        name: &str,
        url: &Url,
        refresh: Duration,
        (trust, known): (Trust, Arc<IssuerKeys>),
        network: &Arc<dyn Network>,
    ) -> Self {
        let web = Web { name: "jwks", trust, network: network.clone(), timeout: TIMEOUT };
        let (failed, last) = Default::default();
        Self { name: name.into(), url: url.clone(), web, refresh, known, failed, last }
    }

    pub(super) async fn has_signed(self: &Arc<Self>, token: &Token<'_>) -> Result<bool, Problem> {
        let id = &token.header.kid;
        let fits = |key: &Key| {
            (id.is_none() || key.id.is_none() || key.id == *id) && key.has_signed(token)
        };
        // After a quiet time the request waits for the issuer, which may have withdrawn the key.
        let tried = self.known.0.load_full();
        let tried = tried.filter(|known| known.1.elapsed() / 2 < self.refresh || self.is_down());
        if let Some((_, since)) = tried.as_deref().filter(|(keys, _)| keys.iter().any(fits)) {
            if since.elapsed() > self.refresh
                && let Ok(turn) = self.last.clone().try_lock_owned()
            {
                tokio::spawn(self.clone().update(turn));
            }
            return Ok(true);
        }
        let turn = self.last.clone().lock_owned().await;
        // In a task, so that it ends even if this client leaves.
        let _ = tokio::spawn(self.clone().update(turn)).await;
        let known = self.known.0.load_full().ok_or(Problem::AuthUnavailable)?;
        let (keys, _) = &*known;
        let is_signed =
            !tried.is_some_and(|tried| Arc::ptr_eq(&tried, &known)) && keys.iter().any(fits);
        // It may be a new key, and a 401 would log its user out.
        let is_unheard_of = id.is_some() && keys.iter().all(|key| key.id != *id);
        if !is_signed && is_unheard_of && self.is_down() {
            return Err(Problem::AuthUnavailable);
        }
        Ok(is_signed)
    }

    /// Under steady traffic, one failure follows another within this time.
    fn is_down(&self) -> bool {
        self.failed.lock().is_some_and(|time| time.elapsed() < self.refresh.max(REST) + TIMEOUT)
    }

    async fn update(self: Arc<Self>, mut last: OwnedMutexGuard<LastFetch>) {
        if last.ended.is_some_and(|time| time.elapsed() < REST.min(self.refresh)) {
            return;
        }
        let fetched = self.fetch(&mut last).await;
        *self.failed.lock() = fetched.is_err().then(Instant::now);
        match fetched {
            Ok(keys) => self.known.0.store(Some(Arc::new((keys, Instant::now())))),
            Err(error) => {
                tracing::warn!(
                    auth = self.name,
                    error = format!("{error:#}"),
                    "`jwks_url` can't be read"
                )
            }
        }
        last.ended = Some(Instant::now());
    }

    async fn fetch(&self, last: &mut LastFetch) -> anyhow::Result<Vec<Key>> {
        let (answer, url) = self.web.get(&self.url).await?;
        ensure!(answer.status().is_success(), "it answered {}", answer.status());
        let body = answer.plain().map_err(|why| anyhow!("{why}"))?;
        let document: Value =
            serde_json::from_slice(body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body))?;
        let set = document["keys"].as_array().context("it has no list of `keys`")?;
        let (auth, is_news) = (&self.name, *set != last.set);
        last.set.clone_from(set);
        // One key that is of no use must not cost us the others.
        let usable = |jwk: &Value| {
            let tell = |why: &anyhow::Error| {
                if is_news {
                    tracing::warn!(auth, kid = jwk["kid"].as_str(), %why, "an issuer's key is passed over");
                }
            };
            Key::of_jwk(jwk).inspect_err(tell).ok()
        };
        let keys = Vec::from_iter(set.iter().filter_map(usable));
        ensure!(!keys.is_empty(), "it has no usable key; any that were fetched before stay in use");
        if is_news {
            let kids = Vec::from_iter(keys.iter().filter_map(|key| key.id.as_deref())).join(", ");
            // After any redirect, and without the query, which may be a secret.
            let from = format!("{}{}", url.origin().ascii_serialization(), url.path());
            tracing::info!(auth, from, kids, "an issuer has new keys");
        }
        Ok(keys)
    }
}
