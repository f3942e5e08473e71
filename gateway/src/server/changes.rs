//! What a reload changes, and what it can't.

use std::collections::BTreeSet;
use std::path::Path;

use config::Config;
use toml::{Table, Value};

/// What is fixed once the process has started.
const AT_START: [&[&str]; 7] = [
    &["store"],
    &["telemetry"],
    &["server", "listen"],
    &["server", "workers"],
    &["server", "plugin_cache"],
    &["tls", "listen"],
    &["admin", "listen"],
];

pub(super) fn needing_restart(at_start: &Table, new: &Table) -> Vec<String> {
    fn setting<'a>(all: &'a Table, keys: &[&str]) -> Option<&'a Value> {
        keys[1..].iter().try_fold(all.get(keys[0])?, |value, key| value.get(key))
    }
    let changed = AT_START.iter().filter(|keys| setting(at_start, keys) != setting(new, keys));
    let mut names: Vec<String> = changed.map(|keys| keys.join(".")).collect();
    if at_start.contains_key("admin") != new.contains_key("admin") {
        names.push("admin".into());
    }
    names
}

/// One line for each table that differs, and for each file that was `rewritten`.
pub(super) fn between<'a>(
    old: &Config,
    new: &Config,
    rewritten: impl Iterator<Item = &'a Path>,
) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", &old.file.settings, &new.file.settings, &mut lines);
    for path in rewritten.filter(|path| *path != new.file.path) {
        let plugins =
            new.plugins.iter().filter(|(_, plugin)| new.file.resolve(&plugin.path) == path);
        let users: String = plugins.map(|(name, _)| format!(" (plugins.{name})")).collect();
        lines.push(format!("read {} again{users}", path.display()));
    }
    lines
}

fn compare(within: &str, old: &Table, new: &Table, lines: &mut Vec<String>) {
    let nothing = Table::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [old, new].map(|all| all.get(name).and_then(Value::as_table));
        let [was, is] = [before, after].map(|table| table.unwrap_or(&nothing));
        let keys: BTreeSet<&str> = was.keys().chain(is.keys()).map(String::as_str).collect();
        let holds_tables = !keys.is_empty() && was.values().chain(is.values()).all(Value::is_table);
        match (before, after) {
            _ if before == after => {}
            _ if holds_tables && within.is_empty() => compare(&format!("{name}."), was, is, lines),
            (None, _) => lines.push(format!("added {within}{name}")),
            (_, None) => lines.push(format!("removed {within}{name}")),
            _ => {
                let keys: Vec<&str> =
                    keys.into_iter().filter(|key| was.get(*key) != is.get(*key)).collect();
                lines.push(format!("changed {within}{name}: {}", keys.join(", ")));
            }
        }
    }
}
