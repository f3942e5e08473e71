//! An export: every record, in a file that any store can read.
//!
//! The file is text: a first line that names the format, a line for each record with its key and
//! its bytes in hex, a line with their count, and one with their checksum. The first release wrote no
//! checksum.

use std::io::{self, BufRead, BufReader};

use anyhow::{Context, bail, ensure};
use config::ConfigFile;
use xxhash_rust::xxh3::Xxh3Default;

use super::embedded::{InUse, fetch_snapshot, require_store};
use super::{Key, Record, Space, Store};

const FIRST_LINE: &str = "ordergate-export 1";
const BATCH: usize = 512;

pub(crate) struct Exporter<W> {
    out: W,
    count: usize,
    checksum: Xxh3Default,
}

/// Gives an export's records, and an error unless it is whole.
pub struct Records<R> {
    lines: io::Lines<R>,
    count: usize,
    checksum: Xxh3Default,
}

/// Writes the config's store out, and returns the number of records.
pub async fn export(
    config: &config::Store,
    file: &ConfigFile,
    out: impl io::Write,
) -> anyhow::Result<usize> {
    // Opening would make a new store, and the backup would be empty.
    if let config::Store::Embedded(folder) = config {
        require_store(&file.resolve(folder))?;
    }
    let mut exporter = Exporter::new(out)?;
    match Store::open(config, file).await {
        Ok(store) => {
            let mut cursor = Some(String::new());
            while let Some(from) = cursor {
                let page = store.scan(&[], &from, BATCH).await?;
                page.listed.records.iter().try_for_each(|(key, it)| exporter.add(*key, it))?;
                cursor = page.next;
            }
        }
        Err(error) => {
            let Some(InUse(folder)) = error.downcast_ref() else { return Err(error) };
            let failure = "the gateway that has the data folder gave no whole snapshot; run this as \
                           its user and in its container, or stop it";
            let snapshot = BufReader::new(fetch_snapshot(folder).await.context(failure)?);
            let mut records = Records::of(snapshot).context(failure)?;
            while let Some((key, record)) = records.read().context(failure)? {
                exporter.add(key, &record)?;
            }
        }
    }
    Ok(exporter.finish()?)
}

impl<W: io::Write> Exporter<W> {
    pub(crate) fn new(mut out: W) -> io::Result<Self> {
        writeln!(out, "{FIRST_LINE}")?;
        Ok(Self { out, count: 0, checksum: Xxh3Default::new() })
    }

    /// Leaves out what belongs to one store, or to one moment.
    pub(crate) fn add(&mut self, key: Key, record: &Record) -> io::Result<()> {
        if [Space::Limit, Space::Marker].into_iter().any(|it| key.is_in(it)) {
            return Ok(());
        }
        self.count += 1;
        let line = format!("{key} {}", hex::encode(record.encode()));
        self.checksum.update(line.as_bytes());
        writeln!(self.out, "{line}")
    }

    pub(crate) fn finish(mut self) -> io::Result<usize> {
        writeln!(self.out, "end {}\n{}", self.count, last_line(&self.checksum))?;
        self.out.flush().map(|()| self.count)
    }
}

impl<R: BufRead> Records<R> {
    pub fn of(reader: R) -> anyhow::Result<Self> {
        let mut lines = reader.lines();
        let first = lines.next().and_then(Result::ok).unwrap_or_default();
        let is_ours = first.trim_start_matches('\u{feff}').trim() == FIRST_LINE;
        ensure!(is_ours, "it is not an export that this version of ordergate can read");
        Ok(Self { lines, count: 0, checksum: Xxh3Default::new() })
    }

    /// `None` at the end.
    pub fn read(&mut self) -> anyhow::Result<Option<(Key, Record)>> {
        let Some(line) = self.lines.next().transpose()? else { bail!("it is cut short") };
        if line.trim() == format!("end {}", self.count) {
            let last = self.lines.next().transpose()?.unwrap_or_default();
            let is_sound = ["", &last_line(&self.checksum)].contains(&last.trim());
            ensure!(is_sound, "it is damaged: its checksum is wrong");
            return Ok(None);
        }
        self.count += 1;
        self.checksum.update(line.trim().as_bytes());
        let parse = || {
            let (key, record) = line.trim().split_once(' ')?;
            Some((key.parse().ok()?, Record::parse(hex::decode(record).ok()?.into())?))
        };
        parse().map(Some).with_context(|| format!("line {} is damaged", self.count + 1))
    }
}

fn last_line(checksum: &Xxh3Default) -> String {
    format!("checksum {:016x}", checksum.digest())
}
