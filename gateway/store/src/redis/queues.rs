//! The earliest records of a queue. Each partition has its own part of the queue, so on a cluster a page
//! is merged from many answers.

use futures_util::future::{join_all, try_join_all};

use super::lists::Rows;
use super::script::{Call, DUE, Lane};
use super::{Redis, parse};
use crate::{DueQuery, Key, Listed, Record, StoreError, Time};

/// The earliest records in one reach.
struct Front {
    reach: Vec<u8>,
    listed: Listed,
    may_have_more: bool,
}

impl Redis {
    pub(super) async fn list_due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        // Keys are spread evenly, so a reach seldom has much more than its share of a page.
        let reaches = self.reaches();
        let share = query.limit.min(2 * query.limit / reaches.len() + 2);
        let mut fronts = join_all(reaches.into_iter().map(|it| self.front(it, query, share))).await;
        if query.may_be_partial && fronts.iter().any(Result::is_ok) {
            fronts.retain(Result::is_ok);
        }
        let mut fronts = fronts.into_iter().collect::<Result<Vec<_>, _>>()?;
        if share < query.limit {
            let mut places = Vec::from_iter(fronts.iter().flat_map(Front::places));
            places.sort_unstable();
            let end = places.get(query.limit - 1);
            let complete = async |front: Front| {
                let is_in_page = front.places().all(|place| end.is_none_or(|end| place < *end));
                match front.may_have_more && is_in_page {
                    true => self.front(front.reach, query, query.limit).await,
                    false => Ok(front),
                }
            };
            fronts = try_join_all(fronts.into_iter().map(complete)).await?;
        }
        // Nodes' clocks differ; each has already judged its own records by its own.
        let now = fronts.iter().map(|front| front.listed.now).max().unwrap_or_default();
        let mut records = Vec::from_iter(fronts.into_iter().flat_map(|front| front.listed.records));
        records.sort_by_key(place);
        records.truncate(query.limit);
        Ok(Listed { now, records })
    }

    async fn front(
        &self,
        reach: Vec<u8>,
        query: &DueQuery,
        limit: usize,
    ) -> Result<Front, StoreError> {
        let (after_time, after_key) =
            query.after.map_or((0, String::new()), |(time, key)| (time.0, key.to_string()));
        let args = (query.include_future, after_time, after_key, limit);
        let keys = reach.iter().map(|it| self.queue_name(*it, query.group, query.queue)).collect();
        let call = Call::new(&DUE, reach[0], keys, args).on(Lane::Lists);
        let reply = match query.may_be_partial {
            true => self.router.try_run(&call, |_| false).await?,
            false => Some(self.router.run(&call).await?),
        };
        let (reply, _) = reply.ok_or_else(|| StoreError::refused("its slot is moving"))?;
        let (now, may_have_more, rows): (u64, bool, Rows) = parse(reply)?;
        let mut records = self.whole(rows).await?;
        // A large one may have been taken before it was fetched.
        let is_due = |due: Time| query.include_future || due <= Time(now);
        records.retain(|(_, record)| !record.is_large() || record.due().is_some_and(is_due));
        Ok(Front { reach, listed: Listed { now: Time(now), records }, may_have_more })
    }
}

impl Front {
    fn places(&self) -> impl Iterator<Item = (Option<Time>, Key)> {
        self.listed.records.iter().map(place)
    }
}

fn place((key, record): &(Key, Record)) -> (Option<Time>, Key) {
    (record.due(), *key)
}
