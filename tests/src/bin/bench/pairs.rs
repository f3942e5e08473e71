//! Two rows' CPU per request against each other. A shared machine changes its speed from second to
//! second, so they take turns that are much shorter than that.

use std::time::Duration;

use crate::ratio::Ratio;
use crate::report::Table;
use crate::rig::Rig;
use crate::rows::{Contender, Row};
use crate::system;

const BURST: Duration = Duration::from_millis(100);

/// A row, the row that it is held against, and the bar and the goal for the ratio of their CPU.
const PAIRS: [(Row, Row, Option<f64>, Option<f64>); 13] = [
    (Row::Plain, Row::Nginx, Some(1.05), Some(0.8)),
    (Row::Replay, Row::Nginx, Some(0.8), Some(0.5)),
    (Row::Fresh, Row::EnvoyRule, Some(0.42), Some(0.3)),
    (Row::Reused, Row::EnvoyRule, Some(0.3), Some(0.2)),
    (Row::Cel, Row::EnvoyRule, Some(0.3), Some(0.2)),
    (Row::Filter, Row::EnvoyRule, Some(0.5), Some(0.3)),
    (Row::Guarded, Row::EnvoyRule, Some(0.8), Some(0.5)),
    (Row::ThousandRoutes, Row::TenRoutes, Some(1.1), None),
    (Row::GuardedRedis, Row::Guarded, None, None),
    (Row::Tls, Row::NginxTls, None, None),
    (Row::Tls, Row::Plain, None, None),
    (Row::AccessLog, Row::Plain, None, None),
    (Row::TwoWorkers, Row::Fresh, None, None),
];

/// Measures every pair of which both rows are there.
pub(crate) async fn run(rig: &Rig, all: &[&Contender], rounds: u16) -> Table {
    let mut table =
        Table::new(&["CPU per request of", "Against", "Ratio (95% interval)", "Bar", "Goal"]);
    let find = |row| all.iter().copied().find(|contender| contender.row == row);
    for (row, against, bar, goal) in PAIRS {
        let Some((ours, theirs)) = find(row).zip(find(against)) else { continue };
        eprintln!("{} against {}", row.title(), against.title());
        let ratio = compare(rig, [ours, theirs], rounds).await;
        let judge = |most: Option<f64>| {
            most.map(|most| format!("{most}×: {}", ratio.at_most(most))).unwrap_or_default()
        };
        table.row([
            row.title().into(),
            against.title().into(),
            ratio.to_string(),
            judge(bar),
            judge(goal),
        ]);
    }
    table
}

/// One round begins where the last one ended, so the work that a proxy puts off is counted too.
async fn compare(rig: &Rig, pair: [&Contender; 2], rounds: u16) -> Ratio {
    let mut clients = [pair[0].clients(rig).await, pair[1].clients(rig).await];
    let read = || pair.map(|contender| system::cpu(contender.pid()));
    let (mut before, mut ratios) = (read(), Vec::new());
    // The first round only warms up, and leaves work for the second as every other does.
    for _ in 0..=rounds {
        let mut requests = [0, 0];
        for side in [0, 1].into_iter().cycle().take(rig.turn.div_duration_f64(BURST) as usize) {
            requests[side] += clients[side].burst(BURST).await;
        }
        let after = read();
        let each =
            |side: usize| (after[side] - before[side]).as_secs_f64() / f64::from(requests[side]);
        ratios.push(each(0) / each(1));
        before = after;
    }
    for contender in pair {
        contender.audit().await;
    }
    Ratio::of(ratios.into_iter().skip(1))
}
