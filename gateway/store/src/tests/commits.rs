//! `get` and `commit`.

use std::time::SystemTime;

use futures_util::future::join_all;

use super::{HOUR, MOMENT, applied, apply, key_in, new_group, put, reach, record, value};
use crate::{Commit, Committed, Expect, Fate, Queue, Record, Store, Time, Version, When, Write};

pub(super) async fn all(store: &Store) {
    a_record_comes_back_as_it_was_written(store).await;
    a_failed_check_returns_what_is_there(store).await;
    a_version_admits_one_write(store).await;
    writes_apply_all_or_none(store).await;
    a_repeated_commit_is_recognised_and_changes_nothing(store).await;
    one_of_many_racing_commits_wins(store).await;
    an_expired_record_is_absent(store).await;
    a_new_write_replaces_the_old_expiry(store).await;
}

async fn conflict(store: &Store, commit: &Commit) -> Option<Record> {
    match store.commit(commit).await.unwrap() {
        Committed::Conflict(_, found) => found,
        Committed::Applied(_) => panic!("the commit was applied"),
    }
}

async fn a_record_comes_back_as_it_was_written(store: &Store) {
    let far = Time::of(SystemTime::now()) + HOUR * 24 * 366 * 100;
    let fates = [
        Fate::Keep,
        Fate::lasting(Some(HOUR)),
        Fate::due_in(HOUR),
        Fate::Due(Queue::Parked, When::At(far)),
    ];
    let values = [vec![], (0..=u8::MAX).collect(), vec![0; 1 << 20], b"7".into()];
    for (fate, value) in fates.into_iter().zip(values) {
        let key = key_in(new_group());
        assert_eq!(record(store, key).await, None);
        let commit =
            Commit::new(Expect::Absent, Write { key, put: Some((value.clone().into(), fate)) });
        let before = Time::of(SystemTime::now());
        let written = applied(store, &commit).await;
        let (now, found) = store.get(key).await.unwrap();
        assert!([before, written, now, Time::of(SystemTime::now())].is_sorted());
        let fate = fate.map(|when| when.resolve(written));
        assert_eq!(
            found,
            Some(Record { version: commit.version, written, fate, value: value.into() })
        );
    }
}

async fn a_failed_check_returns_what_is_there(store: &Store) {
    let key = key_in(new_group());
    let (write, stale) = (put(key, "theirs", Fate::Keep), Expect::Version(Version::random()));
    assert_eq!(conflict(store, &Commit::new(stale, write.clone())).await, None);
    apply(store, put(key, "ours", Fate::due_in(HOUR))).await;
    let ours = record(store, key).await;
    for expect in [Expect::Absent, stale] {
        assert_eq!(conflict(store, &Commit::new(expect, write.clone())).await, ours);
    }
    assert_eq!(record(store, key).await, ours);
}

async fn a_version_admits_one_write(store: &Store) {
    let key = key_in(new_group());
    apply(store, put(key, "same", Fate::Keep)).await;
    let first = Expect::Version(record(store, key).await.unwrap().version);
    applied(store, &Commit::new(first, Write::delete(key))).await;
    assert_eq!(record(store, key).await, None);
    applied(store, &Commit::new(Expect::Absent, put(key, "same", Fate::Keep))).await;
    assert!(conflict(store, &Commit::new(first, Write::delete(key))).await.is_some());
}

async fn writes_apply_all_or_none(store: &Store) {
    let key = key_in(new_group());
    let [added, deleted] = [(); 2].map(|()| key_in(new_group()).beside(key));
    apply(store, put(deleted, "old", Fate::Keep)).await;
    let mut commit = Commit::new(Expect::Version(Version::random()), put(key, "a", Fate::Keep));
    commit.writes.extend([put(added, "b", Fate::due_in(HOUR)), Write::delete(deleted)]);
    let values = || join_all([key, added, deleted].map(|key| value(store, key)));
    conflict(store, &commit).await;
    assert_eq!(values().await, [None, None, Some("old".into())]);
    applied(store, &Commit { expect: Expect::Absent, ..commit }).await;
    assert_eq!(values().await, [Some("a".into()), Some("b".into()), None]);
}

async fn a_repeated_commit_is_recognised_and_changes_nothing(store: &Store) {
    let key = key_in(new_group());
    let job = key_in(new_group()).beside(key);
    let mut commit = Commit::new(Expect::Absent, put(key, "answer", Fate::lasting(Some(HOUR))));
    commit.writes.push(put(job, "pending", Fate::Keep));
    let written = applied(store, &commit).await;
    let first = record(store, key).await;
    apply(store, put(job, "delivered", Fate::Keep)).await;
    reach(store, written + MOMENT).await;
    applied(store, &commit).await;
    assert_eq!(record(store, key).await, first);
    assert_eq!(value(store, job).await.unwrap(), "delivered");
}

async fn one_of_many_racing_commits_wins(store: &Store) {
    let key = key_in(new_group());
    let mut expect = Expect::Absent;
    for _ in 0..2 {
        let commits = [(); 50].map(|()| Commit::new(expect, put(key, "mine", Fate::Keep)));
        let replies = join_all(commits.iter().map(|commit| store.commit(commit))).await;
        let winner = record(store, key).await.unwrap();
        for (commit, reply) in commits.iter().zip(replies) {
            match reply.unwrap() {
                Committed::Applied(_) => assert_eq!(commit.version, winner.version),
                Committed::Conflict(_, found) => assert_eq!(found.as_ref(), Some(&winner)),
            }
        }
        assert!(commits.iter().any(|commit| commit.version == winner.version));
        expect = Expect::Version(winner.version);
    }
}

async fn an_expired_record_is_absent(store: &Store) {
    let key = key_in(new_group());
    let brief = Commit::new(Expect::Absent, put(key, "brief", Fate::lasting(Some(MOMENT))));
    reach(store, applied(store, &brief).await + MOMENT).await;
    assert_eq!(record(store, key).await, None);
    let late = Commit::new(Expect::Version(brief.version), put(key, "late", Fate::Keep));
    assert_eq!(conflict(store, &late).await, None);
    applied(store, &Commit::new(Expect::Absent, put(key, "past", Fate::Expire(When::At(Time(0))))))
        .await;
    assert_eq!(record(store, key).await, None);
}

async fn a_new_write_replaces_the_old_expiry(store: &Store) {
    let key = key_in(new_group());
    let written = apply(store, put(key, "brief", Fate::lasting(Some(MOMENT * 4)))).await;
    apply(store, put(key, "lasting", Fate::Keep)).await;
    // Past the embedded store's next sweep, too.
    reach(store, written + MOMENT * 30).await;
    assert_eq!(value(store, key).await.unwrap(), "lasting");
}
