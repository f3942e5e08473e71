//! The changes of one batch. They reach fjall in the order of their keys, so that each finds its way
//! through the memtable still in the processor's cache.

use fjall::{Database, Keyspace, OwnedWriteBatch, Slice};

/// Each has a key, and a value unless it is a removal.
#[derive(Default)]
pub(super) struct Changes<'a>(Vec<(&'a Keyspace, Slice, Option<Slice>)>);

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

    pub(super) fn into_batch(mut self, database: &Database) -> OwnedWriteBatch {
        self.0.sort_unstable_by(|a, b| (a.0.name(), &a.1).cmp(&(b.0.name(), &b.1)));
        let mut batch = database.batch();
        for (keyspace, key, value) in self.0 {
            match value {
                Some(value) => batch.insert(keyspace, key, value),
                None => batch.remove(keyspace, key),
            }
        }
        batch
    }
}
