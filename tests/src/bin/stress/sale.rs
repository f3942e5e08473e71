//! A flash sale behind the docs' recipe: ten times the backend's capacity for a minute.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ordergate_tests::{Backend, Reply, RequestExt, root};
use reqwest::RequestBuilder;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use crate::rig::{Rig, clients, failures, for_seconds, order, p99};

/// The backend is at its best with this many orders at once, and slows down with more.
const WORKERS: usize = 20;
const WORK: Duration = Duration::from_millis(200);
const SALE: Duration = Duration::from_secs(60);
/// A customer tries this often.
const TRIES: usize = 3;

pub(crate) async fn run(rig: &Rig) {
    let backend = backend();
    let docs = std::fs::read_to_string(root().join("docs/overload.md")).unwrap();
    let recipe = docs.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let recipe = recipe.replace("http://127.0.0.1:3000", &backend.url());
    let gateway = rig.case_with("A flash sale", &recipe).start().await;
    let best =
        clients(WORKERS, for_seconds(5), || order(&gateway, "/orders")).await.concat().len() / 5;

    let (began, before, mut customers) = (Instant::now(), backend.count(), JoinSet::new());
    let mut arrivals = interval(Duration::from_secs(1) / (best as u32 * 10));
    while began.elapsed() < SALE {
        arrivals.tick().await;
        customers.spawn(customer(order(&gateway, "/orders")));
    }
    let (ended, rate) = (Instant::now(), (backend.count() - before) / SALE.as_secs() as usize);
    let is_normal = async || {
        let results = clients(2, for_seconds(1), || order(&gateway, "/orders")).await.concat();
        failures(&results) == 0 && p99(&results) < WORK.as_millis() as usize * 3 / 2
    };
    let mut normal_since = Duration::ZERO;
    while !is_normal().await {
        normal_since = ended.elapsed();
    }

    let tries = customers.join_all().await.concat();
    let refusals = Vec::from_iter(tries.iter().copied().filter(|(status, _)| *status == 503));
    rig.at_least(
        &format!("the backend's rate, % of its best of {best} a second"),
        90,
        rate * 100 / best,
    );
    rig.at_most(&format!("p99 of {} refusals, ms", refusals.len()), 100, p99(&refusals));
    rig.at_most("failures other than 503 with `Retry-After`", 0, failures(&tries) - refusals.len());
    rig.at_most("from its end until all is normal, ms", 5000, normal_since.as_millis() as usize);
}

fn backend() -> Backend {
    let at_work = Arc::new(AtomicUsize::new(0));
    Backend::start(move |_| {
        let at_work = at_work.clone();
        async move {
            let load = (at_work.fetch_add(1, Relaxed) + 1) as f64 / WORKERS as f64;
            sleep(WORK.mul_f64(load.max(1.0).powi(2).min(100.0))).await;
            at_work.fetch_sub(1, Relaxed);
            Reply::new(201, "taken")
        }
    })
}

/// Each try's status and time. A 503 that doesn't say when to come back counts as the status 0.
async fn customer(request: RequestBuilder) -> Vec<(u16, Duration)> {
    let mut tries = Vec::new();
    while tries.len() < TRIES {
        let began = Instant::now();
        let answer = request.try_clone().unwrap().answer().await;
        let pause = answer.header("retry-after").map(|it| Duration::from_secs(it.parse().unwrap()));
        let status = if answer.status == 503 && pause.is_none() { 0 } else { answer.status };
        tries.push((status, began.elapsed()));
        let Some(pause) = pause else { break };
        sleep(pause).await;
    }
    tries
}
