//! `[tls.acme]`: keeps a certificate in the store, and in service. Of the gateways that share the
//! store, one orders it and the others find it there.

mod order;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use bytes::Bytes;
use proxy::request::Hasher;
use proxy::upstream::Web;
use store::{Encoded, Expect, Fate, Group, Key, Space, Store, StoreError, Stored, Write};
use telemetry::{METRICS, labels};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::tls::{self, Issued};

/// An order is given up after this long, and another gateway may try a little later.
const ORDER_TIME: Duration = Duration::from_secs(90);
const TURN: Duration = Duration::from_secs(100);
/// How often the store is looked at while a certificate is wanted, and otherwise.
const SOON: Duration = Duration::from_secs(1);
const RARELY: Duration = Duration::from_secs(600);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(crate) struct Acme {
    config: config::Acme,
    /// In lower case and in order, so that only another set of them needs another certificate.
    domains: Vec<String>,
    web: Web,
    issued: Issued,
}

/// A certificate's chain and its private key, both as PEM text.
struct Certificate(String, String);

pub(super) struct Tending(
    pub Arc<Acme>,
    #[expect(dead_code, reason = "dropping it ends the task")] AbortOnDropHandle<()>,
);

/// When a certificate is to be renewed, and when it expires.
type Term = (SystemTime, SystemTime);

impl Acme {
    pub(super) fn new(config: &config::Acme, web: Web, issued: &Issued) -> Self {
        let names =
            config.domains.iter().map(|it| it.trim().trim_end_matches('.').to_ascii_lowercase());
        let domains = std::collections::BTreeSet::from_iter(names).into_iter().collect();
        Self { config: config.clone(), domains, web, issued: issued.clone() }
    }

    /// Puts the stored certificate into service, if there is one. Until then, one that was issued for
    /// other `domains` keeps the names that they had in common at work.
    pub(super) async fn load(&self, store: &Store) -> anyhow::Result<Option<Term>> {
        if let Some(certificate) = store.read(self.key("certificate")).await?.value {
            return self.serve(&certificate).map(Some);
        }
        for domain in &self.domains {
            if self.issued.load().is_none()
                && let Some(earlier) = store.read(self.key_for("latest", domain)).await?.value
            {
                self.serve(&earlier)?;
            }
        }
        Ok(None)
    }

    async fn keep(
        &self,
        certificate: &Certificate,
        life: Duration,
        store: &Store,
    ) -> Result<(), StoreError> {
        let copies = self.domains.iter().map(|domain| {
            certificate.write(self.key_for("latest", domain), Fate::lasting(Some(life)))
        });
        for write in
            [certificate.write(self.key("certificate"), Fate::Keep)].into_iter().chain(copies)
        {
            store.commit_if(Expect::Anything, write, Vec::new()).await?;
        }
        Ok(())
    }

    /// Looks after the certificate for as long as the result is held.
    pub(super) fn tend(self: Arc<Self>, store: &Store) -> Tending {
        Tending(self.clone(), AbortOnDropHandle::new(tokio::spawn(self.run(store.clone()))))
    }

    async fn run(self: Arc<Self>, store: Store) {
        let mut failures = 0;
        loop {
            let pause = self.look(&mut failures, &store).await.unwrap_or_else(|error| {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "the stored certificate can't be looked after"
                );
                SOON * 10
            });
            sleep(pause).await;
        }
    }

    /// Orders a certificate if one is wanted and it is our turn. Gives the time until the next look.
    async fn look(&self, failures: &mut u32, store: &Store) -> anyhow::Result<Duration> {
        let term = self.load(store).await?;
        let until = |time: SystemTime| time.duration_since(SystemTime::now()).ok();
        if let Some(left) = term.and_then(|(renewal, _)| until(renewal)) {
            return Ok(left.min(RARELY));
        }
        if !self.hold_turn(Expect::Absent, TURN, store).await? || self.load(store).await? != term {
            return Ok(SOON);
        }
        let ordered = timeout(ORDER_TIME, order::order(self, store)).await;
        let ordered = ordered.context("the authority did not finish in time").flatten();
        let result = if ordered.is_ok() { "ok" } else { "failed" };
        METRICS.certificate_orders.get_or_create(&labels([("result", result)])).inc();
        let domains = self.domains.join(", ");
        let pause = match ordered.and_then(|it| Ok((self.serve(&it)?, it))) {
            Ok(((renewal, end), certificate)) => {
                self.keep(&certificate, until(end).unwrap_or(SOON), &store.retrying()).await?;
                tracing::info!(domains, "a certificate is issued");
                // One that is due at once, as by a wrong clock, must not be ordered again and again.
                *failures = if until(renewal).is_some() { 0 } else { *failures + 1 };
                SOON * 3_u32.pow((*failures).min(8))
            }
            Err(error) => {
                tracing::error!(
                    domains,
                    error = format!("{error:#}"),
                    "no certificate could be ordered"
                );
                *failures += 1;
                // Authorities limit failed orders, but several must fit into the time that is left.
                let left = term.and_then(|(_, end)| until(end)).unwrap_or(Duration::MAX);
                (SOON * 3_u32.pow((*failures).min(8))).min(left / 8).clamp(SOON, LONGEST_PAUSE)
            }
        };
        // The pause holds for all gateways.
        self.hold_turn(Expect::Anything, pause, store).await?;
        Ok(SOON)
    }

    async fn hold_turn(
        &self,
        expect: Expect,
        time: Duration,
        store: &Store,
    ) -> Result<bool, StoreError> {
        // By all the settings, so that a corrected config need not wait out a pause.
        let settings = format!("turn {:?} {:?}", self.config.email, self.config.ca);
        let write = Write {
            key: self.key(&settings),
            put: Some((Bytes::new(), Fate::lasting(Some(time)))),
        };
        store.commit_if(expect, write, Vec::new()).await
    }

    /// It is renewed when a third of its life is left.
    fn serve(&self, Certificate(chain, key): &Certificate) -> anyhow::Result<Term> {
        let certified = tls::parse(("the issued certificate", chain), ("its key", key))?;
        let (_, parsed) = x509_parser::parse_x509_certificate(certified.end_entity_cert()?)?;
        let [start, end] = [parsed.validity().not_before, parsed.validity().not_after]
            .map(|time| Duration::from_secs(time.timestamp().try_into().unwrap_or(0)));
        METRICS.certificate_expiry.get_or_create(&labels([])).set(end.as_secs_f64());
        self.issued.store(Some(certified.clone()));
        let epoch = SystemTime::UNIX_EPOCH;
        Ok((epoch + end - end.saturating_sub(start) / 3, epoch + end))
    }

    fn key(&self, kind: &str) -> Key {
        self.key_for(kind, &self.domains.join(" "))
    }

    fn key_for(&self, kind: &str, subject: &str) -> Key {
        let mut hasher = Hasher::default();
        hasher.part(self.config.directory.to_string()).part(subject);
        Group::new(Space::Certificate, kind).key(&hasher.finish())
    }

    fn account_key(&self) -> Key {
        self.key_for("account", self.config.email.as_deref().unwrap_or_default())
    }
}

impl Stored for Certificate {
    fn encode(&self) -> Bytes {
        store::encode(2, &(&self.0, &self.1))
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        value.fields(2).map(|(first, second)| Self(first, second))
    }
}
