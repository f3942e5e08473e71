//! Who goes first.

use std::time::Duration;

use ordergate_tests::{Backend, Reply, all_at_once, eventually};
use tokio::time::sleep;

use crate::rig::{Rig, clients, failures, for_seconds, order};

pub(crate) async fn backlog(rig: &Rig) {
    let backend = slow(|path| if path == "/mail" { 500 } else { 5 });
    let more = "routes.join = { path = '/join', upstream = 'shop', jobs = ['mail'] }\n\
                jobs.mail = { upstream = 'shop', path = '/mail', attempts = 1, concurrency = 500 }";
    let title = "500 slow jobs share `max_requests = 10` with orders";
    let gateway = rig.case(title, &backend.url(), "max_requests = 10", more).start().await;
    gateway.api_post("/queues/mail/pause", ().into()).await.expect(200);
    for _ in 0..10 {
        all_at_once((0..50).map(|_| gateway.post("/join"))).await;
    }
    let orders = async || clients(32, for_seconds(7), || order(&gateway, "/orders")).await.concat();
    let before = orders().await.len();
    gateway.api_post("/queues/mail/resume", ().into()).await.expect(200);
    let during = orders().await;
    let share = (during.len() - failures(&during)) * 100 / before;
    rig.at_least("orders a second, % of those without jobs", 80, share);
    rig.at_least("jobs sent in those 7 s", 10, backend.requests_to("/mail").len());
    let is_drained = async || {
        let count =
            async |state| gateway.api_list(&format!("/jobs?limit=1000&state={state}")).await.len();
        let (delivered, dead) = (count("delivered").await, count("dead").await);
        (delivered + dead == 500).then_some(dead)
    };
    rig.at_most("dead jobs", 0, eventually("the jobs to end", is_drained).await);
}

pub(crate) async fn lock(rig: &Rig) {
    let backend = slow(|_| 30);
    let more =
        "routes.edit = { path = '/edit', upstream = 'shop', lock = { key = 'one', wait = '2s' } }";
    let gateway = rig.case("20 clients share one lock", &backend.url(), "", more).start().await;
    let results = clients(20, for_seconds(10), || gateway.post("/edit")).await;
    rig.at_most("waited in vain", 0, failures(&results.concat()));
    let turns = || results.iter().map(Vec::len);
    rig.at_most("most turns less fewest", 1, turns().max().unwrap() - turns().min().unwrap());
}

fn slow(millis: fn(&str) -> u64) -> Backend {
    Backend::start(move |request| async move {
        sleep(Duration::from_millis(millis(&request.path))).await;
        Reply::new(201, "done")
    })
}
