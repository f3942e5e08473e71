//! Reading the journals: the files that hold each write until the tables do.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::frames::{Batch, batch_at};

pub(super) struct Journal {
    pub id: u64,
    pub path: PathBuf,
    pub bytes: Bytes,
    pub batches: Vec<Batch>,
    /// What lies between them, or after them, and is not the zeros of unused space.
    pub damage: Vec<Range<usize>>,
}

impl Journal {
    pub(super) fn path(folder: &Path, id: u64) -> PathBuf {
        folder.join(format!("{id}.jnl"))
    }

    /// The folder's journals, oldest first.
    pub(super) fn all(folder: &Path) -> io::Result<Vec<Self>> {
        let mut journals = Vec::new();
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jnl"));
            if let Some(id) = name.and_then(|name| name.parse().ok()) {
                journals.push(Self::parse(id, std::fs::read(&path)?.into(), path));
            }
        }
        journals.sort_by_key(|journal| journal.id);
        Ok(journals)
    }

    /// Where the last whole batch ends.
    pub(super) fn end(&self) -> usize {
        self.batches.last().map_or(0, |batch| batch.place.end)
    }

    pub(super) fn next_number(&self) -> u64 {
        self.batches.last().map_or(0, |batch| batch.number + 1)
    }

    pub(super) fn whole_batches(&self) -> Vec<u8> {
        Vec::from_iter(self.batches.iter().map(|batch| &self.bytes[batch.place.clone()])).concat()
    }

    fn parse(id: u64, bytes: Bytes, path: PathBuf) -> Self {
        let (batches, damage) = Default::default();
        let mut journal = Self { id, path, bytes: bytes.clone(), batches, damage };
        let (used, mut at) = (used_length(&bytes), 0);
        while at < used {
            let Some(batch) = (at..used).find_map(|start| batch_at(&bytes, start)) else { break };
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
