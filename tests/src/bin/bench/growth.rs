//! A million stored keys, and a million limiter keys.

use std::time::Instant;

use ordergate_tests::{Gateway, RequestExt, Signal};

use crate::load::{Load, UNIQUE, order};
use crate::ordergate::{self, ONE_QUIET_WORKER, embedded_store, guarded_orders, route};
use crate::ratio::{INCONCLUSIVE, Ratio};
use crate::report::{Bar, LOADED_MEMORY, PLAIN_MEMORY, Table, median};
use crate::rig::Rig;
use crate::system::peak_memory;

/// What the limiter's tables may take, in MB.
const LIMITER_MEMORY: f64 = 36.0;

/// A large store and a small one take turns. Each is frozen while the other runs, so that the work which
/// it has put off slows its own next turn.
pub(crate) async fn keys(rig: &Rig, rounds: u16) -> Table {
    let first = |gateway: &Gateway| gateway.post("/orders").key("first").json(&order()).answer();
    let mut runs = Vec::new();
    let mut filled = async |size| {
        // `/fill` stores the same keys as `/orders` does, only sooner.
        let fill = route("fill", r#"idempotency.scope = "orders""#);
        let config = [ONE_QUIET_WORKER, &embedded_store(rig), &guarded_orders(), &fill].concat();
        let gateway = ordergate::start(rig, &config).await;
        let answer = first(&gateway).await.expect(201);
        runs.push(Load::to("/fill", Some(UNIQUE)).run_at_least(&gateway.url(""), size).await);
        gateway.signal(Signal::STOP);
        (gateway, answer)
    };
    let (mut gateway, answer) = filled(1_000_000).await;
    let (small, _) = filled(100_000).await;
    let mut turn = async |gateway: &Gateway| {
        gateway.signal(Signal::CONT);
        let run = Load::to("/orders", Some(UNIQUE)).run(&gateway.url(""), rig.turn).await;
        gateway.signal(Signal::STOP);
        runs.push_mut(run).rate()
    };
    let mut rates = Vec::new();
    for _ in 0..rounds {
        rates.push([turn(&small).await, turn(&gateway).await]);
    }

    let mut table = Table::of_figures("Stored keys, embedded store");
    for (side, size) in ["100,000", "1,000,000"].into_iter().enumerate() {
        let title = format!("Rate of the guarded path from {size} keys on");
        table.figure(&title, median(rates.iter().map(|it| it[side])), "a second", Bar::None);
    }
    let ratio = Ratio::of(rates.iter().map(|[small, large]| large / small));
    // More keys can't make it faster. If they seem to, something else has slowed the small store.
    let judged = if ratio.median > 1.2 { INCONCLUSIVE } else { ratio.at_least(0.7) };
    let title = "The second rate against the first";
    table.row([title.into(), ratio.to_string(), format!("at least 0.7×: {judged}")]);
    let slowest = runs.iter().map(|run| run.slowest_ms).fold(0.0, f64::max);
    table.figure("The slowest request of all", slowest, "ms", Bar::Under(100.0));
    table.figure(
        "Peak resident",
        peak_memory(gateway.process().id()),
        "MB",
        Bar::Under(LOADED_MEMORY),
    );

    gateway.kill().await;
    let killed = Instant::now();
    gateway.restart().await;
    first(&gateway).await.expect_replay_of(&answer);
    table.figure(
        "From `kill -9` to the first replay",
        killed.elapsed().as_secs_f64(),
        "s",
        Bar::Under(5.0),
    );
    table
}

pub(crate) async fn limiter(rig: &Rig) -> Table {
    // So slow that no bucket is full again, and forgotten, before the end.
    let limit = "limits.each = { rate = \"10/24h\", key = \"{header.idempotency-key}\" }\n";
    let config = [ONE_QUIET_WORKER, limit, &route("orders", r#"limits = ["each"]"#)].concat();
    let gateway = ordergate::start(rig, &config).await;
    let run = Load::to("/orders", Some(UNIQUE)).run_at_least(&gateway.url(""), 1_000_000).await;

    let mut table = Table::of_figures("Limiter keys");
    let (title, peak) =
        (format!("Peak resident with {} keys", run.requests), peak_memory(gateway.process().id()));
    table.figure(&title, peak, "MB", Bar::Under(PLAIN_MEMORY + LIMITER_MEMORY));
    table
}
