//! Whether the history has so much to write that nobody should wait for it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A gateway is busy once it has filed so many cards in each of so many seconds.
const CARDS: usize = 500;
const SECONDS: usize = 3;

#[derive(Default)]
pub(super) struct Busyness {
    cards: AtomicUsize,
    seconds: AtomicUsize,
}

impl Busyness {
    pub(super) fn count(&self, cards: usize) {
        self.cards.fetch_add(cards, Relaxed);
    }

    pub(super) fn end_second(&self) {
        let was_full = self.cards.swap(0, Relaxed) >= CARDS;
        self.seconds.store(if was_full { self.seconds.load(Relaxed) + 1 } else { 0 }, Relaxed);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.seconds.load(Relaxed) >= SECONDS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_not_busy_and_one_quiet_second_ends_it() {
        let busyness = Busyness::default();
        let after = [50_000, 0, 500, 500, 500, 5000, 499].map(|cards| {
            busyness.count(cards);
            busyness.end_second();
            busyness.is_busy()
        });
        assert_eq!(after, [false, false, false, false, true, true, false]);
    }
}
