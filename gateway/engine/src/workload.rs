//! What this gateway is doing for one queue: a job's, or a route's `verify`. It lasts through reloads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use store::{DueQuery, Group, Queue, Seen, Store, StoreError, Stored};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const POLL: Duration = Duration::from_millis(100);

/// What is done with a queue's records when their time has come.
pub(crate) trait Worker: Clone + Send + Sync + 'static {
    type Record: Stored + Send;

    fn is_paused(&self, _: &Store) -> impl Future<Output = Result<bool, StoreError>> + Send {
        async { Ok(false) }
    }

    /// Takes the record off the front of the queue. Slow work goes on in a task, with the place.
    fn start(
        &self,
        seen: Seen<Self::Record>,
        place: Place,
        store: &Store,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;
}

#[derive(Default)]
pub struct Workload {
    attempts: AtomicUsize,
    attempt_ended: Notify,
    requests_begun: AtomicUsize,
    requests_ended: AtomicUsize,
}

/// Counts against `concurrency` until it is dropped.
pub(crate) struct Place(Arc<Workload>);

/// A request that may yet schedule the job.
pub(crate) struct Prospect(Arc<Workload>);

impl Workload {
    /// How many requests that could schedule the job have come so far, unless one is still here.
    pub fn requests_if_idle(&self) -> Option<usize> {
        let ended = self.requests_ended.load(SeqCst);
        (self.requests_begun.load(SeqCst) == ended).then_some(ended)
    }

    pub(crate) fn expect(self: &Arc<Self>) -> Prospect {
        self.requests_begun.fetch_add(1, SeqCst);
        Prospect(self.clone())
    }

    /// Works on at most `most` of the group's records at once, until `stop`.
    pub(crate) async fn run(
        self: Arc<Self>,
        worker: impl Worker,
        (group, most): (Group, usize),
        store: Store,
        stop: CancellationToken,
    ) {
        while let Some(free) = stop.run_until_cancelled(self.places(most)).await {
            // Always from the front: a record that is taken leaves it, so none can be passed over.
            if !start_due(&worker, group, free, &store).await.unwrap_or(false) {
                stop.run_until_cancelled(sleep(POLL)).await;
            }
        }
    }

    /// All the free places, once there is at least one.
    async fn places(self: &Arc<Self>, most: usize) -> Vec<Place> {
        loop {
            let ended = self.attempt_ended.notified();
            let free = most.saturating_sub(self.attempts.fetch_max(most, SeqCst));
            if free > 0 {
                return (0..free).map(|_| Place(self.clone())).collect();
            }
            ended.await;
        }
    }
}

/// Says whether more may be waiting.
async fn start_due(
    worker: &impl Worker,
    group: Group,
    places: Vec<Place>,
    store: &Store,
) -> Result<bool, StoreError> {
    let query = DueQuery::first(group, Queue::Active, places.len());
    let due = store.due(&DueQuery { may_be_partial: true, ..query }).await?;
    if due.records.is_empty() || worker.is_paused(store).await? {
        return Ok(false);
    }
    let is_full = due.records.len() == places.len();
    let (worker, task_store) = (worker.clone(), store.clone());
    let starting = store.tasks.spawn(async move {
        let start = async |((key, record), place)| {
            worker.start(Seen::new(key, Some(record), due.now)?, place, &task_store).await
        };
        join_all(due.records.into_iter().zip(places).map(start)).await.iter().any(Result::is_ok)
    });
    // One that the store keeps waiting must not hold up the next look at the queue.
    Ok(timeout(POLL, starting).await.map_or(true, |any| is_full && any.unwrap_or(false)))
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.attempts.fetch_sub(1, SeqCst);
        self.0.attempt_ended.notify_waiters();
    }
}

impl Drop for Prospect {
    fn drop(&mut self) {
        self.0.requests_ended.fetch_add(1, SeqCst);
    }
}
