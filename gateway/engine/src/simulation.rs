//! The real pipeline, guards and schedulers of three gateways, on paused time, over a store and a
//! backend that delay, fail and lose replies, while gateways crash.
//!
//! `SEED=N` repeats one run; `SEEDS=N` tries more than the usual number.

mod clients;
mod node;
mod operator;
mod records;
mod shop;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use host::{Code, Engine};
use parking_lot::Mutex;
use rand::SeedableRng;
use store::Space;
use tokio::time::{Instant, sleep};

use self::node::Node;
use self::records::Records;
use self::shop::Shop;
use crate::chance;
use crate::jobs::{self, JobRecord};

const GATEWAYS: usize = 3;

struct World {
    started: Instant,
    /// The routes have `verify`, and the shop may commit long after a lease.
    verifies: bool,
    /// Once set, nothing fails any more.
    is_calm: AtomicBool,
    records: Records,
    shop: Mutex<Shop>,
    nodes: Mutex<Vec<Arc<Node>>>,
    history: Mutex<Vec<String>>,
    violations: Mutex<Vec<String>>,
}

#[test]
fn the_promises_hold_whatever_fails() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(60), |seed| seed..seed + 1);
    let plugin = purchase_limit();
    let mut seen = String::new();
    for seed in seeds {
        let (history, violations) = run(seed, &plugin);
        assert!(violations.is_empty(), "{}\nSEED={seed}: {violations:#?}", history.join("\n"));
        seen += &history.join("\n");
    }
    // A run in which little happens proves little.
    for event in [
        "crash of",
        "crash inside settling",
        "outcome-unknown",
        "replayed",
        "locked",
        "wrong-state",
        "purchase-limit",
        "rate-limited",
        "resolved unknown create",
        "resolved unclear create",
        "resolved unknown sign-up",
        "resolved unclear gift",
        "/notice",
        "/payouts",
        "commits late",
        "searches in vain",
        "forwarded again after a search",
        "verify found create",
        "verify found gift",
        "verify found sign-up",
        "verify freed pay",
        "verify found a coupon",
    ] {
        assert!(seen.contains(event) || number("SEED").is_some(), "no run had `{event}`");
    }
}

#[test]
fn a_seed_repeats_its_run() {
    let plugin = purchase_limit();
    assert_eq!(run(7, &plugin), run(7, &plugin));
    assert_ne!(run(7, &plugin), run(8, &plugin));
}

#[test]
fn a_timer_that_has_waited_three_days_for_a_notice_is_held() {
    in_a_world(0, &purchase_limit(), async |world| {
        world.is_calm.store(true, Relaxed);
        let key = ("idempotency-key", "k");
        clients::send(world, "/orders", &[("x-user", "ada"), key]).await.unwrap();
        let failing = [("x-api-key", "provider"), ("x-fail", "1"), key];
        clients::send(world, "/orders/0/notice", &failing).await.unwrap();
        for (hours, is_held) in [(71, false), (73, true)] {
            *world.records.skipped.lock() = Duration::from_secs(hours * 3600);
            sleep(Duration::from_secs(10)).await;
            let timer = world.all::<JobRecord>(Space::Job).remove(0).value.unwrap();
            assert_eq!(timer.state == jobs::State::Held, is_held, "{}", timer.note);
        }
        assert_eq!(world.shop.lock().orders[0].state, "unpaid");
    });
}

fn purchase_limit() -> Arc<Code> {
    let engine =
        Engine::with_clock_stopped(Some(ordergate_tests::target().join("simulation-cache")))
            .unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(engine.load(ordergate_tests::plugin("purchase_limit").into())).unwrap()
}

/// What happened, and what should not have.
fn run(seed: u64, plugin: &Arc<Code>) -> (Vec<String>, Vec<String>) {
    in_a_world(seed, plugin, async |world| {
        let customers = join_all((0..12).map(|number| clients::customer(world, number)));
        let members = join_all((0..4).map(|number| clients::member_of_the_club(world, number)));
        let tellers = join_all((0..6).map(|_| clients::teller(world)));
        let operating = async {
            loop {
                sleep(up_to(8000)).await;
                operator::resolve_requests(world).await;
            }
        };
        tokio::select! {
            biased;
            _ = futures_util::future::join3(customers, members, tellers) => {}
            () = world.crash_now_and_then() => {}
            () = world.restart_the_crashed(plugin) => {}
            () = operating => {}
        }

        world.is_calm.store(true, Relaxed);
        let clearing_up = async {
            sleep(Duration::from_secs(20)).await;
            operator::resolve_requests(world).await;
            sleep(Duration::from_secs(15)).await;
            operator::resolve_entities(world).await;
            sleep(Duration::from_secs(5)).await;
            // Pauses between calls may have grown to minutes.
            let limit = Instant::now() + Duration::from_secs(400);
            while world.verifies && operator::has_open_work(world) && Instant::now() < limit {
                sleep(Duration::from_secs(3)).await;
            }
        };
        tokio::select! {
            biased;
            () = clearing_up => operator::audit(world),
            () = world.restart_the_crashed(plugin) => {}
        }
        (world.history.lock().clone(), world.violations.lock().clone())
    })
}

fn in_a_world<T>(seed: u64, plugin: &Arc<Code>, act: impl AsyncFnOnce(&Arc<World>) -> T) -> T {
    chance::SEEDED.set(Some(rand::rngs::StdRng::seed_from_u64(seed)));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let (is_calm, records, shop, nodes, history, violations) = Default::default();
        let started = Instant::now();
        let world = Arc::new(World {
            started,
            verifies: seed % 2 == 1,
            is_calm,
            records,
            shop,
            nodes,
            history,
            violations,
        });
        for _ in 0..GATEWAYS {
            let node = Node::start(&world, plugin).await;
            world.nodes.lock().push(node);
        }
        let result = act(&world).await;
        world.nodes.lock().clear();
        result
    })
}

impl World {
    fn is_calm(&self) -> bool {
        self.is_calm.load(Relaxed)
    }

    fn note(&self, event: String) {
        self.history.lock().push(format!("{:>6} ms {event}", self.started.elapsed().as_millis()));
    }

    fn require(&self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            let violation = violation();
            self.note(format!("VIOLATION: {violation}"));
            self.violations.lock().push(violation);
        }
    }

    /// True so many times in a hundred, until the calm.
    fn mishap(&self, percent: u64) -> bool {
        !self.is_calm() && below(100) < percent
    }

    fn any_node(&self) -> Arc<Node> {
        self.nodes.lock()[below(GATEWAYS as u64) as usize].clone()
    }

    async fn crash_now_and_then(&self) {
        loop {
            sleep(up_to(12_000)).await;
            self.note("crash of a gateway".into());
            self.any_node().crash();
        }
    }

    async fn restart_the_crashed(self: &Arc<Self>, plugin: &Arc<Code>) {
        for index in (0..GATEWAYS).cycle() {
            sleep(Duration::from_millis(100)).await;
            if self.nodes.lock()[index].has_crashed() {
                let next = Node::start(self, plugin).await;
                self.nodes.lock()[index] = next;
            }
        }
    }
}

fn below(bound: u64) -> u64 {
    chance::random::<u64>() % bound
}

fn up_to(millis: u64) -> Duration {
    Duration::from_millis(below(millis))
}
