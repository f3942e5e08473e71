//! Measures ordergate beside nginx, HAProxy and Envoy, and prints the figures as Markdown.
//!
//! The proxy has core 0 to itself; the load, the backend and Redis share core 1. Figures compare
//! within one run only. `tests/bench/setup` prepares the peers.
#![allow(clippy::unwrap_used, reason = "a run that can't go on fails by panicking")]

mod chart;
mod clients;
mod growth;
mod jobs;
mod load;
mod memory;
mod ordergate;
mod pairs;
mod peers;
mod ratio;
mod report;
mod rig;
mod rows;
mod speed;
mod system;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::report::Table;
use crate::rig::Rig;
use crate::rows::Row;

#[derive(Parser)]
struct Options {
    /// The gateway to measure: a release build.
    binary: PathBuf,
    /// Run only these sections.
    #[arg(long, value_delimiter = ',')]
    sections: Vec<Section>,
    /// Run the speed section with only these rows.
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Rounds of the sections speed and keys; their figures are the medians.
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..=99))]
    rounds: u16,
    /// The length of one row's turn in a round.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// Where the chart goes, if all its rows were measured.
    #[arg(long, default_value_os_t = ordergate_tests::root().join("docs/performance.svg"))]
    chart: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Section {
    /// CPU per request, rate and latency of every row.
    Speed,
    /// A million stored keys.
    Keys,
    /// A million limiter keys.
    Limiter,
    /// 10,000 idle connections.
    Idle,
    /// 1 GB up and down.
    Stream,
    /// A million pending jobs, and how late others fire beside them.
    Jobs,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut options = Options::parse();
    match (options.sections.is_empty(), options.rows.is_empty()) {
        (true, true) => options.sections = Section::value_variants().into(),
        (true, false) => options.sections = vec![Section::Speed],
        (false, _) => {}
    }
    if options.rows.is_empty() {
        options.rows = Row::value_variants().into();
    }
    println!("Measured on {}.\n", system::hardware());
    let rig = Rig::start(&options.binary, Duration::from_secs(options.seconds)).await;
    for section in &options.sections {
        eprintln!("{section:?}...");
        let table: Table = match section {
            Section::Speed => speed::run(&rig, &options.rows, options.rounds, &options.chart).await,
            Section::Keys => growth::keys(&rig, options.rounds).await,
            Section::Limiter => growth::limiter(&rig).await,
            Section::Idle => memory::idle(&rig).await,
            Section::Stream => memory::stream(&rig).await,
            Section::Jobs => jobs::run(&rig).await,
        };
        println!("{table}");
    }
}
