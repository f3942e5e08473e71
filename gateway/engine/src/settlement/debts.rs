//! What is left to do after a decision. Each debt is safe to pay any number of times.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use store::{Expect, Group, Key, Reservation, Space, Store, StoreError, Version, Write};
use tokio::time::Instant;

/// How long a gateway has to itself for paying, before the reconcilers try.
pub(super) const GRACE: Duration = Duration::from_secs(2);

pub(crate) enum Debt {
    GiveBack(Vec<Reservation>),
    /// With a version, it is made only while the record has that one.
    Write(Option<Version>, Write),
    /// Terms that only the `Payer` with this group can read.
    Guard(Group, Bytes),
}

/// A guard whose debts take more than a write.
#[async_trait]
pub(crate) trait Payer: Send + Sync {
    fn group(&self) -> Group;

    /// False if a record that it needs is still held at the time `until`.
    async fn pay(
        self: Arc<Self>,
        terms: &[u8],
        until: Instant,
        store: &Store,
    ) -> Result<bool, StoreError>;
}

/// The debts of one settlement, in the order in which they are paid.
pub(crate) struct Debts(pub Vec<Debt>);

impl Debts {
    pub(crate) fn group() -> Group {
        Group([Space::Debts as u8, 0, 0, 0, 0])
    }

    pub(super) fn new_key() -> Key {
        Self::group().key(&crate::chance::random())
    }

    /// Says whether all are paid. A debt whose guard has left the config is void.
    pub(super) async fn pay(
        &self,
        payers: &[Arc<dyn Payer>],
        until: Instant,
        store: &Store,
    ) -> Result<bool, StoreError> {
        let mut is_paid = true;
        for debt in &self.0 {
            match debt {
                Debt::GiveBack(reservations) => store.give_back(reservations).await?,
                Debt::Write(version, write) => {
                    let expect = version.map_or(Expect::Anything, Expect::Version);
                    store.commit_if(expect, write.clone(), Vec::new()).await?;
                }
                Debt::Guard(group, terms) => {
                    if let Some(payer) = payers.iter().find(|payer| payer.group() == *group) {
                        is_paid &= payer.clone().pay(terms, until, store).await?;
                    }
                }
            }
        }
        Ok(is_paid)
    }

    /// Removes the record of debts that are paid. If that fails, they are only paid again.
    pub(super) async fn strike(key: Key, store: Store) {
        let _ = store.commit_if(Expect::Anything, Write::delete(key), Vec::new()).await;
    }
}
