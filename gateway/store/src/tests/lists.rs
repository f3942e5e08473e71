//! `due` and `scan`.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::{HOUR, MOMENT, apply, key_in, new_group, put, reach, value};
use crate::{DueQuery, Fate, Group, Key, Queue, Space, Store, Time, When, Write};

pub(super) async fn all(store: &Store) {
    a_record_is_listed_from_its_due_time_and_stays(store).await;
    due_records_come_earliest_first_in_pages(store).await;
    a_page_may_come_from_one_partition(store).await;
    a_record_is_in_the_queue_of_its_last_write_alone(store).await;
    a_record_put_ahead_of_all_that_were_listed_is_found(store).await;
    draining_a_queue_skips_nothing(store).await;
    a_scan_finds_the_live_records_under_its_prefix(store).await;
    a_scan_misses_nothing_while_records_come_and_go(store).await;
    a_foreign_cursor_is_refused(store).await;
}

fn due_at(key: Key, time: u64) -> Write {
    put(key, "job", Fate::Due(Queue::Active, When::At(Time(time))))
}

async fn keys(store: &Store, query: &DueQuery) -> Vec<Key> {
    store.due(query).await.unwrap().records.into_iter().map(|(key, _)| key).collect()
}

async fn due_now(store: &Store, group: Group) -> Vec<Key> {
    keys(store, &DueQuery::first(group, Queue::Active, 100)).await
}

async fn fill(store: &Store, group: Group, write: impl Fn(Key, u64) -> Write) -> BTreeSet<Key> {
    let keys: BTreeSet<Key> = (0..100).map(|_| key_in(group)).collect();
    join_all(keys.iter().zip(0..).map(|(key, n)| apply(store, write(*key, n)))).await;
    keys
}

async fn scan(store: &Store, prefix: &[u8], between_pages: impl AsyncFn()) -> BTreeSet<Key> {
    let (mut found, mut next) = (BTreeSet::new(), Some(String::new()));
    while let Some(cursor) = next {
        let page = store.scan(prefix, &cursor, 7).await.unwrap();
        found.extend(page.listed.records.iter().map(|(key, _)| *key));
        next = page.next;
        between_pages().await;
    }
    found
}

async fn a_record_is_listed_from_its_due_time_and_stays(store: &Store) {
    let group = new_group();
    let (soon, later) = (key_in(group), key_in(group));
    apply(store, put(later, "later", Fate::due_in(HOUR))).await;
    apply(store, put(key_in(group), "not queued", Fate::lasting(Some(HOUR)))).await;
    apply(store, due_at(key_in(new_group()), 1)).await;
    assert_eq!(due_now(store, group).await, []);
    reach(store, apply(store, put(soon, "soon", Fate::due_in(MOMENT))).await + MOMENT).await;
    assert_eq!(due_now(store, group).await, [soon]);
    let all = DueQuery { include_future: true, ..DueQuery::first(group, Queue::Active, 100) };
    assert_eq!(keys(store, &all).await, [soon, later]);
    assert_eq!(value(store, soon).await.unwrap(), "soon");
}

async fn due_records_come_earliest_first_in_pages(store: &Store) {
    let group = new_group();
    let time = |n: u64| 1000 - n % 3;
    let written = fill(store, group, |key, n| due_at(key, time(n))).await;
    let expected: BTreeSet<_> =
        written.into_iter().zip(0..).map(|(key, n)| (Time(time(n)), key)).collect();
    let mut query = DueQuery::first(group, Queue::Active, 7);
    for page in Vec::from_iter(expected).chunks(7) {
        let records = store.due(&query).await.unwrap().records;
        let listed: Vec<_> =
            records.iter().map(|(key, record)| (record.due().unwrap(), *key)).collect();
        assert_eq!(listed, page);
        query.after = page.last().copied();
    }
    assert_eq!(keys(store, &query).await, []);
}

async fn a_page_may_come_from_one_partition(store: &Store) {
    let group = new_group();
    let later = fill(store, group, |key, n| due_at(key, 100 + n)).await;
    let neighbour = key_in(group);
    let early = Vec::from_iter((0..20).map(|_| key_in(group).beside(neighbour)));
    join_all(early.iter().zip(1..).map(|(key, time)| apply(store, due_at(*key, time)))).await;
    let expected = Vec::from_iter(early.into_iter().chain(later));
    for limit in [1, 2, 3, 19, 20, 21, 120, 500] {
        let listed = keys(store, &DueQuery::first(group, Queue::Active, limit)).await;
        assert_eq!(listed, expected[..limit.min(120)]);
    }
}

async fn a_record_is_in_the_queue_of_its_last_write_alone(store: &Store) {
    let group = new_group();
    let key = key_in(group);
    for (write, lengths) in [
        (due_at(key, 1), [1, 0]),
        (due_at(key, 2), [1, 0]),
        (put(key, "held", Fate::Due(Queue::Parked, When::At(Time(2)))), [0, 1]),
        (put(key, "done", Fate::lasting(Some(HOUR))), [0, 0]),
        (put(key, "again", Fate::due_in(HOUR)), [1, 0]),
        (Write::delete(key), [0, 0]),
    ] {
        apply(store, write).await;
        for (queue, length) in [Queue::Active, Queue::Parked].into_iter().zip(lengths) {
            let all = DueQuery { include_future: true, ..DueQuery::first(group, queue, 100) };
            assert_eq!(keys(store, &all).await, vec![key; length], "{queue:?}");
        }
    }
}

async fn a_record_put_ahead_of_all_that_were_listed_is_found(store: &Store) {
    let group = new_group();
    let (first, earlier) = (key_in(group), key_in(group));
    let all = DueQuery { include_future: true, ..DueQuery::first(group, Queue::Active, 100) };
    assert_eq!(keys(store, &all).await, []);
    apply(store, due_at(first, 500)).await;
    assert_eq!(due_now(store, group).await, [first]);
    apply(store, due_at(earlier, 5)).await;
    assert_eq!(due_now(store, group).await, [earlier, first]);
}

async fn draining_a_queue_skips_nothing(store: &Store) {
    let group = new_group();
    let mut left = fill(store, group, |key, n| due_at(key, n / 10)).await;
    while !left.is_empty() {
        let batch = keys(store, &DueQuery::first(group, Queue::Active, 9)).await;
        assert_eq!(batch.len(), left.len().min(9));
        assert!(batch.iter().all(|key| left.remove(key)));
        join_all(batch.into_iter().map(|key| apply(store, Write::delete(key)))).await;
    }
    assert_eq!(due_now(store, group).await, []);
}

async fn a_scan_finds_the_live_records_under_its_prefix(store: &Store) {
    let (group, other) = (Group::new(Space::Entity, "order"), Group::new(Space::Entity, "ride"));
    let fates = [Fate::Keep, Fate::lasting(Some(HOUR)), Fate::due_in(HOUR)];
    let ours = fill(store, group, |key, n| put(key, "ours", fates[n as usize % 3])).await;
    let theirs = fill(store, other, |key, _| put(key, "theirs", Fate::Keep)).await;
    fill(store, group, |key, _| put(key, "expired", Fate::Expire(When::At(Time(1))))).await;
    let both = &ours | &theirs;
    assert_eq!(scan(store, &group.0, async || ()).await, ours);
    assert_eq!(scan(store, &[Space::Entity as u8], async || ()).await, both);
    assert!(scan(store, &[], async || ()).await.is_superset(&both));
    assert!(scan(store, &new_group().0, async || ()).await.is_empty());
}

async fn a_scan_misses_nothing_while_records_come_and_go(store: &Store) {
    let group = new_group();
    let lasting = fill(store, group, |key, _| put(key, "lasting", Fate::Keep)).await;
    let passing = fill(store, group, |key, _| put(key, "passing", Fate::Keep)).await;
    let passing = parking_lot::Mutex::new(passing);
    let churn = async || {
        let leaving = passing.lock().pop_first();
        join_all(leaving.map(|key| apply(store, Write::delete(key)))).await;
        apply(store, put(key_in(group), "new", Fate::Keep)).await;
    };
    assert!(scan(store, &group.0, churn).await.is_superset(&lasting));
}

async fn a_foreign_cursor_is_refused(store: &Store) {
    let refusal = store.scan(&[], "page two", 7).await.err().unwrap();
    assert!(!refusal.in_doubt && refusal.to_string().contains("cursor"), "{refusal}");
}
