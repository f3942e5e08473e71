//! How a batch is laid out in a journal. It is the layout of fjall's journals, which the first release
//! wrote, so that one reader checks both kinds for damage.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Key, Record, Time};

const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const CLEAR: u8 = 4;
const TRAILER: &[u8] = b"FJL\x03";
/// `START`, the count of items, and the batch's number.
const BATCH_HEAD: usize = 13;
/// `ITEM`, whether it is a removal, its compression, its keyspace, and three lengths.
const ITEM_HEAD: usize = 21;
/// `END`, the checksum of the items, and the trailer.
const BATCH_TAIL: usize = 13;

/// A whole batch that was found in a journal.
pub(super) struct Batch {
    pub place: Range<usize>,
    pub number: u64,
    /// When one of its records was written, if one is legible as it is.
    pub time: Option<Time>,
}

struct Item<'a> {
    /// `None` for what only fjall writes: an item that is compressed, or is not about a record.
    key: Option<Key>,
    /// A removal has none.
    value: Option<&'a [u8]>,
}

impl Batch {
    /// A sealed journal ends with an empty batch, so that one which has been cut short is noticed.
    pub(super) fn is_closing(&self) -> bool {
        self.place.len() == BATCH_HEAD + BATCH_TAIL
    }
}

pub(super) fn encode<'a>(
    number: u64,
    changes: impl Iterator<Item = (Key, Option<&'a Record>)> + Clone,
) -> Bytes {
    let lengths = changes.clone().map(|(_, record)| record.map_or(0, Record::encoded_length));
    let (count, values) = (lengths.clone().count(), lengths.sum::<usize>());
    let mut bytes =
        Vec::with_capacity(BATCH_HEAD + count * (ITEM_HEAD + Key::LENGTH) + values + BATCH_TAIL);
    bytes.put_u8(START);
    bytes.put_u32_le(count as u32);
    bytes.put_u64_le(number);
    for (key, record) in changes {
        let length = record.map_or(0, Record::encoded_length) as u32;
        bytes.put_slice(&[ITEM, record.is_none().into(), 0]);
        bytes.put_u64_le(0);
        bytes.put_u16_le(Key::LENGTH as u16);
        bytes.put_u32_le(length);
        bytes.put_u32_le(length);
        bytes.put_slice(&key.0);
        record.into_iter().for_each(|record| record.encode_into(&mut bytes));
    }
    let checksum = xxh3_64(&bytes[BATCH_HEAD..]);
    bytes.put_u8(END);
    bytes.put_u64_le(checksum);
    bytes.put_slice(TRAILER);
    bytes.into()
}

/// The changes in a batch that `encode` made. Their values share its memory.
pub(super) fn changes(batch: &Bytes) -> impl Iterator<Item = (Key, Option<Bytes>)> {
    let mut rest = &batch[BATCH_HEAD..];
    let items = std::iter::from_fn(move || take_item(&mut rest));
    items.filter_map(|Item { key, value }| Some((key?, value.map(|value| batch.slice_ref(value)))))
}

pub(super) fn batch_at(bytes: &[u8], start: usize) -> Option<Batch> {
    let mut rest = bytes[start..].strip_prefix(&[START])?;
    let (count, number) = (rest.try_get_u32_le().ok()?, rest.try_get_u64_le().ok()?);
    let (items, mut time) = (rest, None);
    for _ in 0..count {
        let Item { key, value } = take_item(&mut rest)?;
        let header = key.and_then(|_| value?.get(..Record::HEADER));
        time = time.or_else(|| Some(Record::parse(Bytes::copy_from_slice(header?))?.written));
    }
    let items = &items[..items.len() - rest.len()];
    let mut rest = rest.strip_prefix(&[END])?;
    let checksum = rest.try_get_u64_le().ok()?;
    let end = bytes.len() - rest.strip_prefix(TRAILER)?.len();
    (checksum == xxh3_64(items)).then_some(Batch { place: start..end, number, time })
}

fn take_item<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    let kind = rest.try_get_u8().ok()?;
    if kind == CLEAR {
        return rest.split_off(..8).map(|_| Item { key: None, value: None });
    }
    let mut head = rest.split_off(..ITEM_HEAD - 1).filter(|_| kind == ITEM)?;
    let (is_removal, is_plain) = (head.get_u8() != 0, head.get_u8() == 0);
    head.advance(8);
    let (key, _, stored) = (head.get_u16_le().into(), head.get_u32_le(), head.get_u32_le());
    let (key, value) = (rest.split_off(..key)?, rest.split_off(..stored as usize)?);
    let key = key.try_into().ok().filter(|_| is_plain).map(Key);
    Some(Item { key, value: (!is_removal).then_some(value) })
}
