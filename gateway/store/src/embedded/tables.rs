//! The store's two tables, records by key and their index, and how they follow the journals.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::appender::Appender;
use super::frames;
use super::index::Entry;
use super::journal::Journal;
use super::layout::{self, INDEX, NEEDS_INDEX, RECORDS};
use super::table::{Caches, Change, Table, View, is_table};
use crate::large::PAGE;
use crate::{Key, Listed, Record, StoreError, Time};

/// A journal is sealed once its layers take this much memory. That bounds the time to restart, too.
const LAYER_SIZE: usize = 16 << 20;
/// About what a layer takes for one change, beside the bytes of its batch.
const CHANGE_SIZE: usize = 128;

pub(super) struct Tables {
    pub records: Table<{ Key::LENGTH }>,
    pub index: Table<{ Entry::LENGTH }>,
    folder: PathBuf,
    /// The journals whose layers are sealed, the oldest first.
    sealed: Mutex<VecDeque<u64>>,
    /// Last, since tables that are opened anew may use the name of a file that these have yet to delete.
    _lock: File,
}

/// Some entries of a queue, and their records as they were when those were found. Reading the records may
/// need the disk, so it is kept apart from the writer, for which live orders wait.
pub(super) struct Queued {
    pub now: Time,
    pub entries: Vec<Entry>,
    pub records: View<{ Key::LENGTH }>,
    /// Keeps the folder locked for as long as the view holds files.
    pub _tables: Arc<Tables>,
}

impl Queued {
    pub(super) fn read(self) -> Result<Listed, StoreError> {
        let mut records = Vec::with_capacity(self.entries.len());
        for Entry { key, .. } in self.entries {
            records.extend(decode(self.records.get(&key.0))?.map(|record| (key, record)));
        }
        Ok(Listed { now: self.now, records })
    }
}

impl Tables {
    /// `journals` are all that the folder has. The last one stays open.
    pub(super) fn open(
        folder: &Path,
        lock: File,
        journals: &[Journal],
    ) -> io::Result<(Self, Appender)> {
        let caches = Caches::default();
        let records = Table::open(&folder.join(RECORDS), &caches, true)?;
        if folder.join(NEEDS_INDEX).try_exists()? || !is_table(&folder.join(INDEX))? {
            rebuild_index(folder, &records, &caches)?;
        }
        let index = Table::open(&folder.join(INDEX), &caches, false)?;
        let tables =
            Self { records, index, folder: folder.into(), sealed: Mutex::default(), _lock: lock };
        let Some((last, earlier)) = journals.split_last() else {
            return Ok((tables, Appender::begin(folder, layout::first_unflushed(folder)?)?));
        };
        for journal in earlier {
            tables.replay(journal)?;
            tables.seal_layers(journal.id);
        }
        tables.replay(last)?;
        Ok((tables, Appender::resume(folder, last)?))
    }

    fn replay(&self, journal: &Journal) -> io::Result<()> {
        journal.batches.iter().try_for_each(|batch| {
            let batch = journal.bytes.slice(batch.place.clone());
            let olds = frames::changes(&batch).map(|(key, _)| self.records.get(&key.0));
            let olds = olds.collect::<io::Result<Vec<_>>>()?;
            self.apply(&batch, olds.into_iter().map(|old| old.and_then(Record::parse)));
            Ok(())
        })
    }

    /// Applies a batch that is in the journal. `olds` are what its records were until now, in its order.
    pub(super) fn apply(&self, batch: &Bytes, olds: impl Iterator<Item = Option<Record>>) {
        let (mut records, mut index) = (Vec::new(), Vec::new());
        for ((key, value), old) in frames::changes(batch).zip(olds) {
            let new = value.clone().and_then(Record::parse);
            let [old_entry, new_entry] = [&old, &new].map(|it| Entry::of(key, it.as_ref()?));
            if old_entry != new_entry {
                index.extend(old_entry.map(delisting).into_iter().chain(new_entry.map(listing)));
            }
            records.push(Change { key: key.0, value, was_there: old.is_some() });
        }
        self.records.apply(records);
        self.index.apply(index);
    }

    pub(super) fn should_seal(&self, journal: &Appender) -> bool {
        let changes = self.records.open_changes() + self.index.open_changes();
        journal.end as usize + changes * CHANGE_SIZE >= LAYER_SIZE
    }

    /// The next journal is begun first, so that the last one in the folder is never one that was flushed.
    pub(super) fn seal(&self, journal: &mut Appender) -> io::Result<()> {
        journal.append(std::iter::empty())?;
        let ended = std::mem::replace(journal, Appender::begin(&self.folder, journal.id + 1)?);
        self.seal_layers(ended.id);
        Ok(())
    }

    fn seal_layers(&self, journal: u64) {
        self.records.seal();
        self.index.seal();
        self.sealed.lock().push_back(journal);
    }

    pub(super) fn sealed_journals(&self) -> usize {
        self.sealed.lock().len()
    }

    /// Writes what the oldest sealed journal holds into the tables' files, and deletes it.
    pub(super) fn flush(&self) -> io::Result<()> {
        let Some(journal) = self.sealed.lock().front().copied() else { return Ok(()) };
        // The index comes first. After a crash, its changes are worked out from the old records again.
        self.index.flush()?;
        self.records.flush()?;
        layout::note_flushed(&self.folder, journal)?;
        fs::remove_file(Journal::path(&self.folder, journal))?;
        File::open(&self.folder)?.sync_all()?;
        self.sealed.lock().pop_front();
        Ok(())
    }

    pub(super) fn unmerged_files(&self) -> usize {
        self.records.unmerged_files().max(self.index.unmerged_files())
    }

    pub(super) fn record(&self, key: Key) -> Result<Option<Record>, StoreError> {
        decode(self.records.get(&key.0))
    }

    /// A page of the records in the range, but for `skipped`, and whether it is the last.
    pub(super) fn records(
        &self,
        range: RangeInclusive<Key>,
        skipped: Option<Key>,
        limit: usize,
    ) -> Result<(Vec<(Key, Record)>, bool), StoreError> {
        self.records.list(range.start().0..=range.end().0, limit.saturating_add(1), |pairs| {
            let (mut page, mut length) = (Vec::new(), 0);
            for pair in pairs {
                let (key, value) = pair.map_err(StoreError::unreadable)?;
                if Some(Key(key)) == skipped {
                    continue;
                }
                length += value.len();
                page.push((Key(key), Record::decode(value)?));
                if page.len() >= limit || length >= PAGE {
                    return Ok((page, false));
                }
            }
            Ok((page, true))
        })
    }

    /// The entries of `from`'s list, from there on, up to the time `until`.
    pub(super) fn entries(
        &self,
        from: Entry,
        until: Time,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let to = Entry { time: until, key: Key([u8::MAX; _]), ..from };
        self.index.list(from.encode()..=to.encode(), limit, |pairs| {
            pairs.map(|pair| Ok(Entry::decode(pair.map_err(StoreError::unreadable)?.0))).collect()
        })
    }
}

fn rebuild_index(
    folder: &Path,
    records: &Table<{ Key::LENGTH }>,
    caches: &Caches,
) -> io::Result<()> {
    layout::put(&folder.join(NEEDS_INDEX), "")?;
    layout::remove_folder(&folder.join(INDEX))?;
    let index = Table::open(&folder.join(INDEX), caches, false)?;
    records.list_all(|pairs| {
        let mut pairs = pairs.peekable();
        while pairs.peek().is_some() {
            for pair in pairs.by_ref().take(LAYER_SIZE / CHANGE_SIZE) {
                let (key, value) = pair?;
                let entry = Record::parse(value).and_then(|record| Entry::of(Key(key), &record));
                index.apply(Vec::from_iter(entry.map(listing)));
            }
            index.seal();
            index.flush()?;
            while index.merge_some()? {}
        }
        io::Result::Ok(())
    })?;
    File::open(folder)?.sync_all()?;
    fs::remove_file(folder.join(NEEDS_INDEX))
}

fn listing(entry: Entry) -> Change<{ Entry::LENGTH }> {
    Change { key: entry.encode(), value: Some(Bytes::new()), was_there: false }
}

fn delisting(entry: Entry) -> Change<{ Entry::LENGTH }> {
    Change { key: entry.encode(), value: None, was_there: true }
}

fn decode(found: io::Result<Option<Bytes>>) -> Result<Option<Record>, StoreError> {
    found.map_err(StoreError::unreadable)?.map(Record::decode).transpose()
}
