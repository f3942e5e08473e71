//! Tables whose files have been damaged on the disk.

use std::fs;
use std::path::Path;

use super::{Model, assert_holds, with_three_journals};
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

fn new_folder(parent: &Path) -> std::path::PathBuf {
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

    let losses = recovery::repair(folder).unwrap().unwrap().losses;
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
    assert!(recovery::repair(folder).unwrap().is_none());
}

#[test]
fn damage_anywhere_in_a_file_is_repaired_or_refused() {
    let mut repaired = 0;
    // Its last bytes hold its filter, its list of blocks and its description.
    for from_end in [1, 20, 60, 150, 400, 700, 900, 1100, 1300, 1500, 2000, 9000] {
        let parent = tempfile::tempdir().unwrap();
        let folder = &new_folder(parent.path());
        let models = with_two_files(folder);
        flip(&folder.join("records/tables/1"), |length| length - from_end);
        if let Err(refusal) = recovery::repair(folder).map(Option::unwrap) {
            assert!(refusal.to_string().contains("Restore a backup"), "{from_end}: {refusal:#}");
            continue;
        }
        repaired += 1;
        let tables = recovery::open(folder).unwrap().0;
        for key in (0..RECORDS).map(key) {
            let found = tables.record(key).unwrap();
            assert!(models.iter().any(|model| model.get(&key) == found.as_ref()), "{from_end}");
        }
    }
    assert!(repaired > 1, "{repaired}");
}

#[test]
fn a_damaged_index_is_repaired_with_no_loss() {
    for place in [|_| 40, |length| length - 1] as [fn(usize) -> usize; 2] {
        let parent = tempfile::tempdir().unwrap();
        let folder = &new_folder(parent.path());
        let model = with_three_journals(folder);
        let file = fs::read_dir(folder.join("index/tables")).unwrap().next().unwrap();
        flip(&file.unwrap().path(), place);
        assert_eq!(recovery::repair(folder).unwrap().unwrap().losses, [""; 0]);
        assert_holds(&recovery::open(folder).unwrap().0, &model, "repaired");
    }
}
