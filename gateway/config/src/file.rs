//! The file as text: environment variables, and errors that point at a line and column.

mod wording;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

pub use self::wording::without_value;
use self::wording::{reword, unreadable};
use super::Named;
use crate::template::did_you_mean;

/// Where a config came from, kept so that later errors can still point into it.
#[derive(Default)]
pub struct ConfigFile {
    pub path: PathBuf,
    text: String,
    offsets: HashMap<Vec<String>, usize>,
    /// Where each string is, with its quotes.
    strings: HashMap<Vec<String>, Range<usize>>,
    /// Every setting as written, with variables expanded. It holds secrets.
    pub settings: toml::Table,
}

/// Messages in the manner of a compiler's. They quote no line of the file: it may hold a secret.
#[derive(Clone, Debug, Default, thiserror::Error)]
pub struct Diagnostics(BTreeSet<(usize, String)>);

impl ConfigFile {
    pub fn read(path: &Path) -> Result<String, Diagnostics> {
        std::fs::read_to_string(path).map_err(|error| {
            Diagnostics(
                [(0, format!("{}: {}", path.display(), unreadable(&error, "UTF-8")))].into(),
            )
        })
    }

    /// A path from the config, where relative ones start at the file's folder.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// The text of a file that the config names.
    pub fn text_of(&self, path: &Path) -> anyhow::Result<String> {
        let text = std::fs::read_to_string(self.resolve(path));
        let form = "UTF-8 text, which for a certificate or a key means PEM";
        let text =
            text.map_err(|error| anyhow!("{} {}", path.display(), unreadable(&error, form)))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    /// The table or value at `keys`, as written.
    pub fn setting(&self, keys: &[&str]) -> Option<&toml::Value> {
        let (first, rest) = keys.split_first()?;
        rest.iter().try_fold(self.settings.get(*first)?, |value, key| value.get(key))
    }

    /// Reports `message` at the setting `keys`, or at as much of that path as the file has.
    pub fn report(&self, to: &mut Diagnostics, keys: &[&str], message: impl fmt::Display) {
        let path: Vec<String> = keys.iter().map(|key| (*key).to_owned()).collect();
        let offset = (1..=path.len()).rev().find_map(|length| self.offsets.get(&path[..length]));
        self.report_at(to, offset.copied().unwrap_or(0), format!("{}: {message}", keys.join(".")));
    }

    /// Reports `message` at the byte `offset` of the string at `keys`.
    pub(super) fn report_within(
        &self,
        to: &mut Diagnostics,
        keys: &[&str],
        offset: usize,
        message: &str,
    ) {
        let path: Vec<String> = keys.iter().map(|key| (*key).to_owned()).collect();
        let span = self.strings.get(&path).cloned().unwrap_or_default();
        let (written, value) =
            (&self.text[span.clone()], self.setting(keys).and_then(|it| it.as_str()));
        let quotes =
            if written.starts_with("\"\"\"") || written.starts_with("'''") { 3 } else { 1 };
        // What is written has the value's characters in order, with backslashes and line ends between.
        let mut rest = written.char_indices().skip(quotes);
        let wanted = value.unwrap_or_default().char_indices().take_while(|(at, _)| *at <= offset);
        let found = wanted.map_while(|(_, wanted)| rest.find(|(_, found)| *found == wanted)).last();
        let offset = span.start + found.map_or(0, |(at, _)| at);
        self.report_at(to, offset, format!("{}: {message}", keys.join(".")));
    }

    /// As in `ordergate.toml:3:7`.
    pub fn place(&self, offset: usize) -> String {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("{}:{line}:{column}", self.path.display())
    }

    fn report_at(&self, to: &mut Diagnostics, offset: usize, message: impl fmt::Display) {
        to.0.insert((offset, format!("{}: {message}", self.place(offset))));
    }
}

impl Diagnostics {
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, line)| line.as_str())
    }

    /// `value`, unless there is something to report.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.lines().collect::<Vec<_>>().join("\n"))
    }
}

/// Hands out the file's tables one by one, so that an error in one doesn't hide the others'.
pub(super) struct Tables<'a> {
    root: DeTable<'a>,
    asked: Vec<&'static str>,
    file: ConfigFile,
    errors: Diagnostics,
}

impl<'a> Tables<'a> {
    /// With `only`, every other table is passed over.
    pub(super) fn parse(
        path: &Path,
        text: &'a str,
        only: Option<&str>,
        env: &Named<String>,
    ) -> Result<Self, Diagnostics> {
        let text = text.trim_start_matches('\u{feff}');
        let file = ConfigFile { path: path.into(), text: text.into(), ..ConfigFile::default() };
        let mut tables =
            Self { root: DeTable::new(), asked: Vec::new(), file, errors: Diagnostics::default() };
        match DeTable::parse(text) {
            Ok(mut root) => {
                let all = std::mem::take(root.get_mut()).into_iter();
                *root.get_mut() = all
                    .filter(|(name, _)| only.is_none_or(|only| name.get_ref() == only))
                    .collect();
                tables.visit_table(root.get_mut(), &mut Vec::new(), env);
                let all = toml::de::Deserializer::from(root.clone());
                match toml::Table::deserialize(all) {
                    Ok(settings) => tables.file.settings = settings,
                    Err(error) => tables.report(&error, 0, ""),
                }
                tables.root = root.into_inner();
            }
            Err(error) => tables.report(&error, 0, ""),
        }
        std::mem::take(&mut tables.errors).or(tables)
    }

    pub(super) fn single<T: DeserializeOwned>(&mut self, section: &'static str) -> Option<T> {
        self.asked.push(section);
        let value = self.root.remove(section)?;
        self.deserialize(section, value)
    }

    pub(super) fn named<T: DeserializeOwned>(&mut self, section: &'static str) -> Named<T> {
        self.asked.push(section);
        let advice = format!("write one table for each, with a name: [{section}.NAME]");
        let entries = match self.root.remove(section).map(Spanned::into_inner) {
            None => return Named::new(),
            Some(DeValue::Table(table)) if table.values().all(|v| v.get_ref().is_table()) => table,
            Some(_) => {
                self.file.report(&mut self.errors, &[section], advice);
                return Named::new();
            }
        };
        let parse = |(name, value): (Spanned<toml::de::DeString>, _)| {
            let name = name.into_inner().into_owned();
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
                let advice = "a name is made of letters, digits, `-`, `_` and `.`";
                self.file.report(&mut self.errors, &[section, &name], advice);
            }
            let parsed = self.deserialize(&format!("{section}.{name}"), value)?;
            Some((name, parsed))
        };
        entries.into_iter().filter_map(parse).collect()
    }

    pub(super) fn finish(mut self) -> (ConfigFile, Diagnostics) {
        for key in self.root.keys() {
            let hint = did_you_mean(key.get_ref(), self.asked.iter().copied());
            let message = format!("unknown table `{}`{hint}", key.get_ref());
            self.file.report_at(&mut self.errors, key.span().start, message);
        }
        (self.file, self.errors)
    }

    fn deserialize<T: DeserializeOwned>(&mut self, at: &str, value: Spanned<DeValue>) -> Option<T> {
        let start = value.span().start;
        T::deserialize(ValueDeserializer::from(value))
            .inspect_err(|error| self.report(error, start, &format!("{at}: ")))
            .ok()
    }

    fn report(&mut self, error: &toml::de::Error, fallback: usize, prefix: &str) {
        let offset = error.span().map_or(fallback, |span| span.start);
        let message = format!("{prefix}{}", reword(error.message()));
        self.file.report_at(&mut self.errors, offset, message);
    }

    /// Notes where each key is, and expands variables in the strings below it.
    fn visit_table(
        &mut self,
        table: &mut DeTable<'a>,
        path: &mut Vec<String>,
        env: &Named<String>,
    ) {
        for (key, value) in table.iter_mut() {
            path.push(key.get_ref().to_string());
            self.file.offsets.entry(path.clone()).or_insert(key.span().start);
            self.visit_value(value, path, env);
            path.pop();
        }
    }

    fn visit_value(
        &mut self,
        value: &mut Spanned<DeValue<'a>>,
        path: &mut Vec<String>,
        env: &Named<String>,
    ) {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(table) => self.visit_table(table, path, env),
            DeValue::Array(items) => {
                items.iter_mut().for_each(|item| self.visit_value(item, path, env))
            }
            DeValue::String(text) => match expand(text, is_login_template(path), env) {
                Ok(expanded) => {
                    *text = expanded.into();
                    self.file.strings.insert(path.clone(), span);
                }
                Err(message) => self.file.report_at(&mut self.errors, span.start, message),
            },
            // No setting is a date, and in a JSON body one can only be text.
            DeValue::Datetime(date) => *value.get_mut() = DeValue::String(date.to_string().into()),
            _ => {}
        }
    }
}

/// Whether the setting is a template inside a `login`, where a password may have any braces.
fn is_login_template(path: &[String]) -> bool {
    let path = Vec::from_iter(path.iter().map(String::as_str));
    match path[..] {
        ["upstreams", _, "login", "steps", "vars", _, "from"] => true,
        ["upstreams", _, "login", "steps", "vars" | "success", ..]
        | ["upstreams", _, "login", "expired", ..] => path.last() == Some(&"equals"),
        ["upstreams", _, "login", ..] => true,
        _ => false,
    }
}

/// Replaces `${NAME}` by the environment variable. `$${` is a literal `${`.
fn expand(mut rest: &str, doubles_braces: bool, env: &Named<String>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or("`${` has no closing brace")?;
        let value = env.get(name).cloned().map_or_else(|| std::env::var(name), Ok);
        let value = value.map_err(|error| format!("`${{{name}}}`: {error}"))?;
        expanded +=
            &if doubles_braces { value.replace('{', "{{").replace('}', "}}") } else { value };
        rest = after;
    }
    Ok(expanded + rest)
}
