//! A record and its layout, which is the same in every store and in exports.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut, Bytes};

use super::StoreError;

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub version: Version,
    pub written: Time,
    pub fate: Fate<Time>,
    pub value: Bytes,
}

/// Names one commit, and is chosen at random by its writer. So it never repeats, even after a
/// failover, and it doubles as the owner token: a record is mine while it has my version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version(pub [u8; 16]);

/// Milliseconds since 1970, by the store's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

/// A time as a writer gives it, who may not know the store's clock.
#[derive(Clone, Copy, Debug)]
pub enum When {
    In(Duration),
    At(Time),
}

/// What time does to a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate<T = When> {
    Keep,
    Expire(T),
    /// It stays, and `due` lists it from then on.
    Due(Queue, T),
}

/// Each group has two lists of records by due time. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    Active = 2,
    /// Waiting for an operator.
    Parked = 3,
}

impl Record {
    pub(crate) const HEADER: usize = 33;

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.encoded_length());
        self.encode_into(&mut bytes);
        bytes
    }

    pub(crate) fn encoded_length(&self) -> usize {
        Self::HEADER + self.value.len()
    }

    /// Version, time written, kind of fate, its time (big-endian), value. `record.lua` agrees.
    pub(crate) fn encode_into(&self, bytes: &mut Vec<u8>) {
        let (kind, time) = self.fate.parts();
        bytes.put_slice(&self.version.0);
        bytes.put_u64(self.written.0);
        bytes.put_u8(kind);
        bytes.put_u64(time.unwrap_or_default().0);
        bytes.put_slice(&self.value);
    }

    pub fn decode(bytes: Bytes) -> Result<Self, StoreError> {
        Self::parse(bytes).ok_or_else(|| StoreError::unreadable("its header is damaged"))
    }

    pub(crate) fn parse(mut bytes: Bytes) -> Option<Self> {
        let version = Version(bytes.try_get_u128().ok()?.to_be_bytes());
        let written = Time(bytes.try_get_u64().ok()?);
        let fate = match (bytes.try_get_u8().ok()?, Time(bytes.try_get_u64().ok()?)) {
            (0, _) => Fate::Keep,
            (1, time) => Fate::Expire(time),
            (2, time) => Fate::Due(Queue::Active, time),
            (3, time) => Fate::Due(Queue::Parked, time),
            _ => return None,
        };
        Some(Self { version, written, fate, value: bytes })
    }

    pub fn is_large(&self) -> bool {
        self.value.len() > crate::large::LARGE
    }

    pub fn due(&self) -> Option<Time> {
        match self.fate {
            Fate::Due(_, time) => Some(time),
            Fate::Keep | Fate::Expire(_) => None,
        }
    }

    pub fn is_live(&self, now: Time) -> bool {
        !matches!(self.fate, Fate::Expire(time) if time <= now)
    }
}

impl Version {
    pub fn random() -> Self {
        Self(rand::random::<u128>().to_ne_bytes())
    }
}

impl Time {
    pub fn of(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl std::ops::Add<Duration> for Time {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}

impl When {
    pub fn resolve(self, now: Time) -> Time {
        match self {
            Self::In(time) => now + time,
            Self::At(time) => time,
        }
    }
}

impl Fate {
    /// Expires after `ttl`, if there is one.
    pub fn lasting(ttl: Option<Duration>) -> Self {
        ttl.map_or(Self::Keep, |ttl| Self::Expire(When::In(ttl)))
    }

    pub fn due_in(time: Duration) -> Self {
        Self::Due(Queue::Active, When::In(time))
    }
}

impl<T> Fate<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fate<U> {
        match self {
            Self::Keep => Fate::Keep,
            Self::Expire(time) => Fate::Expire(convert(time)),
            Self::Due(queue, time) => Fate::Due(queue, convert(time)),
        }
    }

    pub(super) fn parts(self) -> (u8, Option<T>) {
        match self {
            Self::Keep => (0, None),
            Self::Expire(time) => (1, Some(time)),
            Self::Due(queue, time) => (queue as u8, Some(time)),
        }
    }
}
