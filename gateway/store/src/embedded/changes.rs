//! The changes of one batch. They reach fjall in the order of their keys, so that each finds its way
//! through the memtable still in the processor's cache.

use fjall::{Database, Keyspace, Slice};

/// So many changes to one keyspace are worth a table of their own.
const TABLE: usize = 12_000;

/// A key, and a value unless it is a removal.
type Change<'a> = (&'a Keyspace, Slice, Option<Slice>);

#[derive(Default)]
pub(super) struct Changes<'a>(Vec<Change<'a>>);

impl<'a> Changes<'a> {
    pub(super) fn insert(
        &mut self,
        to: &'a Keyspace,
        key: impl Into<Slice>,
        value: impl Into<Slice>,
    ) {
        self.0.push((to, key.into(), Some(value.into())));
    }

    pub(super) fn remove(&mut self, from: &'a Keyspace, key: impl Into<Slice>) {
        self.0.push((from, key.into(), None));
    }

    /// It takes several steps if a keyspace has many changes. A crash may then leave only some
    /// keyspaces changed, those with the last names. Of two changes to one key, either may count.
    pub(super) fn apply(mut self, database: &Database) -> fjall::Result<()> {
        self.0.sort_unstable_by(|a, b| (b.0.name(), &a.1).cmp(&(a.0.name(), &b.1)));
        self.0.dedup_by(|a, b| (a.0, &a.1) == (b.0, &b.1));
        let mut done = 0;
        for changes in self.0.chunk_by(|a, b| a.0 == b.0).take_while(|it| it.len() >= TABLE) {
            ingest(changes)?;
            done += changes.len();
        }
        commit(&self.0[done..], database)
    }
}

fn commit(changes: &[Change], database: &Database) -> fjall::Result<()> {
    let mut batch = database.batch();
    for (keyspace, key, value) in changes.iter().cloned() {
        match value {
            Some(value) => batch.insert(keyspace, key, value),
            None => batch.remove(keyspace, key),
        }
    }
    batch.commit()
}

/// Writes a table, with no journal and no memtable.
fn ingest(changes: &[Change]) -> fjall::Result<()> {
    let mut table = changes[0].0.start_ingestion()?;
    for (_, key, value) in changes.iter().cloned() {
        match value {
            Some(value) => table.write(key, value)?,
            None => table.write_tombstone(key)?,
        }
    }
    table.finish()
}
