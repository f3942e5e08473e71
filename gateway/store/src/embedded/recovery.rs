//! What is done about a damaged journal: at the start, and by `ordergate store repair`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail};

use super::journal::{Batch, Journal};
use super::tables::Tables;
use super::witness::Witness;
use crate::Time;

#[derive(Debug, thiserror::Error)]
#[error(
    "the data folder {} is in use by another ordergate: stop that one, or give this one another \
     store.path. Gateways that must share keys need Redis (store.url)", .0.display()
)]
pub(crate) struct InUse(pub PathBuf);

pub struct Repair {
    /// The folder as it was.
    pub copy: PathBuf,
    /// A sentence for each stretch of writes that is gone.
    pub losses: Vec<String>,
}

/// Drops a torn last batch, and refuses any greater loss. Returns the id of the last journal.
pub(super) fn inspect(folder: &Path) -> anyhow::Result<u64> {
    let Some(_lock) = lock(folder)? else { return Ok(0) };
    let journals = Journal::all(folder)?;
    if let losses @ [_, ..] = &losses(folder, &journals)[..] {
        bail!(
            "its journal is damaged, and acknowledged writes are lost: {}. Their retries could be \
             duplicates, so nothing was changed. Restore a backup, or run `ordergate store repair`",
            losses.join("; ")
        );
    }
    let Some(last) = journals.last() else { return Ok(0) };
    if !last.damage.is_empty() {
        tracing::warn!("the journal's last batch is torn, as after a power cut, and is dropped");
        let file = File::options().write(true).open(&last.path)?;
        file.set_len(last.end() as u64)?;
        file.sync_all()?;
    }
    Ok(last.id)
}

/// Keeps every whole batch, those after the damage too. `None` if nothing is lost.
pub fn repair(folder: &Path) -> anyhow::Result<Option<Repair>> {
    require_store(folder)?;
    let lock = lock(folder)?;
    let journals = Journal::all(folder)?;
    let losses = losses(folder, &journals);
    if losses.is_empty() {
        return Ok(None);
    }
    let now = Time::of(SystemTime::now()).to_string().replace(':', "");
    let copy = PathBuf::from(format!("{}.damaged-{now}", fs::canonicalize(folder)?.display()));
    copy_folder(folder, &copy)
        .with_context(|| format!("can't keep a copy in {}", copy.display()))?;
    // The index is rebuilt at the next opening, even if this is cut short.
    File::create(folder.join(Tables::NEEDS_INDEX))?.sync_all()?;
    for journal in journals.iter().filter(|journal| !journal.damage.is_empty()) {
        let (bytes, draft) = (fs::read(&journal.path)?, journal.path.with_extension("mended"));
        let mut file = io::BufWriter::new(File::create(&draft)?);
        journal.batches.iter().try_for_each(|it| file.write_all(&bytes[it.place.clone()]))?;
        file.into_inner()?.sync_all()?;
        fs::rename(draft, &journal.path)?;
    }
    Witness::forget(folder)?;
    File::open(folder)?.sync_all()?;
    drop(lock);
    Tables::open(folder)?;
    Ok(Some(Repair { copy, losses }))
}

pub(crate) fn require_store(folder: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(folder.join("lock").try_exists()?, "{} holds no store", folder.display());
    Ok(())
}

/// fjall's own lock. `None` if there is no store yet.
fn lock(folder: &Path) -> anyhow::Result<Option<File>> {
    let file = match File::open(folder.join("lock")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    // A gateway that has just been killed may hold it for a moment more.
    for _ in 0..3 {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(std::time::Duration::from_millis(100))
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Err(InUse(folder.into()).into())
}

fn losses(folder: &Path, journals: &[Journal]) -> Vec<String> {
    let mut losses = Vec::new();
    for (index, journal) in journals.iter().enumerate() {
        let is_last = index + 1 == journals.len();
        for gap in journal.damage.iter().filter(|gap| !is_last || gap.start < journal.end()) {
            let (before, after) = journal
                .batches
                .split_at(journal.batches.partition_point(|it| it.place.start < gap.start));
            let (length, name) = (gap.len(), journal.id);
            let to = after.iter().find_map(|batch| batch.time);
            let to = to.map(|time| format!(" and before {time}")).unwrap_or_default();
            losses.push(format!("{length} bytes of {name}.jnl, written {}{to}", since(before)));
        }
    }
    let batches = journals.iter().flat_map(|journal| &journal.batches);
    let (last, highest) = (journals.last(), batches.map(|batch| batch.number).max());
    let is_cut = Witness::read(folder).is_some_and(|claim| match last {
        Some(last) if last.id == claim.journal => highest < Some(claim.batch),
        last => last.is_none_or(|last| last.id < claim.journal),
    });
    let before = last.map_or(&[][..], |journal| &journal.batches);
    losses.extend(
        is_cut.then(|| format!("the journal's end, with all that was written {}", since(before))),
    );
    losses
}

fn since(before: &[Batch]) -> String {
    let time = before.iter().rev().find_map(|batch| batch.time);
    time.map_or("since that file was begun".into(), |time| format!("after {time}"))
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
