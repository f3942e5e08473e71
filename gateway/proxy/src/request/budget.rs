//! `max_buffered`: one budget for the memory that all requests' bodies take, as read and as parsed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::problem::Problem;

static IN_USE: AtomicUsize = AtomicUsize::new(0);

/// One request's part of the budget, which is given back when this is dropped.
pub(super) struct Share {
    charged: AtomicUsize,
    budget: usize,
}

impl Share {
    pub(super) fn of(budget: usize) -> Self {
        Self { charged: AtomicUsize::new(0), budget }
    }

    /// Takes `size` bytes more, or none.
    pub(super) fn charge(&self, size: usize) -> Result<(), Problem> {
        if size == 0 {
            return Ok(());
        }
        let raise = |used: usize| used.checked_add(size).filter(|total| *total <= self.budget);
        let full = |_| Problem::Overloaded("The gateway is holding too many request bodies.");
        IN_USE.fetch_update(Relaxed, Relaxed, raise).map_err(full)?;
        self.charged.fetch_add(size, Relaxed);
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        IN_USE.fetch_sub(*self.charged.get_mut(), Relaxed);
    }
}
