//! The catalog.

use super::{MOMENT, eventually, key_in, new_group};
use crate::{Card, Lookup, Position, Store, Term, Time};

pub(super) async fn all(store: &Store) {
    pages_are_newest_first_through_ties(store).await;
    a_card_replaces_an_older_one_and_expires(store).await;
    a_backlog_is_filed_whole(store).await;
}

fn new_term() -> Term {
    Term::of("test", &rand::random::<[u8; 16]>())
}

async fn pages_are_newest_first_through_ties(store: &Store) {
    let (term, group) = (new_term(), new_group());
    let card = |n: u64| Card {
        key: key_in(group),
        time: Time(1 + n / 70),
        terms: vec![term, new_term()],
        expires: None,
    };
    let cards = Vec::from_iter((0..300).map(card));
    store.file(cards.clone()).await.unwrap();
    let mut expected =
        Vec::from_iter(cards.iter().map(|it| (it.time, it.key)).filter(|it| it.0 >= Time(2)));
    expected.sort_by(|a, b| b.cmp(a));

    let (mut lookup, mut found) =
        (Lookup { since: Time(2), ..Lookup::newest(term, 3) }, Vec::<Position>::new());
    while let page @ [.., last] = &store.look_up(&lookup).await.unwrap()[..] {
        found.extend(page);
        lookup.before = *last;
    }
    assert_eq!(found, expected);
    assert_eq!(
        store.look_up(&Lookup::newest(cards[7].terms[1], 9)).await.unwrap(),
        [(Time(1), cards[7].key)]
    );
}

async fn a_card_replaces_an_older_one_and_expires(store: &Store) {
    let (key, terms) = (key_in(new_group()), [new_term(), new_term(), new_term()]);
    let file = async |time, terms: &[Term], expires| {
        store
            .file(vec![Card { key, time: Time(time), terms: terms.into(), expires }])
            .await
            .unwrap();
    };
    let times = async || {
        let mut times = Vec::new();
        for term in terms {
            times.extend(
                store
                    .look_up(&Lookup::newest(term, 9))
                    .await
                    .unwrap()
                    .iter()
                    .map(|it| (term, it.0.0)),
            );
        }
        times
    };
    file(5, &terms[..2], None).await;
    file(5, &terms[1..], None).await;
    file(4, &terms[..1], None).await;
    assert_eq!(times().await, [(terms[1], 5), (terms[2], 5)]);
    file(6, &[], None).await;
    assert_eq!(times().await, []);

    file(7, &terms[..1], Some(store.time_of_day() + MOMENT * 4)).await;
    assert_eq!(times().await, [(terms[0], 7)]);
    let other = Card {
        key: key_in(new_group()).beside(key),
        time: Time(1),
        terms: Vec::new(),
        expires: None,
    };
    eventually("the card to go", async || {
        store.file(vec![other.clone()]).await.unwrap();
        times().await.is_empty().then_some(())
    })
    .await;
}

async fn a_backlog_is_filed_whole(store: &Store) {
    let (term, group) = (new_term(), new_group());
    let keys = Vec::from_iter((0..2500).map(|_| key_in(group)));
    // With so many terms, the embedded store writes whole tables.
    for (time, listed) in [(1, term), (2, new_term())] {
        let terms = Vec::from_iter([listed].into_iter().chain((0..5).map(|_| new_term())));
        let card =
            |key: &_| Card { key: *key, time: Time(time), terms: terms.clone(), expires: None };
        store.file(keys.iter().map(card).collect()).await.unwrap();
        assert_eq!(store.look_up(&Lookup::newest(listed, 3000)).await.unwrap().len(), 2500);
    }
    assert_eq!(store.look_up(&Lookup::newest(term, 3000)).await.unwrap(), []);
}
