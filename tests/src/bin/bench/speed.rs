//! The rows in turn, round after round.

use std::path::Path;
use std::time::Duration;

use ordergate_tests::Redis;

use crate::ratio::Ratio;
use crate::report::{Bar, PLAIN_MEMORY, Table, median, percentile};
use crate::rig::Rig;
use crate::rows::{Contender, Row};
use crate::{chart, pairs, system};

struct Measured {
    contender: Contender,
    turns: Vec<Turn>,
}

struct Turn {
    /// Microseconds per request.
    cpu: f64,
    rate: f64,
    p99: f64,
    p99_at_half: f64,
    /// Per request, where there is a Redis: scripts, and microseconds of its CPU.
    redis: Option<(f64, f64)>,
}

/// Prints the rows and their ratios, draws the chart, and returns the other figures.
pub(crate) async fn run(rig: &Rig, rows: &[Row], rounds: u16, chart: &Path) -> Table {
    let mut all = Vec::new();
    for row in rows {
        let contender = Contender::start(*row, rig).await;
        contender.load.run(&contender.url(), Duration::from_secs(1)).await;
        all.push(Measured { contender, turns: Vec::new() });
    }
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        // Every other round runs backwards, so that a drift favours no row.
        for place in 0..rows.len() {
            let place = if round % 2 == 0 { rows.len() - 1 - place } else { place };
            let Measured { contender, turns } = &mut all[place];
            turns.push(take_turn(contender, rig).await);
        }
    }
    println!("Medians of {rounds} rounds of {:?}.\n\n{}", rig.turn, figures(&all));
    let contenders = Vec::from_iter(all.iter().map(|measured| &measured.contender));
    println!("{}", pairs::run(rig, &contenders, rounds).await);
    if let Some(svg) = chart::draw(|row| Some(find(&all, row)?.cpu())) {
        std::fs::write(chart, svg).unwrap();
    }
    others(&all)
}

async fn take_turn(contender: &Contender, rig: &Rig) -> Turn {
    let read = async || {
        let redis =
            futures_util::future::OptionFuture::from(contender.redis.as_ref().map(redis_totals));
        (system::cpu_at_rest(contender.pid()).await, redis.await)
    };
    let before = read().await;
    let run = contender.load.run(&contender.url(), rig.turn).await;
    let after = read().await;
    let requests = f64::from(run.requests);
    let micros = |time: Duration| time.as_secs_f64() * 1e6 / requests;
    let at_half = contender.clients(rig).await.paced(run.rate() / 2.0, rig.turn / 2).await;
    // What it has put off must not run in the next row's turn.
    system::cpu_at_rest(contender.pid()).await;
    contender.audit().await;
    Turn {
        cpu: micros(after.0 - before.0),
        rate: run.rate(),
        p99: run.p99_ms,
        p99_at_half: percentile(at_half, 99.0),
        redis: after.1.zip(before.1).map(|(a, b)| ((a.0 - b.0) / requests, micros(a.1 - b.1))),
    }
}

/// The scripts that Redis has run, each a round trip, and its CPU time.
async fn redis_totals(redis: &Redis) -> (f64, Duration) {
    let stats: String = redis.command(&["INFO", "commandstats"]).await;
    let scripts = stats.lines().filter(|line| line.starts_with("cmdstat_eval"));
    let calls = scripts.map(|line| line.split(['=', ',']).nth(1).unwrap().parse::<f64>().unwrap());
    (calls.sum(), system::cpu_at_rest(redis.process().id()).await)
}

impl Measured {
    fn median(&self, figure: fn(&Turn) -> f64) -> f64 {
        median(self.turns.iter().map(figure))
    }

    fn against(&self, other: &Self, figure: fn(&Turn) -> f64) -> Ratio {
        Ratio::of(self.turns.iter().zip(&other.turns).map(|(a, b)| figure(a) / figure(b)))
    }

    fn cpu(&self) -> f64 {
        self.median(|turn| turn.cpu)
    }

    fn rate(&self) -> f64 {
        self.median(|turn| turn.rate)
    }
}

fn find(all: &[Measured], row: Row) -> Option<&Measured> {
    all.iter().find(|measured| measured.contender.row == row)
}

fn figures(all: &[Measured]) -> Table {
    let mut table = Table::new(&[
        "Proxy",
        "CPU µs per request (range)",
        "Requests a second",
        "p99, ms",
        "p99 at half the rate, ms",
        "Peak resident, MB",
    ]);
    for measured in all {
        let [least, most] =
            [0.0, 100.0].map(|rank| percentile(measured.turns.iter().map(|t| t.cpu), rank));
        table.row([
            measured.contender.row.title().into(),
            format!("{:.0} ({least:.0}-{most:.0})", measured.cpu()),
            format!("{:.0}", measured.rate()),
            format!("{:.1}", measured.median(|turn| turn.p99)),
            format!("{:.1}", measured.median(|turn| turn.p99_at_half)),
            format!("{:.0}", system::peak_memory(measured.contender.pid())),
        ]);
    }
    table
}

fn others(all: &[Measured]) -> Table {
    let mut table = Table::of_figures("Under load");
    if let Some(plain) = find(all, Row::Plain) {
        let peak = system::peak_memory(plain.contender.pid());
        table.figure("Peak resident of the plain proxy", peak, "MB", Bar::Under(PLAIN_MEMORY));
    }
    if let Some((ours, theirs)) = find(all, Row::Guarded).zip(find(all, Row::EnvoyRule)) {
        let ratio = ours.against(theirs, |turn| turn.p99);
        let title = "p99 of the guarded path at its top rate, against Envoy's with the rule";
        table.row([title.into(), ratio.to_string(), format!("1×: {}", ratio.at_most(1.0))]);
    }
    if let Some(guarded) = find(all, Row::GuardedRedis) {
        let scripts = guarded.median(|turn| turn.redis.unwrap().0);
        let cpu = guarded.median(|turn| turn.redis.unwrap().1);
        table.figure(
            "Scripts that Redis runs for a guarded request",
            scripts,
            "",
            Bar::Under(2.05),
        );
        table.figure("Redis's own CPU for a guarded request", cpu, "µs", Bar::Under(80.0));
    }
    if let Some((two, one)) = find(all, Row::TwoWorkers).zip(find(all, Row::Fresh)) {
        let title = "Rate of two workers against one; the second shares its core with the load";
        table.figure(title, two.rate() / one.rate() * 100.0, "%", Bar::None);
    }
    table
}
