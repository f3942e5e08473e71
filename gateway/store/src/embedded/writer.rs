//! Writing: whatever has queued up goes to disk in one batch, with one sync.

use std::collections::HashMap;
use std::io::{self, ErrorKind::QuotaExceeded, ErrorKind::StorageFull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::appender::Appender;
use super::disk::Disk;
use super::index::{EXPIRING, Entry, List, queue_list};
use super::now;
use super::tables::{Queued, Tables};
use super::upkeep::Upkeep;
use crate::rules::{self, Table};
use crate::{Add, Added, Commit, Committed, DueQuery, Key, Record, StoreError, Time};

const MAX_BATCH: usize = 1024;
const MAX_GATHER: Duration = Duration::from_millis(3);
/// A request takes a few turns of the scheduler from its socket to the store.
const QUIET_TURNS: u8 = 4;
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SWEEP_BATCH: usize = 256;
const MIN_RECLAIM: u64 = 8 << 20;

pub(super) type Reply<T> = oneshot::Sender<Result<T, StoreError>>;

pub(super) enum Task {
    Commit(Commit, Reply<Committed>),
    Add(Add, Reply<Added>),
    Due(DueQuery, Reply<Queued>),
}

/// Sends a task's reply, given how the batch's sync went.
type HeldReply = Box<dyn FnOnce(&Result<(), StoreError>) + Send>;

struct Writer {
    disk: Arc<Disk>,
    journal: Appender,
    /// Each record that this batch has touched: as it is on disk, and as it will be.
    touched: HashMap<Key, (Option<Record>, Option<Record>)>,
    /// No list has an entry before its floor. Reading from there skips the deleted entries that
    /// pile up at the front of a queue.
    floors: HashMap<List, Entry>,
    /// After a failed write nothing is known about the journal's tail, so none may follow it until the
    /// tables have been opened anew.
    failure: Option<StoreError>,
    /// The bytes that have expired since the files were last shrunk.
    swept: u64,
    upkeep: Upkeep,
}

/// A batch crosses to the thread that writes, and back, as a whole: a wake-up for each task would
/// cost more than the task.
pub(super) async fn run(disk: Arc<Disk>, journal: Appender, mut queue: mpsc::Receiver<Task>) {
    let (touched, floors, failure, swept, upkeep) = Default::default();
    let mut writer = Writer { disk, journal, touched, floors, failure, swept, upkeep };
    let mut next_sweep = Instant::now();
    loop {
        let mut batch = Vec::new();
        if timeout_at(next_sweep, queue.recv_many(&mut batch, MAX_BATCH)).await == Ok(0) {
            return;
        }
        gather(&mut queue, &mut batch).await;
        let is_sweep_due = next_sweep <= Instant::now();
        let work = move || {
            if is_sweep_due && writer.failure.is_some() && writer.upkeep.allows_reopening() {
                writer.recover();
            }
            let now = now();
            let replies: Vec<HeldReply> =
                batch.into_iter().map(|task| writer.apply(task, now)).collect();
            let is_swept = is_sweep_due && !writer.sweep(now).unwrap_or(false);
            let written = writer.write();
            writer.keep_up(is_swept);
            (writer, replies, written, is_swept)
        };
        let Ok((back, replies, written, is_swept)) = tokio::task::spawn_blocking(work).await else {
            return;
        };
        writer = back;
        replies.into_iter().for_each(|reply| reply(&written));
        if is_swept {
            next_sweep = Instant::now() + SWEEP_EVERY;
        }
    }
}

/// Lets the requests that are ready to run join the batch. On an idle gateway this takes no time.
async fn gather(queue: &mut mpsc::Receiver<Task>, batch: &mut Vec<Task>) {
    let (started, mut quiet_turns) = (Instant::now(), 0);
    while quiet_turns < QUIET_TURNS && batch.len() < MAX_BATCH && started.elapsed() < MAX_GATHER {
        tokio::task::yield_now().await;
        let before = batch.len();
        batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_BATCH - before));
        quiet_turns = if batch.len() == before { quiet_turns + 1 } else { 0 };
    }
}

impl Writer {
    fn apply(&mut self, task: Task, now: Time) -> HeldReply {
        fn hold<T: Send + 'static>(result: Result<T, StoreError>, to: Reply<T>) -> HeldReply {
            Box::new(move |written| {
                drop(to.send(result.and_then(|value| written.clone().map(|()| value))))
            })
        }
        let healthy = self.failure.clone().map_or(Ok(()), Err);
        match task {
            Task::Commit(commit, to) => {
                hold(healthy.and_then(|()| rules::commit(self, &commit, now)), to)
            }
            Task::Add(add, to) => hold(healthy.and_then(|()| rules::add(self, &add, now)), to),
            Task::Due(query, to) => hold(healthy.and_then(|()| self.due(&query, now)), to),
        }
    }

    fn due(&mut self, query: &DueQuery, now: Time) -> Result<Queued, StoreError> {
        let list = queue_list(query.group, query.queue);
        let until = if query.include_future { Time(u64::MAX) } else { now };
        let entries = match query.after {
            None => self.front(list, until, query.limit)?,
            Some((time, key)) => {
                let after = Entry { list, time, key };
                let entries = self.disk.tables()?.entries(after, until, query.limit + 1)?;
                entries.into_iter().filter(|entry| *entry > after).take(query.limit).collect()
            }
        };
        let tables = self.disk.tables()?;
        let records = tables.records.view_of_keys(entries.iter().map(|entry| entry.key.0));
        Ok(Queued { now, entries, records, _tables: tables })
    }

    fn front(&mut self, list: List, until: Time, limit: usize) -> Result<Vec<Entry>, StoreError> {
        let start = Entry { list, time: Time(0), key: Key([0; Key::LENGTH]) };
        let floor = self.floors.entry(list).or_insert(start);
        let entries = self.disk.tables()?.entries(*floor, until, limit)?;
        *floor = entries.first().copied().unwrap_or(Entry { time: until, ..start }.max(*floor));
        Ok(entries)
    }

    /// Deletes some expired records, and says whether there may be more.
    fn sweep(&mut self, now: Time) -> Result<bool, StoreError> {
        if self.failure.is_some() {
            return Ok(false);
        }
        let expired = self.front(EXPIRING, now, SWEEP_BATCH)?;
        for entry in &expired {
            if let Some(record) = self.get(entry.key)?.filter(|record| !record.is_live(now)) {
                self.swept += (record.value.len() + Key::LENGTH) as u64;
                self.set(entry.key, None)?;
            }
        }
        Ok(expired.len() == SWEEP_BATCH)
    }

    fn keep_up(&mut self, is_swept: bool) {
        if let (Ok(tables), None) = (self.disk.tables(), &self.failure)
            && let Err(error) = self.tend(&tables, is_swept)
        {
            self.fail_on(&error);
        }
    }

    /// Begins a new journal when that is due, and has the disk's space given back once a good part of it
    /// has expired.
    fn tend(&mut self, tables: &Arc<Tables>, is_swept: bool) -> io::Result<()> {
        let should_shrink =
            is_swept && self.swept > MIN_RECLAIM.max(tables.records.size_on_disk() / 3);
        if should_shrink || tables.should_seal(&self.journal) {
            self.upkeep.make_room(tables)?;
            tables.seal(&mut self.journal)?;
        }
        if should_shrink {
            self.swept = 0;
            self.upkeep.ask_to_shrink();
        }
        self.upkeep.tend(tables)
    }

    fn recover(&mut self) {
        let room = if self.upkeep.has_litter() { Ok(()) } else { self.disk.require_room() };
        match room.map_err(Into::into).and_then(|()| self.disk.reopen()) {
            Ok(journal) => {
                (self.journal, self.failure) = (journal, None);
                self.upkeep.note_reopening();
                self.floors.clear();
                tracing::info!("the store can write again");
            }
            Err(error) => self.fail(&format!("{error:#}")),
        }
    }

    /// Each new cause is logged once.
    fn fail(&mut self, error: &str) {
        if self.failure.as_ref().is_none_or(|last| last.to_string() != error) {
            tracing::error!(error, "the store can't write: guarded requests get 503 until it can");
        }
        self.failure = Some(StoreError::refused(error));
    }

    fn fail_on(&mut self, error: &io::Error) {
        self.disk.is_full.store(matches!(error.kind(), StorageFull | QuotaExceeded), Relaxed);
        self.fail(&error.to_string());
    }

    fn write(&mut self) -> Result<(), StoreError> {
        let changed = Vec::from_iter(self.touched.drain().filter(|(_, (old, new))| old != new));
        if changed.is_empty() {
            return Ok(());
        }
        let (tables, news) =
            (self.disk.tables()?, changed.iter().map(|(key, (_, new))| (*key, new.as_ref())));
        for entry in news.clone().filter_map(|(key, new)| Entry::of(key, new?)) {
            self.floors.entry(entry.list).and_modify(|floor| *floor = entry.min(*floor));
        }
        let batch = self.journal.append(news).inspect_err(|error| self.fail_on(error));
        let olds = changed.into_iter().map(|(_, (old, _))| old);
        batch.map(|batch| tables.apply(&batch, olds)).map_err(StoreError::in_doubt)
    }

    fn slot(&mut self, key: Key) -> Result<&mut Option<Record>, StoreError> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        Ok(match self.touched.entry(key) {
            Occupied(slot) => &mut slot.into_mut().1,
            Vacant(slot) => {
                let on_disk = self.disk.tables()?.record(key)?;
                &mut slot.insert((on_disk.clone(), on_disk)).1
            }
        })
    }
}

impl Table for Writer {
    fn get(&mut self, key: Key) -> Result<Option<Record>, StoreError> {
        self.slot(key).cloned()
    }

    fn set(&mut self, key: Key, record: Option<Record>) -> Result<(), StoreError> {
        *self.slot(key)? = record;
        Ok(())
    }
}
