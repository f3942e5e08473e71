//! The commands.

mod api;
mod bulk;
mod explain;
mod history;
mod output;
mod plugin;
mod quotas;
mod records;
mod sample;
mod store;
mod test;
mod verify;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::{Args, CommandFactory, Parser};
use config::Config;
use engine::pipeline::Edition;
use proxy::upstream::Tcp;

use self::output::say;
use crate::server::{self, Builder, Stamps};

/// A reverse proxy that gives legacy order backends idempotency, limits, locks and timers.
#[derive(Parser)]
#[command(name = "ordergate", version)]
enum Command {
    /// Serve. Reloads on SIGHUP and when its files change; drains on SIGTERM
    Run {
        #[command(flatten)]
        path: ConfigPath,
        /// Start although stored keys, entities or jobs would be cut off
        #[arg(long)]
        force: bool,
    },
    /// Load the config and its plugins, opening no port and no store, and report every error
    Check(ConfigPath),
    /// Run scenarios against the config, with a scripted backend and simulated time
    Test(test::Test),
    /// Write a starter config, and scenarios for it
    Init(ConfigPath),
    /// Print the config's JSON Schema
    Schema,
    /// Show the route that a request takes, and its stages
    Explain(explain::Explain),
    /// Reload the running gateway, and print what changed or why not
    Reload(api::Reload),
    /// Tell an order's story: its requests, refusals, states and jobs, and what operators did
    Find(history::Find),
    /// See what checks in shadow mode would have refused
    Shadow(history::Shadow),
    /// List what operators have done lately
    Actions(api::Target),
    /// Free, verify, retry or cancel all that match a filter, after a dry run
    Bulk(bulk::Bulk),
    /// Find requests, and resolve unknown or unclear ones
    Requests(records::Requests),
    /// List, retry, cancel and pause jobs
    Jobs(records::Jobs),
    /// List entities, and set the state of one
    Entities(records::Entities),
    /// Read and set what is left of a quota
    Quotas(quotas::Quotas),
    /// Start a plugin, build it, or try one
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Back the store up, move it, or repair it
    #[command(subcommand)]
    Store(store::Command),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct ConfigPath {
    /// The config file
    #[arg(short, long, value_name = "FILE", default_value = "ordergate.toml", global = true)]
    config: PathBuf,
}

pub(crate) fn main() -> ExitCode {
    let command = Command::parse();
    // The API's clients and `test` say what went wrong in their own words.
    if !matches!(
        command,
        Command::Reload(_)
            | Command::Find(_)
            | Command::Shadow(_)
            | Command::Actions(_)
            | Command::Bulk(_)
            | Command::Requests(_)
            | Command::Jobs(_)
            | Command::Entities(_)
            | Command::Quotas(_)
            | Command::Test(test::Test { verbose: false, .. })
    ) {
        telemetry::start_logging();
    }
    let result = match command {
        Command::Run { path, force } => run(&path, force),
        Command::Test(command) => command.perform(),
        command => runtime(1).and_then(|runtime| runtime.block_on(command.perform())),
    };
    telemetry::flush();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            format!("{error:#}").lines().for_each(|line| eprintln!("{}", output::harmless(line)));
            ExitCode::FAILURE
        }
    }
}

impl Command {
    async fn perform(self) -> anyhow::Result<()> {
        match self {
            Self::Run { .. } | Self::Test(_) => unreachable!("they make their own runtimes"),
            Self::Check(path) => check(&path).await,
            Self::Init(path) => init(&path),
            Self::Schema => output::json(&schemars::schema_for!(Config)),
            Self::Explain(command) => command.perform().await,
            Self::Reload(command) => command.perform().await,
            Self::Find(command) => command.perform().await,
            Self::Shadow(command) => command.perform().await,
            Self::Actions(target) => history::actions(&target).await,
            Self::Bulk(command) => command.perform().await,
            Self::Requests(command) => command.perform().await,
            Self::Jobs(command) => command.perform().await,
            Self::Entities(command) => command.perform().await,
            Self::Quotas(command) => command.perform().await,
            Self::Plugin(command) => command.perform().await,
            Self::Store(command) => command.perform().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "ordergate", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}

impl ConfigPath {
    fn load(&self) -> anyhow::Result<Config> {
        Ok(Config::load(&self.config)?)
    }

    async fn edition(&self) -> anyhow::Result<Edition> {
        Ok(Builder::new(Arc::new(Tcp)).build(self.load()?).await?.edition)
    }
}

fn run(path: &ConfigPath, force: bool) -> anyhow::Result<()> {
    let stamps = Stamps::of(&path.config);
    let config = path.load()?;
    // Before any file is opened, since it raises the limit on those.
    std::sync::LazyLock::force(&room::files::FILES);
    let workers = config.server.workers.map_or_else(std::thread::available_parallelism, Ok)?;
    let runtime = runtime(workers.get())?;
    let result = runtime.block_on(server::run(config, stamps, force));
    // A name lookup or a compilation that is under way can't be stopped, and needn't be waited for.
    runtime.shutdown_background();
    result
}

fn runtime(workers: usize) -> anyhow::Result<tokio::runtime::Runtime> {
    let mut builder = match workers {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    // A busy worker looks at its sockets after so many steps. With more requests to each look, each
    // kind of work is done more times in a row.
    Ok(builder.worker_threads(workers).event_interval(256).enable_all().build()?)
}

async fn check(path: &ConfigPath) -> anyhow::Result<()> {
    let Edition { config, .. } = path.edition().await?;
    config
        .warnings
        .lines()
        .for_each(|warning| eprintln!("{} (a warning)", output::harmless(warning)));
    let (routes, plugins) = (config.routes.len(), config.plugins.len());
    say(format!("{}: ok (routes: {routes}, plugins: {plugins})", path.config.display()))
}

fn init(path: &ConfigPath) -> anyhow::Result<()> {
    let name = path.config.display();
    let mut file =
        std::fs::File::create_new(&path.config).with_context(|| format!("can't create {name}"))?;
    file.write_all(include_bytes!("cli/starter.toml"))?;
    // Scenarios that are there already are someone's work.
    let scenarios = path.config.with_extension(test::ENDING);
    if let Ok(mut file) = std::fs::File::create_new(&scenarios) {
        file.write_all(include_bytes!("cli/starter.test.toml"))?;
        say(format!("Wrote {}. Try: ordergate test -c {name}", scenarios.display()))?;
    }
    say(format!("Wrote {name}. Put your backend's address in it, then: ordergate run -c {name}"))
}
