//! What a reload changes, what it can't, and what it would cut off from the store.

use std::collections::BTreeSet;
use std::path::Path;

use toml::{Table, Value};

use crate::config::{Config, Stage};
use crate::pipeline::{Route, Rules};
use crate::store::{DueQuery, Group, Queue, Store, StoreError};
use crate::template::{Part, Template};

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

/// Refuses rules under which stored keys, entities or jobs would no longer be found.
pub(super) async fn require_continuity(
    old: &Rules,
    new: &Rules,
    store: &Store,
) -> Result<(), Vec<String>> {
    const OR_FORCE: &str = "or run `ordergate reload --force`";
    let find = async {
        let mut losses = Vec::new();
        for (group, advice) in moved_keys(old, new) {
            losses
                .extend(has_records(group, store).await?.then(|| format!("{advice}, {OR_FORCE}")));
        }
        for (name, machine) in
            old.machines.iter().filter(|(name, _)| !new.machines.contains_key(*name))
        {
            let advice =
                || format!("machines.{name} has entities in the store; keep its name, {OR_FORCE}");
            losses.extend(has_records(machine.group, store).await?.then(advice));
        }
        for (name, job) in old.jobs.iter().filter(|(name, _)| !new.jobs.contains_key(*name)) {
            let advice =
                || format!("jobs.{name} has unfinished jobs; keep its table for now, {OR_FORCE}");
            losses.extend(has_queued(job.group, store).await?.then(advice));
        }
        Ok::<_, StoreError>(losses)
    };
    match find.await {
        Ok(losses) if losses.is_empty() => Ok(()),
        Ok(losses) => Err(losses),
        Err(error) => Err(vec![format!(
            "the store can't say what this would orphan ({error}); wait, {OR_FORCE}"
        )]),
    }
}

/// The keys of each path that survives but would look for them elsewhere, and how to prevent that.
fn moved_keys(old: &Rules, new: &Rules) -> Vec<(Group, String)> {
    let mut moved = Vec::new();
    for (name, route) in &old.routes {
        let Some(keys) = &route.idempotency else { continue };
        let is_heir = |heir: &Route| heir.config.overlaps(&route.config);
        let heirs: Vec<_> = match new.routes.get(name).filter(|same| is_heir(same)) {
            Some(same) => vec![same],
            None => new.routes.values().filter(|heir| is_heir(heir)).collect(),
        };
        for (heir, theirs) in
            heirs.iter().filter_map(|heir| Some((heir, heir.idempotency.as_ref()?)))
        {
            let (was, is) = (&keys.config, &theirs.config);
            let remedy = match &was.token {
                Some(token) if theirs.group != keys.group => {
                    format!("keep the token's name, `{token}`")
                }
                None if theirs.group != keys.group => {
                    format!(
                        "add `scope = {:?}` to its `idempotency`",
                        was.scope.as_ref().unwrap_or(name)
                    )
                }
                _ if was.per_caller != is.per_caller => "keep `per_caller` as it was".into(),
                _ if outline(was.key.as_ref()) != outline(is.key.as_ref()) => {
                    "keep the text of `key` as it was".into()
                }
                _ if was.per_caller && caller(route) != caller(heir) => {
                    "keep the form of its caller as it was".into()
                }
                _ => continue,
            };
            let (heir, path) = (&heir.name, &route.config.path.text);
            moved.push((
                keys.group,
                format!("routes.{heir} would not find the stored keys of {path}; {remedy}"),
            ));
        }
    }
    moved
}

/// A template's text, with `None` for each value: a value may move, as from a header to the body,
/// and still make the same key. With no template there is one value.
fn outline(template: Option<&Template>) -> Vec<Option<&str>> {
    fn text(part: &Part) -> Option<&str> {
        if let Part::Text(text) = part { Some(text) } else { None }
    }
    template.map_or(vec![None], |template| template.parts.iter().map(text).collect())
}

fn caller(route: &Route) -> Option<Vec<Option<&str>>> {
    let config = &route.config;
    let has_one =
        config.caller.is_some() || config.auth.is_some() || !route.plugins(Stage::Auth).is_empty();
    has_one.then(|| outline(config.caller.as_ref()))
}

async fn has_records(group: Group, store: &Store) -> Result<bool, StoreError> {
    let mut cursor = Some(String::new());
    while let Some(from) = cursor {
        let page = store.scan(&group.0, &from, 64).await?;
        if page.listed.records.iter().any(|(_, record)| !record.value.is_empty()) {
            return Ok(true);
        }
        cursor = page.next;
    }
    Ok(false)
}

async fn has_queued(group: Group, store: &Store) -> Result<bool, StoreError> {
    let first = |queue| DueQuery { include_future: true, ..DueQuery::first(group, queue, 1) };
    let (active, parked) =
        (store.due(&first(Queue::Active)).await?, store.due(&first(Queue::Parked)).await?);
    Ok(!active.records.is_empty() || !parked.records.is_empty())
}
