//! Taking, settling and giving back, also when a reply or the commit itself is lost on the way.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{HOUR, MOMENT, apply, key_in, new_group, put, reach, record, value};
use crate::{
    Add, Added, Backend, Bucket, Commit, Committed, DueQuery, Fate, Key, Lease, Listed, Page,
    Record, Seen, Store, StoreError, Stored, Time,
};

pub(super) async fn all(store: &Store) {
    the_second_taker_sees_the_first(store).await;
    settling_writes_its_companions_too(store).await;
    giving_back_restores_what_was_there(store).await;
    a_holder_that_was_replaced_changes_nothing(store).await;
    a_take_in_doubt_leaves_nothing_taken(store).await;
    a_take_in_doubt_spares_another_holder(store).await;
    a_retrying_store_settles_through_a_failure(store).await;
    a_lease_is_still_ours_after_an_amendment_in_doubt(store).await;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Holder(char);

impl Stored for Holder {
    fn encode(&self) -> bytes::Bytes {
        crate::encode(1, self)
    }

    fn decode(value: crate::Encoded) -> Result<Self, StoreError> {
        value.fields(1)
    }
}

async fn look(store: &Store, key: Key) -> Seen<Holder> {
    store.read(key).await.unwrap()
}

async fn take(store: &Store, key: Key, name: char, time: Duration) -> Lease {
    let seen = look(store, key).await;
    store.take(&seen, &Holder(name), Fate::due_in(time)).await.unwrap().ok().unwrap()
}

async fn the_second_taker_sees_the_first(store: &Store) {
    let key = key_in(new_group());
    let lease = take(store, key, 'a', HOUR).await;
    let second = store.take(&Seen::absent(key), &Holder('b'), Fate::due_in(HOUR)).await;
    let seen = second.unwrap().err().unwrap();
    assert!(!seen.has_lapsed());
    assert_eq!(seen.value, Some(Holder('a')));
    assert_eq!(seen.record.unwrap().due(), Some(lease.taken_at + HOUR));
}

async fn settling_writes_its_companions_too(store: &Store) {
    let key = key_in(new_group());
    let job = key_in(new_group()).beside(key);
    let (done, with) = (Holder('z').write(key, Fate::Keep), vec![put(job, "job", Fate::Keep)]);
    assert!(take(store, key, 'a', HOUR).await.settle(store, done, with).await.unwrap());
    assert_eq!(look(store, key).await.value, Some(Holder('z')));
    assert_eq!(value(store, job).await.unwrap(), "job");
}

async fn giving_back_restores_what_was_there(store: &Store) {
    let key = key_in(new_group());
    assert!(take(store, key, 'a', HOUR).await.give_back(store).await.unwrap());
    assert_eq!(record(store, key).await, None);

    let issued = apply(store, Holder('i').write(key, Fate::lasting(Some(HOUR)))).await;
    reach(store, issued + MOMENT).await;
    assert!(take(store, key, 'a', HOUR).await.give_back(store).await.unwrap());
    let seen = look(store, key).await;
    assert_eq!(seen.value, Some(Holder('i')));
    assert_eq!(seen.record.unwrap().fate, Fate::Expire(issued + HOUR));
}

async fn a_holder_that_was_replaced_changes_nothing(store: &Store) {
    let key = key_in(new_group());
    let job = key_in(new_group()).beside(key);
    let [first, second] =
        [take(store, key, 'a', MOMENT).await, take(store, key, 'b', MOMENT).await];
    reach(store, second.taken_at + MOMENT).await;
    let lapsed = look(store, key).await;
    assert!(lapsed.has_lapsed());
    take(store, key, 'c', HOUR).await.leave();

    let (done, with) = (Holder('z').write(key, Fate::Keep), vec![put(job, "job", Fate::Keep)]);
    assert!(!first.settle(store, done.clone(), with.clone()).await.unwrap());
    assert!(!second.give_back(store).await.unwrap());
    assert!(!store.replace(&lapsed, done, with).await.unwrap());
    assert_eq!(look(store, key).await.value, Some(Holder('c')));
    assert_eq!(value(store, job).await, None);
}

async fn a_take_in_doubt_leaves_nothing_taken(store: &Store) {
    for (arrives, before) in [(true, None), (true, Some('i')), (false, None), (false, Some('i'))] {
        let (key, before) = (key_in(new_group()), before.map(Holder));
        if let Some(holder) = &before {
            apply(store, holder.write(key, Fate::Keep)).await;
        }
        let lost = take_in_doubt(store, &look(store, key).await, arrives).await;
        let turns_up_late = store.commit(&lost).await.unwrap();
        assert!(matches!(turns_up_late, Committed::Conflict(..)), "{arrives} {before:?}");
        assert_eq!(look(store, key).await.value, before);
        take(store, key, 'b', HOUR).await.leave();
    }
}

async fn a_take_in_doubt_spares_another_holder(store: &Store) {
    let key = key_in(new_group());
    let theirs = take(store, key, 'b', HOUR).await;
    take_in_doubt(store, &Seen::absent(key), true).await;
    assert!(theirs.give_back(store).await.unwrap());
}

async fn a_retrying_store_settles_through_a_failure(store: &Store) {
    for arrives in [true, false] {
        let key = key_in(new_group());
        let lease = take(store, key, 'a', HOUR).await;
        let retrying = Store::new(Lossy::over(store, arrives)).retrying();
        let done = Holder('z').write(key, Fate::Keep);
        assert!(lease.settle(&retrying, done, Vec::new()).await.unwrap());
        assert_eq!(look(store, key).await.value, Some(Holder('z')));
    }
}

async fn a_lease_is_still_ours_after_an_amendment_in_doubt(store: &Store) {
    for arrives in [true, false] {
        let key = key_in(new_group());
        let mut lease = take(store, key, 'a', HOUR).await;
        let lossy = Store::new(Lossy::over(store, arrives));
        assert!(
            lease.amend(&lossy, Holder('b').write(key, Fate::due_in(HOUR)), None).await.is_err()
        );
        assert!(lease.give_back(store).await.unwrap());
        assert_eq!(look(store, key).await.value, None);
    }
}

/// Fails a take, waits for the cleaning up, and returns the take's commit.
async fn take_in_doubt(store: &Store, seen: &Seen<Holder>, arrives: bool) -> Commit {
    let backend = Lossy::over(store, arrives);
    let lossy = Store::new(backend.clone());
    assert!(lossy.take(seen, &Holder('a'), Fate::due_in(HOUR)).await.is_err());
    lossy.tasks.close();
    lossy.tasks.wait().await;
    backend.lost.lock().clone().unwrap()
}

/// A store whose first commit gets no reply.
struct Lossy {
    real: Arc<dyn Backend>,
    /// That commit takes effect all the same.
    arrives: bool,
    lost: Mutex<Option<Commit>>,
}

impl Lossy {
    fn over(store: &Store, arrives: bool) -> Arc<Self> {
        Arc::new(Self { real: store.backend.clone(), arrives, lost: Mutex::default() })
    }
}

#[async_trait]
impl Backend for Lossy {
    async fn commit(&self, commit: &Commit) -> Result<Committed, StoreError> {
        if self.lost.lock().is_some() {
            return self.real.commit(commit).await;
        }
        *self.lost.lock() = Some(commit.clone());
        if self.arrives {
            self.real.commit(commit).await?;
        }
        Err(StoreError::in_doubt("no reply"))
    }

    async fn get(&self, key: Key) -> Result<(Time, Option<Record>), StoreError> {
        self.real.get(key).await
    }

    async fn add(&self, add: &Add) -> Result<Added, StoreError> {
        self.real.add(add).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Listed, StoreError> {
        self.real.due(query).await
    }

    async fn scan(&self, prefix: &[u8], cursor: &str, size: usize) -> Result<Page, StoreError> {
        self.real.scan(prefix, cursor, size).await
    }

    async fn throttle(&self, buckets: &[Bucket]) -> Result<Vec<Duration>, StoreError> {
        self.real.throttle(buckets).await
    }
}
