//! Events as they are stored: several to a record, since each record has a price of its own.

use bytes::Bytes;
use store::{Encoded, StoreError, Stored, Time};

use super::facts::Facts;
use super::{Event, Kind};

/// Events that one gateway has noted one after another.
#[derive(Default)]
pub struct Sheet(pub Vec<Event>);

impl Sheet {
    /// The most events on one.
    pub(super) const LENGTH: usize = 16;
}

/// Format 2 is one of these, and format 3 a list of them.
type Event2<'a> = (u64, Kind, u32, Vec<(&'a str, &'a str)>);

impl Stored for Sheet {
    fn encode(&self) -> Bytes {
        let events =
            self.0.iter().map(|it| (it.time.0, it.kind, it.count, it.facts.iter().collect()));
        store::encode(3, &Vec::<Event2>::from_iter(events))
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        let event = |(time, kind, count, pairs): Event2| {
            let mut facts = Facts::default();
            pairs.into_iter().for_each(|(name, value)| facts.push(name, value));
            Event { time: Time(time), kind, count, facts }
        };
        let events: Vec<Event2> = match value.format {
            2 => vec![value.fields(2)?],
            _ => value.fields(3)?,
        };
        Ok(Self(events.into_iter().map(event).collect()))
    }
}
