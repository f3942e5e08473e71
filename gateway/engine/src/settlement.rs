//! A settlement: one commit that decides, and the debts that follow from it.
//!
//! The debts are stored by that same commit, so any gateway can pay what this one doesn't.

mod debts;
mod reconciler;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use http::HeaderMap;
use store::{Expect, Fate, Key, Lease, Reservation, Store, StoreError, Stored, Write};
use tokio::time::Instant;

use self::debts::GRACE;
pub(crate) use self::debts::{Debt, Debts, Payer};
pub(crate) use self::reconciler::reconcile;

/// How long a client is kept waiting while a debt's record is held by another request.
const WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
#[must_use = "a settlement is applied"]
pub(crate) struct Settlement {
    /// The write that decides. It takes effect only if the lease is still ours.
    pub decision: Option<(Lease, Write)>,
    /// More writes for that commit, so their keys are beside its key.
    pub with: Vec<Write>,
    pub debts: Vec<Debt>,
    /// The debts stand even if the lease was lost.
    pub is_unconditional: bool,
    /// To give back only if the lease is still ours. The record names them, so they pass on with it.
    pub recorded: Vec<Reservation>,
    /// Given back last. They lapse by themselves, so they are not worth storing as debts.
    pub leases: Vec<Lease>,
    /// For the response, and for its replays.
    pub headers: HeaderMap,
}

impl Settlement {
    pub(crate) fn give_back(&mut self, reservations: Vec<Reservation>) {
        self.debts.extend((!reservations.is_empty()).then_some(Debt::GiveBack(reservations)));
    }

    /// Leaves a debt for the reconciler to pay `after` a time.
    pub(crate) fn defer(&mut self, debt: Debt, after: Duration, beside: Key) {
        self.with
            .push(Debts(vec![debt]).write(Debts::new_key().beside(beside), Fate::due_in(after)));
    }

    /// False if the lease had passed to someone else, whose word then stands.
    pub(crate) async fn apply(
        self,
        payers: &[Arc<dyn Payer>],
        store: &Store,
    ) -> Result<bool, StoreError> {
        let Self { decision, mut with, mut debts, is_unconditional, recorded, leases, .. } = self;
        let conditional = usize::from(!recorded.is_empty());
        debts.splice(..0, (conditional > 0).then_some(Debt::GiveBack(recorded)));
        let (mut debts, mut stored_at) = (Debts(debts), None);
        let (mut is_applied, mut is_delete) = (true, false);
        if let Some((lease, write)) = decision {
            let key = (!debts.0.is_empty()).then(|| Debts::new_key().beside(lease.key));
            with.extend(key.map(|key| debts.write(key, Fate::due_in(GRACE))));
            is_delete = write.put.is_none();
            is_applied = lease.settle(store, write, with).await?;
            stored_at = key.filter(|_| is_applied);
        }
        if !is_applied {
            debts.0.drain(..conditional);
        }
        if !debts.0.is_empty() && (is_applied || is_unconditional) {
            match (debts.pay(payers, Instant::now() + WAIT, store).await, stored_at) {
                (Ok(true), Some(key)) => drop(store.tasks.spawn(Debts::strike(key, store.clone()))),
                (Ok(true), None) | (_, Some(_)) => {}
                (_, None) => {
                    let write = debts.write(Debts::new_key(), Fate::due_in(GRACE));
                    store.commit_if(Expect::Anything, write, Vec::new()).await?;
                }
            }
        }
        if !leases.is_empty() {
            try_join_all(leases.into_iter().map(|lease| lease.give_back(store))).await?;
        }
        // A delete leaves no version by which its repeat, after a lost reply, could know it. If it
        // did take effect, the reconciler finds its debts.
        Ok(is_applied || (is_delete && store.has_retried()))
    }
}
