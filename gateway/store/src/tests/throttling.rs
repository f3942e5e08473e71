//! `throttle`. It asks the backend itself, since `Store` would hide a failure by counting locally.

use std::time::Duration;

use futures_util::future::join_all;

use super::{HOUR, MOMENT, key_in, new_group};
use crate::{Bucket, Store};

pub(super) async fn all(store: &Store) {
    a_burst_is_admitted_and_no_more(store).await;
    a_bucket_refills_with_time(store).await;
    a_refused_request_uses_up_no_other_bucket(store).await;
    a_bucket_that_does_not_bind_refuses_nothing(store).await;
    a_loosened_limit_forgets_the_longer_wait(store).await;
    a_changed_rate_keeps_the_count_of_requests(store).await;
}

pub(super) fn bucket(interval: Duration, burst: u32) -> Bucket {
    Bucket { key: key_in(new_group()), interval, capacity: interval * burst, binding: true }
}

async fn admits(store: &Store, bucket: Bucket) -> bool {
    bucket.admits(store.backend.throttle(&[bucket]).await.unwrap()[0])
}

/// How many requests each of the hourly buckets had taken before this one.
pub(super) async fn taken(store: &Store, buckets: &[Bucket]) -> Vec<u32> {
    let backlogs = store.backend.throttle(buckets).await.unwrap();
    backlogs.into_iter().map(|backlog| backlog.div_duration_f64(HOUR).round() as u32).collect()
}

async fn a_burst_is_admitted_and_no_more(store: &Store) {
    let bucket = bucket(HOUR, 20);
    let verdicts = join_all((0..50).map(|_| admits(store, bucket))).await;
    assert_eq!(verdicts.into_iter().filter(|admitted| *admitted).count(), 20);
    assert_eq!(taken(store, &[bucket]).await, [20]);
}

async fn a_bucket_refills_with_time(store: &Store) {
    let bucket = bucket(MOMENT, 1);
    for _ in 0..3 {
        assert!(admits(store, bucket).await);
        tokio::time::sleep(MOMENT * 2).await;
    }
}

async fn a_refused_request_uses_up_no_other_bucket(store: &Store) {
    let (wide, narrow) = (bucket(HOUR, 10), bucket(HOUR, 2));
    for before in [0, 1, 2, 2, 2] {
        assert_eq!(taken(store, &[wide, narrow]).await, [before, before]);
    }
    assert_eq!(taken(store, &[wide]).await, [2]);
}

async fn a_bucket_that_does_not_bind_refuses_nothing(store: &Store) {
    let (wide, shadow) = (bucket(HOUR, 10), Bucket { binding: false, ..bucket(HOUR, 1) });
    for before in [[0, 0], [1, 1], [2, 1], [3, 1]] {
        assert_eq!(taken(store, &[wide, shadow]).await, before);
    }
}

async fn a_loosened_limit_forgets_the_longer_wait(store: &Store) {
    let strict = bucket(HOUR, 1);
    assert!(admits(store, strict).await);
    let loose = Bucket { key: strict.key, ..bucket(MOMENT, 1) };
    // What is left of one request, which has been draining since it was taken.
    let backlog = store.backend.throttle(&[loose]).await.unwrap()[0];
    assert!((MOMENT.mul_f64(0.98)..=MOMENT).contains(&backlog), "{backlog:?}");
    tokio::time::sleep(MOMENT * 2).await;
    assert!(admits(store, loose).await);
}

async fn a_changed_rate_keeps_the_count_of_requests(store: &Store) {
    let strict = bucket(HOUR * 50, 2);
    assert!(admits(store, strict).await && admits(store, strict).await);
    let raised = Bucket { key: strict.key, ..bucket(HOUR, 100) };
    assert_eq!(taken(store, &[raised]).await, [2]);
    assert_eq!(taken(store, &[raised]).await, [3]);
    assert!(!admits(store, strict).await);
}
