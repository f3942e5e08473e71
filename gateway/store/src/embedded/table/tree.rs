//! A table's files, which lsm-tree keeps sorted and merges.

use std::io::ErrorKind::{InvalidInput, UnexpectedEof};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use lsm_tree::compaction::Leveled;
use lsm_tree::config::{CompressionPolicy, FilterPolicy};
use lsm_tree::table::filter::standard_bloom::Builder as Bloom;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, CompressionType, Config, DescriptorTable, InternalValue, SeqNo,
    SequenceNumberCounter,
};
use xxhash_rust::xxh3::xxh3_128;

use crate::embedded::chores::{self, Breaks};

/// Small files bound how long a commit's sync waits behind theirs.
const FILE_SIZE: u64 = 8 << 20;
/// So many new files are merged at once. With more, each record is rewritten fewer times, and a read
/// has more filters to ask.
const MERGED_AT: u8 = 8;
/// Only the newest value of a key is ever read, and merging keeps no other.
const NEWEST: SeqNo = SeqNo::MAX;

pub(super) type Pairs<'a, const N: usize> =
    Box<dyn Iterator<Item = io::Result<([u8; N], Bytes)>> + 'a>;

/// What all trees of a store share.
pub(in crate::embedded) struct Caches {
    blocks: Arc<Cache>,
    open_files: Arc<DescriptorTable>,
}

pub(super) struct Tree(AnyTree);

/// A tree's files at one time. Reading them takes no lock, where lsm-tree's own reads wait while it syncs
/// its list of files. A merged file is deleted with the last of these that has it.
pub(super) struct Files {
    pub size: u64,
    /// How many new ones wait to be merged.
    pub unmerged: usize,
    // These hold lsm-tree's lists, whose types have no public names.
    find: Box<Find>,
    list: Box<List>,
}

type Find = dyn Fn(&[u8]) -> Option<Found> + Send + Sync;
type List = dyn Fn(RangeInclusive<&[u8]>) -> Box<dyn Iterator<Item = Found>> + Send + Sync;
type Found = lsm_tree::Result<InternalValue>;

impl Default for Caches {
    fn default() -> Self {
        Self {
            blocks: Arc::new(Cache::with_capacity_bytes(16 << 20)),
            open_files: Arc::new(DescriptorTable::new(room::files::FILES.for_store)),
        }
    }
}

/// Without this file, lsm-tree takes the folder for empty, and deletes the others.
pub(in crate::embedded) fn is_table(folder: &Path) -> io::Result<bool> {
    folder.join(lsm_tree::file::CURRENT_VERSION_FILE).try_exists()
}

/// lsm-tree deletes every file that is not on its list of files. It stores that list's number and
/// checksum, but doesn't compare them.
fn has_sound_list(folder: &Path) -> io::Result<bool> {
    let current = fs::read(folder.join(lsm_tree::file::CURRENT_VERSION_FILE))?;
    let Some((number, checksum)) = current.split_first_chunk() else { return Ok(false) };
    let list = folder.join(format!("v{}", u64::from_le_bytes(*number)));
    Ok(list.try_exists()? && checksum.starts_with(&xxh3_128(&fs::read(list)?).to_le_bytes()))
}

impl Tree {
    pub(super) fn open(folder: &Path, caches: &Caches, has_filters: bool) -> io::Result<Self> {
        Self::open_with(folder, caches, |config| match has_filters {
            true => config,
            false => config.filter_policy(FilterPolicy::disabled()),
        })
    }

    pub(super) fn open_with(
        folder: &Path,
        caches: &Caches,
        adjust: impl FnOnce(Config) -> Config,
    ) -> io::Result<Self> {
        use CompressionType::{Lz4, None};
        if is_table(folder)? && !has_sound_list(folder)? {
            return Err(damaged("the list of a table's files has a wrong checksum"));
        }
        let counter = SequenceNumberCounter::default();
        let config = Config::new(folder, counter.clone(), SequenceNumberCounter::default())
            .use_cache(caches.blocks.clone())
            .use_descriptor_table(Some(caches.open_files.clone()))
            .with_compaction_filter_factory(Some(Arc::new(Breaks)))
            // The first two levels are rewritten too often for it to pay.
            .data_block_compression_policy(CompressionPolicy::new([None, None, Lz4]));
        let tree = adjust(config).open().map_err(plain)?;
        counter.set(tree.get_highest_persisted_seqno().map_or(0, |highest| highest + 1));
        Ok(Self(tree))
    }

    pub(super) fn files(&self) -> Files {
        let (version, whole) =
            (self.0.current_version(), self.0.get_version_history_lock().latest_version());
        Files {
            size: version.iter_levels().map(|level| level.size()).sum(),
            unmerged: version.l0().run_count(),
            find: Box::new(move |key| {
                let (runs, hash) =
                    (version.iter_levels().flat_map(|level| level.iter()), Bloom::get_hash(key));
                let mut files = runs.filter_map(|run| run.get_for_key(key));
                files.find_map(|file| file.get(key, NEWEST, hash).transpose())
            }),
            list: Box::new(move |range| {
                let range = range.start().to_vec()..=range.end().to_vec();
                Box::new(lsm_tree::Tree::create_internal_range(whole.clone(), &range, NEWEST, None))
            }),
        }
    }

    /// Where two files have the same key, the later one's value counts.
    pub(super) fn oldest_first(&self) -> Vec<lsm_tree::Table> {
        let mut files = Vec::from_iter(self.0.current_version().iter_tables().cloned());
        files.reverse();
        files
    }

    /// Writes the changes, which are in the order of their keys, as one new file.
    pub(super) fn add<'a>(
        &self,
        changes: impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    ) -> io::Result<()> {
        if changes.len() == 0 {
            return Ok(());
        }
        let mut file = self.0.ingestion().map_err(plain)?;
        for (key, value) in changes {
            chores::step();
            match value {
                Some(value) => file.write(key, value).map_err(plain)?,
                None => file.write_tombstone(key).map_err(plain)?,
            }
        }
        file.finish().map_err(plain)
    }

    /// Merges some files, if that is due, and says whether more may be.
    pub(super) fn merge_some(&self) -> io::Result<bool> {
        let before = self.0.current_version().id();
        let plan =
            Leveled::default().with_table_target_size(FILE_SIZE).with_l0_threshold(MERGED_AT);
        self.0.compact(Arc::new(plan), NEWEST).map_err(plain)?;
        Ok(self.0.current_version().id() != before)
    }

    pub(super) fn merge_all(&self) -> io::Result<()> {
        self.0.major_compact(FILE_SIZE, NEWEST).map_err(plain)
    }
}

impl Files {
    pub(super) fn get(&self, key: &[u8]) -> io::Result<Option<Bytes>> {
        let found = (self.find)(key).transpose().map_err(plain)?;
        Ok(found.filter(|it| !it.is_tombstone()).map(|it| Bytes::from_owner(it.value)))
    }

    pub(super) fn range<const N: usize>(&self, range: &RangeInclusive<[u8; N]>) -> Pairs<'_, N> {
        Box::new((self.list)(&range.start()[..]..=&range.end()[..]).map(|found| {
            let InternalValue { key, value } = found.map_err(plain)?;
            let key = key.user_key[..].try_into().map_err(io::Error::other)?;
            Ok((key, Bytes::from_owner(value)))
        }))
    }
}

/// An error of the system keeps its kind, which tells of a full disk. All the others are about what a
/// file holds, or that it is too short.
pub(super) fn plain(error: lsm_tree::Error) -> io::Error {
    match error {
        lsm_tree::Error::Io(error) if !matches!(error.kind(), InvalidInput | UnexpectedEof) => {
            error
        }
        error => damaged(&format!("{error:?}")),
    }
}

fn damaged(how: &str) -> io::Error {
    let advice = "Restore a backup, or stop the gateway and run `ordergate store repair`";
    io::Error::other(format!("a file of the store is damaged ({how}). {advice}"))
}
