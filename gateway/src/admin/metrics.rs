//! `/metrics`, with the gauges that are read from the store when someone asks.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use engine::continuity::Settings;
use engine::pipeline::{Gateway, is_being_verified};
use engine::requests::RequestRecord;
use futures_util::future::join_all;
use room::memory::MEMORY;
use store::{DueQuery, Group, Key, Listed, Queue, Seen, Space, Store};
use telemetry::{Gauges, METRICS, labels};

use super::{Shared, written};

/// Seconds, by the name of a route or a job.
type Ages = BTreeMap<String, f64>;

pub(super) async fn metrics(State(admin): Shared) -> impl IntoResponse {
    let gateway = admin.gateway.load_full();
    let Gateway { edition, store, .. } = &*gateway;
    let (unknown, unclear, due, parked, orphaned, is_up) = tokio::join!(
        unknown_ages(&gateway),
        unclear_ages(&gateway),
        job_ages(&gateway, Queue::Active),
        job_ages(&gateway, Queue::Parked),
        orphan_ages(&gateway),
        is_up(store),
    );
    let text = METRICS.encode(|| {
        fill(&METRICS.oldest_unknown_seconds, "route", unknown);
        fill(&METRICS.oldest_unclear_seconds, "route", unclear);
        fill(&METRICS.oldest_due_job_seconds, "name", due);
        fill(&METRICS.oldest_parked_job_seconds, "name", parked);
        fill(&METRICS.oldest_orphaned_job_seconds, "name", orphaned.unwrap_or_default());
        METRICS.store_up.set(is_up.into());
        METRICS.store_full.set(store.is_full().into());
        METRICS.store_reset.set(store.is_reset().into());
        METRICS.buffered_bytes.set(MEMORY.used() as i64);
        METRICS.guarded_requests.set(edition.parts.guarded.used() as i64);
        METRICS.upstream_up.clear();
        METRICS.login_failing.clear();
        for (name, upstream) in &edition.parts.upstreams {
            for server in &upstream.servers {
                let labels = labels([("upstream", name), ("server", &server.url)]);
                let is_up = u8::from(server.availability.is_up());
                METRICS.upstream_up.get_or_create(&labels).set(is_up.into());
                if upstream.config.login.is_some() {
                    let is_failing = u8::from(server.sessions.is_failing());
                    METRICS.login_failing.get_or_create(&labels).set(is_failing.into());
                }
            }
        }
    });
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

/// Asks for a queue, which on the embedded store also fails once its writer has.
pub(super) async fn is_up(store: &Store) -> bool {
    let nobody = Key(Default::default()).group();
    !store.is_full() && store.due(&DueQuery::first(nobody, Queue::Parked, 1)).await.is_ok()
}

async fn unknown_ages(gateway: &Gateway) -> Ages {
    let edition = &gateway.edition;
    let keyed =
        edition.routes.values().filter_map(|route| Some((route, route.idempotency.as_ref()?)));
    let keyed = keyed.map(|(route, keys)| async move {
        let ages = oldest(keys.group, Queue::Active, 16, gateway).await?;
        Some((route.name.clone(), ages.into_values().fold(0.0, f64::max)))
    });
    let mut ages: Ages = join_all(keyed).await.into_iter().flatten().collect();
    let keyless = oldest(RequestRecord::KEYLESS, Queue::Active, 256, gateway).await;
    keyless.into_iter().flatten().for_each(|(route, age)| raise(&mut ages, route, age));
    ages
}

async fn unclear_ages(gateway: &Gateway) -> Ages {
    let Some(mut ages) = oldest(RequestRecord::KEYLESS, Queue::Parked, 256, gateway).await else {
        return Ages::new();
    };
    let keyed = gateway.edition.routes.values().filter(|route| route.idempotency.is_some());
    keyed.for_each(|route| raise(&mut ages, route.name.clone(), 0.0));
    ages
}

/// How long each route's oldest request that needs a person has been unresolved. It is among the
/// first to lapse, not counting those that `verify` is at work on.
async fn oldest(group: Group, queue: Queue, among: usize, gateway: &Gateway) -> Option<Ages> {
    const MOST_PAGES: usize = 16;
    let mut query = DueQuery { include_future: true, ..DueQuery::first(group, queue, among) };
    let mut ages = Ages::new();
    for _ in 0..MOST_PAGES {
        let Listed { now, records } = gateway.store.due(&query).await.ok()?;
        query.after = records.get(among - 1).and_then(|(key, record)| Some((record.due()?, *key)));
        let all = records.into_iter().flat_map(|(key, record)| Seen::new(key, Some(record), now));
        let (verified, others): (Vec<_>, _) = all.partition(|it| is_being_verified(gateway, it));
        for seen in others {
            let state = RequestRecord::state_now(&seen, &gateway.store);
            let age = now.since(written(&seen)).as_secs_f64();
            if let (Some(_), Some(record)) =
                (state.as_ref().and_then(|it| it.in_doubt()), seen.value)
            {
                raise(&mut ages, record.origin.route, age);
            }
        }
        if verified.is_empty() || query.after.is_none() {
            break;
        }
    }
    Some(ages)
}

/// How long the first record of each job's queue has been due.
async fn job_ages(Gateway { edition, store, .. }: &Gateway, queue: Queue) -> Ages {
    lateness(edition.jobs.keys().collect(), queue, store).await
}

/// The same for the jobs that this config doesn't have. If they grow old, no other gateway has them.
async fn orphan_ages(Gateway { edition, store, .. }: &Gateway) -> Option<Ages> {
    let accepted = Settings::accepted(store).await.ok()??;
    let own = Vec::from_iter(edition.jobs.keys().cloned());
    Some(lateness(accepted.jobs_not_in(&own), Queue::Active, store).await)
}

async fn lateness(names: Vec<&String>, queue: Queue, store: &Store) -> Ages {
    let ages = names.into_iter().map(|name| async move {
        let listed =
            store.due(&DueQuery::first(Group::new(Space::Job, name), queue, 1)).await.ok()?;
        let due = listed.records.first().and_then(|(_, record)| record.due());
        Some((name.clone(), listed.now.since(due.unwrap_or(listed.now)).as_secs_f64()))
    });
    join_all(ages).await.into_iter().flatten().collect()
}

fn raise(ages: &mut Ages, name: String, age: f64) {
    let oldest = ages.entry(name).or_default();
    *oldest = age.max(*oldest);
}

fn fill(gauges: &Gauges, label: &'static str, ages: Ages) {
    gauges.clear();
    for (name, age) in ages {
        gauges.get_or_create(&labels([(label, &name)])).set(age);
    }
}
