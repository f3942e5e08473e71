//! Reading fjall's journal before fjall does. fjall cuts a journal short at some kinds of damage
//! without a word, and refuses to open at others, even if only the last batch is torn.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};

use crate::{Key, Record, Time};

const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const CLEAR: u8 = 4;
const TRAILER: &[u8] = b"FJL\x03";

pub(super) struct Journal {
    pub id: u64,
    pub path: PathBuf,
    pub batches: Vec<Batch>,
    /// What lies between them, or after them, and is not the zeros of unused space.
    pub damage: Vec<Range<usize>>,
}

pub(super) struct Batch {
    pub place: Range<usize>,
    pub number: u64,
    /// When one of its records was written, if one is legible as it is.
    pub time: Option<Time>,
}

impl Journal {
    /// The folder's journals, oldest first.
    pub(super) fn all(folder: &Path) -> io::Result<Vec<Self>> {
        let mut journals = Vec::new();
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jnl"));
            if let Some(id) = name.and_then(|name| name.parse().ok()) {
                journals.push(Self::parse(id, &std::fs::read(&path)?, path));
            }
        }
        journals.sort_by_key(|journal| journal.id);
        Ok(journals)
    }

    /// Where the last whole batch ends.
    pub(super) fn end(&self) -> usize {
        self.batches.last().map_or(0, |batch| batch.place.end)
    }

    fn parse(id: u64, bytes: &[u8], path: PathBuf) -> Self {
        let mut journal = Self { id, path, batches: Vec::new(), damage: Vec::new() };
        let (used, mut at) = (used_length(bytes), 0);
        while at < used {
            let Some(batch) = (at..used).find_map(|start| batch_at(bytes, start)) else { break };
            at = batch.place.end;
            // No checksum covers a batch's number, so one that is out of order is damaged.
            match &journal.batches[..] {
                [.., before, _] if batch.number <= before.number => continue,
                [.., last] if batch.number <= last.number => drop(journal.batches.pop()),
                _ => {}
            }
            journal.batches.push(batch);
        }
        let places = || journal.batches.iter().map(|batch| &batch.place);
        let ends = std::iter::once(0).chain(places().map(|place| place.end));
        let gaps = ends.zip(places().map(|place| place.start).chain([used]));
        journal.damage = gaps.map(|(from, to)| from..to).filter(|gap| !gap.is_empty()).collect();
        journal
    }
}

fn used_length(bytes: &[u8]) -> usize {
    const ZEROS: [u8; 4096] = [0; 4096];
    let unused = bytes.rchunks_exact(ZEROS.len()).take_while(|chunk| **chunk == ZEROS).count();
    let rest = &bytes[..bytes.len() - unused * ZEROS.len()];
    rest.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)
}

fn batch_at(bytes: &[u8], start: usize) -> Option<Batch> {
    let mut rest = bytes[start..].strip_prefix(&[START])?;
    let (count, number) = (rest.try_get_u32_le().ok()?, rest.try_get_u64_le().ok()?);
    let (items, mut time) = (rest, None);
    for _ in 0..count {
        let kind = rest.try_get_u8().ok()?;
        if kind == CLEAR {
            rest = rest.get(8..)?;
            continue;
        }
        // Its type, its compression, its keyspace, and three lengths.
        let mut head = rest.split_off(..20).filter(|_| kind == ITEM)?;
        let is_plain = head[1] == 0;
        head.advance(10);
        let (key, _, stored) = (head.get_u16_le().into(), head.get_u32_le(), head.get_u32_le());
        let (_, value) = (rest.split_off(..key)?, rest.split_off(..stored as usize)?);
        if time.is_none() && is_plain && key == Key::LENGTH && value.len() >= Record::HEADER {
            let header = Bytes::copy_from_slice(&value[..Record::HEADER]);
            time = Record::parse(header).map(|record| record.written);
        }
    }
    let items = &items[..items.len() - rest.len()];
    let mut rest = rest.strip_prefix(&[END])?;
    let checksum = rest.try_get_u64_le().ok()?;
    let end = bytes.len() - rest.strip_prefix(TRAILER)?.len();
    (checksum == xxhash_rust::xxh3::xxh3_64(items)).then_some(Batch {
        place: start..end,
        number,
        time,
    })
}
