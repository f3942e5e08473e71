//! A small file that says how far the journal had got, so that one which has been cut short, zeroed
//! or deleted is noticed. It is never synced: if it lags, it only claims less.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

const NAME: &str = "acknowledged";

pub(super) struct Witness {
    file: File,
    /// It stays one batch behind, since the last batch may be dropped as torn.
    last: Option<Claim>,
}

/// This journal, or a later one, has a batch with this number or a higher one.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub journal: u64,
    pub batch: u64,
}

impl Witness {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let file =
            File::options().write(true).create(true).truncate(false).open(folder.join(NAME))?;
        Ok(Self { file, last: None })
    }

    pub(super) fn read(folder: &Path) -> Option<Claim> {
        let bytes = std::fs::read(folder.join(NAME)).ok()?;
        let (&[journal, batch, checksum], []) = bytes.as_chunks::<8>() else { return None };
        let [journal, batch, checksum] = [journal, batch, checksum].map(u64::from_be_bytes);
        (checksum == xxh3_64(&bytes[..16])).then_some(Claim { journal, batch })
    }

    pub(super) fn forget(folder: &Path) -> io::Result<()> {
        File::create(folder.join(NAME))?.sync_all()
    }

    pub(super) fn confirm(&mut self, claim: Claim) {
        if let Some(Claim { journal, batch }) = self.last.replace(claim) {
            let mut bytes = [journal, batch].map(u64::to_be_bytes).concat();
            bytes.extend(xxh3_64(&bytes).to_be_bytes());
            let _ = self.file.write_all_at(&bytes, 0);
        }
    }
}
