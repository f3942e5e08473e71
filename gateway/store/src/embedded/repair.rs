//! `ordergate store repair`: it keeps what is whole of the journals and the records, and builds the index again.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::frames;
use super::journal::Journal;
use super::layout::{self, INDEX, NEEDS_INDEX, RECORDS, require_store};
use super::recovery::{self, losses, unclosed};
use super::table::{is_table, salvage};
use super::witness::Witness;
use crate::Time;

/// Where the records that can be saved are put, until they take the place of the damaged ones.
const DRAFT: &str = "records.new";

/// A repair that has not yet changed the store. So its losses can be told before they are final.
pub struct Repair {
    /// The folder as it was.
    pub copy: PathBuf,
    /// A sentence for each stretch of writes that is gone.
    pub losses: Vec<String>,
    folder: PathBuf,
    journals: Vec<Journal>,
    has_draft: bool,
    lock: File,
}

impl Repair {
    /// `None` if nothing is damaged.
    pub fn prepare(folder: &Path) -> anyhow::Result<Option<Self>> {
        require_store(folder)?;
        let lock = layout::lock(folder)?;
        // A repair that was cut short may have left it.
        layout::remove_folder(&folder.join(DRAFT))?;
        let journals = Journal::all(folder)?;
        let mut losses = losses(folder, &journals)?;
        let is_damaged = |name| {
            let table = folder.join(name);
            if is_table(&table)? { salvage::is_damaged(&table) } else { Ok(false) }
        };
        let has_draft = is_damaged(RECORDS).map_err(with_advice)?;
        if losses.is_empty() && !has_draft && !is_damaged(INDEX).unwrap_or(true) {
            return Ok(None);
        }
        let now = Time::of(SystemTime::now()).to_string().replace(':', "");
        let copy = PathBuf::from(format!("{}.damaged-{now}", fs::canonicalize(folder)?.display()));
        copy_folder(folder, &copy)
            .with_context(|| format!("can't keep a copy in {}", copy.display()))?;
        if has_draft {
            losses.extend(draft_records(folder).map_err(with_advice)?);
        }
        Ok(Some(Self { copy, losses, folder: folder.into(), journals, has_draft, lock }))
    }

    /// If it is cut short, a new repair does the rest.
    pub fn finish(self) -> anyhow::Result<()> {
        let Self { folder, journals, has_draft, lock, .. } = self;
        layout::put(&folder.join(NEEDS_INDEX), "")?;
        if has_draft {
            let (draft, records) = (folder.join(DRAFT), folder.join(RECORDS));
            renameat_with(CWD, &draft, CWD, records, RenameFlags::EXCHANGE)
                .context("the file system can't swap two folders in one step")?;
            File::open(&folder)?.sync_all()?;
            fs::remove_dir_all(draft)?;
        }
        rewrite_journals(&folder, &journals)?;
        drop((lock, journals));
        recovery::open(&folder).map(drop)
    }
}

/// For an error in saving the records.
fn with_advice(error: io::Error) -> anyhow::Error {
    match error.raw_os_error() {
        None => anyhow!("`{RECORDS}` is too damaged to be repaired. Restore a backup"),
        Some(_) => anyhow!(
            "can't save `{RECORDS}`: {error}. If the disk is failing, copy the folder to another \
             one with a tool such as ddrescue, and repair it there"
        ),
    }
}

/// Returns a sentence about what is lost, if anything is.
fn draft_records(folder: &Path) -> io::Result<Option<String>> {
    let lost = salvage::copy(&folder.join(RECORDS), &folder.join(DRAFT))?;
    layout::copy_flushed(folder, &folder.join(DRAFT))?;
    let effect = "Their records are gone, or are back in an earlier state";
    let loss = format!("{lost} of the writes in `{RECORDS}`, of an unknown time. {effect}");
    Ok((lost > 0).then_some(loss))
}

fn rewrite_journals(folder: &Path, journals: &[Journal]) -> anyhow::Result<()> {
    for journal in journals.iter().filter(|journal| !journal.damage.is_empty()) {
        layout::put(&journal.path, journal.whole_batches())?;
    }
    for (id, journal) in unclosed(folder, journals)? {
        let (whole, number) =
            journal.map(|it| (it.whole_batches(), it.next_number())).unwrap_or_default();
        let closing = frames::encode(number, std::iter::empty());
        layout::put(&Journal::path(folder, id), [&whole[..], &closing].concat())?;
    }
    Ok(Witness::forget(folder)?)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, from.metadata()?.permissions())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to)?;
        } else {
            fs::copy(from, &to)?;
            File::open(to)?.sync_all()?;
        }
    }
    File::open(to)?.sync_all()
}
