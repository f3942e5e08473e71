//! The real pipeline, guards and schedulers of three gateways, on paused time, over a store and a
//! backend that delay, fail and lose replies, while gateways crash.
//!
//! `SEED=N` repeats one run; `SEEDS=N` tries more than the usual number.

mod clients;
mod node;
mod shop;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rand::SeedableRng;
use tokio::time::{Instant, sleep};

use self::node::Node;
use self::shop::Shop;
use self::store::Records;
use crate::chance;
use crate::plugins::{Code, Engine};

const GATEWAYS: usize = 3;

struct World {
    started: Instant,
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
        "crash",
        "outcome-unknown",
        "replayed",
        "locked",
        "wrong-state",
        "purchase-limit",
        "rate-limited",
        "resolved",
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

fn purchase_limit() -> Arc<Code> {
    let engine = Engine::new(Some(ordergate_tests::target().join("simulation-cache"))).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(engine.load(ordergate_tests::plugin("purchase_limit").into())).unwrap()
}

/// What happened, and what should not have.
fn run(seed: u64, plugin: &Arc<Code>) -> (Vec<String>, Vec<String>) {
    chance::SEEDED.set(Some(rand::rngs::StdRng::seed_from_u64(seed)));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let (is_calm, records, shop, nodes, history, violations) = Default::default();
        let world = Arc::new(World {
            started: Instant::now(),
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
        let customers = join_all((0..12).map(|number| clients::customer(&world, number)));
        let tellers = join_all((0..6).map(|_| clients::teller(&world)));
        tokio::select! {
            biased;
            _ = futures_util::future::join(customers, tellers) => {}
            () = world.crash_now_and_then(plugin) => {}
        }

        world.is_calm.store(true, Relaxed);
        sleep(Duration::from_secs(20)).await;
        clients::operator(&world).await;
        sleep(Duration::from_secs(20)).await;
        world.shop.lock().audit(&world);
        world.nodes.lock().clear();
        (world.history.lock().clone(), world.violations.lock().clone())
    })
}

impl World {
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
        !self.is_calm.load(Relaxed) && below(100) < percent
    }

    fn any_node(&self) -> Arc<Node> {
        self.nodes.lock()[below(GATEWAYS as u64) as usize].clone()
    }

    async fn crash_now_and_then(self: &Arc<Self>, plugin: &Arc<Code>) {
        loop {
            sleep(up_to(12_000)).await;
            let (index, next) = (below(GATEWAYS as u64) as usize, Node::start(self, plugin).await);
            self.note(format!("crash of gateway {index}"));
            std::mem::replace(&mut self.nodes.lock()[index], next).crash();
        }
    }
}

fn below(bound: u64) -> u64 {
    chance::random::<u64>() % bound
}

fn up_to(millis: u64) -> Duration {
    Duration::from_millis(below(millis))
}
