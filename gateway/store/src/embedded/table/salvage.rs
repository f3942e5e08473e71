//! Saving what can still be read of a table whose files are damaged.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use lsm_tree::{InternalValue, Table as TableFile};
use xxhash_rust::xxh3::xxh3_128;

use super::tree::{Caches, Tree};

/// Whether a file of the table in `folder` is no longer as it was written.
pub(in crate::embedded) fn is_damaged(folder: &Path) -> io::Result<bool> {
    for file in Tree::open(folder, &Caches::default(), true)?.oldest_first() {
        if xxh3_128(&fs::read(&*file.path)?) != file.checksum().into_u128() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Writes the table in `folder` anew in `draft`, without its damaged blocks. Says how many writes those held.
pub(in crate::embedded) fn copy(folder: &Path, draft: &Path) -> io::Result<u64> {
    let caches = Caches::default();
    let (old, new) = (Tree::open(folder, &caches, true)?, Tree::open(draft, &caches, true)?);
    let mut lost = 0;
    for file in old.oldest_first() {
        let mut writes = readable(&file);
        lost += file.metadata.item_count.saturating_sub(writes.len() as u64);
        // A file of the first release may hold several versions of a key, the newest first.
        writes.dedup_by(|later, first| later.key.user_key == first.key.user_key);
        new.add(
            writes
                .iter()
                .map(|it| (&it.key.user_key[..], (!it.is_tombstone()).then_some(&it.value[..]))),
        )?;
        while new.merge_some()? {}
    }
    File::open(draft)?.sync_all()?;
    Ok(lost)
}

/// After a damaged block, reading goes on with the next one. A damaged list of blocks fails for ever.
fn readable(file: &TableFile) -> Vec<InternalValue> {
    let most = file.metadata.item_count + file.metadata.data_block_count;
    file.iter().take(most as usize).flatten().collect()
}
