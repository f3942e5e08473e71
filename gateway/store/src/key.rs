//! Keys. They have a fixed size, and hold digests, never a client's text.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};

/// A commit stays within one partition; on Redis Cluster each is a hash tag.
pub(super) const PARTITIONS: u8 = 32;

/// The kinds of record. The numbers are stored.
#[derive(Clone, Copy)]
pub enum Space {
    Request = 1,
    /// The outcome of an asynchronous request whose key was freed.
    Receipt = 2,
    Lock = 3,
    Entity = 4,
    Job = 5,
    /// A job's `key`, once used.
    JobKey = 6,
    JobPause = 7,
    PluginData = 8,
    /// What one operation added to a counter.
    Operation = 9,
    Limit = 10,
    /// What is left to do of one settlement.
    Debts = 11,
    /// When to ask the backend about a request next, and what it has said so far.
    Inquiry = 12,
    /// A request that was resolved, and has no key left to be listed under.
    Resolved = 13,
    /// The form tokens that one caller has spent, and whose requests may still be open.
    Spent = 14,
    /// One in each partition of a shared store, by which an emptied one is noticed.
    Marker = 15,
    /// The settings that stored keys depend on, as the last accepted config had them.
    Settings = 16,
    /// How much of a quota one key has taken.
    Quota = 17,
    /// Some things that happened, in the history.
    Event = 18,
    /// What one check in shadow mode would have refused in one hour.
    Tally = 19,
    /// The records that a dry run has listed for an action.
    Selection = 20,
    /// The history's own counters.
    Sequence = 21,
    /// An account with a certificate authority, its challenges, and what it has issued.
    Certificate = 22,
}

/// The records of one kind that belong to one name in the config. It starts their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group(pub [u8; 5]);

impl Group {
    pub fn new(space: Space, name: &str) -> Self {
        let mut bytes = [space as u8; 5];
        bytes[1..].copy_from_slice(&digest(&SHA256, name.as_bytes()).as_ref()[..4]);
        Self(bytes)
    }

    pub fn key(self, digest: &[u8; 32]) -> Key {
        let mut bytes = [0; Key::LENGTH];
        bytes[..5].copy_from_slice(&self.0);
        bytes[5..].copy_from_slice(&digest[..16]);
        Key(bytes)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub [u8; Key::LENGTH]);

impl Hash for Key {
    /// Its last bytes are of a digest, so they tell keys apart as well as all of it would.
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from_ne_bytes(self.0.last_chunk().copied().unwrap_or_default()));
    }
}

impl Key {
    pub const LENGTH: usize = 21;

    pub fn is_in(self, space: Space) -> bool {
        self.0[0] == space as u8
    }

    pub fn group(self) -> Group {
        let [a, b, c, d, e, ..] = self.0;
        Group([a, b, c, d, e])
    }

    /// The key of a record of another kind about the same thing.
    pub fn moved_to(mut self, space: Space) -> Self {
        self.0[0] = space as u8;
        self
    }

    /// This key, moved to the partition of `other`, so that one commit can write both.
    pub fn beside(mut self, other: Self) -> Self {
        self.0[5] = other.0[5];
        self
    }

    /// Its text, written into `buffer`.
    pub(super) fn hex(self, buffer: &mut [u8; Self::LENGTH * 2]) -> &str {
        hex::encode_to_slice(self.0, buffer).expect("two digits for each byte");
        str::from_utf8(buffer).expect("hex digits")
    }

    pub(super) fn partition(self) -> u8 {
        self.0[5] % PARTITIONS
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.hex(&mut [0; _]))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Key {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
