//! When to ask the backend about a request next, and what it has said so far.
//!
//! It is a record of its own, so that asking never changes the version of the request's record, by
//! which a late answer knows that it may still settle. It is written with the claim, due at the end
//! of the lease, and so it is what tells the other gateways of a crash.

use std::time::Duration;

use store::{Fate, Key, Queue, Seen, Store, StoreError, Stored, Time, When, Write};
use tokio::time::Instant;

use super::RequestRecord;
use crate::verify::Attempts;

/// Retries cause no more than one call in this time.
const REST: Duration = Duration::from_secs(1);
/// A due time before all others: a customer is waiting.
const AT_ONCE: Time = Time(1);

/// Once `verify` has given up, it is in no queue.
#[derive(Clone)]
pub struct Inquiry {
    /// The request's record.
    pub(crate) subject: Key,
    pub attempts: Attempts,
    /// A call is under way until the due time.
    pub(crate) is_asking: bool,
    /// When a client's retry last brought it forward.
    pub(super) hastened: Time,
}

impl Inquiry {
    pub(crate) fn new(subject: Key) -> Self {
        Self { subject, attempts: Attempts::default(), is_asking: false, hastened: Time(0) }
    }

    /// The inquiry into a request that is in doubt, if its route had `verify`.
    pub async fn of(
        request: &Seen<RequestRecord>,
        store: &Store,
    ) -> Result<Option<Seen<Self>>, StoreError> {
        let Some(id) = Self::id(request, store) else { return Ok(None) };
        store.read(id).await.map(Some)
    }

    pub(crate) fn id(request: &Seen<RequestRecord>, store: &Store) -> Option<Key> {
        RequestRecord::state_now(request, store)?.unsettled()?.inquiry(request.key)
    }

    /// A new inquiry with this id, whose first turn is `after` a time.
    pub(super) fn open(id: Key, subject: Key, after: Duration) -> Write {
        Self::new(subject).write(id, Fate::due_in(after))
    }

    /// Whether a client's retry has asked for its next call.
    pub(crate) fn is_awaited(&self, now: Time) -> bool {
        let last = self.attempts.kept.last().map_or(Time(0), |attempt| attempt.time);
        self.hastened > last && now.since(self.hastened) < Duration::from_secs(60)
    }

    /// Puts it at the front of its queue unless a call is under way, and waits for that call.
    pub(crate) async fn hasten(id: Key, until: Instant, store: &Store) -> Result<(), StoreError> {
        let (mut waiter, mut calls) = (store.waiter(id, until), None);
        loop {
            let seen = store.read::<Self>(id).await?;
            let due = seen.record.as_ref().and_then(|record| record.due());
            let (Some(inquiry), Some(due)) = (seen.value.clone(), due) else { return Ok(()) };
            if *calls.get_or_insert(inquiry.attempts.count) != inquiry.attempts.count {
                return Ok(());
            }
            let is_orphan = seen.record.iter().any(|record| store.is_orphan(record));
            if due != AT_ONCE && (!inquiry.is_asking || seen.has_lapsed() || is_orphan) {
                if seen.now.since(inquiry.hastened) < REST {
                    return Ok(());
                }
                let hastened = Self { hastened: seen.now, is_asking: false, ..inquiry };
                let write = hastened.write(id, Fate::Due(Queue::Active, When::At(AT_ONCE)));
                store.replace(&seen, write, Vec::new()).await?;
            }
            if !waiter.look_again().await {
                return Ok(());
            }
        }
    }
}
