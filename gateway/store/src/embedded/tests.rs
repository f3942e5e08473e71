//! The tables against a plain map, through flushes, merges and crashes; and the first release's folder.

mod damage;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use fjall::{Database, KeyspaceCreateOptions};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::appender::Appender;
use super::disk::Disk;
use super::index::{EXPIRING, Entry};
use super::journal::Journal;
use super::layout::{INDEX, NEEDS_INDEX, RECORDS};
use super::recovery;
use super::repair::Repair;
use super::tables::Tables;
use super::upkeep::Upkeep;
use crate::{Fate, Key, Record, Time, Version};

type Model = BTreeMap<Key, Record>;

const KEYS: u8 = 60;

fn key(number: u8) -> Key {
    Key([number; _])
}

fn random_changes(rng: &mut StdRng) -> BTreeMap<Key, Option<Record>> {
    let change = |_| {
        let fate =
            [Fate::Keep, Fate::Expire(Time(1)), Fate::Expire(Time(2))][rng.random_range(0..3)];
        let record =
            Record { version: Version(rng.random()), written: Time(1), fate, value: "v".into() };
        (key(rng.random_range(0..KEYS)), rng.random_bool(0.6).then_some(record))
    };
    (0..12).map(change).collect()
}

fn write((tables, journal): &mut (Tables, Appender), model: &mut Model, rng: &mut StdRng) {
    let changes = random_changes(rng);
    let batch = journal.append(changes.iter().map(|(key, new)| (*key, new.as_ref()))).unwrap();
    tables.apply(&batch, changes.keys().map(|key| model.get(key).cloned()));
    model.retain(|key, _| !changes.contains_key(key));
    model.extend(changes.into_iter().filter_map(|(key, new)| Some((key, new?))));
}

fn assert_holds(tables: &Tables, model: &Model, context: &str) {
    for key in (0..KEYS).map(key) {
        assert_eq!(tables.record(key).unwrap().as_ref(), model.get(&key), "{context}");
    }
    let (mut listed, mut is_last) = (Vec::<(Key, Record)>::new(), false);
    while !is_last {
        let (after, page) = (listed.last().map(|(key, _)| *key), &mut Vec::new());
        (*page, is_last) = tables.records(after.unwrap_or(key(0))..=key(KEYS), after, 7).unwrap();
        listed.append(page);
    }
    assert_eq!(listed, Vec::from_iter(model.clone()), "{context}");
    let mut entries = Vec::from_iter(model.iter().filter_map(|(key, it)| Entry::of(*key, it)));
    entries.sort();
    let first = Entry { list: EXPIRING, time: Time(0), key: key(0) };
    for limit in [3, 99] {
        let found = tables.entries(first, Time(9), limit).unwrap();
        assert_eq!(found, entries[..limit.min(entries.len())], "{context}");
    }
}

#[test]
fn the_tables_hold_what_was_written_whenever_a_crash_comes() {
    for seed in 0..4 {
        let (folder, mut model) = (tempfile::tempdir().unwrap(), Model::new());
        let (folder, rng) = (folder.path(), &mut StdRng::seed_from_u64(seed));
        let mut store = recovery::open(folder).unwrap();
        for step in 0..300 {
            let (tables, journal) = &mut store;
            let (choice, has_sealed) = (rng.random_range(0..40), tables.sealed_journals() > 0);
            match choice {
                0 => drop(fs::File::create(folder.join(NEEDS_INDEX)).unwrap()),
                1 | 2 if has_sealed => tables.index.flush().unwrap(),
                3 if has_sealed => tables.index.flush().and(tables.records.flush()).unwrap(),
                5 => tables.records.merge_all().and(tables.index.merge_all()).unwrap(),
                6..9 => {
                    while tables.records.merge_some().unwrap() | tables.index.merge_some().unwrap()
                    {
                    }
                }
                9..16 => tables.seal(journal).unwrap(),
                16..24 => tables.flush().unwrap(),
                _ => write(&mut store, &mut model, rng),
            }
            if choice < 5 {
                drop(store);
                store = recovery::open(folder).unwrap();
            }
            assert_holds(&store.0, &model, &format!("seed {seed}, step {step}"));
        }
    }
}

#[test]
fn a_record_that_comes_and_goes_within_a_journal_reaches_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (tables, mut journal) = recovery::open(folder.path()).unwrap();
    let fate = Fate::Expire(Time(2));
    let record = Record { version: Version::random(), written: Time(1), fate, value: "v".into() };
    for (old, new) in [(None, Some(&record)), (Some(&record), None)] {
        let batch = journal.append([(key(1), new)].into_iter()).unwrap();
        tables.apply(&batch, [old.cloned()].into_iter());
    }
    tables.seal(&mut journal).and_then(|()| tables.flush()).unwrap();
    assert_eq!([tables.records.size_on_disk(), tables.index.size_on_disk()], [0, 0]);
    assert_eq!(Vec::from_iter(Journal::all(folder.path()).unwrap().iter().map(|it| it.id)), [1]);
}

/// As the first release wrote it, with some records in tables and the last ones only in the journal.
fn fill_with_fjall(folder: &Path, rng: &mut StdRng) -> Model {
    let (database, mut model) = (Database::builder(folder).open().unwrap(), Model::new());
    let [records, index] =
        [RECORDS, INDEX].map(|it| database.keyspace(it, KeyspaceCreateOptions::default).unwrap());
    for round in 0..20 {
        for (key, new) in random_changes(rng) {
            let old_entry = model.remove(&key).and_then(|old| Entry::of(key, &old));
            old_entry.into_iter().for_each(|entry| index.remove(entry.encode()).unwrap());
            records.remove(key.0).unwrap();
            let Some(new) = new else { continue };
            records.insert(key.0, new.encode()).unwrap();
            Entry::of(key, &new).into_iter().for_each(|it| index.insert(it.encode(), []).unwrap());
            model.insert(key, new);
        }
        if round % 6 == 0 {
            [&records, &index][round / 6 % 2].rotate_memtable_and_wait().unwrap();
        }
    }
    model
}

#[test]
fn a_folder_of_the_first_release_is_converted_and_then_refused_by_it() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(1));
    let mut model = fill_with_fjall(folder.path(), rng);
    for context in ["converted", "opened again"] {
        let mut store = recovery::open(folder.path()).unwrap();
        assert_holds(&store.0, &model, context);
        // What is written now must count as newer than what fjall wrote.
        write(&mut store, &mut model, rng);
        let (tables, journal) = &mut store;
        tables.seal(journal).and_then(|()| tables.flush()).unwrap();
        tables.records.merge_all().and(tables.index.merge_all()).unwrap();
        assert_holds(tables, &model, context);
    }
    let refusal = Database::builder(folder.path()).open().err();
    assert!(matches!(refusal, Some(fjall::Error::InvalidVersion(_))), "{refusal:?}");
}

#[test]
fn a_conversion_that_was_cut_short_is_finished() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(2));
    let model = fill_with_fjall(folder.path(), rng);
    // The records can move, and the index can't.
    let obstacle = folder.path().join(INDEX);
    fs::write(&obstacle, "").unwrap();
    assert!(recovery::open(folder.path()).is_err());
    assert!(folder.path().join(RECORDS).exists());

    fs::remove_file(obstacle).unwrap();
    assert_holds(&recovery::open(folder.path()).unwrap().0, &model, "finished");
}

/// Journal 0 is flushed, 1 is sealed and long, and 2 is open.
fn with_three_journals(folder: &Path) -> Model {
    let (mut store, mut model) = (recovery::open(folder).unwrap(), Model::new());
    let rng = &mut StdRng::seed_from_u64(3);
    for (journal, batches) in [1, 9, 3].into_iter().enumerate() {
        if journal > 0 {
            store.0.seal(&mut store.1).unwrap();
        }
        (0..batches).for_each(|_| write(&mut store, &mut model, rng));
    }
    store.0.flush().unwrap();
    model
}

/// Returns the losses, unless nothing was damaged.
fn repair(folder: &Path) -> anyhow::Result<Option<Vec<String>>> {
    let Some(repair) = Repair::prepare(folder)? else { return Ok(None) };
    let losses = repair.losses.clone();
    repair.finish().map(|()| Some(losses))
}

fn cut_after_four_batches(journal: &Journal) -> std::io::Result<()> {
    fs::write(&journal.path, &journal.bytes[..journal.batches[3].place.end])
}

#[test]
fn a_folder_with_a_part_missing_or_from_a_newer_release_is_refused() {
    type Damage = fn(&Path) -> std::io::Result<()>;
    let damages: [(Damage, &str); 8] = [
        (
            |it| fs::remove_file(it.join("1.jnl")),
            "all of 1.jnl, written since that file was begun and before",
        ),
        (|it| fs::write(it.join("1.jnl"), ""), "the end of 1.jnl, written since"),
        (|it| cut_after_four_batches(&Journal::all(it)?[0]), "the end of 1.jnl, written after"),
        (|it| fs::write(it.join("2.jnl"), ""), "the journal's end"),
        (|it| fs::remove_dir_all(it.join(RECORDS)), "files are missing from `records`"),
        (|it| fs::remove_file(it.join("records/current")), "files are missing from `records`"),
        (|it| fs::remove_file(it.join("version")), "`version` is missing"),
        (|it| fs::write(it.join("version"), "ordergate layout 3\n"), "a newer ordergate"),
    ];
    for (damage, message) in damages {
        let parent = tempfile::tempdir().unwrap();
        let folder = &parent.path().join("data");
        fs::create_dir(folder).unwrap();
        with_three_journals(folder);
        damage(folder).unwrap();
        let refusal = recovery::open(folder).err().unwrap().to_string();
        assert!(refusal.contains(message), "{refusal}");
        if message.contains("1.jnl") || message.contains("end") {
            assert!(repair(folder).unwrap().is_some() && recovery::open(folder).is_ok());
        }
    }
}

#[test]
fn a_lost_index_is_built_again() {
    let folder = tempfile::tempdir().unwrap();
    let model = with_three_journals(folder.path());
    fs::remove_file(folder.path().join("index/current")).unwrap();
    assert_holds(&recovery::open(folder.path()).unwrap().0, &model, "rebuilt");
}

#[test]
fn reads_go_on_while_an_export_keeps_the_tables_from_being_reopened() {
    let folder = tempfile::tempdir().unwrap();
    let model = with_three_journals(folder.path());
    let (disk, _) = Disk::open(folder.path()).unwrap();
    let exported = disk.tables().unwrap();
    assert!(disk.reopen().is_err());
    assert_holds(&disk.tables().unwrap(), &model, "during the export");

    drop(exported);
    disk.reopen().unwrap();
    assert_holds(&disk.tables().unwrap(), &model, "after it");
}

#[test]
fn a_failed_flush_loses_nothing_and_its_file_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let model = with_three_journals(folder.path());
    let (tables, mut journal) = recovery::open(folder.path()).unwrap();
    let (tables, mut upkeep) = (Arc::new(tables), Upkeep::default());
    // It has the name that the flush will want.
    let litter = folder.path().join("records/tables/1");
    fs::write(&litter, "").unwrap();
    tables.seal(&mut journal).unwrap();
    assert!(upkeep.make_room(&tables).is_err() && upkeep.has_litter());
    assert_holds(&tables, &model, "after the failure");

    while !upkeep.allows_reopening() {
        std::thread::yield_now();
    }
    drop(tables);
    let tables = Arc::new(recovery::open(folder.path()).unwrap().0);
    upkeep.note_reopening();
    assert!(!litter.exists() && upkeep.make_room(&tables).is_err());
    Upkeep::default().make_room(&tables).unwrap();
    assert_holds(&tables, &model, "after the rest");
}

#[tokio::test(start_paused = true)]
async fn a_failed_shrink_is_tried_again_after_its_rest() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, mut model) = (recovery::open(folder.path()).unwrap(), Model::new());
    let rng = &mut StdRng::seed_from_u64(4);
    for _ in 0..5 {
        write(&mut store, &mut model, rng);
        store.0.seal(&mut store.1).and_then(|()| store.0.flush()).unwrap();
    }
    let (tables, mut upkeep) = (Arc::new(store.0), Upkeep::default());
    let size = tables.records.size_on_disk();
    let finish_chores = |upkeep: &mut Upkeep| {
        upkeep.tend(&tables)?;
        while !upkeep.allows_reopening() {
            std::thread::yield_now();
        }
        std::io::Result::Ok(())
    };
    // It has the name that the shrink will want.
    fs::write(folder.path().join("records/tables/5"), "").unwrap();
    upkeep.ask_to_shrink();
    finish_chores(&mut upkeep).unwrap();
    assert!(upkeep.has_litter());
    (0..3).for_each(|_| finish_chores(&mut upkeep).unwrap());
    assert_eq!(tables.records.size_on_disk(), size);

    tokio::time::advance(std::time::Duration::from_secs(600)).await;
    finish_chores(&mut upkeep).unwrap();
    assert!(tables.records.size_on_disk() < size);
    assert_holds(&tables, &model, "shrunk");
}
