//! Debts as they are stored. A released format may never change.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use store::{Encoded, Fate, Group, Key, Queue, StoreError, Stored, Time, Version, When, Write};

use super::debts::{Debt, Debts};
use crate::frozen::{Key1, Reservations1};

#[derive(Serialize, Deserialize)]
enum Debt2 {
    GiveBack(Reservations1),
    Write { version: Option<[u8; 16]>, key: Key1, put: Option<(Bytes, Fate2)> },
    Guard { group: [u8; 5], terms: Bytes },
}

#[derive(Serialize, Deserialize)]
enum Fate2 {
    Keep,
    Expire(When2),
    Active(When2),
    Parked(When2),
}

/// In milliseconds.
#[derive(Serialize, Deserialize)]
enum When2 {
    In(u64),
    At(u64),
}

impl Stored for Debts {
    fn encode(&self) -> Bytes {
        store::encode(2, &self.0.iter().map(Debt2::from).collect::<Vec<_>>())
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        Ok(Self(value.fields::<Vec<Debt2>>(2)?.into_iter().map(Debt::from).collect()))
    }
}

impl From<&Debt> for Debt2 {
    fn from(debt: &Debt) -> Self {
        let when = |when| match when {
            When::In(time) => When2::In((Time(0) + time).0),
            When::At(time) => When2::At(time.0),
        };
        let fate = |fate| match fate {
            Fate::Keep => Fate2::Keep,
            Fate::Expire(time) => Fate2::Expire(when(time)),
            Fate::Due(Queue::Active, time) => Fate2::Active(when(time)),
            Fate::Due(Queue::Parked, time) => Fate2::Parked(when(time)),
        };
        match debt {
            Debt::GiveBack(reservations) => Self::GiveBack(reservations.into()),
            Debt::Write(version, write) => Self::Write {
                version: version.map(|version| version.0),
                key: write.key.0,
                put: write.put.clone().map(|(value, its)| (value, fate(its))),
            },
            Debt::Guard(group, terms) => Self::Guard { group: group.0, terms: terms.clone() },
        }
    }
}

impl From<Debt2> for Debt {
    fn from(debt: Debt2) -> Self {
        let when = |when| match when {
            When2::In(millis) => When::In(Duration::from_millis(millis)),
            When2::At(time) => When::At(Time(time)),
        };
        let fate = |fate| match fate {
            Fate2::Keep => Fate::Keep,
            Fate2::Expire(time) => Fate::Expire(when(time)),
            Fate2::Active(time) => Fate::Due(Queue::Active, when(time)),
            Fate2::Parked(time) => Fate::Due(Queue::Parked, when(time)),
        };
        match debt {
            Debt2::GiveBack(reservations) => Self::GiveBack(reservations.into()),
            Debt2::Write { version, key, put } => {
                let put = put.map(|(value, its)| (value, fate(its)));
                Self::Write(version.map(Version), Write { key: Key(key), put })
            }
            Debt2::Guard { group, terms } => Self::Guard(Group(group), terms),
        }
    }
}
