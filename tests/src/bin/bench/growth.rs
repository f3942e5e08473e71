//! A million stored keys, and a million limiter keys.

use std::time::Instant;

use ordergate_tests::{Gateway, RequestExt};

use crate::load::{Load, Run, UNIQUE, order};
use crate::ordergate::{self, ONE_QUIET_WORKER, embedded_store, guarded_orders, route};
use crate::ratio::INCONCLUSIVE;
use crate::report::{Bar, LOADED_MEMORY, PLAIN_MEMORY, Table, median, verdict};
use crate::rig::Rig;
use crate::system::peak_memory;

/// What the limiter's tables may take, in MB.
const LIMITER_MEMORY: f64 = 36.0;

pub(crate) async fn keys(rig: &Rig) -> Table {
    // `/fill` stores the same keys as `/orders` does, only sooner.
    let fill = route("fill", r#"idempotency.scope = "orders""#);
    let config = [ONE_QUIET_WORKER, &embedded_store(rig), &guarded_orders(), &fill].concat();
    let mut gateway = ordergate::start(rig, &config).await;
    let first = |gateway: &Gateway| gateway.post("/orders").key("first").json(&order()).answer();
    let answer = first(&gateway).await.expect(201);

    let mut table = Table::of_figures("Stored keys, embedded store");
    let (url, mut runs, mut rates) = (gateway.url(""), Vec::<Run>::new(), Vec::new());
    for size in [100_000_u32, 1_000_000] {
        let stored = |runs: &[Run]| runs.iter().map(|run| run.requests).sum::<u32>();
        let missing = size.saturating_sub(stored(&runs));
        runs.push(Load::to("/fill", Some(UNIQUE)).run_at_least(&url, missing).await);
        let title = format!("Rate of the guarded path from {} keys on", stored(&runs));
        for _ in 0..3 {
            runs.push(Load::to("/orders", Some(UNIQUE)).run(&url, rig.turn).await);
        }
        let rate = median(runs.iter().rev().take(3).map(Run::rate));
        table.figure(&title, rate, "a second", Bar::None);
        rates.push(rate);
    }
    // More keys can't make it faster. If they seem to, the machine was slowed during the first.
    let percent = rates[1] / rates[0] * 100.0;
    let judged = if percent > 120.0 { INCONCLUSIVE } else { verdict(percent >= 70.0) };
    let title = "The second rate against the first";
    table.row([title.into(), format!("{percent:.0} %"), format!("at least 70 %: {judged}")]);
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
