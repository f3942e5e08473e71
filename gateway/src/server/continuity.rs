//! What a reload would cut off from the store.

use config::template::{Part, Template};
use engine::pipeline::{Route, Rules};
use store::{DueQuery, Group, Queue, Store, StoreError};

/// Refuses rules under which stored keys, entities or jobs would no longer be found.
pub(super) async fn require(old: &Rules, new: &Rules, store: &Store) -> Result<(), Vec<String>> {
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
            // A request finishes on the rules that it began with, so it could still schedule one.
            let requests = job.workload.requests_if_idle();
            if has_queued(job.group, store).await? {
                losses.push(format!(
                    "jobs.{name} has unfinished jobs; keep its table for now, {OR_FORCE}"
                ));
            } else if requests.is_none() || job.workload.requests_if_idle() != requests {
                losses.push(format!(
                    "requests in flight may still schedule jobs.{name}; take it off its routes \
                     and keep its table for now, {OR_FORCE}"
                ));
            }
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
                _ if was.varying() != is.varying() => "keep `vary` as it was".into(),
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
    let template = route.config.caller.as_ref();
    (template.is_some() || route.plan.authenticates()).then(|| outline(template))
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
