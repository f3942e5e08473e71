//! The open tables, which are opened anew after a failed write: fjall takes no further one.

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwapOption;

use super::recovery;
use super::tables::Tables;
use super::witness::Witness;
use crate::StoreError;

/// So much must fit on the disk before the store tries again.
const PROBE: usize = 256 << 10;

pub(super) struct Disk {
    pub folder: PathBuf,
    /// Empty while they are being opened anew.
    tables: ArcSwapOption<Tables>,
    pub is_full: AtomicBool,
}

/// Passes fjall's warnings on to the gateway's log.
struct FjallLog;

impl Disk {
    pub(super) fn open(folder: &Path) -> anyhow::Result<(Arc<Self>, Witness)> {
        if log::set_logger(&FjallLog).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
        if !folder.exists() {
            // It will hold customers' answers, and perhaps private keys.
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let (tables, is_full) = Default::default();
        let disk = Self { folder: folder.into(), tables, is_full };
        let witness = disk.load()?;
        Ok((Arc::new(disk), witness))
    }

    pub(super) fn tables(&self) -> Result<Arc<Tables>, StoreError> {
        self.tables.load_full().ok_or_else(|| StoreError::refused("the store is being reopened"))
    }

    /// Until there is room it changes nothing, so that replays go on.
    pub(super) fn reopen(&self) -> anyhow::Result<Witness> {
        let probe = self.folder.join("probe");
        let noise = Vec::from_iter(rand::random_iter::<u8>().take(PROBE));
        let written =
            File::create(&probe).and_then(|mut it| it.write_all(&noise).and(it.sync_all()));
        written.and(fs::remove_file(probe))?;
        self.tables.store(None);
        let witness = self.load()?;
        self.is_full.store(false, Relaxed);
        Ok(witness)
    }

    fn load(&self) -> anyhow::Result<Witness> {
        let journal = recovery::inspect(&self.folder)?;
        let tables = Tables::open(&self.folder).map_err(|error| match error {
            fjall::Error::Locked => recovery::InUse(self.folder.clone()).into(),
            fjall::Error::Io(error) => anyhow::Error::from(error),
            error => error.into(),
        })?;
        self.tables.store(Some(Arc::new(tables)));
        Ok(Witness::open(&self.folder, journal)?)
    }
}

impl log::Log for FjallLog {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        ["fjall", "lsm_tree"].iter().any(|name| metadata.target().starts_with(name))
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            tracing::warn!(text = %record.args(), "the storage engine warns");
        }
    }

    fn flush(&self) {}
}
