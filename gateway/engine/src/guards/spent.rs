//! After an order that is in doubt, the next page has a fresh token, and one more click would be a
//! second order. So each caller has a list of the form tokens that they have spent.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::try_join_all;
use proxy::problem::Problem;
use proxy::request::{Caller, Hasher};
use store::{Encoded, Fate, Key, Seen, Space, Store, StoreError, Stored};

use super::tokens::Tokens;
use crate::frozen::Key1;
use crate::requests::{RequestRecord, State};
use crate::stage::{Passage, Stage, Stop};

/// The most forms that one caller may have on their way at once.
const MAX_OPEN: usize = 32;

/// Refuses a form while another of its caller's is in doubt.
pub(crate) struct NoneInDoubt {
    pub tokens: Tokens,
    /// Also puts this one on the list. It is the last to look before the request is sent.
    pub enlists: bool,
}

/// The keys whose requests were not known to be settled when it was written.
#[derive(Clone, Default)]
pub(crate) struct Spent(Vec<Key>);

/// A response has made another caller of the customer.
pub(super) struct NewSession {
    pub before: Option<Caller>,
    pub heir: Caller,
    /// The token that the request came with.
    pub spent: Option<Key>,
}

#[async_trait]
impl Stage for NoneInDoubt {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let claim = passage.holdings.claim.as_ref().filter(|claim| claim.is_form_token);
        let Some((claim, caller)) = claim.zip(passage.request.identity.known()) else {
            return Ok(());
        };
        let (store, own, tokens) = (passage.store, claim.id(), &self.tokens);
        loop {
            let seen = store.read::<Spent>(Spent::key(tokens, caller)).await?;
            let others = seen.value.iter().flat_map(|spent| &spent.0).filter(|key| **key != own);
            let mut open = vec![own];
            for other in try_join_all(others.map(|key| store.read(*key))).await? {
                let is_recent = other.now < RequestRecord::period(&other).since + tokens.ttl;
                match RequestRecord::state_now(&other, store) {
                    Some(State::Unknown(_) | State::Done(_, Some(_))) if is_recent => {
                        return Err(Problem::OutcomeUnknown.into());
                    }
                    Some(State::Running(_)) => open.push(other.key),
                    _ => {}
                }
            }
            if open.len() > MAX_OPEN {
                return Err(Problem::Locked.into());
            }
            let fate = Fate::lasting(Some(passage.deadline.lease() + tokens.ttl));
            if !self.enlists
                || store.replace(&seen, Spent(open).write(seen.key, fate), Vec::new()).await?
            {
                return Ok(());
            }
        }
    }
}

impl NewSession {
    /// Puts all that the customer has spent on the list of the caller that they are now.
    pub(super) async fn hand_over(self, tokens: &Tokens, store: &Store) -> Result<(), StoreError> {
        let mut keys = BTreeSet::from_iter(self.spent);
        if let Some(before) = &self.before {
            let seen = store.read::<Spent>(Spent::key(tokens, before)).await?;
            keys.extend(seen.value.unwrap_or_default().0);
        }
        let mut is_done = keys.is_empty();
        while !is_done {
            let seen: Seen<Spent> = store.read(Spent::key(tokens, &self.heir)).await?;
            keys.extend(seen.value.iter().flat_map(|spent| &spent.0));
            let spent = Spent(keys.iter().copied().collect());
            let write = spent.write(seen.key, Fate::lasting(Some(tokens.ttl)));
            is_done = store.replace(&seen, write, Vec::new()).await?;
        }
        Ok(())
    }
}

impl Spent {
    fn key(tokens: &Tokens, caller: &Caller) -> Key {
        let digest = Hasher::default().part(tokens.group.0).part(caller.id).finish();
        tokens.group.key(&digest).moved_to(Space::Spent)
    }
}

/// A released format may never change.
impl Stored for Spent {
    fn encode(&self) -> Bytes {
        store::encode(2, &Vec::from_iter(self.0.iter().map(|key| key.0)))
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        Ok(Self(value.fields::<Vec<Key1>>(2)?.into_iter().map(Key).collect()))
    }
}
