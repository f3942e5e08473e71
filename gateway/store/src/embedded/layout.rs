//! What a data folder holds, and the conversion of one from the first release.
//!
//! That release left the whole folder to fjall. Its tables are the same kind of files as ours, so they
//! only move, once fjall has written its journals into them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use fjall::{Database, KeyspaceCreateOptions};

use super::changes::await_flushes;
use super::journal::Journal;
use super::witness::Witness;

pub(super) const RECORDS: &str = "records";
pub(super) const INDEX: &str = "index";
/// A file that is there while the index may not agree with the records.
pub(super) const NEEDS_INDEX: &str = "needs-index";
pub(super) const LOCK: &str = "lock";
/// The file that names the layout. fjall reads it too, so the first release refuses a folder of ours.
const MARKER: &str = "version";
const OURS: &str = "ordergate layout 2\n";
/// It is followed by a line for each table, with the place where fjall had it.
const MOVING: &str = "ordergate layout 1 to 2\n";
/// The id of the last journal that the records' files hold. It lies among them, so that it is copied with
/// them, and a journal that is missing beside them is noticed.
const FLUSHED: &str = "flushed";

#[derive(PartialEq)]
pub(super) enum Layout {
    Empty,
    FirstRelease,
    /// With the places of the tables.
    Moving(String),
    Ours,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the data folder {} is in use by another ordergate: stop that one, or give this one another \
     store.path. Gateways that must share keys need Redis (store.url)", .0.display()
)]
pub(crate) struct InUse(pub PathBuf);

pub(crate) fn require_store(folder: &Path) -> anyhow::Result<()> {
    ensure!(folder.join(LOCK).try_exists()?, "{} holds no store", folder.display());
    Ok(())
}

/// The same lock as fjall's.
pub(super) fn lock(folder: &Path) -> anyhow::Result<File> {
    let path = folder.join(LOCK);
    let file = if path.try_exists()? { File::open(path)? } else { File::create(path)? };
    // A gateway that has just been killed may hold it for a moment more.
    for _ in 0..3 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(100)),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Err(InUse(folder.into()).into())
}

pub(super) fn read(folder: &Path) -> anyhow::Result<Layout> {
    let Some(marker) = read_if_there(&folder.join(MARKER))? else { return Ok(Layout::Empty) };
    Ok(match marker.strip_prefix(MOVING) {
        Some(places) => Layout::Moving(places.into()),
        None if marker == OURS => Layout::Ours,
        None if marker.starts_with("FJL") => Layout::FirstRelease,
        None => bail!("its file `{MARKER}` is from a newer ordergate, or is damaged"),
    })
}

/// Locks the folder and gives it our layout. `inspect` checks fjall's journals before fjall reads them.
pub(super) fn prepare(
    folder: &Path,
    inspect: impl Fn() -> anyhow::Result<()>,
) -> anyhow::Result<File> {
    let (mut held, marker) = (lock(folder)?, folder.join(MARKER));
    loop {
        match read(folder)? {
            Layout::Empty => {
                ensure!(Journal::all(folder)?.is_empty(), "its file `{MARKER}` is missing");
                put(&marker, OURS)?;
            }
            Layout::FirstRelease => {
                inspect()?;
                drop(held);
                let places = empty_journals(folder).context("can't convert it to the new layout");
                held = lock(folder)?;
                // Another gateway may have had the lock meanwhile.
                if read(folder)? == Layout::FirstRelease {
                    put(&marker, format!("{MOVING}{}\n", places?.join("\n")))?;
                }
            }
            Layout::Moving(places) => {
                move_tables(folder, &places)?;
                put(&marker, OURS)?;
                tracing::warn!(
                    "the data folder is converted: older versions can't open it any more"
                );
            }
            Layout::Ours => return Ok(held),
        }
    }
}

/// The id of the oldest journal that the folder must have.
pub(super) fn first_unflushed(folder: &Path) -> io::Result<u64> {
    let Some(text) = read_if_there(&folder.join(RECORDS).join(FLUSHED))? else { return Ok(0) };
    let damaged = |_| io::Error::other(format!("its file `{RECORDS}/{FLUSHED}` is damaged"));
    text.parse().map(|id: u64| id + 1).map_err(damaged)
}

pub(super) fn note_flushed(folder: &Path, journal: u64) -> io::Result<()> {
    put(&folder.join(RECORDS).join(FLUSHED), journal.to_string())
}

/// For a folder that is to replace the one of the records.
pub(super) fn copy_flushed(folder: &Path, draft: &Path) -> io::Result<()> {
    let Some(journal) = first_unflushed(folder)?.checked_sub(1) else { return Ok(()) };
    put(&draft.join(FLUSHED), journal.to_string())
}

/// Has fjall write its journals into its tables, and returns their places within the folder.
fn empty_journals(folder: &Path) -> anyhow::Result<Vec<String>> {
    let database = Database::builder(folder).open()?;
    let empty = |name: &str| {
        let keyspace = database.keyspace(name, KeyspaceCreateOptions::default)?;
        keyspace.rotate_memtable()?;
        await_flushes(&database, &keyspace, 0)?;
        Ok(format!("keyspaces/{}", keyspace.path().file_name().unwrap_or_default().display()))
    };
    [RECORDS, INDEX].into_iter().map(empty).collect()
}

/// It is safe to repeat, if a crash cuts it short.
fn move_tables(folder: &Path, places: &str) -> io::Result<()> {
    for (place, name) in places.lines().zip([RECORDS, INDEX]) {
        if folder.join(place).try_exists()? {
            fs::rename(folder.join(place), folder.join(name))?;
        }
    }
    File::open(folder)?.sync_all()?;
    Witness::forget(folder)?;
    Journal::all(folder)?.iter().try_for_each(|journal| fs::remove_file(&journal.path))?;
    remove_folder(&folder.join("keyspaces"))?;
    File::open(folder)?.sync_all()
}

/// Replaces a file at once, and for good.
pub(super) fn put(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(content.as_ref())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(path.with_file_name("."))?.sync_all()
}

/// It need not be there.
pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    if path.try_exists()? { fs::remove_dir_all(path) } else { Ok(()) }
}

fn read_if_there(path: &Path) -> io::Result<Option<String>> {
    path.try_exists()?.then(|| fs::read_to_string(path)).transpose()
}
