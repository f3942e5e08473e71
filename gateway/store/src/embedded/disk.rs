//! The open tables, which are opened anew after a failed write. That also deletes the files
//! that it has left unfinished.

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::ensure;
use arc_swap::ArcSwapOption;

use super::appender::Appender;
use super::recovery;
use super::tables::Tables;
use crate::StoreError;

/// So much must fit on the disk before the store tries again.
const PROBE: usize = 256 << 10;
const LONGEST_READ: Duration = Duration::from_millis(100);

pub(super) struct Disk {
    pub folder: PathBuf,
    /// Empty while they are being opened anew.
    tables: ArcSwapOption<Tables>,
    pub is_full: AtomicBool,
}

/// Passes the warnings of fjall and lsm-tree on to the gateway's log.
struct FjallLog;

impl Disk {
    pub(super) fn open(folder: &Path) -> anyhow::Result<(Arc<Self>, Appender)> {
        if log::set_logger(&FjallLog).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
        if !folder.exists() {
            // It will hold customers' answers, and perhaps private keys.
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let (tables, is_full) = Default::default();
        let disk = Self { folder: folder.into(), tables, is_full };
        let journal = disk.load()?;
        Ok((Arc::new(disk), journal))
    }

    pub(super) fn tables(&self) -> Result<Arc<Tables>, StoreError> {
        self.tables.load_full().ok_or_else(|| StoreError::refused("the store is being reopened"))
    }

    /// Reopening interrupts replays, so it waits for this.
    pub(super) fn require_room(&self) -> std::io::Result<()> {
        let probe = self.folder.join("probe");
        let noise = Vec::from_iter(rand::random_iter::<u8>().take(PROBE));
        let written =
            File::create(&probe).and_then(|mut it| it.write_all(&noise).and(it.sync_all()));
        written.and(fs::remove_file(probe))
    }

    pub(super) fn reopen(&self) -> anyhow::Result<Appender> {
        // The folder stays locked while anyone holds the tables, and replays must go on meanwhile.
        let holders = || self.tables.load_full().map_or(0, |it| Arc::strong_count(&it) - 2);
        let began = Instant::now();
        while holders() > 0 {
            ensure!(began.elapsed() < LONGEST_READ, "it waits for an export or a list to end");
            std::thread::sleep(Duration::from_millis(1));
        }
        self.tables.store(None);
        let journal = self.load()?;
        self.is_full.store(false, Relaxed);
        Ok(journal)
    }

    fn load(&self) -> anyhow::Result<Appender> {
        let (tables, journal) = recovery::open(&self.folder)?;
        self.tables.store(Some(Arc::new(tables)));
        Ok(journal)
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
