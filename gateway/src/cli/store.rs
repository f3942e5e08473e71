//! `ordergate store`: backing the store up, moving it, and going on after it has lost data.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use config::Config;
use engine::history::{Event, History, Kind};
use futures_util::future::try_join_all;
use store::export::Records;
use store::{Expect, Repair, Store, Write};

use super::ConfigPath;
use super::output::say;

/// An import commits this many records at once, or this many bytes.
const BATCH: (usize, usize) = (512, 4 << 20);

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write every key, entity, job and plugin value to a new file. The gateway may be running
    Export(Transfer),
    /// Add a file's records to the config's store. Records that it has already are kept
    Import(Transfer),
    /// Let an embedded store with damaged files work again. Keeps a copy, and says what is lost
    Repair(ConfigPath),
    /// Let the gateways go on with a Redis that has come back empty
    AcceptLoss(ConfigPath),
}

#[derive(Args)]
pub(super) struct Transfer {
    #[command(flatten)]
    config: ConfigPath,
    file: PathBuf,
}

impl Command {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        match self {
            Self::Export(Transfer { config, file }) => (export(&config.load()?, &file).await)
                .with_context(|| format!("can't export to {}", file.display())),
            Self::Import(Transfer { config, file }) => (import(&config.load()?, &file).await)
                .with_context(|| format!("can't import {}", file.display())),
            Self::Repair(config) => repair(&config.load()?),
            Self::AcceptLoss(config) => accept_loss(&config.load()?).await,
        }
    }
}

async fn accept_loss(config: &Config) -> anyhow::Result<()> {
    ensure!(matches!(config.store, config::Store::Redis(_)), "the store is not Redis");
    let history = Arc::<History>::default();
    let store = Store::open(&config.store, &config.file).await?.observed_by(history.clone());
    store.accept_loss().await?;
    let event = Event::new(Kind::Operator, store.time_of_day());
    history.keep(event.with("action", "accept loss").with("target", "store"), &store).await?;
    history.flush(&store).await;
    say("Any loss so far is accepted. The gateways go on within a second.")
}

/// The file appears only once it is whole, and only its owner can read it: it holds responses.
async fn export(config: &Config, path: &Path) -> anyhow::Result<()> {
    ensure!(!path.exists(), "it exists already");
    let draft = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
    let out = BufWriter::new(draft.as_file());
    let count = store::export::export(&config.store, &config.file, out).await?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    say(format!("Exported {count} records to {}.", path.display()))
}

async fn import(config: &Config, path: &Path) -> anyhow::Result<()> {
    let store = Store::open(&config.store, &config.file).await?;
    // Read twice, so that a damaged file changes nothing.
    read(path, async |_| Ok(())).await?;
    let (mut added, mut kept) = (0, 0);
    let add = async |batch: Vec<Write>| {
        let commits =
            batch.into_iter().map(|write| store.commit_if(Expect::Absent, write, Vec::new()));
        for is_new in try_join_all(commits).await? {
            *(if is_new { &mut added } else { &mut kept }) += 1;
        }
        Ok(())
    };
    read(path, add).await?;
    say(format!(
        "Imported {added} records; {kept} were in the store already, and stay as they were."
    ))
}

async fn read(
    path: &Path,
    mut take: impl AsyncFnMut(Vec<Write>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut records = Records::of(BufReader::new(File::open(path)?))?;
    let (mut batch, mut length) = (Vec::new(), 0);
    while let Some((key, record)) = records.read()? {
        batch.push(Write::restore(key, &record));
        length += record.value.len();
        if batch.len() == BATCH.0 || length >= BATCH.1 {
            take(std::mem::take(&mut batch)).await?;
            length = 0;
        }
    }
    take(batch).await
}

fn repair(config: &Config) -> anyhow::Result<()> {
    let config::Store::Embedded(folder) = &config.store else { bail!("the store is not embedded") };
    let Some(repair) = Repair::prepare(&config.file.resolve(folder))? else {
        return say("The store has lost nothing, so nothing was changed.");
    };
    let copy = repair.copy.display();
    if repair.losses.is_empty() {
        say(format!("The folder as it was is in {copy}. No write is lost."))?;
    } else {
        say(format!("The folder as it was is in {copy}. This is lost:"))?;
        repair.losses.iter().try_for_each(|loss| say(format!("  {loss}")))?;
        say("Retries of those orders may be forwarded again, and their jobs may be gone.")?;
    }
    repair.finish().context("the repair is unfinished")?;
    say("The gateway can start now.")
}
