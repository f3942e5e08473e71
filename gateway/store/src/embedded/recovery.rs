//! What is done about a damaged journal or table: at the start, and by `ordergate store repair`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail, ensure};

use super::appender::Appender;
use super::frames::{self, Batch};
use super::journal::Journal;
use super::layout::{self, INDEX, Layout, NEEDS_INDEX, RECORDS, lock, require_store};
use super::table::{is_table, salvage};
use super::tables::Tables;
use super::witness::Witness;
use crate::Time;

pub struct Repair {
    /// The folder as it was.
    pub copy: PathBuf,
    /// A sentence for each stretch of writes that is gone.
    pub losses: Vec<String>,
}

pub(super) fn open(folder: &Path) -> anyhow::Result<(Tables, Appender)> {
    let lock = layout::prepare(folder, || inspect(folder).map(drop))?;
    Ok(Tables::open(folder, lock, &inspect(folder)?)?)
}

/// Drops a torn last batch, and refuses any greater loss.
fn inspect(folder: &Path) -> anyhow::Result<Vec<Journal>> {
    let journals = Journal::all(folder)?;
    if let losses @ [_, ..] = &losses(folder, &journals)?[..] {
        bail!(
            "its journal is damaged, and acknowledged writes are lost: {}. Their retries could be \
             duplicates, so nothing was changed. Restore a backup, or run `ordergate store repair`",
            losses.join("; ")
        );
    }
    if let Some(last) = journals.last().filter(|last| !last.damage.is_empty()) {
        tracing::warn!("the journal's last batch is torn, as after a power cut, and is dropped");
        let file = File::options().write(true).open(&last.path)?;
        file.set_len(last.end() as u64)?;
        file.sync_all()?;
    }
    Ok(journals)
}

/// Keeps every whole batch and every whole block, those after the damage too. `None` if nothing is damaged.
pub fn repair(folder: &Path) -> anyhow::Result<Option<Repair>> {
    require_store(folder)?;
    let lock = lock(folder)?;
    let journals = Journal::all(folder)?;
    let mut losses = losses(folder, &journals)?;
    let is_damaged = |name| {
        let table = folder.join(name);
        if is_table(&table)? { salvage::is_damaged(&table) } else { Ok(false) }
    };
    let are_records_damaged = is_damaged(RECORDS).map_err(|error| match error.raw_os_error() {
        Some(_) => anyhow::Error::from(error),
        None => anyhow!("`{RECORDS}` is too damaged to be repaired. Restore a backup"),
    })?;
    if losses.is_empty() && !are_records_damaged && !is_damaged(INDEX).unwrap_or(true) {
        return Ok(None);
    }
    let now = Time::of(SystemTime::now()).to_string().replace(':', "");
    let copy = PathBuf::from(format!("{}.damaged-{now}", fs::canonicalize(folder)?.display()));
    copy_folder(folder, &copy)
        .with_context(|| format!("can't keep a copy in {}", copy.display()))?;
    // The index is rebuilt at the next opening, even if this is cut short.
    layout::put(&folder.join(NEEDS_INDEX), "")?;
    if are_records_damaged {
        losses.extend(salvage_records(folder).context("the repair is unfinished")?);
    }
    let rewritten = rewrite(folder, &journals);
    drop((lock, journals));
    let lost = || format!("the repair is unfinished. Lost are: {}", losses.join("; "));
    rewritten.and_then(|()| open(folder)).with_context(lost)?;
    Ok(Some(Repair { copy, losses }))
}

/// Returns a sentence about what is lost, if anything is.
fn salvage_records(folder: &Path) -> io::Result<Option<String>> {
    let (draft, old) = (folder.join("records.new"), folder.join("records.old"));
    [&draft, &old].into_iter().try_for_each(|left| layout::remove_folder(left))?;
    let lost = salvage::copy(&folder.join(RECORDS), &draft)?;
    layout::copy_flushed(folder, &draft)?;
    fs::rename(folder.join(RECORDS), &old)?;
    fs::rename(draft, folder.join(RECORDS))?;
    File::open(folder)?.sync_all()?;
    fs::remove_dir_all(old)?;
    let effect = "Their records are gone, or are back in an earlier state";
    Ok((lost > 0)
        .then(|| format!("{lost} of the writes in `{RECORDS}`, of an unknown time. {effect}")))
}

fn rewrite(folder: &Path, journals: &[Journal]) -> anyhow::Result<()> {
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

/// The sealed journals that the tables don't hold yet, and that lack their end or are not there at all.
fn unclosed<'a>(
    folder: &Path,
    journals: &'a [Journal],
) -> anyhow::Result<Vec<(u64, Option<&'a Journal>)>> {
    let (Layout::Ours, Some(last)) = (layout::read(folder)?, journals.last()) else {
        return Ok(Vec::new());
    };
    // The first journal is begun after the tables.
    ensure!(
        is_table(&folder.join(RECORDS))?,
        "files are missing from `{RECORDS}`. Restore a backup"
    );
    let sealed = layout::first_unflushed(folder)?..last.id;
    let found = sealed.map(|id| (id, journals.iter().find(|journal| journal.id == id)));
    let is_closed = |journal: &Journal| journal.batches.last().is_some_and(Batch::is_closing);
    Ok(found.filter(|(_, journal)| !journal.is_some_and(is_closed)).collect())
}

fn losses(folder: &Path, journals: &[Journal]) -> anyhow::Result<Vec<String>> {
    let mut losses = Vec::new();
    for (id, journal) in unclosed(folder, journals)? {
        let later = journals.iter().filter(|it| it.id > id).flat_map(|it| &it.batches);
        let (part, before) = journal.map_or(("all", &[][..]), |it| ("the end", &it.batches));
        losses.push(format!("{part} of {id}.jnl, written {}", period(before, later)));
    }
    for (index, journal) in journals.iter().enumerate() {
        let is_last = index + 1 == journals.len();
        for gap in journal.damage.iter().filter(|gap| !is_last || gap.start < journal.end()) {
            let (before, after) = journal
                .batches
                .split_at(journal.batches.partition_point(|it| it.place.start < gap.start));
            let (length, name) = (gap.len(), journal.id);
            losses.push(format!("{length} bytes of {name}.jnl, written {}", period(before, after)));
        }
    }
    let last = journals.last();
    let before = last.map_or(&[][..], |journal| &journal.batches);
    let is_cut = Witness::read(folder).is_some_and(|claim| match last {
        Some(last) if last.id == claim.journal => {
            before.last().map(|it| it.number) < Some(claim.batch)
        }
        last => last.is_none_or(|last| last.id < claim.journal),
    });
    losses.extend(
        is_cut.then(|| {
            format!("the journal's end, with all that was written {}", period(before, []))
        }),
    );
    Ok(losses)
}

/// The time between two runs of batches, in words.
fn period<'a>(before: &[Batch], after: impl IntoIterator<Item = &'a Batch>) -> String {
    let from = before.iter().rev().find_map(|batch| batch.time);
    let from = from.map_or("since that file was begun".into(), |time| format!("after {time}"));
    match after.into_iter().find_map(|batch| batch.time) {
        Some(time) => format!("{from} and before {time}"),
        None => from,
    }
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
