//! Calls that are made together reach Redis in one script, and each still has its own outcome.

use futures_util::future::join_all;
use ordergate_tests::topology::Server;

use super::throttling::{bucket, taken};
use super::{HOUR, apply, key_in, new_group, open_redis, put, value};
use crate::{Commit, Committed, Expect, Fate};

fn new_record() -> Commit {
    Commit::new(Expect::Absent, put(key_in(new_group()), "new", Fate::Keep))
}

#[tokio::test]
async fn many_counted_commits_take_one_script_and_stop_at_the_limit() {
    let redis = Server::start().await;
    let store = open_redis(&redis.store()).await;
    apply(&store, put(key_in(new_group()), "this loads the script", Fate::Keep)).await;
    redis.command::<()>(&["CONFIG", "RESETSTAT"]).await;

    let (limit, commits) = ([bucket(HOUR, 12)], [(); 20].map(|()| new_record()));
    let counted = commits.iter().map(|it| store.backend.throttle_and_commit(&limit, it));
    let counted = join_all(counted).await;
    assert_eq!(redis.calls("evalsha").await, 1);

    for ((commit, counted), before) in commits.iter().zip(counted).zip(0..) {
        let (backlogs, committed) = counted.unwrap();
        assert_eq!(backlogs, [HOUR * before.min(12)]);
        assert_eq!(committed.is_some(), before < 12);
        assert_eq!(value(&store, commit.key).await.is_some(), before < 12);
    }
    assert_eq!(taken(&store, &limit).await, [12]);
}

#[tokio::test]
async fn a_damaged_record_or_queue_fails_only_its_own_commit_which_is_counted_once() {
    let redis = Server::start().await;
    let store = open_redis(&redis.store()).await;
    let job = || Commit::new(Expect::Absent, put(key_in(new_group()), "job", Fate::due_in(HOUR)));
    let (of_list, cut_short, of_queue) = (job(), job(), job());
    let stem = |commit: &Commit| format!("ordergate:{{{}}}:", commit.key.partition());
    let name = |commit: &Commit| stem(commit) + &commit.key.to_string();
    let queue = stem(&of_queue) + "q2:" + &hex::encode(of_queue.key.group().0);
    redis.command::<()>(&["RPUSH", &name(&of_list), "not a record"]).await;
    redis.command::<()>(&["MSET", &name(&cut_short), "x", &queue, "not a queue"]).await;

    let (limit, commits) = ([bucket(HOUR, 10)], [job(), of_list, cut_short, of_queue, job()]);
    let counted = commits.iter().map(|it| store.backend.throttle_and_commit(&limit, it));
    let outcomes = join_all(counted).await.into_iter().map(|outcome| match outcome {
        Ok((_, Some(Committed::Applied(_)))) => "applied",
        Err(error) if error.in_doubt => "in doubt",
        _ => "other",
    });
    assert_eq!(
        Vec::from_iter(outcomes),
        ["applied", "in doubt", "in doubt", "in doubt", "applied"]
    );
    assert_eq!(taken(&store, &limit).await, [5]);
}

#[tokio::test]
async fn a_full_redis_finishes_and_replays_beside_what_it_refuses() {
    let redis = Server::start().await;
    let store = open_redis(&redis.store()).await;
    let (begun, refused) = (new_record(), new_record());
    store.commit(&begun).await.unwrap();
    redis.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;

    let finish = Commit::new(Expect::Version(begun.version), put(begun.key, "done", Fate::Keep));
    let replay = Commit::new(Expect::Absent, put(begun.key, "again", Fate::Keep));
    let outcomes = join_all([&finish, &replay, &refused].map(|it| store.commit(it))).await;
    let [Ok(Committed::Applied(_)), Ok(Committed::Conflict(..)), Err(error)] = &outcomes[..] else {
        panic!("the errors are {:?}", Vec::from_iter(outcomes.into_iter().map(Result::err)));
    };
    assert!(error.to_string().contains("maxmemory"), "{error}");
    assert_eq!(value(&store, begun.key).await.unwrap(), "done");
    assert_eq!(value(&store, refused.key).await, None);
}
