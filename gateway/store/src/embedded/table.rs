//! One table: values in the order of their keys, which have `N` bytes.
//!
//! Its recent changes are in memory, in a layer for each journal. Only the newest layer is open. The others
//! are sealed, and wait to be written into the table's files. A record that changes several times within
//! a layer, as every order's does, is written there only once.

mod layer;
pub(super) mod salvage;
mod tree;

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

pub(super) use self::layer::Change;
use self::layer::Layer;
pub(super) use self::tree::{Caches, is_table};
use self::tree::{Files, Pairs, Tree};

/// Long enough for a request to finish a read.
const READING: Duration = Duration::from_millis(5);

pub(super) struct Table<const N: usize> {
    tree: Tree,
    now: RwLock<View<N>>,
    /// Held from listing the tree's files until readers have that list, so no older list replaces a newer.
    listing: Mutex<()>,
}

/// The table at one time. One that is handed out has only the part of the open layer that was asked for.
pub(super) struct View<const N: usize> {
    open: Layer<N>,
    older: Arc<Older<N>>,
}

struct Older<const N: usize> {
    /// The oldest first.
    sealed: Vec<Arc<Layer<N>>>,
    files: Arc<Files>,
    /// Some keys that it was found to lack, by their last byte. A new order's key is looked up twice: by
    /// its request, and then by the writer.
    lacking: Mutex<[Option<[u8; N]>; 256]>,
}

impl<const N: usize> Table<N> {
    /// Filters help only to look single keys up.
    pub(super) fn open(folder: &Path, caches: &Caches, has_filters: bool) -> io::Result<Self> {
        let tree = Tree::open(folder, caches, has_filters)?;
        let older = Older::new(Vec::new(), tree.files().into());
        let now = RwLock::new(View { open: Layer::default(), older });
        Ok(Self { tree, now, listing: Mutex::default() })
    }

    pub(super) fn get(&self, key: &[u8; N]) -> io::Result<Option<Bytes>> {
        let older = {
            let now = self.now.read();
            match now.open.get(key) {
                Some(found) => return Ok(found),
                None => now.older.clone(),
            }
        };
        older.get(key)
    }

    pub(super) fn view_of_keys(&self, keys: impl Iterator<Item = [u8; N]>) -> View<N> {
        let now = self.now.read();
        View { open: now.open.copy_of_keys(keys), older: now.older.clone() }
    }

    /// Shows `read` the first `limit` pairs in the range, all as they were at one time.
    pub(super) fn list<T>(
        &self,
        range: RangeInclusive<[u8; N]>,
        limit: usize,
        read: impl FnOnce(Pairs<'_, N>) -> T,
    ) -> T {
        if range.is_empty() {
            return read(Box::new(std::iter::empty()));
        }
        let (open, older) = {
            let now = self.now.read();
            (now.open.copy_of_range(range.clone(), limit), now.older.clone())
        };
        let layers = older.sealed.iter().map(|layer| &**layer).chain([&open]);
        let all = layers.fold(older.files.range(&range), |it, layer| layer.over(it, range.clone()));
        read(Box::new(all.take(limit)))
    }

    pub(super) fn list_all<T>(&self, read: impl FnOnce(Pairs<'_, N>) -> T) -> T {
        self.list([0; N]..=[u8::MAX; N], usize::MAX, read)
    }

    /// Readers see all of the changes or none.
    pub(super) fn apply(&self, changes: Vec<Change<N>>) {
        let open = &mut self.now.write().open;
        changes.into_iter().for_each(|change| open.apply(change));
    }

    pub(super) fn open_changes(&self) -> usize {
        self.now.read().open.len()
    }

    pub(super) fn unmerged_files(&self) -> usize {
        self.now.read().older.files.unmerged
    }

    pub(super) fn size_on_disk(&self) -> u64 {
        self.now.read().older.files.size
    }

    pub(super) fn seal(&self) {
        let View { open, older } = &mut *self.now.write();
        let sealed = older.sealed.iter().cloned().chain([std::mem::take(open).into()]).collect();
        *older = Older::new(sealed, older.files.clone());
    }

    /// Writes the oldest sealed layer into the files.
    pub(super) fn flush(&self) -> io::Result<()> {
        let Some(layer) = self.now.read().older.sealed.first().cloned() else { return Ok(()) };
        self.tree.add(layer.changes())?;
        self.show_files(1);
        Ok(())
    }

    /// Merges some files, if that is due, and says whether more may be.
    pub(super) fn merge_some(&self) -> io::Result<bool> {
        let has_changed = self.tree.merge_some()?;
        if has_changed {
            self.show_files(0);
        }
        Ok(has_changed)
    }

    /// Rewrites the files without their removed keys.
    pub(super) fn merge_all(&self) -> io::Result<()> {
        self.tree.merge_all().inspect(|()| self.show_files(0))
    }

    /// Gives readers the tree's files as they are now, which hold the first `flushed` sealed layers.
    fn show_files(&self, flushed: usize) {
        let before = {
            let (_turn, files) = (self.listing.lock(), self.tree.files().into());
            let older = &mut self.now.write().older;
            let sealed = older.sealed[flushed..].to_vec();
            std::mem::replace(older, Older::new(sealed, files))
        };
        // Whoever lets go of it last frees a layer or deletes files, and that should not be a request.
        if Arc::strong_count(&before) > 1 {
            std::thread::sleep(READING);
        }
    }
}

impl<const N: usize> View<N> {
    pub(super) fn get(&self, key: &[u8; N]) -> io::Result<Option<Bytes>> {
        self.open.get(key).map_or_else(|| self.older.get(key), Ok)
    }
}

impl<const N: usize> Older<N> {
    fn new(sealed: Vec<Arc<Layer<N>>>, files: Arc<Files>) -> Arc<Self> {
        Arc::new(Self { sealed, files, lacking: Mutex::new([None; _]) })
    }

    fn get(&self, key: &[u8; N]) -> io::Result<Option<Bytes>> {
        let slot = usize::from(key[N - 1]);
        if self.lacking.lock()[slot] == Some(*key) {
            return Ok(None);
        }
        let found = self.sealed.iter().rev().find_map(|layer| layer.get(key));
        let found = found.map_or_else(|| self.files.get(key), Ok)?;
        if found.is_none() {
            self.lacking.lock()[slot] = Some(*key);
        }
        Ok(found)
    }
}
