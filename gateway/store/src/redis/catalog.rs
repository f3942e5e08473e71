//! The catalog on Redis. A card is in its record's partition, so a lookup asks them all.

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::script::{Call, FILE, LOOK_UP, Lane};
use super::{Redis, stem};
use crate::key::PARTITIONS;
use crate::{Card, Key, Lookup, Position, StoreError, Time};

/// Cards in one script, during which Redis serves nobody else.
const PER_CALL: usize = 32;
/// Calls on their way at once. They are few, so that live requests get their turns between.
const AT_ONCE: usize = 2;

impl Redis {
    pub(super) async fn file_cards(&self, mut cards: Vec<Card>) -> Result<(), StoreError> {
        if cards.is_empty() {
            // That drops one partition's expired cards.
            return self.file_in(rand::random_range(..PARTITIONS), &[]).await;
        }
        cards.sort_unstable_by_key(|card| card.key.partition());
        let mut calls = Vec::new();
        for own in cards.chunk_by(|a, b| a.key.partition() == b.key.partition()) {
            calls.extend(own.chunks(PER_CALL).map(|it| self.file_in(it[0].key.partition(), it)));
        }
        stream::iter(calls).buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn file_in(&self, partition: u8, cards: &[Card]) -> Result<(), StoreError> {
        let keys = vec![stem(&self.prefix, partition) + "x"];
        let mut call = Call::new(&FILE, partition, keys, None::<u8>).on(Lane::Large);
        for Card { key, time, terms, expires } in cards {
            let terms = Vec::from_iter(terms.iter().flat_map(|term| term.0.to_be_bytes()));
            let expires = expires.unwrap_or_default();
            call.command.arg((&inverted(key.0)[..], time.0, expires.0, terms));
        }
        call.needs_whole_slot = true;
        self.run::<i64>(&call).await.map(drop)
    }

    pub(super) async fn list_cards(&self, lookup: &Lookup) -> Result<Vec<Position>, StoreError> {
        let Lookup { term, since, before: (time, key), limit } = lookup;
        let args = (&term.0.to_be_bytes()[..], since.0, time.0, &inverted(key.0)[..], limit);
        let ask = async |partitions: Vec<u8>| {
            let keys = partitions.iter().map(|it| stem(&self.prefix, *it)).collect();
            let mut call = Call::new(&LOOK_UP, partitions[0], keys, args).on(Lane::Lists);
            call.needs_whole_slot = true;
            self.run::<Vec<(u64, Vec<u8>)>>(&call).await
        };
        let rows = try_join_all(self.reaches().into_iter().map(ask)).await?.into_iter().flatten();
        let position =
            |(time, key): (u64, Vec<u8>)| Some((Time(time), Key(inverted(key.try_into().ok()?))));
        let mut found = Vec::from_iter(rows.filter_map(position));
        found.sort_unstable_by(|a, b| b.cmp(a));
        found.truncate(*limit);
        Ok(found)
    }
}

fn inverted(key: [u8; Key::LENGTH]) -> [u8; Key::LENGTH] {
    key.map(|byte| !byte)
}
