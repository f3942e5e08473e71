//! The one way that work is admitted to whatever there is only so much of: a backend's places, a
//! connection's streams, memory and files.
//!
//! A `Room` has a size, and work holds a `Seat` in it. Those who wait get theirs by `Rank`, and
//! within a rank in their order of arrival.

pub mod files;
pub mod memory;
mod seating;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use self::seating::{Seating, Waiter};

/// How often background work looks whether its rest is over.
const TICK: Duration = Duration::from_millis(100);

pub struct Room(Mutex<Seating>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rank {
    /// Work that has begun and must be finished. It goes first, and never waits on the other ranks
    /// alone, since they may be waiting for it.
    Owed,
    /// A client is waiting for it.
    Live,
    /// It gives way to clients, but keeps a tenth of the room.
    Background,
}

/// Given back when it is dropped.
pub struct Seat {
    room: Arc<Room>,
    amount: usize,
    rank: Rank,
    /// For background work: when it sat down.
    since: Option<Instant>,
}

/// Takes a waiter that gives up out of the line.
struct InLine<'a>(&'a Arc<Room>, Rank, u64);

impl Room {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Seating::new(size))))
    }

    /// Those who are seated stay, and count against the new size.
    pub fn resize(self: &Arc<Self>, size: usize) {
        self.change(|seating| seating.size = size);
    }

    pub fn used(&self) -> usize {
        self.0.lock().used()
    }

    pub fn waiting(&self, rank: Rank) -> usize {
        self.0.lock().line(rank).len()
    }

    /// A seat, if there is one without waiting.
    pub fn try_take(self: &Arc<Self>, amount: usize, rank: Rank) -> Option<Seat> {
        let is_seated = self.0.lock().seat_newcomer(amount, rank);
        is_seated.then(|| self.seat(amount, rank))
    }

    /// Waits for a seat.
    pub async fn take(self: &Arc<Self>, amount: usize, rank: Rank) -> Seat {
        loop {
            if let Some(seat) = self.queue(amount, rank, usize::MAX).await {
                return seat;
            }
        }
    }

    /// The same, unless `most` of this rank are waiting already.
    pub async fn queue(self: &Arc<Self>, amount: usize, rank: Rank, most: usize) -> Option<Seat> {
        let (mut called, _in_line) = {
            let mut seating = self.0.lock();
            if seating.seat_newcomer(amount, rank) {
                return Some(self.seat(amount, rank));
            }
            let (call, called) = oneshot::channel();
            (called, InLine(self, rank, seating.join(Waiter { amount, call }, rank, most)?))
        };
        if rank != Rank::Background {
            return called.await.ok();
        }
        loop {
            match timeout(TICK, &mut called).await {
                Ok(seat) => return seat.ok(),
                Err(_) => self.change(|_| {}),
            }
        }
    }

    /// Counts what is in use already, whether or not it fits.
    pub fn force(self: &Arc<Self>, amount: usize, rank: Rank) -> Seat {
        self.0.lock().sit(amount, rank);
        self.seat(amount, rank)
    }

    /// A seat past the line, as long as the room is no more than a sixteenth too full. For live work
    /// that is too small to keep anyone waiting.
    fn squeeze(self: &Arc<Self>, amount: usize) -> Option<Seat> {
        let is_seated = self.0.lock().squeeze(amount);
        is_seated.then(|| self.seat(amount, Rank::Live))
    }

    fn seat(self: &Arc<Self>, amount: usize, rank: Rank) -> Seat {
        let since = (rank == Rank::Background).then(Instant::now);
        Seat { room: self.clone(), amount, rank, since }
    }

    /// Then seats whoever fits now.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut Seating)) {
        let mut seating = self.0.lock();
        change(&mut seating);
        let called = Vec::from_iter(std::iter::from_fn(|| seating.seat_next()));
        // A seat that nobody waits for any more is dropped, which needs the lock.
        drop(seating);
        for (Waiter { amount, call }, rank) in called {
            let _ = call.send(self.seat(amount, rank));
        }
    }
}

impl Seat {
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Makes it this much, whether or not that fits.
    pub fn settle_at(&mut self, amount: usize) {
        let (before, rank) = (std::mem::replace(&mut self.amount, amount), self.rank);
        self.room.change(|seating| {
            seating.leave(before, rank, None);
            seating.sit(amount, rank);
        });
    }

    /// Both must be of one room and rank.
    fn absorb(&mut self, mut other: Self) {
        self.amount += std::mem::take(&mut other.amount);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if self.amount > 0 {
            self.room.change(|seating| seating.leave(self.amount, self.rank, self.since));
        }
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.change(|seating| seating.forget(self.1, self.2));
    }
}
