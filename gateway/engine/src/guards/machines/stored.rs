//! Entities and their news as they are stored. A released format may never change.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use store::{Encoded, StoreError, Stored, Time};

use super::news::News;
use super::{Awaited, Doubt, Entity, Holder};
use crate::frozen::Reservations1;

#[derive(Serialize, Deserialize)]
struct Entity1 {
    machine: String,
    id: Bytes,
    state: Option<String>,
    version: String,
    doubt: Option<Doubt1>,
    reservations: Reservations1,
}

#[derive(Serialize, Deserialize)]
enum Doubt1 {
    /// The holder's name, or nothing.
    About(String),
    Several,
}

#[derive(Serialize, Deserialize)]
struct Entity2 {
    first: Entity1,
    /// Of the holder that `doubt` is about.
    serial: u64,
    /// The action, and since when.
    awaited: Option<(String, u64)>,
}

#[derive(Serialize, Deserialize)]
struct News2 {
    id: Bytes,
    action: String,
    is_birth: bool,
    reserved: Reservations1,
    is_awaited: Option<bool>,
    /// The holder's name and serial, and whether its action took effect.
    resolved: Option<(Option<String>, u64, bool)>,
}

impl Stored for Entity {
    fn encode(&self) -> Bytes {
        let Self { machine, id, state, version, doubt, awaited, reservations } = self.clone();
        let (doubt, serial) = match doubt {
            None => (None, 0),
            Some(Doubt::Several) => (Some(Doubt1::Several), 0),
            Some(Doubt::About(Holder { name, serial })) => {
                (Some(Doubt1::About(name.unwrap_or_default())), serial)
            }
        };
        let reservations = (&reservations).into();
        let first = Entity1 { machine, id, state, version, doubt, reservations };
        let awaited = awaited.map(|awaited| (awaited.action, awaited.since.0));
        store::encode(2, &Entity2 { first, serial, awaited })
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        let Entity2 { first, serial, awaited } = match value.format {
            1 => Entity2 { first: value.fields(1)?, serial: 0, awaited: None },
            _ => value.fields(2)?,
        };
        let Entity1 { machine, id, state, version, doubt, reservations } = first;
        let doubt = doubt.map(|doubt| match doubt {
            Doubt1::Several => Doubt::Several,
            Doubt1::About(name) => {
                Doubt::About(Holder { name: Some(name).filter(|name| !name.is_empty()), serial })
            }
        });
        let awaited = awaited.map(|(action, since)| Awaited { action, since: Time(since) });
        Ok(Self { machine, id, state, version, doubt, awaited, reservations: reservations.into() })
    }
}

impl Stored for News {
    fn encode(&self) -> Bytes {
        let (id, action, reserved) =
            (self.id.clone(), self.action.clone(), (&self.reserved).into());
        let Self { is_birth, is_awaited, .. } = *self;
        let resolved =
            self.resolved.clone().map(|(it, is_success)| (it.name, it.serial, is_success));
        store::encode(2, &News2 { id, action, is_birth, reserved, is_awaited, resolved })
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        let News2 { id, action, is_birth, reserved, is_awaited, resolved } = value.fields(2)?;
        let resolved =
            resolved.map(|(name, serial, is_success)| (Holder { name, serial }, is_success));
        Ok(Self { id, action, is_birth, reserved: reserved.into(), is_awaited, resolved })
    }
}
