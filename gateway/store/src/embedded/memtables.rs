//! Frees flushed memtables out of the readers' way.
//!
//! fjall lets go of one under a lock that every read needs, and freeing its entries takes tens of
//! milliseconds. While we hold on to it too, that work is ours to place.

use std::any::Any;
use std::sync::Arc;

use fjall::{AbstractTree, Keyspace};

use super::chores;

#[derive(Default)]
pub(super) struct Memtables(Vec<Arc<dyn Any + Send + Sync>>);

impl Memtables {
    /// Holds the ones that are being written to, and frees those that nobody else holds any more.
    pub(super) fn tend(&mut self, keyspaces: [&Keyspace; 2]) {
        for keyspace in keyspaces {
            let active: Arc<dyn Any + Send + Sync> = keyspace.tree.active_memtable();
            if !self.0.iter().any(|held| Arc::ptr_eq(held, &active)) {
                self.0.push(active);
            }
        }
        for unused in self.0.extract_if(.., |held| Arc::strong_count(held) == 1) {
            // If no thread can be had, it is freed here.
            let _ = chores::start(move || drop(unused));
        }
    }
}
