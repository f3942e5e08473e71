//! Finding, counting and listing among a million records, beside live orders.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ordergate_tests::{Backend, Gateway, Redis, Reply, RequestExt, eventually};
use serde_json::json;
use tokio::time::sleep;

use crate::rig::{Rig, clients, failures, for_seconds, order, p99};

/// Each leaves a key and an entity.
const ORDERS: usize = 500_000;
const CONFIG: &str = r#"
machines.order.actions.create = { to = "unpaid" }

[routes.create]
path = "/create"
upstream = "shop"
caller = "{header.x-customer}"
idempotency = {}
entity = { machine = "order", id = "{response.json.id}", action = "create" }
"#;

pub(crate) async fn run(rig: &Rig, redis: Option<Redis>) {
    let made = AtomicUsize::new(1);
    let backend = Backend::answering(move |request| match request.header("x-lose") {
        Some(_) => Reply::hang_up(),
        None => Reply::json(201, json!({"id": made.fetch_add(1, Relaxed)})),
    });
    let store = if redis.is_some() { "on Redis" } else { "embedded" };
    let title = format!("1,000,000 records, {store}");
    let setup = rig.case(&title, &backend.url(), "max_fails = 60000", CONFIG);
    let gateway = redis.iter().fold(setup, |setup, redis| setup.redis(&redis.url())).start().await;
    let sent = Cell::new(0);
    let next = || {
        let number = sent.replace(sent.get() + 1);
        order(&gateway, "/create").header("x-customer", format!("c{}", number % 100_000))
    };
    for _ in 0..300 {
        next().header("x-lose", "1").answer().await.expect(504);
    }
    let filling = clients(128, || sent.get() < ORDERS + 300, next).await.concat();
    rig.at_most("orders that failed", 0, failures(&filling));
    let is_indexed = async || (gateway.api_get("/find?q=1").await["indexed"] == true).then_some(());
    eventually("the indexes", is_indexed).await;
    if let Some(redis) = &redis {
        let info: String = redis.command(&["INFO", "memory"]).await;
        let used = info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap();
        eprintln!("Redis holds {} bytes for each order", used.parse::<usize>().unwrap() / ORDERS);
    }

    let live = async || p99(&clients(4, for_seconds(8), next).await.concat());
    let before = live().await;
    let (during, slowest) = tokio::join!(live(), ask(&gateway));
    for (figure, time) in ["find", "count", "page of a list"].into_iter().zip(slowest) {
        rig.at_most(&format!("slowest {figure}, ms"), 100, time.as_millis() as usize);
    }
    rig.at_most(&format!("p99 of live orders meanwhile, ms; {before} before"), before + 5, during);
}

async fn ask(gateway: &Gateway) -> [Duration; 3] {
    let (go_on, mut slowest) = (for_seconds(8), [Duration::ZERO; 3]);
    while go_on() {
        let id = rand::random_range(1..ORDERS);
        let questions = [
            (0, format!("/find?q={id}"), "entities"),
            (0, format!("/find?q=c{}", id % 100_000), "requests"),
            (1, "/attention".into(), "kinds"),
            (2, format!("/requests?caller=c{}&state=done", id % 100_000), "items"),
            (2, "/requests?state=unknown".into(), "items"),
            (2, "/entities?machine=order&state=unpaid".into(), "items"),
        ];
        for (kind, path, field) in questions {
            let began = Instant::now();
            assert!(gateway.api_get(&path).await[field][0].is_object(), "{path} finds nothing");
            slowest[kind] = slowest[kind].max(began.elapsed());
            sleep(Duration::from_millis(50)).await;
        }
    }
    slowest
}
