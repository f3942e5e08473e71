//! Printing. Keys and callers are clients' text, and must not get to steer the terminal.

use std::io::{self, Write};

use serde_json::Value;

pub(super) fn say(line: impl AsRef<str>) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", harmless(line.as_ref()))?)
}

/// For work that must go on even if nobody reads of it any more, as when the output goes to `head`.
pub(super) fn progress(line: impl AsRef<str>) {
    let _ = say(line);
}

pub(super) fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    // JSON leaves some controls bare, and allows them escaped.
    let text = escape(&serde_json::to_string_pretty(value)?, |c| match c {
        '\n' => "\n".into(),
        c => format!("\\u{:04x}", u32::from(c)),
    });
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// The items' `columns`, aligned under their names.
pub(super) fn table(items: &[Value], columns: &[&str]) -> anyhow::Result<()> {
    let head = columns.iter().map(|name| name.to_uppercase()).collect();
    let cells = items.iter().map(|item| columns.iter().map(|name| cell(&item[name])).collect());
    let rows: Vec<Vec<String>> = std::iter::once(head).chain(cells).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns.len()).map(|column| width(column).min(64)).collect();
    rows.iter().try_for_each(|row| {
        let padded: Vec<String> =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        say(padded.join("  ").trim_end())
    })
}

/// One field on each line, and a list of objects as a table.
pub(super) fn fields(item: &Value) -> anyhow::Result<()> {
    let mut lists = Vec::new();
    for (name, value) in item.as_object().into_iter().flatten() {
        match value[0].as_object().zip(value.as_array()) {
            Some((first, items)) => lists.push((name, items, first)),
            None => say(format!("{:11} {}", format!("{name}:"), cell(value)))?,
        }
    }
    lists.into_iter().try_for_each(|(name, items, first)| {
        say(format!("{name}:"))?;
        table(items, &Vec::from_iter(first.keys().rev().map(String::as_str)))
    })
}

/// Empty unless it is a list.
pub(super) fn list_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Empty unless it is text.
pub(super) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn harmless(text: &str) -> String {
    escape(text, |c| c.escape_default().to_string())
}

/// As when the output goes to `head`.
pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) if text.is_empty() => "-".into(),
        Value::String(text) => harmless(text),
        value => value.to_string(),
    }
}

fn escape(text: &str, escaped: impl Fn(char) -> String) -> String {
    let reorders =
        |c| matches!(u32::from(c), 0x61c | 0x200e | 0x200f | 0x2028..=0x202e | 0x2066..=0x2069);
    text.chars()
        .map(|c| if c.is_control() || reorders(c) { escaped(c) } else { c.into() })
        .collect()
}
