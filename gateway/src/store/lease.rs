//! Typed records, and the steps that guards share: look at one, take it, settle it or give it back.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Commit, Committed, Expect, Fate, Key, Record, Store, StoreError, Time, Version, Write,
};

/// A type that is kept in the store: one byte for its format, then its fields in postcard.
///
/// Postcard goes by position, so a change to the fields needs a new `FORMAT`, and a `decode` that
/// still reads the earlier ones.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const FORMAT: u8;

    fn encode(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(256);
        bytes.push(Self::FORMAT);
        postcard::to_extend(self, bytes).expect("plain data, written to memory").into()
    }

    /// An empty value is a fence (see `Store::take`), which stands for no record.
    fn decode(bytes: &[u8]) -> Result<Option<Self>, StoreError> {
        match bytes.split_first() {
            None => Ok(None),
            Some((format, fields)) if *format == Self::FORMAT => {
                postcard::from_bytes(fields).map(Some).map_err(StoreError::unreadable)
            }
            Some((format, _)) => {
                Err(StoreError::unreadable(format!("format {format} is from a newer ordergate")))
            }
        }
    }

    fn write(&self, key: Key, fate: Fate) -> Write {
        Write { key, put: Some((self.encode(), fate)) }
    }
}

/// A record as it was at one moment.
pub(crate) struct Seen<T> {
    pub key: Key,
    pub value: Option<T>,
    pub record: Option<Record>,
    pub now: Time,
}

/// A record that this task wrote. It is ours for as long as nobody else has written it.
#[must_use = "a lease is settled, given back, or knowingly left to lapse"]
pub(crate) struct Lease {
    pub key: Key,
    pub taken_at: Time,
    version: Version,
    before: Option<Record>,
}

impl<T: Stored> Seen<T> {
    pub(crate) fn new(key: Key, record: Option<Record>, now: Time) -> Result<Self, StoreError> {
        let value = record.as_ref().map(|record| T::decode(&record.value)).transpose()?.flatten();
        Ok(Self { key, value, record, now })
    }

    /// A guess that saves a read: if it is wrong, `take` tells what is there.
    pub(crate) fn absent(key: Key) -> Self {
        Self { key, value: None, record: None, now: Time::default() }
    }

    /// Whether the record's due time, which is its holder's lease, has come.
    pub(crate) fn has_lapsed(&self) -> bool {
        self.lease_left().is_zero()
    }

    pub(crate) fn lease_left(&self) -> Duration {
        self.record.as_ref().and_then(Record::due).unwrap_or_default().since(self.now)
    }

    fn expect(&self) -> Expect {
        expect(self.record.as_ref())
    }
}

impl Store {
    pub(crate) async fn read<T: Stored>(&self, key: Key) -> Result<Seen<T>, StoreError> {
        let (now, record) = self.get(key).await?;
        Seen::new(key, record, now)
    }

    /// Writes `value` if the record is still as `seen`; otherwise returns it as it is now.
    ///
    /// After an error the write may have happened, or may still be on its way. It is then undone in
    /// the background, so that a request that was never sent leaves nothing taken.
    pub(crate) async fn take<T: Stored>(
        &self,
        seen: &Seen<T>,
        value: &T,
        fate: Fate,
    ) -> Result<Result<Lease, Seen<T>>, StoreError> {
        let key = seen.key;
        let commit =
            Commit { replicated: true, ..Commit::new(seen.expect(), value.write(key, fate)) };
        let lease = |taken_at| Lease {
            key,
            taken_at,
            version: commit.version,
            before: seen.record.clone(),
        };
        match self.commit(&commit).await {
            Ok(Committed::Applied(now)) => Ok(Ok(lease(now))),
            Ok(Committed::Conflict(now, record)) => Seen::new(key, record, now).map(Err),
            Err(error) => {
                if error.in_doubt {
                    self.tasks.spawn(lease(seen.now).revoke(self.patient()));
                }
                Err(error)
            }
        }
    }

    /// Applies `writes` if the record is still as `seen`, and says whether it was.
    pub(crate) async fn replace<T: Stored>(
        &self,
        seen: &Seen<T>,
        write: Write,
        with: Vec<Write>,
    ) -> Result<bool, StoreError> {
        self.commit_if(seen.expect(), write, with).await
    }

    pub(crate) async fn commit_if(
        &self,
        expect: Expect,
        write: Write,
        with: Vec<Write>,
    ) -> Result<bool, StoreError> {
        let mut commit = Commit::new(expect, write);
        commit.writes.extend(with);
        Ok(matches!(self.commit(&commit).await?, Committed::Applied(_)))
    }
}

impl Lease {
    /// Takes over, without a write, from whoever wrote the record that was seen.
    pub(crate) fn adopt<T>(seen: &Seen<T>) -> Option<Self> {
        let version = seen.record.as_ref()?.version;
        Some(Self { key: seen.key, taken_at: seen.now, version, before: seen.record.clone() })
    }

    /// Makes the holder's last write, and `with` in the same commit. False if the lease was lost.
    pub(crate) async fn settle(
        self,
        store: &Store,
        write: Write,
        with: Vec<Write>,
    ) -> Result<bool, StoreError> {
        store.commit_if(Expect::Version(self.version), write, with).await
    }

    /// Writes the record again, and keeps it. False if the lease was lost.
    pub(crate) async fn amend(&mut self, store: &Store, write: Write) -> Result<bool, StoreError> {
        let commit =
            Commit { replicated: true, ..Commit::new(Expect::Version(self.version), write) };
        let is_applied = matches!(store.commit(&commit).await?, Committed::Applied(_));
        self.version = commit.version;
        Ok(is_applied)
    }

    /// Puts back what was there before.
    pub(crate) async fn give_back(self, store: &Store) -> Result<bool, StoreError> {
        let undo = self.undo();
        self.settle(store, undo, Vec::new()).await
    }

    /// Leaves the record as it is, for its due time or its expiry to deal with.
    pub(crate) fn leave(self) {}

    fn undo(&self) -> Write {
        self.before
            .as_ref()
            .map_or(Write::delete(self.key), |record| Write::restore(self.key, record))
    }

    /// Gives back a write that may not have arrived yet. If it hasn't, the record gets a new
    /// version, or a fence takes its empty place, so that the write fails its check when it does.
    async fn revoke(self, store: Store) -> Result<(), StoreError> {
        const FENCE: Duration = Duration::from_secs(900);
        let (ours, untouched) = (Expect::Version(self.version), expect(self.before.as_ref()));
        let write = match self.before {
            Some(_) => self.undo(),
            None => Write { key: self.key, put: Some((Bytes::new(), Fate::lasting(Some(FENCE)))) },
        };
        let mut guess = ours;
        while let Committed::Conflict(_, now) =
            store.commit(&Commit::new(guess, write.clone())).await?
        {
            guess = expect(now.as_ref());
            if guess != ours && guess != untouched {
                break;
            }
        }
        Ok(())
    }
}

fn expect(record: Option<&Record>) -> Expect {
    record.map_or(Expect::Absent, |record| Expect::Version(record.version))
}
