//! Values in the store: one byte for the format, then that format's fields in postcard.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Fate, Key, StoreError, Write};

/// A working type that is kept in the store.
///
/// Postcard goes by position, so the type is never serialised itself. Each released format is a
/// frozen struct, to and from which the type is converted.
pub trait Stored: Sized {
    fn encode(&self) -> Bytes;

    fn decode(value: Encoded) -> Result<Self, StoreError>;

    /// An empty value is a fence (see `Store::take`), which stands for no record.
    fn read(bytes: &[u8]) -> Result<Option<Self>, StoreError> {
        Encoded::of(bytes).map(Self::decode).transpose()
    }

    fn write(&self, key: Key, fate: Fate) -> Write {
        Write { key, put: Some((self.encode(), fate)) }
    }
}

#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    pub format: u8,
    fields: &'a [u8],
}

impl<'a> Encoded<'a> {
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        bytes.split_first().map(|(format, fields)| Self { format: *format, fields })
    }

    /// The fields, which must be in `format`. That is the last format that the caller tries.
    pub fn fields<T: Deserialize<'a>>(self, format: u8) -> Result<T, StoreError> {
        if self.format != format {
            let why = format!("format {} is from a newer ordergate", self.format);
            return Err(StoreError::unreadable(why));
        }
        postcard::from_bytes(self.fields).map_err(StoreError::unreadable)
    }
}

pub fn encode(format: u8, fields: &impl Serialize) -> Bytes {
    // A large value that outgrew its buffer would take twice its length.
    let length = postcard::serialize_with_flavor(fields, postcard::ser_flavors::Size::default());
    let mut bytes = Vec::with_capacity(1 + length.unwrap_or_default());
    bytes.push(format);
    postcard::to_extend(fields, bytes).expect("plain data, written to memory").into()
}
