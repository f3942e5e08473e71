//! Sends keyed orders through real gateways while breaking things, then reads the backend's ledger.
#![allow(clippy::unwrap_used, reason = "a run that can't go on fails by panicking")]

mod clients;
mod ledger;
mod site;
mod unknowns;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};

use crate::clients::Clients;
use crate::ledger::Ledger;
use crate::site::{FAULTS, Scenario, Site};

/// A scenario that takes longer has hung.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Parser)]
struct Options {
    /// The gateway to run.
    binary: PathBuf,
    /// Orders in each scenario.
    #[arg(default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    orders: u32,
    /// Run only these scenarios.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Scenario>,
    /// An earlier release, for the scenario `upgrade`.
    #[arg(long)]
    earlier: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let mut options = Options::parse();
    options.binary = options.binary.canonicalize().expect("the gateway's binary");
    if options.only.is_empty() {
        options.only = Scenario::value_variants().into();
        options.only.retain(|it| *it != Scenario::Upgrade || options.earlier.is_some());
    }
    options.earlier = options.earlier.map(|path| path.canonicalize().expect("the earlier binary"));
    let lacks_earlier = options.only.contains(&Scenario::Upgrade) && options.earlier.is_none();
    assert!(!lacks_earlier, "the scenario `upgrade` needs --earlier");
    println!(
        "| Store | Orders | Retries | Duplicates | Wrong answers | Lost jobs | Verified | Left for a person \
         | Seconds to resolve: median, p99 |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut exit = ExitCode::SUCCESS;
    for scenario in &options.only {
        let is_clean = tokio::time::timeout(TIME_LIMIT, run(*scenario, &options)).await;
        // A failover may lose what Redis acknowledged, so there the figures are only reported.
        if !is_clean.expect("the scenario ends in time") && !scenario.fails_over() {
            exit = ExitCode::FAILURE;
        }
    }
    exit
}

/// Prints the scenario's row, and says whether every promise held.
async fn run(scenario: Scenario, options: &Options) -> bool {
    let orders = options.orders as usize;
    let ledger = Ledger::start(orders).await;
    let mut site = Site::start(scenario, options, ledger.address).await;
    let mut clients = Clients::new(site.addresses(), scenario != Scenario::Upgrade);

    // Each fault has a share of the orders, and strikes while they are being sent.
    for (index, fault) in FAULTS.into_iter().enumerate() {
        let (first, end) = (orders * index / FAULTS.len(), orders * (index + 1) / FAULTS.len());
        let strike = first + (end - first) / 3;
        clients.send(first..strike).await;
        let suffer = async {
            let began = Instant::now();
            site.suffer(fault).await;
            eprintln!("{fault:?} lasted {:.1?}", began.elapsed());
        };
        tokio::join!(suffer, clients.send(strike..end));
    }
    let outcomes = clients.finish().await;

    let gateway = site.newest();
    let left = unknowns::left_for_a_person(gateway).await;
    if scenario == Scenario::Upgrade {
        unknowns::resolve_as_a_person_would(gateway, &left, &ledger).await;
    }
    let (left, lost_jobs) = (left.len(), ledger.wait_for_jobs().await);
    let duplicates = ledger.duplicates();
    let retries: usize = outcomes.iter().map(|outcome| outcome.retries).sum();
    let is_wrong = |outcome: &&clients::Outcome| {
        outcome.answers.iter().any(|answer| Some(answer) != ledger.answer(outcome.order).as_ref())
    };
    let wrong = outcomes.iter().filter(is_wrong).count();
    let verified = outcomes.iter().filter(|outcome| ledger.was_searched(outcome.order));
    let times: Vec<Duration> = verified.map(|outcome| outcome.time).collect();
    println!(
        "| {} | {} | {retries} | {duplicates} | {wrong} | {lost_jobs} | {} | {left} | {} |",
        scenario.title(),
        outcomes.len(),
        times.len(),
        unknowns::percentiles(times),
    );
    duplicates + wrong + lost_jobs == 0 && (left == 0 || scenario == Scenario::Upgrade)
}
