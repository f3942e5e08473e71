//! Large records. They wait for room in memory before they are read, and only a few are on their
//! way at once, so that they never crowd small ones out.

use std::sync::Arc;
use std::time::Duration;

use room::memory::Shelf;
use room::{Rank, Room, Seat};
use tokio::time::timeout;

use super::{Commit, Record, StoreError, Time};

/// A value that is longer than this is large. `record.lua` agrees.
pub(crate) const LARGE: usize = 64 << 10;
/// A page of a scan ends once it has this many bytes.
pub(crate) const PAGE: usize = 1 << 20;
const IN_TRANSIT: usize = 4 << 20;
/// A reader may itself hold the room that it waits for, so the wait has an end.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct Transit(Arc<Room>);

impl Default for Transit {
    fn default() -> Self {
        Self(Room::new(IN_TRANSIT))
    }
}

impl Transit {
    pub(crate) async fn take(&self, length: usize) -> Seat {
        Box::pin(self.0.take(length, Rank::Owed)).await
    }

    /// `None`, at once, unless the commit is large.
    pub(crate) async fn admit(&self, commit: &Commit) -> Option<Seat> {
        Some(self.take(length_if_large(commit)?).await)
    }
}

pub(crate) fn length_if_large(commit: &Commit) -> Option<usize> {
    let values = commit.writes.iter().flat_map(|write| &write.put);
    Some(values.map(|(value, _)| value.len()).sum()).filter(|length| *length > LARGE)
}

/// Waits for room for a record that was `length` long just now, and then reads it.
pub(crate) async fn fetch(
    length: usize,
    read: impl Future<Output = Result<(Time, Option<Record>), StoreError>>,
) -> Result<(Time, Option<Record>), StoreError> {
    let shelf = timeout(LONGEST_WAIT, Shelf::for_length(length)).await.map_err(|_| {
        let mut error = StoreError::refused("`max_buffered` has no room for a large record");
        error.is_overload = true;
        error
    })?;
    let (now, record) = read.await?;
    Ok((now, record.map(|record| Record { value: shelf.hold(record.value), ..record })))
}
