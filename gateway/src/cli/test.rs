//! `test`: finds scenarios, runs each on a runtime of its own, and reports.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use config::scenario::Scenarios;
use config::{Config, ConfigFile};

use super::ConfigPath;
use super::output::say;
use crate::scenario::{self, Failure};

pub(super) const ENDING: &str = "test.toml";
/// A failure shows this many of the backend's last requests.
const STORY: usize = 12;

#[derive(Args)]
pub(super) struct Test {
    #[command(flatten)]
    path: ConfigPath,
    /// Files of scenarios; by default every *.test.toml beside the config
    files: Vec<PathBuf>,
    /// Run only the scenarios with this text in their names
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// Show the gateway's log
    #[arg(short, long)]
    pub verbose: bool,
}

impl Test {
    pub(super) fn perform(self) -> anyhow::Result<()> {
        let (mut passed, mut failed) = (0, 0);
        for path in if self.files.is_empty() { self.beside_config()? } else { self.files.clone() } {
            let file = Scenarios::load(&path)?;
            let config = file.config.as_ref().map(|config| file.file.resolve(config));
            let config = config.as_ref().unwrap_or(&self.path.config);
            let text = ConfigFile::read(config)?;
            let mut chosen =
                Vec::from_iter(file.scenarios.iter().filter(|(name, _)| name.contains(&self.only)));
            chosen.sort_by_key(|(_, it)| it.steps.first().map(|step| step.span().start));
            for (name, one) in chosen {
                let config = Config::parse_with(config, &text, &file.env)?;
                let mut runtime = tokio::runtime::Builder::new_current_thread();
                let runtime = runtime.enable_time().start_paused(true).build()?;
                let failure = runtime.block_on(scenario::run(config, &file, one))?;
                *(if failure.is_some() { &mut failed } else { &mut passed }) += 1;
                report(name, failure, &file.file)?;
            }
        }
        ensure!(passed + failed > 0, "no scenario has such a name");
        ensure!(failed == 0, "{failed} of {} scenarios failed", passed + failed);
        say(format!("{passed} passed"))
    }

    fn beside_config(&self) -> anyhow::Result<Vec<PathBuf>> {
        let folder = self.path.config.parent().unwrap_or(Path::new(""));
        let entries =
            std::fs::read_dir(folder.join(".")).context("can't read the config's folder")?;
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let names = names.filter(|name| name.ends_with(&format!(".{ENDING}")));
        let mut files = Vec::from_iter(names.map(|name| folder.join(name)));
        files.sort();
        ensure!(
            !files.is_empty(),
            "there is no *.{ENDING} beside the config; write one, or name a file"
        );
        Ok(files)
    }
}

fn report(name: &str, failure: Option<Failure>, file: &ConfigFile) -> anyhow::Result<()> {
    let Some(Failure { offset, why, received }) = failure else {
        return say(format!("ok      {name}"));
    };
    say(format!("FAILED  {name}, at {}", file.place(offset)))?;
    why.lines().try_for_each(|line| say(format!("  {line}")))?;
    let earlier = received.len().saturating_sub(STORY);
    say(match received.len() {
        0 => "  Nothing had reached the backend.".into(),
        _ if earlier == 1 => "  The backend had received one request, and then:".into(),
        _ if earlier > 1 => format!("  The backend had received {earlier} requests, and then:"),
        _ => "  The backend had received:".into(),
    })?;
    received[earlier..].iter().try_for_each(|line| say(format!("    {line}")))
}
