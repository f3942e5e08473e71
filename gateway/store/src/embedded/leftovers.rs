//! Frees flushed memtables, and deletes merged files, out of the readers' way.
//!
//! fjall lets go of both under a lock that every read needs, and either takes tens of milliseconds.
//! While we hold on to them too, that work is ours to place.

use std::any::Any;
use std::sync::Arc;

use fjall::AbstractTree;

use super::chores;
use super::tables::Tables;

#[derive(Default)]
pub(super) struct Leftovers {
    memtables: Vec<Arc<dyn Any + Send + Sync>>,
    /// For each keyspace, the oldest first.
    file_lists: [Vec<FileList>; 2],
}

/// A keyspace's files at one time, which fjall calls a version. A merged file is deleted with the last
/// list that has it.
struct FileList {
    number: u64,
    _files: Box<dyn Send>,
    /// Tables that are opened anew may use a file's name again, so that must wait until it is deleted.
    _tables: Arc<Tables>,
}

impl Leftovers {
    /// Holds what is in use now, and lets go of what nobody else holds any more.
    pub(super) fn tend(&mut self, tables: &Arc<Tables>) {
        let trees = [&tables.records.tree, &tables.index.tree];
        for (tree, lists) in trees.into_iter().zip(&mut self.file_lists) {
            let active: Arc<dyn Any + Send + Sync> = tree.active_memtable();
            if !self.memtables.iter().any(|held| Arc::ptr_eq(held, &active)) {
                self.memtables.push(active);
            }
            let files = tree.current_version();
            let number = files.id();
            if lists.last().is_none_or(|last| last.number != number) {
                lists.push(FileList { number, _files: Box::new(files), _tables: tables.clone() });
            }
            // They are numbered one by one, and fjall says how many earlier ones it still has.
            let oldest = number.saturating_sub(tree.version_free_list_len() as u64);
            free(lists.extract_if(.., |list| list.number < oldest));
        }
        free(self.memtables.extract_if(.., |held| Arc::strong_count(held) == 1));
    }
}

fn free<T: Send + 'static>(unused: impl Iterator<Item = T>) {
    let unused = Vec::from_iter(unused);
    if !unused.is_empty() {
        // If no thread can be had, they are freed here.
        let _ = chores::start(move || drop(unused));
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn merged_files_are_deleted_by_us_and_not_by_fjall() {
        let folder = tempfile::tempdir().unwrap();
        let tables = Arc::new(Tables::open(folder.path()).unwrap());
        let files = || tables.records.path().join("tables").read_dir().unwrap().count();
        for key in ["a", "b"] {
            tables.records.insert(key, "").unwrap();
            tables.records.rotate_memtable_and_wait().unwrap();
        }
        let mut leftovers = Leftovers::default();
        leftovers.tend(&tables);
        tables.compact().unwrap();
        assert_eq!(files(), 3);

        leftovers.tend(&tables);
        let began = Instant::now();
        while files() > 1 {
            assert!(began.elapsed() < Duration::from_secs(60), "the merged files are still there");
            std::thread::yield_now();
        }
        assert!(["a", "b"].iter().all(|key| tables.records.contains_key(key).unwrap()));
    }
}
