//! Calls that list records: a queue's, or all with a prefix.

use futures_util::future::join_all;
use redis::Value;

use super::script::{Call, DUE, Lane, SCAN};
use super::{Redis, Shown, parse, stem};
use crate::key::PARTITIONS;
use crate::large::PAGE;
use crate::{DueQuery, Key, Listed, Page, Record, StoreError, Time};

type Rows = Vec<(String, Value)>;

impl Redis {
    pub(super) async fn list_due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        let (after_time, after_key) =
            query.after.map_or((0, String::new()), |(time, key)| (time.0, key.to_string()));
        let ask = async |partitions: Vec<u8>| {
            let name = |partition: &u8| self.queue_name(*partition, query.group, query.queue);
            let args = (query.include_future, after_time, &after_key, query.limit);
            let keys = partitions.iter().map(name).collect();
            let call = Call::new(&DUE, partitions[0], keys, args).on(Lane::Lists);
            let reply = match query.may_be_partial {
                true => self.router.try_run(&call, |_| false).await?,
                false => Some(self.router.run(&call).await?),
            };
            parse::<(u64, Rows)>(reply.ok_or_else(|| StoreError::refused("its slot is moving"))?.0)
        };
        let mut replies = join_all(self.reaches().into_iter().map(ask)).await;
        if query.may_be_partial && replies.iter().any(Result::is_ok) {
            replies.retain(Result::is_ok);
        }
        let replies = replies.into_iter().collect::<Result<Vec<_>, _>>()?;
        // Nodes' clocks differ; each has already judged its own records by its own.
        let now = Time(replies.iter().map(|(now, _)| *now).max().unwrap_or_default());
        let mut records = self.whole(replies.into_iter().flat_map(|(_, rows)| rows)).await?;
        // A large one may have been taken before it was fetched.
        let is_due = |due: Time| query.include_future || due <= now;
        records.retain(|(_, record)| !record.is_large() || record.due().is_some_and(is_due));
        records.sort_by_key(|(key, record)| (record.due(), *key));
        records.truncate(query.limit);
        Ok(Listed { now, records })
    }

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

    async fn whole(
        &self,
        rows: impl IntoIterator<Item = (String, Value), IntoIter: Send>,
    ) -> Result<Vec<(Key, Record)>, StoreError> {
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
