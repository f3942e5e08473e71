//! Markdown tables, and the statistics in them.

use std::fmt;

/// Bars for resident memory, in MB.
pub(crate) const PLAIN_MEMORY: f64 = 60.0;
pub(crate) const LOADED_MEMORY: f64 = 250.0;

pub(crate) struct Table(Vec<Vec<String>>);

pub(crate) enum Bar {
    None,
    Under(f64),
}

impl Table {
    pub(crate) fn new(heads: &[&str]) -> Self {
        Self(vec![heads.iter().map(ToString::to_string).collect(), vec!["---".into(); heads.len()]])
    }

    pub(crate) fn row(&mut self, cells: impl Into<Vec<String>>) {
        self.0.push(cells.into());
    }

    /// A table for [`Self::figure`].
    pub(crate) fn of_figures(title: &str) -> Self {
        Self::new(&[title, "Measured", "Bar"])
    }

    pub(crate) fn figure(&mut self, title: &str, value: f64, unit: &str, bar: Bar) {
        let bar = match bar {
            Bar::None => String::new(),
            Bar::Under(most) => format!("under {most} {unit}: {}", verdict(value < most)),
        };
        let decimals = usize::from(value < 10.0);
        self.row([title.into(), format!("{value:.decimals$} {unit}").trim_end().into(), bar]);
    }
}

impl fmt::Display for Table {
    /// Nothing, if there are only the heads.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rows = if self.0.len() > 2 { &self.0[..] } else { &[] };
        rows.iter().try_for_each(|cells| writeln!(f, "| {} |", cells.join(" | ")))
    }
}

pub(crate) fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50.0)
}

pub(crate) fn percentile(values: impl IntoIterator<Item = f64>, rank: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * rank / 100.0).round() as usize]
}
