//! Locks: one request for each key, across routes and gateways.

use serde::{Deserialize, Serialize};

use super::Deadline;
use crate::config;
use crate::problem::Problem;
use crate::request::{Hasher, Request, Values};
use crate::store::{Fate, Group, Key, Lease, Seen, Space, Store, StoreError, Stored};

/// A lock is taken while its record lives, and the record's version is its owner.
#[derive(Serialize, Deserialize)]
struct Taken;

impl Stored for Taken {
    const FORMAT: u8 = 1;
}

#[derive(Default)]
#[must_use = "locks are released, or knowingly left to lapse"]
pub(crate) struct Locks(Vec<Lease>);

/// The request's lock keys, in the one order that all requests take them in.
pub(crate) fn keys(lock: &config::Lock, request: &Request) -> Result<Vec<Key>, Problem> {
    let group = Group::new(Space::Lock, "");
    let key = |template| Ok(group.key(&request.key(template, &mut Hasher::default())?));
    let mut keys = lock.key.iter().map(key).collect::<Result<Vec<_>, Problem>>()?;
    keys.sort();
    keys.dedup();
    Ok(keys)
}

impl Locks {
    /// On a refusal, what was taken before it is still held.
    pub(crate) async fn take(
        &mut self,
        lock: &config::Lock,
        keys: Vec<Key>,
        store: &Store,
        deadline: &Deadline,
    ) -> Result<(), Problem> {
        let until = deadline.after_waiting(*lock.wait);
        for key in keys {
            let mut waiter = store.waiter(key, until);
            let mut seen = Seen::absent(key);
            loop {
                if seen.value.is_none() {
                    match store.take(&seen, &Taken, Fate::lasting(Some(deadline.lease()))).await? {
                        Ok(lease) => break self.0.push(lease),
                        Err(current) => seen = current,
                    }
                } else if waiter.look_again().await {
                    seen = Seen::absent(key);
                } else {
                    return Err(Problem::Locked);
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn release(self, store: &Store) -> Result<(), StoreError> {
        let releases = self.0.into_iter().map(|lease| lease.give_back(store));
        futures_util::future::try_join_all(releases).await.map(drop)
    }

    /// The backend may still be at work, so nobody else may start before the lease ends.
    pub(crate) fn leave(self) {
        self.0.into_iter().for_each(Lease::leave);
    }
}
