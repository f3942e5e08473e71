//! Waiting for a record to change. A key's waiters stand in line, and only the first keeps looking.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Key, Store};

/// The most requests that wait for one key on one gateway.
const MAX_WAITERS: usize = 256;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

type Line = Arc<tokio::sync::Mutex<()>>;

/// Each line, with its length.
#[derive(Default)]
pub(super) struct Lines(Mutex<HashMap<Key, (Line, usize)>>);

pub struct Waiter<'a> {
    lines: &'a Lines,
    key: Key,
    until: Instant,
    place: Place,
}

enum Place {
    Outside,
    /// The future ends when those before it have left.
    InLine(BoxFuture<'static, OwnedMutexGuard<()>>),
    Front {
        _turn: OwnedMutexGuard<()>,
        since: Instant,
    },
}

impl Store {
    pub fn waiter(&self, key: Key, until: Instant) -> Waiter<'_> {
        Waiter { lines: &self.lines, key, until, place: Place::Outside }
    }
}

impl Waiter<'_> {
    /// Takes its place before its first look, since the store may answer two looks in either order.
    pub fn lined_up(mut self) -> Self {
        if Instant::now() < self.until {
            self.join();
        }
        self
    }

    /// Whether others were waiting first. Who wants to take the record must then wait too.
    pub fn is_behind(&self) -> bool {
        !matches!(self.place, Place::Front { .. }) && self.lines.0.lock().contains_key(&self.key)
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
        match &mut self.place {
            Place::Front { since, .. } => {
                let pause = (since.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                sleep_until(self.until.min(now + pause)).await;
                return true;
            }
            Place::Outside => self.join(),
            Place::InLine(_) => {}
        }
        if let Place::InLine(turn) = &mut self.place
            && let Ok(turn) = timeout_at(self.until, turn).await
        {
            self.place = Place::front(turn);
        }
        !matches!(self.place, Place::Outside)
    }

    /// It stays outside if the line is full.
    fn join(&mut self) {
        let mut lines = self.lines.0.lock();
        let (line, length) = lines.entry(self.key).or_default();
        if *length < MAX_WAITERS {
            *length += 1;
            // The first poll is what puts it in the lock's queue.
            let mut turn = unconstrained(line.clone().lock_owned()).boxed();
            self.place = (&mut turn).now_or_never().map_or(Place::InLine(turn), Place::front);
        }
    }
}

impl Place {
    fn front(_turn: OwnedMutexGuard<()>) -> Self {
        Self::Front { _turn, since: Instant::now() }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if matches!(self.place, Place::Outside) {
            return;
        }
        let mut lines = self.lines.0.lock();
        match lines.get_mut(&self.key) {
            Some((_, length)) if *length > 1 => *length -= 1,
            _ => drop(lines.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_place_is_kept_by_one_whose_first_look_is_slow() {
        let (lines, until) = (&Lines::default(), Instant::now() + Duration::from_secs(9));
        let waiter = |()| Waiter { lines, key: Key([7; _]), until, place: Place::Outside };
        let [first, mut slow, mut quick] = [(); 3].map(waiter).map(Waiter::lined_up);
        assert_eq!([&first, &slow, &quick].map(Waiter::is_behind), [false, true, true]);

        drop(first);
        assert_eq!(quick.look_again().now_or_never(), None);
        assert!(slow.look_again().await && !slow.is_behind() && quick.is_behind());
        drop(slow);
        assert!(quick.look_again().await && !quick.is_behind());
        drop(quick);
        assert!(lines.0.lock().is_empty());
    }
}
