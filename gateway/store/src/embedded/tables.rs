//! The layout on disk: records by key, and an index of them by the time of their fate.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fjall::compaction::Leveled;
use fjall::config::FilterPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable, Snapshot};

use super::chores;
use crate::large::PAGE;
use crate::{Fate, Group, Key, Listed, Queue, Record, StoreError, Time};

pub(super) struct Tables {
    pub database: Database,
    pub records: Keyspace,
    /// Its keys are `Entry`s, and its values empty.
    pub index: Keyspace,
}

/// One time-ordered list in the index: everything that expires, or one queue of one group.
pub(super) type List = [u8; 6];
pub(super) const EXPIRING: List = [1, 0, 0, 0, 0, 0];

pub(super) fn queue_list(group: Group, queue: Queue) -> List {
    let [a, b, c, d, e] = group.0;
    [queue as u8, a, b, c, d, e]
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub list: List,
    pub time: Time,
    pub key: Key,
}

impl Entry {
    pub(super) fn of(key: Key, record: &Record) -> Option<Self> {
        match record.fate {
            Fate::Keep => None,
            Fate::Expire(time) => Some(Self { list: EXPIRING, time, key }),
            Fate::Due(queue, time) => {
                Some(Self { list: queue_list(key.group(), queue), time, key })
            }
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        [&self.list[..], &self.time.0.to_be_bytes(), &self.key.0].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (list, rest) = bytes.split_first_chunk()?;
        let (time, key) = rest.split_first_chunk()?;
        Some(Self {
            list: *list,
            time: Time(u64::from_be_bytes(*time)),
            key: Key(key.try_into().ok()?),
        })
    }
}

/// Some entries of a queue, and the tables as they were when those were found. Reading the records may
/// need the disk, so it is kept apart from the writer, for which live orders wait.
pub(super) struct Queued {
    pub now: Time,
    pub entries: Vec<Entry>,
    pub snapshot: Snapshot,
    pub tables: Arc<Tables>,
}

impl Queued {
    pub(super) fn read(self) -> Result<Listed, StoreError> {
        let mut records = Vec::with_capacity(self.entries.len());
        for Entry { key, .. } in self.entries {
            let found = decode(self.snapshot.get(&self.tables.records, key.0))?;
            records.extend(found.map(|record| (key, record)));
        }
        Ok(Listed { now: self.now, records })
    }
}

impl Tables {
    /// A file that is there while the index may not agree with the records.
    pub(super) const NEEDS_INDEX: &str = "needs-index";

    /// Small memtables and a short journal bound both memory and the time to restart. Small tables
    /// bound how long a commit's sync waits behind theirs.
    pub(super) fn open(folder: &Path) -> fjall::Result<Self> {
        let database = Database::builder(folder)
            .cache_size(16 << 20)
            .max_journaling_size(64 << 20)
            .max_cached_files(Some(room::files::FILES.for_store))
            // The first only flushes, and spins while a compaction finds the others at work.
            .worker_threads(3);
        // Its workers flush and compact, and get the priority of the thread that starts them.
        let database = chores::finish(|| database.open())??;
        let options = |memtable| {
            let compaction = Leveled::default().with_table_target_size(8 << 20);
            KeyspaceCreateOptions::default()
                .max_memtable_size(memtable)
                .compaction_strategy(Arc::new(compaction))
        };
        let records = database.keyspace("records", || options(8 << 20))?;
        // The index is only ever read in ranges, which filters don't help.
        let index = database
            .keyspace("index", || options(4 << 20).filter_policy(FilterPolicy::disabled()))?;
        let tables = Self { database, records, index };
        if folder.join(Self::NEEDS_INDEX).exists() {
            tables.rebuild_index()?;
            std::fs::remove_file(folder.join(Self::NEEDS_INDEX))?;
        }
        Ok(tables)
    }

    /// Waits until at most `most` memtables are waiting for the disk. fjall's own waits never end if
    /// flushing has failed.
    pub(super) fn await_flushes(&self, most: usize) -> fjall::Result<()> {
        while [&self.records, &self.index].iter().any(|it| it.sealed_memtable_count() > most) {
            self.database.persist(PersistMode::Buffer)?;
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// fjall stalls writes from 20 unmerged tables on.
    pub(super) fn is_behind(&self) -> bool {
        self.records.sealed_memtable_count() > 0 || self.records.l0_table_count() > 15
    }

    fn rebuild_index(&self) -> fjall::Result<()> {
        for entry in self.index.iter() {
            self.index.remove(entry.key()?)?;
        }
        for pair in self.records.iter() {
            let (key, value) = pair.into_inner()?;
            let record = key[..].try_into().ok().zip(Record::parse(Bytes::from_owner(value)));
            if let Some(entry) = record.and_then(|(key, record)| Entry::of(Key(key), &record)) {
                self.index.insert(entry.encode(), [])?;
            }
        }
        self.database.persist(PersistMode::SyncAll)
    }

    /// Rewrites the tables without their deleted records. fjall does that by itself only as new
    /// writes push it along, so a store that has gone quiet would stay at its largest.
    pub(super) fn compact(&self) -> fjall::Result<()> {
        for keyspace in [&self.records, &self.index] {
            keyspace.rotate_memtable()?;
            self.await_flushes(0)?;
            keyspace.major_compact()?;
        }
        // The old files are deleted by the next rotation that has something to rotate.
        for _ in 0..2 {
            self.index.remove([0])?;
            self.index.rotate_memtable()?;
            self.await_flushes(0)?;
        }
        Ok(())
    }

    pub(super) fn record(&self, key: Key) -> Result<Option<Record>, StoreError> {
        decode(self.records.get(key.0))
    }

    /// A page of them, and whether it is the last.
    pub(super) fn records(
        &self,
        range: (Bound<Vec<u8>>, Bound<Vec<u8>>),
        limit: usize,
    ) -> Result<(Vec<(Key, Record)>, bool), StoreError> {
        let (mut page, mut length) = (Vec::new(), 0);
        for pair in self.records.range(range) {
            let (key, value) = pair.into_inner().map_err(StoreError::refused)?;
            let key = key[..].try_into().map_err(StoreError::unreadable)?;
            length += value.len();
            page.push((Key(key), Record::decode(Bytes::from_owner(value))?));
            if page.len() >= limit || length >= PAGE {
                return Ok((page, false));
            }
        }
        Ok((page, true))
    }

    /// The entries of `from`'s list, from there on, up to the time `until`.
    pub(super) fn entries(
        &self,
        from: Entry,
        until: Time,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let to = Entry { time: until, key: Key([u8::MAX; Key::LENGTH]), ..from };
        if to < from {
            return Ok(Vec::new());
        }
        let read = |pair: fjall::Guard| {
            let bytes = pair.key().map_err(StoreError::refused)?;
            Entry::decode(&bytes).ok_or_else(|| StoreError::unreadable("the index is damaged"))
        };
        self.index.range(from.encode()..=to.encode()).take(limit).map(read).collect()
    }
}

fn decode(found: fjall::Result<Option<fjall::UserValue>>) -> Result<Option<Record>, StoreError> {
    let found = found.map_err(StoreError::refused)?;
    found.map(|bytes| Record::decode(Bytes::from_owner(bytes))).transpose()
}
