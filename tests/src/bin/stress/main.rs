//! Overloads the real binary in each way that it promises to stand, and prints each figure beside its bar.
#![allow(clippy::unwrap_used, reason = "a run that can't go on fails by panicking")]

mod caps;
mod finding;
mod memory;
mod rig;
mod sale;
mod turns;
mod unknowns;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use ordergate_tests::Redis;

use crate::rig::Rig;

/// A case that takes longer has hung.
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Parser)]
struct Options {
    /// The gateway to run.
    binary: PathBuf,
    /// Run only these cases.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Case>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    Places,
    Streams,
    Files,
    Answers,
    Uploads,
    Replays,
    Backlog,
    Lock,
    Reloads,
    KeepAlive,
    Hung,
    Sale,
    Find,
    FindInRedis,
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let rig = Rig::new(options.binary.canonicalize().expect("the gateway's binary"));
    println!("| Case | Figure | Bar | Measured |\n|---|---|--:|--:|");
    for case in if options.only.is_empty() { Case::value_variants() } else { &options.only } {
        tokio::time::timeout(TIME_LIMIT, run(*case, &rig)).await.expect("the case ends in time");
    }
    if rig.has_missed() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

async fn run(case: Case, rig: &Rig) {
    match case {
        Case::Places => caps::places(rig).await,
        Case::Streams => caps::streams(rig).await,
        Case::Files => caps::files(rig).await,
        Case::Answers => memory::answers(rig).await,
        Case::Uploads => memory::uploads(rig).await,
        Case::Replays => memory::replays(rig).await,
        Case::Backlog => turns::backlog(rig).await,
        Case::Lock => turns::lock(rig).await,
        Case::Reloads => unknowns::reloads(rig).await,
        Case::KeepAlive => unknowns::keep_alive(rig).await,
        Case::Hung => unknowns::hung(rig).await,
        Case::Sale => sale::run(rig).await,
        Case::Find => finding::run(rig, None).await,
        Case::FindInRedis => finding::run(rig, Some(Redis::start().await)).await,
    }
}
