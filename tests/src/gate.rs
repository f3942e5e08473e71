//! A barrier that holds a backend's requests until the test lets them go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Semaphore;

use crate::wait::until;

/// Starts closed. Clones are the same gate.
#[derive(Clone)]
pub struct Gate {
    turns: Arc<Semaphore>,
    arrived: Arc<AtomicUsize>,
}

impl Default for Gate {
    fn default() -> Self {
        Self { turns: Arc::new(Semaphore::new(0)), arrived: Arc::default() }
    }
}

impl Gate {
    /// Waits at the gate.
    pub async fn pass(&self) {
        self.arrived.fetch_add(1, Ordering::SeqCst);
        if let Ok(turn) = self.turns.acquire().await {
            turn.forget();
        }
    }

    /// Lets everyone through, now and from now on.
    pub fn open(&self) {
        self.turns.close();
    }

    /// Lets this many through, in their order of arrival.
    pub fn release(&self, count: usize) {
        self.turns.add_permits(count);
    }

    /// How many have reached the gate so far, passed or not.
    pub fn arrived(&self) -> usize {
        self.arrived.load(Ordering::SeqCst)
    }

    pub async fn wait_for(&self, count: usize) {
        until(&format!("{count} to reach the gate"), || self.arrived() >= count).await;
    }
}
