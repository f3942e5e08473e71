//! What only a reload can tell, since it has the whole of the old config at hand.

use std::sync::Arc;

use store::{DueQuery, Group, Queue, Seen, Space, Store, StoreError};

use super::settings::Form;
use super::{Breaks, Settings, all_in, has_any, has_jobs, has_records};
use crate::pipeline::{Edition, Route};
use crate::requests::RequestRecord;

/// Of each queue of requests, this many are looked at.
const SAMPLE: usize = 1000;

impl Breaks {
    /// A request finishes on the edition that it began with, so it could still schedule a job.
    pub async fn of_reload(
        old: &Edition,
        new: &Edition,
        store: &Store,
    ) -> Result<Self, StoreError> {
        let dropped = old.jobs.iter().filter(|(name, _)| !new.jobs.contains_key(*name));
        let dropped =
            Vec::from_iter(dropped.map(|(name, it)| (name, it, it.workload.requests_if_idle())));
        let mut breaks = Settings::of(old).breaks(&Settings::of(new), store).await?;
        for (name, job, requests) in dropped {
            if requests.is_none() || job.workload.requests_if_idle() != requests {
                breaks.losses.push(format!(
                    "requests in flight may still schedule jobs.{name}; take it off its routes \
                     and keep its table for now"
                ));
            }
        }
        breaks.of_jobs(old, new, store).await?;
        breaks.of_quotas(old, new, store).await?;
        breaks.of_states(old, new, store).await?;
        breaks.of_inquiries(old, new, store).await;
        breaks.of_doubts(old, new, store).await;
        Ok(breaks)
    }

    /// A stored job has its call, its key and its entity's id, and takes the rest from its table.
    async fn of_jobs(
        &mut self,
        old: &Edition,
        new: &Edition,
        store: &Store,
    ) -> Result<(), StoreError> {
        let effect = |edition: &Edition, job: &config::Job| {
            let entity = job.entity.as_ref()?;
            let action = &edition.config.machines[&entity.machine].actions[&entity.action];
            let step = (action.from.to_vec(), action.to.clone());
            Some((entity.machine.clone(), entity.action.clone(), step))
        };
        for (name, was) in &old.config.jobs {
            let Some(is) = new.config.jobs.get(name) else { continue };
            let (list, harm) = match (effect(old, was), effect(new, is)) {
                (Some(was), Some(is)) if was.0 != is.0 || (was.1 != is.1 && was.2 != is.2) => (
                    &mut self.losses,
                    "would make their old call as the new `entity`; give the new job another name",
                ),
                (None, Some(_)) | (Some(_), None) => {
                    (&mut self.warnings, "will run whatever their entity's state")
                }
                _ if was.key.is_none() && is.key.is_some() => {
                    (&mut self.warnings, "will run without the new `key`")
                }
                _ => continue,
            };
            let line = || format!("jobs.{name} has unfinished jobs, which {harm}");
            list.extend(has_jobs(name, store).await?.then(line));
        }
        Ok(())
    }

    async fn of_quotas(
        &mut self,
        old: &Edition,
        new: &Edition,
        store: &Store,
    ) -> Result<(), StoreError> {
        for (name, quota) in &old.config.quotas {
            let text = |quota: &config::Quota| Form::of(Some(&quota.key)).text;
            if new.config.quotas.get(name).is_some_and(|heir| text(heir) != text(quota))
                && has_records(Group::new(Space::Quota, name), store).await?
            {
                let key = quota.key.outline();
                self.losses
                    .push(format!("quotas.{name} would not find its counts; keep `key = {key:?}`"));
            }
        }
        Ok(())
    }

    async fn of_states(
        &mut self,
        old: &Edition,
        new: &Edition,
        store: &Store,
    ) -> Result<(), StoreError> {
        for (name, machine) in &old.config.machines {
            let heir = new.config.machines.get(name).filter(|heir| heir.lookup.is_none());
            if let Some(state) =
                heir.and_then(|heir| (&machine.states() - &heir.states()).pop_first())
                && has_records(Group::new(Space::Entity, name), store).await?
            {
                self.warnings.push(format!(
                    "machines.{name} no longer has the state `{state}`, so no action is allowed on \
                     an entity in it; add that state to `from` for as long as there are any"
                ));
            }
        }
        Ok(())
    }

    async fn of_inquiries(&mut self, old: &Edition, new: &Edition, store: &Store) {
        let inquiries = |route: &Arc<Route>| {
            route.verifying.as_ref().filter(|it| it.verifier.is_some()).map(|it| it.group)
        };
        let kept = Vec::from_iter(new.routes.values().filter_map(inquiries));
        for (name, route) in &old.routes {
            if let Some(group) = inquiries(route).filter(|group| !kept.contains(group))
                && let Ok(true) = has_any(all_in(group, Queue::Active), store).await
            {
                self.warnings.push(format!(
                    "routes.{name} has requests that `verify` is not done with, and their jobs may \
                     wait until the route has its `verify` again"
                ));
            }
        }
    }

    /// A request in doubt is settled by the config of the day when it is resolved.
    async fn of_doubts(&mut self, old: &Edition, new: &Edition, store: &Store) {
        for (name, route) in old.routes.iter().filter(|(_, route)| route.plan.is_guarded) {
            let lost_job =
                |heir: &Route| route.config.jobs.iter().find(|it| !heir.config.jobs.contains(it));
            // A route that takes its keys with it has a warning already.
            let is_kept = |group| new.routes.values().any(|it| it.has_keys(group));
            if new.routes.get(name).is_some_and(|heir| lost_job(heir).is_none())
                || !route.idempotency.iter().all(|keys| is_kept(keys.group))
            {
                continue;
            }
            let effect = |seen: &Seen<RequestRecord>| match new.route_of(seen) {
                Some(heir) => lost_job(heir).map(|it| format!("will no longer schedule jobs.{it}")),
                None => Some("can only be freed until the route has its name again".into()),
            };
            let requests = in_doubt(route, store).await.unwrap_or_default();
            self.warnings.extend(requests.iter().find_map(effect).map(|effect| {
                format!("routes.{name} has unknown or unclear requests, which {effect}")
            }));
        }
    }
}

/// Some of the route's unsettled requests.
async fn in_doubt(route: &Route, store: &Store) -> Result<Vec<Seen<RequestRecord>>, StoreError> {
    let keyed = route.idempotency.iter().map(|keys| (keys.group, Queue::Active));
    let mut requests = Vec::new();
    for (group, queue) in
        keyed.chain([Queue::Active, Queue::Parked].map(|it| (RequestRecord::KEYLESS, it)))
    {
        let listed = store.due(&DueQuery { limit: SAMPLE, ..all_in(group, queue) }).await?;
        requests.extend(listed.records.into_iter().filter_map(|(key, record)| {
            let seen = Seen::<RequestRecord>::new(key, Some(record), listed.now).ok()?;
            RequestRecord::state_now(&seen, store)?.unsettled()?;
            (seen.value.as_ref()?.origin.route == route.name).then_some(seen)
        }));
    }
    Ok(requests)
}
