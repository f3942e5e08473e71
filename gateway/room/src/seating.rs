//! Who sits in a room, who waits, and whose turn it is.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Rank, Seat};

/// Background work keeps one part in this many.
const PARTS: usize = 10;
/// Clients come in bursts. A gap shorter than this doesn't mean that the rush is over.
const CALM: Duration = Duration::from_secs(1);

pub(super) struct Seating {
    pub size: usize,
    /// By rank, as `lines` is.
    held: [usize; 3],
    /// By ticket, so the first has waited longest.
    lines: [BTreeMap<u64, Waiter>; 3],
    tickets: u64,
    /// In a room too small to divide, background work keeps its share of the time instead.
    rests_until: Option<Instant>,
    /// When live work was last called from its line.
    last_call: Option<Instant>,
}

pub(super) struct Waiter {
    pub amount: usize,
    pub call: oneshot::Sender<Seat>,
}

impl Seating {
    pub(super) fn new(size: usize) -> Self {
        let (held, lines, tickets, rests_until, last_call) = Default::default();
        Self { size, held, lines, tickets, rests_until, last_call }
    }

    pub(super) fn used(&self) -> usize {
        self.held.iter().sum()
    }

    pub(super) fn line(&self, rank: Rank) -> &BTreeMap<u64, Waiter> {
        &self.lines[rank as usize]
    }

    pub(super) fn sit(&mut self, amount: usize, rank: Rank) {
        self.held[rank as usize] += amount;
    }

    /// `since` is when background work sat down.
    pub(super) fn leave(&mut self, amount: usize, rank: Rank, since: Option<Instant>) {
        self.held[rank as usize] -= amount;
        if let Some(since) = since.filter(|_| self.size < PARTS && self.is_rush()) {
            let (size, sat) = (self.size.max(1) as u32, since.elapsed());
            self.rests_until = Some(Instant::now() + sat * (PARTS as u32 - size) / size);
        }
    }

    pub(super) fn seat_newcomer(&mut self, amount: usize, rank: Rank) -> bool {
        let is_seated = !self.is_waiting(rank) && self.admits(amount, rank);
        self.sit(if is_seated { amount } else { 0 }, rank);
        is_seated
    }

    pub(super) fn squeeze(&mut self, amount: usize) -> bool {
        // What is owed may have taken the room past its size, which is no fault of this work.
        let owed = self.held[Rank::Owed as usize].min(self.size);
        let used = self.used() - self.held[Rank::Owed as usize] + owed;
        let is_seated = used + amount <= self.size.saturating_add(self.size / 16);
        self.sit(if is_seated { amount } else { 0 }, Rank::Live);
        is_seated
    }

    /// Returns its ticket, unless `most` are waiting already.
    pub(super) fn join(&mut self, waiter: Waiter, rank: Rank, most: usize) -> Option<u64> {
        (self.line(rank).len() < most).then(|| {
            self.tickets += 1;
            self.lines[rank as usize].insert(self.tickets, waiter);
            self.tickets
        })
    }

    pub(super) fn forget(&mut self, rank: Rank, ticket: u64) {
        self.lines[rank as usize].remove(&ticket);
    }

    /// Seats the one whose turn it is, if they fit.
    pub(super) fn seat_next(&mut self) -> Option<(Waiter, Rank)> {
        // Background work passes live work only for its share.
        let rank = [Rank::Owed, Rank::Background, Rank::Live].into_iter().find(|rank| {
            let first = self.line(*rank).first_key_value();
            first.is_some_and(|(_, waiter)| self.admits(waiter.amount, *rank))
        })?;
        let (_, waiter) = self.lines[rank as usize].pop_first()?;
        self.sit(waiter.amount, rank);
        if rank == Rank::Live {
            self.last_call = Some(Instant::now());
        }
        Some((waiter, rank))
    }

    fn admits(&self, amount: usize, rank: Rank) -> bool {
        let (own, total) = (self.held[rank as usize], self.used().saturating_add(amount));
        let fits = total <= self.size;
        match rank {
            Rank::Owed => fits || own == 0 || own.saturating_add(amount) <= self.size / 8,
            _ if !fits || self.is_waiting(Rank::Owed) => false,
            Rank::Live => true,
            Rank::Background => {
                let is_rested = self.rests_until.is_none_or(|until| until <= Instant::now());
                let is_its_share = own + amount <= (self.size / PARTS).max(1) && is_rested;
                // A quarter stays free, so that a client needn't wait for a slow job to end.
                let is_spare = total <= self.size - self.size.div_ceil(4);
                is_its_share || (is_spare && !self.is_rush())
            }
        }
    }

    /// Whether live work has to wait, or had to just now.
    fn is_rush(&self) -> bool {
        self.is_waiting(Rank::Live) || self.last_call.is_some_and(|it| it.elapsed() < CALM)
    }

    fn is_waiting(&self, rank: Rank) -> bool {
        !self.line(rank).is_empty()
    }
}
