//! `max_buffered`: one room for the bytes of uploads, of answers and of large stored records.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Rank, Room, Seat};

/// It has no bound until a config gives it one.
pub static MEMORY: LazyLock<Arc<Room>> = LazyLock::new(|| Room::new(usize::MAX / 2));

/// An answer is held as it came and as its record. The third is for what the allocator rounds up, or has
/// not yet given back.
const COPIES: usize = 3;
/// A request that holds no more than this passes those who wait.
const SMALL: usize = 16 << 10;

/// What one request's body takes, as read and as parsed. It is new work, so it never waits.
#[derive(Default)]
pub struct Share(Mutex<Option<Seat>>);

/// Room for an answer or a record, which stays taken for as long as its bytes live.
pub struct Shelf(Seat);

struct Kept<T> {
    bytes: Bytes,
    _with: T,
}

impl Share {
    /// Takes this many bytes more, and says whether there was room.
    pub fn grow(&self, by: usize) -> bool {
        if by == 0 {
            return true;
        }
        let mut own = self.0.lock();
        let is_small = own.as_ref().map_or(0, Seat::amount) + by <= SMALL;
        let more = if is_small { MEMORY.squeeze(by) } else { MEMORY.try_take(by, Rank::Live) };
        match (more, &mut *own) {
            (None, _) => return false,
            (Some(more), Some(own)) => own.absorb(more),
            (more, own) => *own = more,
        }
        true
    }
}

impl Shelf {
    /// Waits, ahead of new work, until there is room for so many bytes and their copy.
    pub async fn for_length(length: usize) -> Self {
        Self(MEMORY.take(length.min(u32::MAX as usize) * COPIES, Rank::Owed).await)
    }

    /// For bytes that are in hand already.
    pub fn at_once() -> Self {
        Self(MEMORY.force(0, Rank::Owed))
    }

    pub fn hold(mut self, bytes: Bytes) -> Bytes {
        self.0.settle_at(bytes.len() * COPIES);
        keeping(bytes, self)
    }
}

/// The same bytes, which keep `with` alive.
pub fn keeping(bytes: Bytes, with: impl Send + 'static) -> Bytes {
    Bytes::from_owner(Kept { bytes, _with: with })
}

impl<T> AsRef<[u8]> for Kept<T> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
