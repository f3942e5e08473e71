//! What this gateway is doing for one job's table. It lasts through reloads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Workload {
    attempts: AtomicUsize,
    attempt_ended: Notify,
    requests_begun: AtomicUsize,
    requests_ended: AtomicUsize,
}

/// Counts against the job's `concurrency` until it is dropped.
pub(super) struct Place(Arc<Workload>);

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

    /// All the free places, once there is at least one.
    pub(super) async fn places(self: &Arc<Self>, most: usize) -> Vec<Place> {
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
