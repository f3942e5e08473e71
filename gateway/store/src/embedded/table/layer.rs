//! The changes to a table that one journal holds.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::ops::RangeInclusive;

use bytes::Bytes;

use super::tree::Pairs;

#[derive(Default)]
pub(super) struct Layer<const N: usize>(BTreeMap<SortKey<N>, Slot>);

/// A key. It has the order of its bytes, but is compared eight of them at a time and with no call.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SortKey<const N: usize>([u8; N]);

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
        match self.0.entry(SortKey(key)) {
            Vacant(slot) => drop(slot.insert(Slot { value, hides: was_there })),
            Occupied(slot) if value.is_none() && !slot.get().hides => drop(slot.remove()),
            Occupied(slot) => slot.into_mut().value = value,
        }
    }

    /// `None` if it says nothing about the key.
    pub(super) fn get(&self, key: &[u8; N]) -> Option<Option<Bytes>> {
        self.0.get(&SortKey(*key)).map(|slot| slot.value.clone())
    }

    pub(super) fn changes(&self) -> impl ExactSizeIterator<Item = (&[u8], Option<&[u8]>)> {
        self.0.iter().map(|(key, slot)| (&key.0[..], slot.value.as_deref()))
    }

    pub(super) fn copy_of_keys(&self, keys: impl Iterator<Item = [u8; N]>) -> Self {
        Self(keys.map(SortKey).filter_map(|key| Some((key, self.0.get(&key)?.clone()))).collect())
    }

    /// Up to its `limit`th value, with the removals on the way.
    pub(super) fn copy_of_range(&self, range: RangeInclusive<[u8; N]>, limit: usize) -> Self {
        let mut values = 0;
        let slots = self.0.range(sort_keys(range)).take_while(|(_, slot)| {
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
        let (mut ours, mut older) = (self.0.range(sort_keys(range)).peekable(), older.peekable());
        Box::new(std::iter::from_fn(move || {
            loop {
                let is_next = |(SortKey(key), _): &(&SortKey<N>, &Slot)| {
                    older.peek().is_none_or(|old| old.as_ref().is_ok_and(|(old, _)| key <= old))
                };
                let Some((SortKey(key), slot)) = ours.next_if(is_next) else { return older.next() };
                older.next_if(|old| old.as_ref().is_ok_and(|(old, _)| old == key));
                if let Some(value) = &slot.value {
                    return Some(Ok((*key, value.clone())));
                }
            }
        }))
    }
}

fn sort_keys<const N: usize>(range: RangeInclusive<[u8; N]>) -> RangeInclusive<SortKey<N>> {
    SortKey(*range.start())..=SortKey(*range.end())
}

impl<const N: usize> Ord for SortKey<N> {
    fn cmp(&self, other: &Self) -> Ordering {
        let [(ours, our_rest), (theirs, their_rest)] = [self, other].map(|it| it.0.as_chunks());
        let number = |word: &[u8; 8]| u64::from_be_bytes(*word);
        let by_words = ours.iter().map(number).cmp(theirs.iter().map(number));
        by_words.then_with(|| our_rest.iter().cmp(their_rest))
    }
}

impl<const N: usize> PartialOrd for SortKey<N> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::SortKey;

    #[test]
    fn sort_keys_have_the_order_of_their_bytes() {
        let key =
            |(at, byte)| std::array::from_fn::<u8, 21, _>(|it| if it == at { byte } else { 9 });
        let keys = Vec::from_iter((0..21).flat_map(|at| [(at, 0), (at, 255)]).map(key));
        for (a, b) in keys.iter().flat_map(|a| keys.iter().map(move |b| (a, b))) {
            assert_eq!(SortKey(*a).cmp(&SortKey(*b)), a.cmp(b));
        }
    }
}
