//! The catalog, in a database of its own. Its journal is never synced, so it costs the records' writer little;
//! and it is started afresh if it can't be opened, since all of it can be filed again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fjall::compaction::Leveled;
use fjall::config::FilterPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions};
use parking_lot::Mutex;

use super::changes::{Changes, await_flushes};
use super::chores::{self, Breaks};
use crate::{Card, Key, Lookup, Position, Time};

/// A list, and a place in it.
type Entry = (u64, Position);

/// It heads the list of cards by their expiry, as a term heads its own.
const EXPIRING: u64 = 0;
const MIN_SWEPT: usize = 256;
/// It bounds the memory that a backlog takes while it is filed.
const CARDS_IN_BATCH: usize = 16_384;

pub(super) struct Catalog {
    folder: PathBuf,
    /// Empty until it is needed, and after a failed write.
    tables: Mutex<Option<Arc<Tables>>>,
    /// No card expires before this. Its lock is the writer's.
    floor: Mutex<Time>,
}

struct Tables {
    database: Database,
    /// By the record's key: its time, its expiry or 0, and its terms.
    cards: Keyspace,
    /// Its keys are a term, a time and a record's key. It is changed before `cards`, so after a crash
    /// no card counts as filed that is not in its lists.
    lists: Keyspace,
}

#[derive(Default)]
struct Batch {
    cards: Changes<Key>,
    lists: Changes<Entry>,
}

impl Catalog {
    pub(super) fn within(data_folder: &Path) -> Self {
        let (tables, floor) = Default::default();
        Self { folder: data_folder.join("catalog"), tables, floor }
    }

    pub(super) fn file(&self, cards: &[Card], now: Time) -> fjall::Result<()> {
        let (tables, mut floor) = (self.tables()?, self.floor.lock());
        let filed = match cards {
            // This still drops expired cards.
            [] => tables.file(cards, &mut floor, now),
            _ => cards.chunks(CARDS_IN_BATCH).try_for_each(|it| tables.file(it, &mut floor, now)),
        };
        if filed.is_err() {
            (*self.tables.lock(), *floor) = Default::default();
        }
        filed
    }

    pub(super) fn look_up(&self, lookup: &Lookup) -> fjall::Result<Vec<Position>> {
        let first = (lookup.since, Key([0; Key::LENGTH]));
        if first >= lookup.before {
            return Ok(Vec::new());
        }
        let range = encode((lookup.term.0, first))..encode((lookup.term.0, lookup.before));
        let entries = self.tables()?.lists.range(range).rev().take(lookup.limit);
        entries.map(|it| Ok(position(&it.key()?))).collect()
    }

    fn tables(&self) -> fjall::Result<Arc<Tables>> {
        let mut tables = self.tables.lock();
        if let Some(open) = &*tables {
            return Ok(open.clone());
        }
        let open = Tables::open(&self.folder).or_else(|error| match error {
            fjall::Error::Locked => Err(error),
            _ => std::fs::remove_dir_all(&self.folder)
                .map_err(|_| error)
                .and_then(|()| Tables::open(&self.folder)),
        })?;
        Ok(tables.insert(Arc::new(open)).clone())
    }
}

impl Tables {
    fn open(folder: &Path) -> fjall::Result<Self> {
        let database = Database::builder(folder)
            .cache_size(8 << 20)
            .max_journaling_size(64 << 20)
            .max_cached_files(Some(room::files::FILES.for_store / 2))
            .worker_threads(1)
            .with_compaction_filter_factories(Arc::new(|_| Some(Arc::new(Breaks))))
            .open()?;
        let options = || {
            // New tables are small and overlap all the others. With these, each entry is rewritten
            // fewer times, for the price of more tables to look into.
            let compaction = Leveled::default()
                .with_table_target_size(2 << 20)
                .with_l0_threshold(12)
                .with_level_ratio_policy(vec![5.0]);
            KeyspaceCreateOptions::default()
                .max_memtable_size(4 << 20)
                .compaction_strategy(Arc::new(compaction))
        };
        let cards = database.keyspace("cards", options)?;
        let lists =
            database.keyspace("lists", || options().filter_policy(FilterPolicy::disabled()))?;
        Ok(Self { database, cards, lists })
    }

    fn file(&self, cards: &[Card], floor: &mut Time, now: Time) -> fjall::Result<()> {
        await_flushes(&self.database, &self.cards, 2)?;
        await_flushes(&self.database, &self.lists, 2)?;
        let (blank, mut batch) = (Key([0; Key::LENGTH]), Batch::default());
        let expiring_at = |time| encode((EXPIRING, (time, blank)));
        let expired = self.lists.range(expiring_at(now.min(*floor))..expiring_at(now));
        for found in expired.take(cards.len().max(MIN_SWEPT)) {
            let (time, key) = position(&found.key()?);
            // A crash can leave an entry that is no card's, and the key may have a newer card.
            if self.numbers(key)?.get(1) == Some(&time.0) {
                let gone = Card { key, time: Lookup::END.0, terms: Vec::new(), expires: None };
                self.replace(&gone, &mut batch)?;
            }
            batch.lists.remove((EXPIRING, (time, key)));
            *floor = time;
        }
        self.apply(batch)?;
        let mut batch = Batch::default();
        for card in cards {
            self.replace(card, &mut batch)?;
            *floor = card.expires.map_or(*floor, |time| time.min(*floor));
        }
        self.apply(batch)
    }

    fn apply(&self, Batch { cards, lists }: Batch) -> fjall::Result<()> {
        lists.apply((&self.database, &self.lists), encode)?;
        cards.apply((&self.database, &self.cards), |key| key.0)
    }

    /// What `cards` holds for the key, which is nothing if it has no card.
    fn numbers(&self, key: Key) -> fjall::Result<Vec<u64>> {
        let card = self.cards.get(key.0)?.unwrap_or_default();
        Ok(card.as_chunks().0.iter().map(|bytes| u64::from_be_bytes(*bytes)).collect())
    }

    /// A batch must not both write and remove one entry.
    fn replace(&self, card: &Card, batch: &mut Batch) -> fjall::Result<()> {
        chores::step();
        let numbers = [card.time.0, card.expires.unwrap_or_default().0].into_iter();
        let new = Vec::from_iter(numbers.chain(card.terms.iter().map(|term| term.0)));
        let old = self.numbers(card.key)?;
        if old.first() > new.first() || old == new {
            return Ok(());
        }
        let entries = |numbers: &[u64]| match numbers {
            [time, expires, terms @ ..] if !terms.is_empty() => {
                (terms.iter().map(|term| (*term, *time)))
                    .chain((*expires > 0).then_some((EXPIRING, *expires)))
                    .map(|(list, time)| (list, (Time(time), card.key)))
                    .collect()
            }
            _ => Vec::new(),
        };
        let (stale, fresh) = (entries(&old), entries(&new));
        stale.iter().filter(|it| !fresh.contains(it)).for_each(|it| batch.lists.remove(*it));
        fresh.iter().for_each(|it| batch.lists.insert(*it, &[]));
        let bytes = Vec::from_iter(new.into_iter().map(u64::to_be_bytes));
        match (fresh.is_empty(), old.is_empty()) {
            (true, true) => {}
            (true, false) => batch.cards.remove(card.key),
            _ => batch.cards.insert(card.key, bytes.as_flattened()),
        }
        Ok(())
    }
}

fn encode((list, (time, key)): Entry) -> [u8; 16 + Key::LENGTH] {
    let mut entry = [0; _];
    entry[..8].copy_from_slice(&list.to_be_bytes());
    entry[8..16].copy_from_slice(&time.0.to_be_bytes());
    entry[16..].copy_from_slice(&key.0);
    entry
}

fn position(entry: &[u8]) -> Position {
    let time = entry.get(8..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
    (Time(u64::from_be_bytes(time)), Key(entry.last_chunk().copied().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Term;

    #[test]
    fn an_expiry_that_a_crash_has_left_spares_the_newer_card() {
        let folder = tempfile::tempdir().unwrap();
        let catalog = Catalog::within(folder.path());
        let (key, term) = (Key([7; Key::LENGTH]), Term::of("test", b"a"));
        let left = encode((EXPIRING, (Time(10), key)));
        catalog.tables().unwrap().lists.insert(left, []).unwrap();
        let card = Card { key, time: Time(2), terms: vec![term], expires: Some(Time(30)) };
        catalog.file(&[card], Time(3)).unwrap();

        let listed_at = |now| {
            catalog.file(&[], Time(now)).unwrap();
            catalog.look_up(&Lookup::newest(term, 9)).unwrap().len()
        };
        assert_eq!([20, 40].map(listed_at), [1, 0]);
        assert!(catalog.tables().unwrap().lists.is_empty().unwrap());
    }
}
