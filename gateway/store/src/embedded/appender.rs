//! Writing to the newest journal. Every batch is synced, so only the last one can be torn.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;

use super::frames;
use super::journal::Journal;
use super::witness::{Claim, Witness};
use crate::{Key, Record};

/// The file grows by this many zeros at a time. A sync within what is already written changes nothing
/// but the data, and so takes half the time.
const GROWTH: usize = 256 << 10;

pub(super) struct Appender {
    pub id: u64,
    /// Where the last batch ends.
    pub end: u64,
    file: File,
    /// Where the zeros after it end.
    length: u64,
    next_number: u64,
    witness: Witness,
}

impl Appender {
    pub(super) fn begin(folder: &Path, id: u64) -> io::Result<Self> {
        let file = File::create(Journal::path(folder, id))?;
        File::open(folder)?.sync_all()?;
        Ok(Self { id, end: 0, file, length: 0, next_number: 0, witness: Witness::open(folder)? })
    }

    pub(super) fn resume(folder: &Path, journal: &Journal) -> io::Result<Self> {
        let file = File::options().write(true).open(&journal.path)?;
        // A process that was killed may have left its last batch unsynced, and replays will rely on it.
        file.sync_data()?;
        File::open(folder)?.sync_all()?;
        Ok(Self {
            id: journal.id,
            end: journal.end() as u64,
            length: file.metadata()?.len(),
            file,
            next_number: journal.next_number(),
            witness: Witness::open(folder)?,
        })
    }

    /// Returns the batch, once it is on the disk.
    pub(super) fn append<'a>(
        &mut self,
        changes: impl Iterator<Item = (Key, Option<&'a Record>)> + Clone,
    ) -> io::Result<Bytes> {
        let batch = frames::encode(self.next_number, changes);
        if let Err(error) = self.write(&batch) {
            // After a failed sync the system may show bytes that the disk will never have.
            let _ = self.file.set_len(self.end);
            return Err(error);
        }
        self.witness.confirm(Claim { journal: self.id, batch: self.next_number });
        self.end += batch.len() as u64;
        self.next_number += 1;
        Ok(batch)
    }

    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        let end = self.end + batch.len() as u64;
        self.file.write_all_at(batch, self.end)?;
        // Without room for the zeros, the batch is still good.
        if end > self.length && self.file.write_all_at(&vec![0; GROWTH], end).is_ok() {
            self.length = end + GROWTH as u64;
        }
        self.file.sync_data()
    }
}
