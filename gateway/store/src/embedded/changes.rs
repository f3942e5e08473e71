//! The changes of one batch to one keyspace. They reach fjall in the order of their keys, so that each
//! finds its way through the memtable still in the processor's cache.

use std::time::Duration;

use fjall::{Database, Keyspace, PersistMode, Slice};

use super::chores;

/// So many changes are worth a table of their own.
const TABLE: usize = 4_000;
/// So many are sorted without a break.
const SORTED_AT_ONCE: usize = 2048;

/// Each has a key, and a value unless it is a removal.
pub(super) struct Changes<K>(Vec<(K, Option<Slice>)>);

impl<K> Default for Changes<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord> Changes<K> {
    pub(super) fn insert(&mut self, key: K, value: &[u8]) {
        self.0.push((key, Some(value.into())));
    }

    pub(super) fn remove(&mut self, key: K) {
        self.0.push((key, None));
    }

    /// `encode` must keep the order of the keys. Of two changes to one key, either may count.
    pub(super) fn apply<const LENGTH: usize>(
        mut self,
        (database, keyspace): (&Database, &Keyspace),
        encode: impl Fn(K) -> [u8; LENGTH],
    ) -> fjall::Result<()> {
        sort(&mut self.0);
        self.0.dedup_by(|a, b| a.0 == b.0);
        let changes = self.0.into_iter().inspect(|_| chores::step());
        let changes = changes.map(|(key, value)| (encode(key).into(), value));
        match changes.len() {
            ..TABLE => commit(changes, database, keyspace),
            _ => ingest(changes, keyspace),
        }
    }
}

/// Waits until at most `most` memtables are left to flush. fjall's own waits never end if flushing has failed.
pub(super) fn await_flushes(
    database: &Database,
    keyspace: &Keyspace,
    most: usize,
) -> fjall::Result<()> {
    while keyspace.sealed_memtable_count() > most {
        database.persist(PersistMode::Buffer)?;
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// In parts, with the chance of a break between them.
fn sort<K: Ord, V>(changes: &mut [(K, V)]) {
    let by_key = |a: &(K, V), b: &(K, V)| a.0.cmp(&b.0);
    chores::end_piece_if_due();
    if changes.len() <= SORTED_AT_ONCE {
        return changes.sort_unstable_by(by_key);
    }
    let (lower, _, higher) = changes.select_nth_unstable_by(changes.len() / 2, by_key);
    sort(lower);
    sort(higher);
}

fn commit(
    changes: impl Iterator<Item = (Slice, Option<Slice>)>,
    database: &Database,
    keyspace: &Keyspace,
) -> fjall::Result<()> {
    let mut batch = database.batch();
    for (key, value) in changes {
        match value {
            Some(value) => batch.insert(keyspace, key, value),
            None => batch.remove(keyspace, key),
        }
    }
    batch.commit()
}

/// Writes a table, with no journal and no memtable.
fn ingest(
    changes: impl Iterator<Item = (Slice, Option<Slice>)>,
    keyspace: &Keyspace,
) -> fjall::Result<()> {
    let mut table = keyspace.start_ingestion()?;
    for (key, value) in changes {
        match value {
            Some(value) => table.write(key, value)?,
            None => table.write_tombstone(key)?,
        }
    }
    table.finish()
}
