//! `add`.

use futures_util::future::join_all;

use super::{HOUR, MOMENT, apply, key_in, new_group, put, reach, record, value};
use crate::Added::{NotACounter, OverLimit, Total};
use crate::{Add, Added, Fate, Key, Store, Write};

pub(super) async fn all(store: &Store) {
    a_counter_stops_at_its_limit_but_may_always_fall(store).await;
    racing_additions_never_oversell(store).await;
    an_operation_applies_once(store).await;
    a_revoked_operation_is_taken_back_once(store).await;
    an_operation_revoked_before_it_arrives_never_applies(store).await;
    adding_does_not_extend_a_counters_life(store).await;
    an_operation_is_not_taken_back_from_a_later_counter(store).await;
    only_plain_decimal_text_is_a_counter(store).await;
    counters_are_exact_up_to_their_bound(store).await;
}

fn addition(key: Key, amount: i64, limit: i64) -> Add {
    Add { key, operation: rand::random(), amount: Some(amount), limit, ttl: None, revocable: true }
}

async fn add(store: &Store, add: &Add) -> Added {
    store.add(add).await.unwrap()
}

async fn revoke(store: &Store, earlier: &Add) -> Added {
    add(store, &Add::revoke(earlier.key, earlier.operation)).await
}

async fn a_counter_stops_at_its_limit_but_may_always_fall(store: &Store) {
    let key = key_in(new_group());
    assert_eq!(add(store, &addition(key, 11, 10)).await, OverLimit(0));
    assert_eq!(value(store, key).await, None);
    for (amount, limit, reply) in [
        (7, 10, Total(7)),
        (4, 10, OverLimit(7)),
        (3, 10, Total(10)),
        (-1, 5, Total(9)),
        (-12, 5, Total(-3)),
    ] {
        assert_eq!(add(store, &addition(key, amount, limit)).await, reply);
    }
    assert_eq!(value(store, key).await.unwrap(), "-3");
}

async fn racing_additions_never_oversell(store: &Store) {
    let key = key_in(new_group());
    let additions = [(); 60].map(|()| addition(key, 1, 25));
    let replies = join_all(additions.iter().map(|addition| add(store, addition))).await;
    assert!((1..=25).all(|total| replies.contains(&Total(total))));
    assert_eq!(replies.iter().filter(|reply| **reply == OverLimit(25)).count(), 35);
}

async fn an_operation_applies_once(store: &Store) {
    for revocable in [false, true] {
        let key = key_in(new_group());
        let first = Add { revocable, ..addition(key, 4, 5) };
        assert_eq!(add(store, &first).await, Total(4));
        assert_eq!(add(store, &addition(key, 1, 5)).await, Total(5));
        assert_eq!(add(store, &first).await, Total(5));
    }
}

async fn a_revoked_operation_is_taken_back_once(store: &Store) {
    let key = key_in(new_group());
    let ours = addition(key, 3, 10);
    add(store, &addition(key, 2, 10)).await;
    assert_eq!(add(store, &ours).await, Total(5));
    assert_eq!(revoke(store, &ours).await, Total(2));
    assert_eq!(revoke(store, &ours).await, Total(2));
    assert_eq!(add(store, &ours).await, Total(2));
}

async fn an_operation_revoked_before_it_arrives_never_applies(store: &Store) {
    let late = addition(key_in(new_group()), 3, 10);
    assert_eq!(revoke(store, &late).await, Total(0));
    assert_eq!(add(store, &late).await, Total(0));
    assert_eq!(value(store, late.key).await, None);
}

async fn adding_does_not_extend_a_counters_life(store: &Store) {
    let key = key_in(new_group());
    add(store, &Add { ttl: Some(HOUR), ..addition(key, 1, 10) }).await;
    let first = record(store, key).await.unwrap();
    assert_eq!(first.fate, Fate::Expire(first.written + HOUR));
    add(store, &Add { ttl: Some(HOUR * 2), ..addition(key, 1, 10) }).await;
    assert_eq!(record(store, key).await.unwrap().fate, first.fate);
}

async fn an_operation_is_not_taken_back_from_a_later_counter(store: &Store) {
    let key = key_in(new_group());
    let yesterdays = Add { ttl: Some(MOMENT), ..addition(key, 3, 10) };
    add(store, &yesterdays).await;
    reach(store, store.get(key).await.unwrap().0 + MOMENT).await;
    assert_eq!(add(store, &addition(key, 8, 10)).await, Total(8));
    assert_eq!(revoke(store, &yesterdays).await, Total(8));

    // The first counter was cut short, so the operation's record is still there.
    let cut_short = addition(key, 2, 10);
    add(store, &cut_short).await;
    let set_at = apply(store, put(key, "10", Fate::lasting(Some(MOMENT)))).await;
    reach(store, set_at + MOMENT).await;
    assert_eq!(add(store, &Add { ttl: Some(HOUR), ..addition(key, 0, 10) }).await, Total(0));
    assert_eq!(revoke(store, &cut_short).await, Total(0));

    let deleted = addition(key, 1, 10);
    add(store, &deleted).await;
    apply(store, Write::delete(key)).await;
    assert_eq!(revoke(store, &deleted).await, Total(0));
}

async fn only_plain_decimal_text_is_a_counter(store: &Store) {
    let key = key_in(new_group());
    for text in ["", "ten", "1.5", "1e3", "0x10", " 7", "+7", "07", "-0", "nan", "9007199254740992"]
    {
        apply(store, put(key, text, Fate::Keep)).await;
        assert_eq!(add(store, &addition(key, 1, Add::MAX)).await, NotACounter, "{text:?}");
        assert_eq!(value(store, key).await.unwrap(), text);
    }
    apply(store, put(key, "41", Fate::Keep)).await;
    assert_eq!(add(store, &addition(key, 1, Add::MAX)).await, Total(42));
}

async fn counters_are_exact_up_to_their_bound(store: &Store) {
    for sign in [1, -1] {
        let key = key_in(new_group());
        let step = async |amount: i64| add(store, &addition(key, amount * sign, i64::MAX)).await;
        assert_eq!(step(i64::MAX).await, OverLimit(0));
        assert_eq!(step(Add::MAX - 1).await, Total((Add::MAX - 1) * sign));
        assert_eq!(step(1).await, Total(Add::MAX * sign));
        assert_eq!(step(1).await, OverLimit(Add::MAX * sign));
    }
}
