//! A backend that takes every order it is sent, and keeps count.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::sleep;

/// Longer than a job's lease and backoff together.
const QUIET: Duration = Duration::from_secs(15);

pub(crate) struct Ledger {
    pub address: SocketAddr,
    entries: Entries,
    server: JoinHandle<std::io::Result<()>>,
}

type Entries = Arc<Mutex<Vec<Entry>>>;

#[derive(Clone, Default)]
struct Entry {
    /// One for each time that the order was taken.
    receipts: Vec<u64>,
    is_confirmed: bool,
    was_searched: bool,
}

impl Ledger {
    pub(crate) async fn start(orders: usize) -> Self {
        let entries = Arc::new(Mutex::new(vec![Entry::default(); orders]));
        let app = Router::new()
            .route("/orders/{order}", post(take))
            .route("/search/{order}", get(search))
            .route("/confirm/{order}", post(confirm));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server =
            tokio::spawn(axum::serve(listener, app.with_state(entries.clone())).into_future());
        Self { address, entries, server }
    }

    /// What the backend answered when it first took the order.
    pub(crate) fn answer(&self, order: usize) -> Option<String> {
        self.entries.lock().unwrap()[order].receipts.first().copied().map(answer)
    }

    /// Whether a gateway had to ask about the order.
    pub(crate) fn was_searched(&self, order: usize) -> bool {
        self.entries.lock().unwrap()[order].was_searched
    }

    pub(crate) fn duplicates(&self) -> usize {
        self.entries
            .lock()
            .unwrap()
            .iter()
            .map(|entry| entry.receipts.len().saturating_sub(1))
            .sum()
    }

    /// Waits for as long as confirmations keep coming. Returns how many orders never got theirs.
    pub(crate) async fn wait_for_jobs(&self) -> usize {
        let (mut missing, mut since) = (usize::MAX, Instant::now());
        while missing > 0 && since.elapsed() < QUIET {
            sleep(Duration::from_millis(250)).await;
            let entries = self.entries.lock().unwrap();
            let now = entries.iter().filter(|e| !e.receipts.is_empty() && !e.is_confirmed).count();
            if now != missing {
                (missing, since) = (now, Instant::now());
            }
        }
        missing
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn take(State(entries): State<Entries>, Path(order): Path<usize>) -> (StatusCode, String) {
    let receipt = rand::random();
    entries.lock().unwrap()[order].receipts.push(receipt);
    // So that faults find orders that are taken but not yet answered.
    sleep(Duration::from_millis(rand::random_range(0..10))).await;
    (StatusCode::CREATED, answer(receipt))
}

async fn search(State(entries): State<Entries>, Path(order): Path<usize>) -> (StatusCode, String) {
    let entry = &mut entries.lock().unwrap()[order];
    entry.was_searched = true;
    match entry.receipts.first() {
        Some(receipt) => (StatusCode::OK, answer(*receipt)),
        None => (StatusCode::NOT_FOUND, String::new()),
    }
}

async fn confirm(State(entries): State<Entries>, Path(order): Path<usize>) {
    entries.lock().unwrap()[order].is_confirmed = true;
}

fn answer(receipt: u64) -> String {
    format!(r#"{{"receipt":"{receipt}"}}"#)
}
