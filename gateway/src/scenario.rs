//! Runs one scenario: the real pipeline and plugins, between scripted clients and a scripted backend,
//! on a store in memory and a clock that skips ahead.

mod backend;
mod client;
mod message;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use config::scenario::{EntityState, JobCount, QuotaLeft, Scenario, Scenarios, Step};
use config::{Config, Named};
use engine::guards::machines::Entity;
use engine::jobs::{JobRecord, State};
use engine::pipeline::Gateway;
use store::memory::Memory;
use store::{Seen, Store, Time};
use tokio::time::{Instant, advance, sleep};
use tokio_util::sync::CancellationToken;

use self::backend::Backend;
use self::message::Blanks;
use crate::server::{self, Builder};

/// Longer than any background work sleeps between two looks at the store.
const BEAT: Duration = Duration::from_secs(1);

/// A step that didn't go as it says.
pub(crate) struct Failure {
    /// In the scenario's file.
    pub offset: usize,
    pub why: String,
    /// All that had reached the backend by then.
    pub received: Vec<String>,
}

struct Rehearsal {
    gateway: Arc<Gateway>,
    memory: Arc<Memory>,
    backend: Arc<Backend>,
    /// What `keep` has taken out of answers.
    kept: Named<String>,
}

/// An error is the config's. The runtime's clock must be paused.
pub(crate) async fn run(
    mut config: Config,
    file: &Scenarios,
    scenario: &Scenario,
) -> anyhow::Result<Option<Failure>> {
    let backend = Backend::standing_in(&mut config)?;
    (config.tls, config.server.access_log, config.history.keep) = (None, false, Default::default());
    let edition = Builder::new(Arc::new(backend.network())).build(config).await?.edition;
    let now = file.now.map_or_else(SystemTime::now, |moment| moment.0);
    let memory = Arc::new(Memory::starting_at(Time::of(now)));
    let gateway = Arc::new(Gateway {
        edition,
        store: Store::new(memory.clone()),
        history: Arc::default(),
        tracer: None,
    });
    let _background = server::start(&gateway, &CancellationToken::new());
    let mut rehearsal = Rehearsal { gateway, memory, backend, kept: Named::new() };
    for step in &scenario.steps {
        if let Err(why) = rehearsal.take(step.get_ref()).await {
            let (offset, why) = (step.span().start, format!("{why:#}"));
            return Ok(Some(Failure { offset, why, received: rehearsal.backend.story() }));
        }
    }
    Ok(None)
}

impl Rehearsal {
    async fn take(&mut self, step: &Step) -> anyhow::Result<()> {
        let Self { gateway, backend, kept, .. } = self;
        match step {
            Step::Backend(script) => backend.learn(script),
            Step::Upstream(outage) => backend.set_down(&outage.upstream, outage.down),
            Step::Send(sending) => client::send(gateway, std::slice::from_ref(sending), kept).await,
            Step::AtOnce(all) => client::send(gateway, &all.at_once, kept).await,
            Step::Received(receipt) => backend.expect(receipt, &Blanks { number: None, kept }),
            Step::Wait(step) => {
                self.wait(*step.wait).await;
                Ok(())
            }
            Step::Entity(expected) => self.expect_state(expected).await,
            Step::Job(expected) => self.expect_jobs(expected).await,
            Step::Quota(expected) => self.expect_left(expected).await,
        }
    }

    fn fill(&self, text: &str) -> String {
        Blanks { number: None, kept: &self.kept }.fill(text)
    }

    /// While nothing is under way it skips to the next thing that is due. What falls due at the very
    /// end gets a beat to happen in.
    async fn wait(&self, time: Duration) {
        let end = Instant::now() + time;
        while Instant::now() < end {
            sleep(BEAT.min(end - Instant::now())).await;
            if self.backend.is_idle() {
                let left = end.saturating_duration_since(Instant::now());
                advance(self.memory.until_next_due().map_or(left, |next| next.min(left))).await;
            }
        }
        sleep(BEAT.min(time / 10)).await;
    }

    async fn expect_state(
        &self,
        EntityState { entity, id, state }: &EntityState,
    ) -> anyhow::Result<()> {
        let Gateway { edition, store, .. } = &*self.gateway;
        let (machine, id) = (table(&edition.machines, "machines", entity)?, self.fill(id));
        let got = match store.read::<Entity>(machine.key(id.as_bytes())).await?.value {
            Some(Entity { doubt: Some(_), .. }) => "uncertain".into(),
            found => found.and_then(|entity| entity.state).unwrap_or("none".into()),
        };
        ensure!(got == *state, "expected: {entity} {id} in the state {state}\ngot:      {got}");
        Ok(())
    }

    async fn expect_jobs(&self, JobCount { job, state, count }: &JobCount) -> anyhow::Result<()> {
        let Gateway { edition, store, .. } = &*self.gateway;
        let is_known = state.iter().all(|state| State::NAMES.contains(&state.as_str()));
        ensure!(is_known, "`state` is one of: {}", State::NAMES.join(", "));
        let listed =
            store.scan(&table(&edition.jobs, "jobs", job)?.group.0, "", usize::MAX).await?.listed;
        let read =
            |(key, record)| Seen::<JobRecord>::new(key, Some(record), listed.now).ok()?.value;
        let jobs = Vec::from_iter(listed.records.iter().cloned().filter_map(read));
        let found = jobs.iter().filter(|it| state.iter().all(|state| state == it.state.name()));
        let describe = |it: &JobRecord| match &*it.note {
            "" => it.state.name().into(),
            note => format!("{} ({note})", it.state.name()),
        };
        let (count, state) = (count.unwrap_or(1), state.as_deref().unwrap_or("in any state"));
        let got = message::tally(jobs.iter().map(describe));
        ensure!(found.count() == count, "expected: {count} of job {job}, {state}\ngot:      {got}");
        Ok(())
    }

    async fn expect_left(&self, QuotaLeft { quota, key, left }: &QuotaLeft) -> anyhow::Result<()> {
        let Gateway { edition, store, .. } = &*self.gateway;
        let key = self.fill(key);
        let got = table(&edition.quotas, "quotas", quota)?.standing(&key, store).await?.left;
        ensure!(got == *left, "expected: {left} left of {quota} for {key:?}\ngot:      {got}");
        Ok(())
    }
}

fn table<'a, T>(tables: &'a Named<T>, section: &str, name: &str) -> anyhow::Result<&'a T> {
    tables.get(name).with_context(|| format!("the config has no [{section}.{name}]"))
}
