//! Tables whose files have been damaged on the disk.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Model, Repair, assert_holds, repair, with_three_journals};
use crate::embedded::recovery;
use crate::{Fate, Key, Record, Time, Version};

const RECORDS: u16 = 300;

fn key(number: u16) -> Key {
    let mut key = Key([0; _]);
    key.0[..2].copy_from_slice(&number.to_be_bytes());
    key
}

/// File 0 has every record, file 1 changes or removes two in three, and the journal changes every tenth.
/// Returns what the store held after each of these.
fn with_two_files(folder: &Path) -> [Model; 3] {
    let ((tables, mut journal), mut model) = (recovery::open(folder).unwrap(), Model::new());
    [1, 2, 3].map(|round| {
        let (version, value) = (Version([round; _]), vec![7; 200].into());
        let record = Record { version, written: Time(1), fate: Fate::Expire(Time(1)), value };
        let changes = Vec::from_iter((0..RECORDS).filter_map(|number| match (round, number % 3) {
            (1, _) | (2, 1) => Some((key(number), Some(&record))),
            (2, 2) => Some((key(number), None)),
            _ => (round == 3 && number % 10 == 0).then_some((key(number), Some(&record))),
        }));
        let batch = journal.append(changes.iter().copied()).unwrap();
        tables.apply(&batch, changes.iter().map(|(key, _)| model.get(key).cloned()));
        for (key, new) in changes {
            model.remove(&key);
            model.extend(new.map(|new| (key, new.clone())));
        }
        if round < 3 {
            tables.seal(&mut journal).and_then(|()| tables.flush()).unwrap();
        }
        model.clone()
    })
}

fn flip(file: &Path, place: impl FnOnce(usize) -> usize) {
    let mut bytes = fs::read(file).unwrap();
    let at = place(bytes.len());
    bytes[at] ^= 0x55;
    fs::write(file, bytes).unwrap();
}

fn new_folder(parent: &Path) -> PathBuf {
    fs::create_dir(parent.join("data")).unwrap();
    parent.join("data")
}

#[test]
fn repair_loses_only_the_writes_in_a_damaged_block() {
    let parent = tempfile::tempdir().unwrap();
    let folder = &new_folder(parent.path());
    let [first, _, last] = with_two_files(folder);
    flip(&folder.join("records/tables/1"), |length| length / 2);
    let refusal = recovery::open(folder).err().unwrap().to_string();
    assert!(refusal.contains("is damaged") && refusal.contains("store repair"), "{refusal}");

    // One that is cut short has changed nothing.
    drop(Repair::prepare(folder).unwrap());
    let losses = repair(folder).unwrap().unwrap();
    let lost: usize = losses[0].split(' ').next().unwrap().parse().unwrap();
    let tables = recovery::open(folder).unwrap().0;
    let found = (0..RECORDS).map(key).filter_map(|key| Some((key, tables.record(key).unwrap()?)));
    let found = Model::from_iter(found);
    let changed = Vec::from_iter(found.keys().filter(|key| found.get(key) != last.get(key)));
    assert!((1..=lost).contains(&changed.len()) && lost < 50, "{losses:?} {}", changed.len());
    assert!(changed.iter().all(|key| found[key] == first[key]));
    assert!(last.keys().all(|key| found.contains_key(key)));
    assert_holds(&tables, &found, "repaired");
    drop(tables);
    assert!(repair(folder).unwrap().is_none());
}

#[test]
fn damage_behind_a_files_blocks_loses_nothing_or_is_refused() {
    let mut repaired = 0;
    // Its last bytes hold its list of blocks, its filter and the facts about it.
    for from_end in (1..1500).step_by(83) {
        let parent = tempfile::tempdir().unwrap();
        let folder = &new_folder(parent.path());
        let [.., last] = with_two_files(folder);
        flip(&folder.join("records/tables/1"), |length| length - from_end);
        match repair(folder) {
            Err(refusal) => assert!(refusal.to_string().contains("a backup"), "{refusal:#}"),
            Ok(losses) => {
                repaired += 1;
                assert_eq!(losses, Some(Vec::new()), "{from_end}");
                let tables = recovery::open(folder).unwrap().0;
                let is_kept = |key| tables.record(key).unwrap().as_ref() == last.get(&key);
                assert!((0..RECORDS).map(key).all(is_kept), "{from_end}");
            }
        }
    }
    assert!(repaired > 3, "{repaired}");
}

#[test]
fn a_damaged_list_of_files_or_a_short_file_is_refused_and_no_file_is_deleted() {
    let damages: [fn(&Path); 5] = [
        |records| flip(&records.join("v2"), |_| 10),
        |records| flip(&records.join("current"), |_| 0),
        |records| fs::write(records.join("current"), "").unwrap(),
        |records| fs::write(records.join("tables/1"), "").unwrap(),
        |records| fs::write(records.join("tables/1"), [0; 999]).unwrap(),
    ];
    for damage in damages {
        let folder = tempfile::tempdir().unwrap();
        with_two_files(folder.path());
        damage(&folder.path().join("records"));
        for refusal in [recovery::open(folder.path()).err(), repair(folder.path()).err()] {
            let refusal = refusal.unwrap().to_string();
            assert!(refusal.contains("damaged") && refusal.contains("a backup"), "{refusal}");
        }
        assert_eq!(fs::read_dir(folder.path().join("records/tables")).unwrap().count(), 2);
    }
}

#[test]
fn a_damaged_index_is_repaired_with_no_loss() {
    for place in [|_| 40, |length| length - 1] as [fn(usize) -> usize; 2] {
        let parent = tempfile::tempdir().unwrap();
        let folder = &new_folder(parent.path());
        let model = with_three_journals(folder);
        let file = fs::read_dir(folder.join("index/tables")).unwrap().next().unwrap();
        flip(&file.unwrap().path(), place);
        assert_eq!(repair(folder).unwrap().unwrap(), [""; 0]);
        assert_holds(&recovery::open(folder).unwrap().0, &model, "repaired");
    }
}

#[test]
fn a_file_that_the_system_cannot_read_is_not_taken_for_damaged() {
    let parent = tempfile::tempdir().unwrap();
    let folder = &new_folder(parent.path());
    let [.., last] = with_two_files(folder);
    let (file, aside) = (folder.join("records/tables/1"), parent.path().join("aside"));
    fs::rename(&file, &aside).unwrap();
    std::os::unix::fs::symlink(&file, &file).unwrap();
    let refusal = repair(folder).unwrap_err().to_string();
    assert!(refusal.contains("If the disk is failing"), "{refusal}");

    fs::rename(aside, file).unwrap();
    assert!(repair(folder).unwrap().is_none());
    assert_holds(&recovery::open(folder).unwrap().0, &last, "readable again");
}
