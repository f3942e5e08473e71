//! ACME's `http-01` challenges. They are in the store, so that any gateway can answer one.

use std::time::Duration;

use bytes::Bytes;
use proxy::request::Hasher;
use store::{Expect, Fate, Group, Key, Space, Store, StoreError, Write};

pub(crate) const PREFIX: &str = "/.well-known/acme-challenge/";
const KEEP: Duration = Duration::from_secs(600);

pub async fn publish(token: &str, answer: &str, store: &Store) -> Result<(), StoreError> {
    let put = Some((Bytes::copy_from_slice(answer.as_bytes()), Fate::lasting(Some(KEEP))));
    store.commit_if(Expect::Anything, Write { key: key(token), put }, Vec::new()).await.map(drop)
}

/// `None` if it is not one of ours: a backend may have challenges of its own.
pub(crate) async fn answer(token: &str, store: &Store) -> Option<Bytes> {
    Some(store.get(key(token)).await.ok()?.1?.value)
}

fn key(token: &str) -> Key {
    Group::new(Space::Certificate, "challenge").key(&Hasher::default().part(token).finish())
}
