//! The catalog: indexes that lead from a value to the records that have it, in time order.
//!
//! It is kept beside the records and not in their commits, so it can lag or lose its last cards. Whoever
//! uses it reads the records themselves, and whoever fills it can do so again from those.

use futures_util::future::try_join_all;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Key, Seen, Store, StoreError, Stored, Time};

/// A digest of one value of one field. Two values may share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(pub u64);

/// What the catalog knows of one record. It replaces the record's earlier card, unless that is newer.
#[derive(Clone, Debug)]
pub struct Card {
    pub key: Key,
    pub time: Time,
    /// With none, the record is taken out.
    pub terms: Vec<Term>,
    pub expires: Option<Time>,
}

/// A record's place in a list that is in time order.
pub type Position = (Time, Key);

/// Asks for the cards with one term, newest first.
#[derive(Clone)]
pub struct Lookup {
    pub term: Term,
    pub since: Time,
    /// Only those before this.
    pub before: Position,
    pub limit: usize,
}

/// Is told of each write that a commit has applied, on the writer's own task.
pub trait Observer: Send + Sync {
    fn saw(&self, write: &super::Write, now: Time);
}

impl Term {
    /// The digests are stored, so they may never change.
    pub fn of(field: &str, value: &[u8]) -> Self {
        Self(xxh3_64_with_seed(value, xxh3_64_with_seed(field.as_bytes(), 0)))
    }
}

impl Lookup {
    pub const END: Position = (Time((1 << 53) - 1), Key([u8::MAX; Key::LENGTH]));

    pub fn newest(term: Term, limit: usize) -> Self {
        Self { term, since: Time(0), before: Self::END, limit }
    }
}

impl Store {
    /// No two of them may have the same key. It also drops as many expired cards, or a few.
    pub async fn file(&self, cards: Vec<Card>) -> Result<(), StoreError> {
        self.backend.file(cards).await
    }

    pub async fn look_up(&self, lookup: &Lookup) -> Result<Vec<Position>, StoreError> {
        self.call(|| self.backend.look_up(lookup)).await
    }

    /// What `view` makes of each record, in the same order. A record is let go as soon as it is viewed,
    /// since large ones can't all be held at once.
    pub async fn view_all<T: Stored, View>(
        &self,
        keys: impl Iterator<Item = Key>,
        view: impl Fn(Seen<T>) -> Option<View>,
    ) -> Result<Vec<Option<View>>, StoreError> {
        let one = async |key| {
            let (now, record) = self.get(key).await?;
            Ok(Seen::new(key, record, now).ok().filter(|it| it.value.is_some()).and_then(&view))
        };
        try_join_all(keys.map(one)).await
    }
}
