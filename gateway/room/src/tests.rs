use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::sleep;

use super::Rank::{Background, Live, Owed};
use super::*;

#[tokio::test]
async fn what_is_owed_goes_first_and_each_rank_in_order() {
    let room = Room::new(16);
    let (owed, live) = (room.force(8, Owed), room.force(8, Live));
    let mut waiters = [Live, Owed, Owed].map(|rank| Box::pin(room.take(8, rank)));
    let mut seated = || waiters.each_mut().map(|waiter| waiter.now_or_never());
    assert!(seated().iter().all(Option::is_none));
    drop(live);
    let [None, Some(_second), None] = seated() else { panic!("another was seated") };
    drop(owed);
    assert_eq!((room.waiting(Live), room.waiting(Owed)), (1, 0));
}

#[tokio::test]
async fn what_is_owed_is_not_kept_out_by_live_work_alone() {
    let room = Room::new(16);
    let _live = room.force(16, Live);
    let first = room.try_take(100, Owed);
    assert!(first.is_some() && room.try_take(1, Owed).is_none());
}

#[tokio::test]
async fn one_who_gives_up_leaves_the_line_and_any_seat() {
    let room = Room::new(1);
    let seat = room.force(1, Live);
    for is_called in [None, Some(seat)] {
        let mut waiter = pin!(room.queue(1, Live, 1));
        assert!(waiter.as_mut().now_or_never().is_none());
        assert!(room.queue(1, Live, 1).await.is_none());
        drop(is_called);
    }
    assert_eq!((room.used(), room.waiting(Live)), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn slow_background_work_gets_about_a_tenth_of_a_busy_room_of_any_size() {
    for size in [1, 2, 4, 10, 50] {
        let (room, busy) = (Room::new(size), Arc::new([0, 0, 0].map(AtomicUsize::new)));
        let mut tasks = tokio::task::JoinSet::new();
        for (rank, millis) in [(Background, 500), (Live, 10)].repeat(size + 2) {
            let (room, busy) = (room.clone(), busy.clone());
            tasks.spawn(async move {
                loop {
                    let _seat = room.take(1, rank).await;
                    sleep(Duration::from_millis(millis as u64)).await;
                    busy[rank as usize].fetch_add(millis, Relaxed);
                }
            });
        }
        sleep(Duration::from_secs(30)).await;
        let percent = |rank: Rank| busy[rank as usize].load(Relaxed) / 300 / size;
        let shares = (percent(Background), percent(Live));
        assert!((8..=13).contains(&shares.0) && shares.1 >= 85, "{size}: {shares:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn background_work_takes_spare_seats_after_a_rush_and_not_in_its_gaps() {
    let room = Room::new(20);
    let background = || Vec::from_iter(std::iter::from_fn(|| room.try_take(1, Background))).len();
    assert_eq!(background(), 15);
    let (crowd, mut waiter) = (room.force(20, Live), pin!(room.take(1, Live)));
    assert!(waiter.as_mut().now_or_never().is_none());
    drop(crowd);
    drop(waiter.await);
    sleep(Duration::from_millis(900)).await;
    assert_eq!(background(), 2);
    sleep(Duration::from_millis(100)).await;
    assert_eq!(background(), 15);
}
