//! The index of the records by the time of their fate. Its keys are entries, and its values empty.

use crate::{Fate, Group, Key, Queue, Record, Time};

/// One time-ordered list in the index: everything that expires, or one queue of one group.
pub(super) type List = [u8; 6];
pub(super) const EXPIRING: List = [1, 0, 0, 0, 0, 0];

pub(super) fn queue_list(group: Group, queue: Queue) -> List {
    let [a, b, c, d, e] = group.0;
    [queue as u8, a, b, c, d, e]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub list: List,
    pub time: Time,
    pub key: Key,
}

impl Entry {
    pub(super) const LENGTH: usize = 14 + Key::LENGTH;

    pub(super) fn of(key: Key, record: &Record) -> Option<Self> {
        match record.fate {
            Fate::Keep => None,
            Fate::Expire(time) => Some(Self { list: EXPIRING, time, key }),
            Fate::Due(queue, time) => {
                Some(Self { list: queue_list(key.group(), queue), time, key })
            }
        }
    }

    pub(super) fn encode(self) -> [u8; Self::LENGTH] {
        let mut bytes = [0; _];
        bytes[..6].copy_from_slice(&self.list);
        bytes[6..14].copy_from_slice(&self.time.0.to_be_bytes());
        bytes[14..].copy_from_slice(&self.key.0);
        bytes
    }

    pub(super) fn decode(bytes: [u8; Self::LENGTH]) -> Self {
        let [a, b, c, d, e, f, rest @ ..] = bytes;
        let (time, key) =
            (std::array::from_fn(|at| rest[at]), std::array::from_fn(|at| rest[8 + at]));
        Self { list: [a, b, c, d, e, f], time: Time(u64::from_be_bytes(time)), key: Key(key) }
    }
}
