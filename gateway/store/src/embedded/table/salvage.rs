//! Saving what can still be read of a table whose files are damaged.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use lsm_tree::config::PinningPolicy;
use lsm_tree::{InternalValue, Table as TableFile};
use xxhash_rust::xxh3::xxh3_128;

use super::tree::{Caches, Tree, plain};

/// Whether a file of the table in `folder` is no longer as it was written.
pub(in crate::embedded) fn is_damaged(folder: &Path) -> io::Result<bool> {
    for file in open(folder)?.oldest_first() {
        if xxh3_128(&fs::read(&*file.path)?) != file.checksum().into_u128() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Writes the table in `folder` anew in `draft`, without its damaged blocks. Says how many writes those held.
pub(in crate::embedded) fn copy(folder: &Path, draft: &Path) -> io::Result<u64> {
    let (old, new) = (open(folder)?, Tree::open(draft, &Caches::default(), true)?);
    let mut lost = 0;
    for file in old.oldest_first() {
        let mut writes = readable(&file)?;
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

/// It reads no file's filter or list of blocks in advance, since those may be the damaged parts.
fn open(folder: &Path) -> io::Result<Tree> {
    Tree::open_with(folder, &Caches::default(), |config| {
        config
            .filter_block_pinning_policy(PinningPolicy::disabled())
            .index_block_pinning_policy(PinningPolicy::disabled())
    })
}

/// Going by the file's list of blocks passes over a damaged block. Going from its start needs no list.
fn readable(file: &TableFile) -> io::Result<Vec<InternalValue>> {
    let most = file.metadata.item_count + file.metadata.data_block_count;
    let by_list = file.iter().take(most as usize).filter_map(unless_damaged);
    let by_list: Vec<_> = by_list.collect::<io::Result<_>>()?;
    if by_list.len() as u64 == file.metadata.item_count {
        return Ok(by_list);
    }
    let scan = unless_damaged(file.scan()).transpose()?.into_iter().flatten();
    let from_start: Vec<_> = scan.map_while(unless_damaged).collect::<io::Result<_>>()?;
    Ok(std::cmp::max_by_key(by_list, from_start, Vec::len))
}

/// An error of the system is no damage, since the next try may succeed.
fn unless_damaged<T>(read: lsm_tree::Result<T>) -> Option<io::Result<T>> {
    Some(read.map_err(plain)).filter(|it| !matches!(it, Err(why) if why.raw_os_error().is_none()))
}
