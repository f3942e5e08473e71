//! The earliest records of a queue. Each partition has its own part of the queue, so on a cluster a page
//! is merged from many answers.

use std::time::Duration;

use futures_util::future::join_all;

use super::lists::Rows;
use super::script::{Call, DUE, Lane};
use super::{Redis, parse, stem};
use crate::{DueQuery, Key, Listed, Record, StoreError, Time};

/// A partition whose commit has failed goes last for this long, unless another one works before.
const LAST_FOR: Duration = Duration::from_secs(60);

/// The earliest records in one reach.
struct Front {
    reach: Vec<u8>,
    now: Time,
    records: Vec<(Place, Record)>,
    /// It was asked for less than a page, and has given all of that.
    is_cut: bool,
}

/// The order of a page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// Records that can't be taken stay at the front of the queue, and would come to fill every page.
    goes_last: bool,
    due: Option<Time>,
    key: Key,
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
        while let Some(front) = cut_too_soon(&mut fronts, query.limit) {
            match self.front(front.reach.clone(), query, query.limit).await {
                Ok(whole) => *front = whole,
                Err(_) if query.may_be_partial => front.is_cut = false,
                Err(error) => return Err(error),
            }
        }
        // Nodes' clocks differ; each has already judged its own records by its own.
        let now = fronts.iter().map(|front| front.now).max().unwrap_or_default();
        let mut all = Vec::from_iter(fronts.into_iter().flat_map(|front| front.records));
        all.sort_by_key(|(place, _)| *place);
        let page = all.into_iter().take(query.limit).map(|(place, record)| (place.key, record));
        Ok(Listed { now, records: page.collect() })
    }

    async fn front(
        &self,
        reach: Vec<u8>,
        query: &DueQuery,
        limit: usize,
    ) -> Result<Front, StoreError> {
        let (now, is_at_limit, rows) = self.ask_for_front(&reach, query, limit).await?;
        let (now, mut records) = (Time(now), self.whole(rows).await?);
        // A large one may have been taken before it was fetched.
        let is_due = |due: Time| query.include_future || due <= now;
        records.retain(|(_, record)| !record.is_large() || record.due().is_some_and(is_due));
        let is_failing = |partition: &u8| {
            self.failed_at[usize::from(*partition)].lock().is_some_and(|it| it.elapsed() < LAST_FOR)
        };
        let goes_last = query.may_be_partial && reach.iter().all(is_failing);
        let placed =
            |(key, record): (Key, Record)| (Place { goes_last, due: record.due(), key }, record);
        let records = records.into_iter().map(placed).collect();
        Ok(Front { reach, now, records, is_cut: is_at_limit && limit < query.limit })
    }

    /// The reply of `due.lua`.
    async fn ask_for_front(
        &self,
        reach: &[u8],
        query: &DueQuery,
        limit: usize,
    ) -> Result<(u64, bool, Rows), StoreError> {
        let (after_time, after_key) =
            query.after.map_or((0, String::new()), |(time, key)| (time.0, key.to_string()));
        let args = (query.include_future, after_time, after_key, limit);
        let queues = reach.iter().map(|it| self.queue_name(*it, query.group, query.queue));
        if !(query.may_be_partial && self.is_cluster) {
            return self
                .run(&Call::new(&DUE, reach[0], queues.collect(), args).on(Lane::Lists))
                .await;
        }
        // Nothing can be taken from a slot that is moving, and such a slot refuses a key that it lacks.
        let keys = queues.chain([stem(&self.prefix, reach[0])]).collect();
        let mut call = Call::new(&DUE, reach[0], keys, args).on(Lane::Lists);
        call.needs_whole_slot = true;
        let reply = self.router.try_run(&call, |_| false).await?;
        parse(reply.ok_or_else(|| StoreError::refused("its slot is moving"))?.0)
    }
}

/// A front whose next record may belong on the page.
fn cut_too_soon(fronts: &mut [Front], limit: usize) -> Option<&mut Front> {
    if !fronts.iter().any(|front| front.is_cut) {
        return None;
    }
    let mut places = Vec::from_iter(fronts.iter().flat_map(|it| &it.records).map(|it| it.0));
    places.sort_unstable();
    let end = places.get(limit.checked_sub(1)?);
    let is_before_end = |(place, _): &(Place, Record)| end.is_none_or(|end| place < end);
    fronts.iter_mut().find(|front| front.is_cut && front.records.iter().all(is_before_end))
}
