//! Locks: one request for each key, across routes and gateways.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use proxy::problem::Problem;
use proxy::request::{Hasher, Request, Values};
use store::{Encoded, Fate, Group, Key, Lease, Space, StoreError, Stored};

use crate::requests::Ending;
use crate::settlement::Settlement;
use crate::stage::{Held, Passage, Stage, Stop};

pub(crate) struct Locks(pub config::Lock);

/// A lock is taken while its record lives, and the record's version is its owner.
pub(crate) struct LockRecord;

struct HeldLock(Lease);

#[async_trait]
impl Stage for Locks {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let Passage { store, deadline, .. } = *passage;
        let until = deadline.after_waiting(*self.0.wait);
        for key in self.keys(passage.request)? {
            let mut waiter = store.waiter(key, until).lined_up();
            let mut seen = store.glance(key).await?;
            loop {
                if seen.value.is_none() && !waiter.is_behind() {
                    let fate = Fate::lasting(Some(deadline.lease()));
                    match store.take(&seen, &LockRecord, fate).await? {
                        Ok(lease) => break passage.holdings.held.push(Box::new(HeldLock(lease))),
                        Err(current) => seen = current,
                    }
                } else if waiter.look_again().await {
                    seen = store.glance(key).await?;
                } else {
                    return Err(Problem::Locked.into());
                }
            }
        }
        Ok(())
    }

    fn takes(&self) -> bool {
        true
    }

    fn longest(&self) -> Duration {
        *self.0.wait
    }
}

impl Locks {
    /// In the one order that all requests take them in.
    fn keys(&self, request: &Request) -> Result<Vec<Key>, Problem> {
        let group = Group::new(Space::Lock, "");
        let key = |template| Ok(group.key(&request.key(template, &mut Hasher::default())?));
        let mut keys = self.0.key.iter().map(key).collect::<Result<Vec<_>, Problem>>()?;
        keys.sort();
        keys.dedup();
        Ok(keys)
    }
}

impl Held for HeldLock {
    fn settle(self: Box<Self>, ending: &Ending, settlement: &mut Settlement) {
        match ending.judgement.is_in_doubt() {
            // The backend may still be at work, so nobody else may start before the lease ends.
            true => self.0.leave(),
            false => settlement.leases.push(self.0),
        }
    }
}

/// Format 1 has no fields.
impl Stored for LockRecord {
    fn encode(&self) -> Bytes {
        store::encode(1, &())
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        value.fields(1).map(|()| Self)
    }
}
