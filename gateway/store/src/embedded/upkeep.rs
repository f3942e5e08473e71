//! What is done to the tables' files beside the writer: flushing sealed journals, and merging.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::time::Instant;

use super::chores;
use super::tables::Tables;

/// Each one holds memory, so with more the writer waits.
const MOST_SEALED: usize = 2;
/// Each one slows reads, so with more the flushes wait.
const MOST_UNMERGED: usize = 30;
/// A chore that has failed has most likely filled the disk, and would do so again. So it rests this long.
const FLUSH_REST: Duration = Duration::from_secs(5);
const MERGE_REST: Duration = Duration::from_secs(30);
/// Longest, since the store works without it, and each failure stops its writes for a moment.
const SHRINK_REST: Duration = Duration::from_secs(600);
/// A longer wait for room is logged.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// A merge can take long, so flushes have a thread of their own.
#[derive(Default)]
pub(super) struct Upkeep {
    flush: Chore,
    merge: Chore,
    /// Merging drops removed records only as new writes push it along, so a store that has gone quiet
    /// would stay at its largest. This rewrites all files. It never runs beside a merge.
    shrink: Chore,
    /// Nothing has been flushed since the last merge began.
    is_merged: bool,
    should_shrink: bool,
    /// A chore has failed, and its unfinished files stay until the tables are opened anew.
    has_litter: bool,
    /// The writer needs a chore that rests until then.
    stuck_until: Option<Instant>,
}

#[derive(Default)]
struct Chore {
    thread: Option<JoinHandle<io::Result<()>>>,
    rests_until: Option<Instant>,
}

impl Upkeep {
    /// Whether opening the tables anew will free space.
    pub(super) fn has_litter(&mut self) -> bool {
        self.collect().is_err() || self.has_litter
    }

    pub(super) fn note_reopening(&mut self) {
        (self.has_litter, self.is_merged) = (false, false);
    }

    /// More has expired, so a shrink that has failed may now find room.
    pub(super) fn ask_to_shrink(&mut self) {
        (self.should_shrink, self.shrink.rests_until) = (true, None);
    }

    /// Starts what is due, and returns the error of what has failed.
    pub(super) fn tend(&mut self, tables: &Arc<Tables>) -> io::Result<()> {
        self.collect()?;
        let has_sealed = tables.sealed_journals() > 0;
        if self.flush.is_free() && has_sealed && tables.unmerged_files() < MOST_UNMERGED {
            self.flush.start(tables, Tables::flush)?;
        }
        if !self.merge.is_free() || self.shrink.thread.is_some() {
            Ok(())
        } else if self.should_shrink && self.shrink.is_free() && !has_sealed {
            self.should_shrink = false;
            self.shrink
                .start(tables, |it| it.records.merge_all().and_then(|()| it.index.merge_all()))
        } else if !self.is_merged {
            self.is_merged = true;
            self.merge.start(tables, |tables| {
                while tables.records.merge_some()? | tables.index.merge_some()? {}
                Ok(())
            })
        } else {
            Ok(())
        }
    }

    /// Waits until one more journal may be sealed.
    pub(super) fn make_room(&mut self, tables: &Arc<Tables>) -> io::Result<()> {
        let mut warns_at = Some(Instant::now() + LONG_WAIT);
        while tables.sealed_journals() >= MOST_SEALED {
            if warns_at.take_if(|time| *time <= Instant::now()).is_some() {
                tracing::warn!("the disk is slow: writes wait until the store's files catch up");
            }
            let needs_merge = tables.unmerged_files() >= MOST_UNMERGED;
            self.stuck_until = if needs_merge { &self.merge } else { &self.flush }.rests_until;
            if is_ahead(self.stuck_until) {
                let why = "the journals are full, and writing them into the tables has failed";
                return Err(io::Error::new(io::ErrorKind::StorageFull, why));
            }
            self.tend(tables)?;
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// Whether the writer may soon have to wait.
    pub(super) fn is_behind(tables: &Tables) -> bool {
        tables.sealed_journals() > 0 || tables.unmerged_files() > MOST_UNMERGED * 2 / 3
    }

    /// Whether the tables may be closed, and there is hope in opening them anew.
    pub(super) fn allows_reopening(&self) -> bool {
        let chores = [&self.flush, &self.merge, &self.shrink];
        let mut threads = chores.into_iter().flat_map(|chore| &chore.thread);
        threads.all(JoinHandle::is_finished) && !is_ahead(self.stuck_until)
    }

    fn collect(&mut self) -> io::Result<()> {
        let flushed = self.flush.take_result(FLUSH_REST);
        let merged = self.merge.take_result(MERGE_REST);
        let shrunk = self.shrink.take_result(SHRINK_REST);
        self.is_merged &= flushed.is_none();
        self.should_shrink |= matches!(shrunk, Some(Err(_)));
        [flushed, merged, shrunk]
            .into_iter()
            .flatten()
            .collect::<io::Result<()>>()
            .inspect_err(|_| self.has_litter = true)
    }
}

impl Chore {
    fn start(
        &mut self,
        tables: &Arc<Tables>,
        work: fn(&Tables) -> io::Result<()>,
    ) -> io::Result<()> {
        let tables = tables.clone();
        self.thread = Some(chores::start(move || work(&tables))?);
        Ok(())
    }

    fn is_free(&self) -> bool {
        self.thread.is_none() && !is_ahead(self.rests_until)
    }

    /// `None` unless it has ended since the last call.
    fn take_result(&mut self, rest: Duration) -> Option<io::Result<()>> {
        let result = chores::join(self.thread.take_if(|thread| thread.is_finished())?).flatten();
        self.rests_until = result.is_err().then(|| Instant::now() + rest);
        Some(result)
    }
}

fn is_ahead(time: Option<Instant>) -> bool {
    time.is_some_and(|time| Instant::now() < time)
}
