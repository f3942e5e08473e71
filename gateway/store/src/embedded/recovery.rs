//! Opening a folder, and finding out what its journals have lost.

use std::fs::File;
use std::path::Path;

use anyhow::{bail, ensure};

use super::appender::Appender;
use super::frames::Batch;
use super::journal::Journal;
use super::layout::{self, Layout, RECORDS};
use super::table::is_table;
use super::tables::Tables;
use super::witness::Witness;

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

/// The sealed journals that the tables don't hold yet, and that lack their end or are not there at all.
pub(super) fn unclosed<'a>(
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

pub(super) fn losses(folder: &Path, journals: &[Journal]) -> anyhow::Result<Vec<String>> {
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
