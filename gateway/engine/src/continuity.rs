//! What a new config would cut off from the store, whether it comes by a reload or by a restart.

mod reach;
mod reload;
mod settings;

use store::{DueQuery, Expect, Fate, Group, Queue, Space, Store, StoreError, Stored};

pub use self::settings::Settings;
use self::settings::{KeySettings, RouteSettings};

/// Each is a sentence that says what to do.
#[derive(Default)]
pub struct Breaks {
    /// Stored keys, entities, counts or jobs would no longer be found.
    pub losses: Vec<String>,
    pub warnings: Vec<String>,
}

impl Settings {
    /// Those of the last accepted config, if the store has any.
    pub async fn accepted(store: &Store) -> Result<Option<Self>, StoreError> {
        Ok(store.read(Self::key()).await?.value)
    }

    pub async fn accept(mut self, store: &Store) -> Result<(), StoreError> {
        let before = Self::accepted(store).await?;
        for name in before.iter().flat_map(|before| before.jobs_not_in(&self.jobs)) {
            self.dropped_jobs.extend(has_jobs(name, store).await?.then(|| name.clone()));
        }
        if before.as_ref() != Some(&self) {
            store
                .commit_if(Expect::Anything, self.write(Self::key(), Fate::Keep), Vec::new())
                .await?;
        }
        Ok(())
    }

    /// The jobs that these settings know of, and that are not among `names`.
    pub fn jobs_not_in<'a>(&'a self, names: &[String]) -> Vec<&'a String> {
        self.jobs.iter().chain(&self.dropped_jobs).filter(|it| !names.contains(it)).collect()
    }

    pub async fn breaks(&self, new: &Self, store: &Store) -> Result<Breaks, StoreError> {
        let mut breaks = Breaks::default();
        let is_kept = |was: &KeySettings| {
            new.routes.iter().flat_map(|it| &it.keys).any(|is| is.group == was.group)
        };
        for route in &self.routes {
            breaks.of_route(route, (self, new), store).await?;
            if let Some(keys) = route.keys.as_ref().filter(|keys| !is_kept(keys))
                && let Ok(true) =
                    has_any(DueQuery::first(Group(keys.group), Queue::Active, 1), store).await
            {
                breaks.warnings.push(format!(
                    "routes.{} has unknown requests, which are not listed until it has its keys again",
                    route.name
                ));
            }
        }
        for name in self.machines.iter().filter(|name| !new.machines.contains(name)) {
            if has_records(Group::new(Space::Entity, name), store).await? {
                breaks
                    .losses
                    .push(format!("machines.{name} has entities in the store; keep its name"));
            }
        }
        for name in self.quotas.iter().filter(|name| !new.quotas.contains(name)) {
            if has_records(Group::new(Space::Quota, name), store).await? {
                breaks.losses.push(format!("quotas.{name} has counts in the store; keep its name"));
            }
        }
        for name in self.jobs.iter().filter(|name| !new.jobs.contains(name)) {
            if has_jobs(name, store).await? {
                breaks
                    .losses
                    .push(format!("jobs.{name} has unfinished jobs; keep its table for now"));
            }
        }
        for name in self.plugins.iter().filter(|name| !new.plugins.contains(name)) {
            if has_records(Group::new(Space::PluginData, name), store).await? {
                breaks.warnings.push(format!(
                    "plugins.{name} has stored values, which a plugin of another name won't find"
                ));
            }
        }
        Ok(breaks)
    }
}

impl Breaks {
    /// Its requests may still come, and yet look for their keys elsewhere.
    async fn of_route(
        &mut self,
        route: &RouteSettings,
        (old, new): (&Settings, &Settings),
        store: &Store,
    ) -> Result<(), StoreError> {
        let Some(was) = &route.keys else { return Ok(()) };
        let heirs = Vec::from_iter(new.routes.iter().filter(|it| it.reach.overlaps(&route.reach)));
        let namesake = heirs.iter().find(|heir| heir.name == route.name);
        let itself = namesake.or(heirs.iter().find(|heir| heir.reach == route.reach));
        for heir in &heirs {
            let Some(is) = &heir.keys else { continue };
            let is_new =
                !old.routes.iter().any(|it| it.name == heir.name && it.reach == heir.reach);
            let (takes_all, takes_some) = match itself {
                None => (is_new || heir.reach.has_place_of(&route.reach), true),
                Some(it) if it.reach != route.reach => (heir.name == it.name, true),
                Some(it) => (heir.name == it.name, is_new && heir.reach.may_precede(&route.reach)),
            };
            let (heir, name) = (&heir.name, &route.name);
            let (list, line) = match remedy(was, is) {
                Some(remedy) if takes_all => (
                    &mut self.losses,
                    format!("routes.{heir} would not find the stored keys of `{name}`; {remedy}"),
                ),
                Some(remedy) if takes_some => (
                    &mut self.warnings,
                    format!(
                        "routes.{heir} may get retries of requests that `{name}` has taken, and \
                         would forward them again; to prevent that, {remedy}"
                    ),
                ),
                None if takes_all && let Some(risk) = risk(was, is) => {
                    (&mut self.warnings, format!("routes.{heir} {risk}"))
                }
                _ => continue,
            };
            list.extend(has_records(Group(was.group), store).await?.then_some(line));
        }
        Ok(())
    }
}

/// What may go wrong although the keys are where they were.
fn risk(was: &KeySettings, is: &KeySettings) -> Option<&'static str> {
    let has_moved = was.key != is.key || (was.per_caller && was.caller != is.caller);
    let moved = "reads its key or its caller from another place, so a retry is forwarded again \
                 unless it has the same value there";
    let changed = "has another `fingerprint`, so retries of stored keys will get 422";
    has_moved.then_some(moved).or((was.fingerprint != is.fingerprint).then_some(changed))
}

/// What would keep the keys, if they have moved.
fn remedy(was: &KeySettings, is: &KeySettings) -> Option<String> {
    let line = |name: &str, text: Option<&String>| match text {
        Some(text) => format!("`{name} = {text:?}`"),
        None => format!("no `{name}`"),
    };
    let text_of = |keys: &KeySettings| keys.caller.as_ref().map(|caller| caller.text.clone());
    Some(match &was.token {
        Some(token) if is.group != was.group => format!("keep the token's name, `{token}`"),
        None if is.group != was.group => {
            format!("add {} to its `idempotency`", line("scope", Some(&was.scope)))
        }
        _ if was.per_caller != is.per_caller => {
            format!("keep `per_caller` as it was: {}", was.per_caller)
        }
        _ if was.vary != is.vary => format!("keep `vary` as it was: {:?}", was.vary),
        _ if was.key.text != is.key.text => {
            format!("keep the text of `key` as it was: {}", line("key", was.key.written.as_ref()))
        }
        _ if was.per_caller && text_of(was) != text_of(is) => {
            let written = was.caller.as_ref().and_then(|caller| caller.written.as_ref());
            format!("keep the form of its caller as it was: {}", line("caller", written))
        }
        _ => return None,
    })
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

async fn has_jobs(name: &str, store: &Store) -> Result<bool, StoreError> {
    let group = Group::new(Space::Job, name);
    Ok(has_any(all_in(group, Queue::Active), store).await?
        || has_any(all_in(group, Queue::Parked), store).await?)
}

fn all_in(group: Group, queue: Queue) -> DueQuery {
    DueQuery { include_future: true, ..DueQuery::first(group, queue, 1) }
}

async fn has_any(query: DueQuery, store: &Store) -> Result<bool, StoreError> {
    Ok(!store.due(&query).await?.records.is_empty())
}
