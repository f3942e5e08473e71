//! `store export` and `store import`: every record, in a file that any store can read.
//!
//! The file is text: a first line that names the format, a line for each record with its key and
//! its bytes in hex, and a last line with their count.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use futures_util::future::try_join_all;
use store::{Expect, Key, Record, Space, Store, Write};

use super::ConfigPath;
use super::output::say;

const FIRST_LINE: &str = "ordergate-export 1";
const BATCH: usize = 512;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write every key, entity, job and plugin value to a new file. Stop an embedded store's
    /// gateway first
    Export(Transfer),
    /// Add a file's records to the config's store. Records that it has already are kept
    Import(Transfer),
}

#[derive(Args)]
pub(super) struct Transfer {
    #[command(flatten)]
    config: ConfigPath,
    file: PathBuf,
}

impl Command {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let (Self::Export(Transfer { config, file }) | Self::Import(Transfer { config, file })) =
            &self;
        let config = config.load()?;
        let store = Store::open(&config.store, &config.file).await?;
        let name = file.display();
        match self {
            Self::Export(_) => {
                export(&store, file).await.with_context(|| format!("can't export to {name}"))
            }
            Self::Import(_) => {
                import(&store, file).await.with_context(|| format!("can't import {name}"))
            }
        }
    }
}

/// The file appears only once it is whole, and only its owner can read it: it holds responses.
async fn export(store: &Store, path: &Path) -> anyhow::Result<()> {
    ensure!(!path.exists(), "it exists already");
    let draft = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
    let mut out = BufWriter::new(draft.as_file());
    writeln!(out, "{FIRST_LINE}")?;
    let (mut cursor, mut count) = (Some(String::new()), 0);
    while let Some(from) = cursor {
        let page = store.scan(&[], &from, BATCH).await?;
        for (key, record) in page.listed.records.iter().filter(|(key, _)| !key.is_in(Space::Limit))
        {
            writeln!(out, "{key} {}", hex::encode(record.encode()))?;
            count += 1;
        }
        cursor = page.next;
    }
    writeln!(out, "end {count}")?;
    out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
    draft.persist_noclobber(path)?;
    say(format!("Exported {count} records to {}.", path.display()))
}

async fn import(store: &Store, path: &Path) -> anyhow::Result<()> {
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
    let mut lines = BufReader::new(File::open(path)?).lines();
    let first = lines.next().and_then(Result::ok).unwrap_or_default();
    let is_ours = first.trim_start_matches('\u{feff}').trim() == FIRST_LINE;
    ensure!(is_ours, "it is not an export that this version of ordergate can read");
    let mut batch = Vec::new();
    for (count, line) in lines.enumerate() {
        let line = line?;
        if line.trim() == format!("end {count}") {
            return take(batch).await;
        }
        batch.push(parse(line.trim()).with_context(|| format!("line {} is damaged", count + 2))?);
        if batch.len() == BATCH {
            take(std::mem::take(&mut batch)).await?;
        }
    }
    bail!("it is cut short")
}

fn parse(line: &str) -> Option<Write> {
    let (key, record) = line.split_once(' ')?;
    Some(Write::restore(
        key.parse::<Key>().ok()?,
        &Record::decode(hex::decode(record).ok()?.into()).ok()?,
    ))
}
