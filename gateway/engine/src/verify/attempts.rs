//! What a record keeps of the calls that were made about it.

use store::Time;

/// The first calls tell how it began and the last how it stands, so those between are dropped.
const KEPT: usize = 32;

#[derive(Clone, Default)]
pub struct Attempts {
    pub count: u32,
    /// Oldest first.
    pub kept: Vec<Attempt>,
}

/// It has nothing of the call or of its answer's body.
#[derive(Clone)]
pub struct Attempt {
    /// When the call began.
    pub time: Time,
    pub status: Option<u16>,
    /// "found", "not-found" or "undecided".
    pub result: String,
    pub note: String,
}

impl Attempts {
    pub(crate) fn add(&mut self, attempt: Attempt) {
        if self.kept.len() == KEPT {
            self.kept.remove(KEPT / 2);
        }
        self.kept.push(attempt);
        self.count = self.count.saturating_add(1);
    }
}
