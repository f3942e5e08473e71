//! The changes to a table that one journal holds.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::ops::RangeInclusive;

use bytes::Bytes;

use super::tree::Pairs;

#[derive(Default)]
pub(super) struct Layer<const N: usize>(BTreeMap<[u8; N], Slot>);

pub(in crate::embedded) struct Change<const N: usize> {
    pub key: [u8; N],
    /// A removal has none.
    pub value: Option<Bytes>,
    /// Whether the table had the key just before. It may be wrong for a layer that is sealed at once and
    /// whose changes the files have already, as after a crash during a flush.
    pub was_there: bool,
}

#[derive(Clone)]
struct Slot {
    value: Option<Bytes>,
    /// Whether something older has the key. If not, its removal leaves nothing to be written.
    hides: bool,
}

impl<const N: usize> Layer<N> {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn apply(&mut self, Change { key, value, was_there }: Change<N>) {
        match self.0.entry(key) {
            Vacant(slot) => drop(slot.insert(Slot { value, hides: was_there })),
            Occupied(slot) if value.is_none() && !slot.get().hides => drop(slot.remove()),
            Occupied(slot) => slot.into_mut().value = value,
        }
    }

    /// `None` if it says nothing about the key.
    pub(super) fn get(&self, key: &[u8; N]) -> Option<Option<Bytes>> {
        self.0.get(key).map(|slot| slot.value.clone())
    }

    pub(super) fn changes(&self) -> impl ExactSizeIterator<Item = (&[u8], Option<&[u8]>)> {
        self.0.iter().map(|(key, slot)| (&key[..], slot.value.as_deref()))
    }

    pub(super) fn copy_of_keys(&self, keys: impl Iterator<Item = [u8; N]>) -> Self {
        Self(keys.filter_map(|key| Some((key, self.0.get(&key)?.clone()))).collect())
    }

    /// Up to its `limit`th value, with the removals on the way.
    pub(super) fn copy_of_range(&self, range: RangeInclusive<[u8; N]>, limit: usize) -> Self {
        let mut values = 0;
        let slots = self.0.range(range).take_while(|(_, slot)| {
            values += usize::from(slot.value.is_some());
            values <= limit
        });
        Self(slots.map(|(key, slot)| (*key, slot.clone())).collect())
    }

    /// What `older`, which lists the same range, becomes with these changes.
    pub(super) fn over<'a>(
        &'a self,
        older: Pairs<'a, N>,
        range: RangeInclusive<[u8; N]>,
    ) -> Pairs<'a, N> {
        let (mut ours, mut older) = (self.0.range(range).peekable(), older.peekable());
        Box::new(std::iter::from_fn(move || {
            loop {
                let is_next = |(key, _): &(&[u8; N], &Slot)| {
                    older.peek().is_none_or(|old| old.as_ref().is_ok_and(|(old, _)| *key <= old))
                };
                let Some((key, slot)) = ours.next_if(is_next) else { return older.next() };
                older.next_if(|old| old.as_ref().is_ok_and(|(old, _)| old == key));
                if let Some(value) = &slot.value {
                    return Some(Ok((*key, value.clone())));
                }
            }
        }))
    }
}
