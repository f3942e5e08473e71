//! Typed records, and the steps that guards share: look at one, take it, settle it or give it back.

use std::time::Duration;

use bytes::Bytes;

use super::{
    Commit, Committed, Expect, Fate, Key, Record, Store, StoreError, Stored, Time, Toll, Version,
    Write,
};

/// A record as it was at one moment.
pub struct Seen<T> {
    pub key: Key,
    pub value: Option<T>,
    pub record: Option<Record>,
    pub now: Time,
}

/// A record that this task wrote. It is ours for as long as nobody else has written it.
#[must_use = "a lease is settled, given back, or knowingly left to lapse"]
pub struct Lease {
    pub key: Key,
    pub taken_at: Time,
    version: Version,
    /// The version of an `amend` that failed, and yet may have taken effect.
    unconfirmed: Option<Version>,
    before: Option<Record>,
}

impl<T: Stored> Seen<T> {
    pub fn new(key: Key, record: Option<Record>, now: Time) -> Result<Self, StoreError> {
        let value = record.as_ref().map(|record| T::read(&record.value)).transpose()?.flatten();
        Ok(Self { key, value, record, now })
    }

    /// A guess that saves a read: if it is wrong, `take` tells what is there.
    pub fn absent(key: Key) -> Self {
        Self { key, value: None, record: None, now: Time::default() }
    }

    /// Whether the record's due time, which is its holder's lease, has come.
    pub fn has_lapsed(&self) -> bool {
        self.lease_left().is_zero()
    }

    pub fn lease_left(&self) -> Duration {
        self.record.as_ref().and_then(Record::due).unwrap_or_default().since(self.now)
    }

    fn expect(&self) -> Expect {
        expect(self.record.as_ref())
    }
}

impl Store {
    pub async fn read<T: Stored>(&self, key: Key) -> Result<Seen<T>, StoreError> {
        let (now, record) = self.get(key).await?;
        Seen::new(key, record, now)
    }

    /// What to try `take` with. A store in this process is read, so that whoever finds the record taken
    /// needn't wait for the disk. For any other it guesses that there is none, which saves a round trip.
    pub async fn glance<T: Stored>(&self, key: Key) -> Result<Seen<T>, StoreError> {
        if self.is_exclusive() { self.read(key).await } else { Ok(Seen::absent(key)) }
    }

    /// Writes `value` if the record is still as `seen`; otherwise returns it as it is now.
    ///
    /// After an error the write may have happened, or may still be on its way. It is then undone in
    /// the background, so that a request that was never sent leaves nothing taken.
    pub async fn take<T: Stored>(
        &self,
        seen: &Seen<T>,
        value: &T,
        fate: Fate,
    ) -> Result<Result<Lease, Seen<T>>, StoreError> {
        self.take_with(seen, value, fate, None, None).await
    }

    /// The same, with another write in that commit, and after a toll. Undoing leaves both in place.
    pub async fn take_with<T: Stored>(
        &self,
        seen: &Seen<T>,
        value: &T,
        fate: Fate,
        with: Option<Write>,
        toll: Option<&mut Toll>,
    ) -> Result<Result<Lease, Seen<T>>, StoreError> {
        let key = seen.key;
        let mut commit =
            Commit { replicated: true, ..Commit::new(seen.expect(), value.write(key, fate)) };
        commit.writes.extend(with);
        let lease = |taken_at| Lease {
            key,
            taken_at,
            version: commit.version,
            unconfirmed: None,
            before: seen.record.clone(),
        };
        let committed = match toll {
            Some(toll) => Box::pin(self.commit_after(toll, &commit)).await,
            None => self.commit(&commit).await,
        };
        match committed {
            Ok(Committed::Applied(now)) => Ok(Ok(lease(now))),
            Ok(Committed::Conflict(now, record)) => Seen::new(key, record, now).map(Err),
            Err(error) => {
                if error.in_doubt {
                    self.tasks.spawn(lease(seen.now).revoke(self.retrying()));
                }
                Err(error)
            }
        }
    }

    /// Applies `writes` if the record is still as `seen`, and says whether it was.
    pub async fn replace<T: Stored>(
        &self,
        seen: &Seen<T>,
        write: Write,
        with: Vec<Write>,
    ) -> Result<bool, StoreError> {
        self.commit_if(seen.expect(), write, with).await
    }

    pub async fn commit_if(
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
    pub fn adopt<T>(seen: &Seen<T>) -> Option<Self> {
        let version = seen.record.as_ref()?.version;
        let before = seen.record.clone();
        Some(Self { key: seen.key, taken_at: seen.now, version, unconfirmed: None, before })
    }

    /// Makes the holder's last write, and `with` in the same commit. False if the lease was lost.
    pub async fn settle(
        self,
        store: &Store,
        write: Write,
        with: Vec<Write>,
    ) -> Result<bool, StoreError> {
        let mut commit = Commit::new(Expect::Version(self.version), write);
        commit.writes.extend(with);
        let mut result = store.commit(&commit).await?;
        if let Committed::Conflict(_, Some(found)) = &result
            && Some(found.version) == self.unconfirmed
        {
            commit.expect = Expect::Version(found.version);
            result = store.commit(&commit).await?;
        }
        Ok(matches!(result, Committed::Applied(_)))
    }

    pub async fn is_ours(&self, store: &Store) -> Result<bool, StoreError> {
        Ok(store.get(self.key).await?.1.is_some_and(|record| record.version == self.version))
    }

    /// The version that the record has for as long as it is ours, for a write that is made later.
    pub fn into_version(self) -> Version {
        self.version
    }

    /// Writes the record again, and keeps it. False if the lease was lost.
    pub async fn amend(
        &mut self,
        store: &Store,
        write: Write,
        with: Option<Write>,
    ) -> Result<bool, StoreError> {
        let mut commit =
            Commit { replicated: true, ..Commit::new(Expect::Version(self.version), write) };
        commit.writes.extend(with);
        self.unconfirmed = Some(commit.version);
        let is_applied = matches!(store.commit(&commit).await?, Committed::Applied(_));
        (self.version, self.unconfirmed) = (commit.version, None);
        Ok(is_applied)
    }

    /// Puts back what was there before.
    pub async fn give_back(self, store: &Store) -> Result<bool, StoreError> {
        let undo = self.undo();
        self.settle(store, undo, Vec::new()).await
    }

    /// Leaves the record as it is, for its due time or its expiry to deal with.
    pub fn leave(self) {}

    /// The write that puts back what was there before.
    pub fn undo(&self) -> Write {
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
