//! Waiting for a record to change. A key's waiters stand in line, and only the first keeps looking.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Key, Store};

/// The most requests that wait for one key on one gateway.
const MAX_WAITERS: usize = 256;

type Line = Arc<tokio::sync::Mutex<()>>;

/// Each line, with its length.
#[derive(Default)]
pub(super) struct Lines(Mutex<HashMap<Key, (Line, usize)>>);

pub struct Waiter<'a> {
    lines: &'a Lines,
    key: Key,
    until: Instant,
    has_joined: bool,
    /// Held by the first in line, with the time when it got there.
    front: Option<(OwnedMutexGuard<()>, Instant)>,
}

impl Store {
    pub fn waiter(&self, key: Key, until: Instant) -> Waiter<'_> {
        Waiter { lines: &self.lines, key, until, has_joined: false, front: None }
    }
}

impl Waiter<'_> {
    /// Whether others were waiting first. Who wants to take the record must then wait too.
    pub fn is_behind(&self) -> bool {
        self.front.is_none() && self.lines.0.lock().contains_key(&self.key)
    }

    /// Waits until another look is worth taking. False if the time is up or the line is full.
    ///
    /// A change made on this gateway gives no earlier sign than one made elsewhere: if it did, a
    /// busy lock would never leave the gateway that has it.
    pub async fn look_again(&mut self) -> bool {
        let now = Instant::now();
        if now >= self.until {
            return false;
        }
        if let Some((_, since)) = &self.front {
            let pause =
                (since.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(20));
            sleep_until(self.until.min(now + pause)).await;
            return true;
        }
        let Some(line) = self.join() else { return false };
        self.front = timeout_at(self.until, line.lock_owned()).await.ok().zip(Some(Instant::now()));
        true
    }

    fn join(&mut self) -> Option<Line> {
        let mut lines = self.lines.0.lock();
        let (line, length) = lines.entry(self.key).or_default();
        self.has_joined = *length < MAX_WAITERS;
        *length += usize::from(self.has_joined);
        self.has_joined.then(|| line.clone())
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if !self.has_joined {
            return;
        }
        let mut lines = self.lines.0.lock();
        match lines.get_mut(&self.key) {
            Some((_, length)) if *length > 1 => *length -= 1,
            _ => drop(lines.remove(&self.key)),
        }
    }
}
