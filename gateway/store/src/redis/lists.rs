//! Calls that list records.

use redis::Value;

use super::script::{Call, Lane, SCAN};
use super::{Redis, Shown, parse, stem};
use crate::key::PARTITIONS;
use crate::large::PAGE;
use crate::{Key, Listed, Page, Record, StoreError, Time};

pub(super) type Rows = Vec<(String, Value)>;

impl Redis {
    /// A cursor is the reach, Redis's own cursor, and the run of the server that gave that.
    pub(super) async fn list_page(
        &self,
        prefix: &[u8],
        cursor: &str,
        size: usize,
    ) -> Result<Page, StoreError> {
        let mut parts = if cursor.is_empty() { "0-0" } else { cursor }.splitn(3, '-');
        let mut place = || {
            let reach = parts.next()?.parse::<u8>().ok().filter(|reach| *reach < PARTITIONS)?;
            Some((reach, parts.next()?.parse::<u64>().ok()?, parts.next().unwrap_or_default()))
        };
        let (reach, at, run) =
            place().ok_or_else(|| StoreError::refused("the cursor is not from this store"))?;
        let tag = if self.is_cluster { reach.to_string() } else { "*".into() };
        let pattern = format!("{}{{{tag}}}:{}*", self.prefix, hex::encode(prefix));
        let keys = vec![stem(&self.prefix, reach)];
        let mut call = Call::new(&SCAN, reach, keys, (at, pattern, size, PAGE)).on(Lane::Lists);
        call.needs_whole_slot = true;
        let (reply, shard) = self.router.run(&call).await?;
        let (now, next, rows): (u64, u64, Rows) = parse(reply)?;
        let run_now = shard.run_id.lock().chars().take(8).collect::<String>();
        let next = match next {
            // Another server's cursor would pass records over, so this reach begins again.
            _ if at != 0 && run != run_now => Some(format!("{reach}-0")),
            0 if usize::from(reach) + 1 >= self.reaches().len() => None,
            0 => Some(format!("{}-0", reach + 1)),
            next => Some(format!("{reach}-{next}-{run_now}")),
        };
        Ok(Page { listed: Listed { now: Time(now), records: self.whole(rows).await? }, next })
    }

    /// The partitions that one script may touch together.
    pub(super) fn reaches(&self) -> Vec<Vec<u8>> {
        let all = 0..PARTITIONS;
        if self.is_cluster {
            all.map(|partition| vec![partition]).collect()
        } else {
            vec![all.collect()]
        }
    }

    pub(super) async fn whole(&self, rows: Rows) -> Result<Vec<(Key, Record)>, StoreError> {
        let mut records = Vec::new();
        for (key, shown) in rows {
            let key = key.parse().map_err(StoreError::unreadable)?;
            let record = match Shown::of(shown)? {
                Shown::Whole(record) => record,
                Shown::Large(length) => self.read_large(key, length).await?.1,
            };
            records.extend(record.map(|record| (key, record)));
        }
        Ok(records)
    }
}
