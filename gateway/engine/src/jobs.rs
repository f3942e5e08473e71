//! Jobs: HTTP calls that a route's success schedules, and that any gateway may deliver.

mod delivery;
mod record;
mod scheduler;
mod stored;
mod verifying;

use std::sync::Arc;

use bytes::Bytes;
use config::OnUnknown;
use proxy::problem::Problem;
use proxy::request::{Hasher, Truth, Values, render_call};
use proxy::upstream::Upstream;
use store::{Expect, Fate, Group, Key, Queue, Seen, Space, Store, StoreError, Stored, When, Write};

pub use self::record::{JobRecord, State, Verification};
use crate::call::StoredCall;
use crate::guards::machines::Machine;
use crate::judgement::Criteria;
use crate::origin::Origin;
use crate::verify::Verifier;
use crate::workload::Workload;

pub struct Job {
    pub name: String,
    pub config: config::Job,
    pub group: Group,
    pub workload: Arc<Workload>,
    upstream: Arc<Upstream>,
    machine: Option<Arc<Machine>>,
    criteria: Criteria,
    verifier: Option<Verifier>,
}

impl Job {
    pub(crate) fn new(
        name: &str,
        config: &config::Job,
        upstream: Arc<Upstream>,
        machine: Option<Arc<Machine>>,
        verifier: Option<Verifier>,
        workload: Arc<Workload>,
    ) -> Self {
        Self {
            name: name.into(),
            config: config.clone(),
            group: Group::new(Space::Job, name),
            workload,
            upstream,
            machine,
            verifier,
            criteria: Criteria {
                success: config.success.clone(),
                doubts_redirects: config.on_unknown == OnUnknown::Hold,
                ..Criteria::default()
            },
        }
    }

    /// The job for a success with these values, unless `when` says no. It is stored `beside` that
    /// key, so that one commit can write both.
    pub(crate) fn schedule(
        &self,
        values: &impl Values,
        origin: &Origin,
        beside: Key,
    ) -> Option<Write> {
        let doubt = match Truth::of_when(self.config.when.as_ref(), values) {
            Truth::No => return None,
            Truth::Yes => None,
            Truth::CantTell(why) => Some(format!("`when` can't tell: {why}")),
        };
        let mut record = JobRecord::new(&self.name, origin.clone());
        let lack = self.render(values, &mut record).err().map(|problem| match problem {
            Problem::MissingValue(name) => format!("there was no value for {name}"),
            problem => problem.to_string(),
        });
        let fate = match (doubt, lack) {
            (None, None) => Fate::due_in(*self.config.after),
            (Some(doubt), _) => self.end(&mut record, State::Held, doubt),
            (None, Some(lack)) => self.end(&mut record, State::Dead, lack),
        };
        Some(record.write(self.group.key(&crate::chance::random()).beside(beside), fate))
    }

    /// Whether it would be held or dead for want of a value.
    pub(crate) fn lacks_a_value(&self, values: &impl Values) -> bool {
        match Truth::of_when(self.config.when.as_ref(), values) {
            Truth::Yes => self.render(values, &mut JobRecord::new("", Origin::default())).is_err(),
            Truth::No => false,
            Truth::CantTell(_) => true,
        }
    }

    /// Makes a job due now, with all its attempts ahead. An error says why it can't be.
    pub fn retry(seen: &Seen<JobRecord>, mut record: JobRecord) -> Result<Write, &'static str> {
        record.require_idle(seen)?;
        if record.unreadable.is_some() {
            return Err("it can't be read");
        }
        record.call.as_ref().ok_or("it could not be rendered, so there is nothing to send")?;
        (record.state, record.attempts, record.delays) = (State::Pending, 0, 0);
        Ok(record.write(seen.key, Fate::due_in(Default::default())))
    }

    /// `job` is its table, unless a config has dropped that.
    pub fn cancel(
        job: Option<&Self>,
        seen: &Seen<JobRecord>,
        mut record: JobRecord,
    ) -> Result<Write, &'static str> {
        record.require_idle(seen)?;
        let Some(job) = job else {
            (record.state, record.unreadable) = (State::Cancelled, None);
            return Ok(record.write(seen.key, Fate::lasting(Some(*config::Job::default().keep))));
        };
        (record.name, record.unreadable) = (job.name.clone(), None);
        let fate = job.end(&mut record, State::Cancelled, "by an operator".into());
        Ok(record.write(seen.key, fate))
    }

    /// A pause is in the store, so it holds for every gateway and outlasts restarts.
    pub async fn set_paused(&self, paused: bool, store: &Store) -> Result<(), StoreError> {
        let write =
            Write { key: self.pause_key(), put: paused.then_some((Bytes::new(), Fate::Keep)) };
        store.commit_if(Expect::Anything, write, Vec::new()).await.map(drop)
    }

    pub async fn is_paused(&self, store: &Store) -> Result<bool, StoreError> {
        Ok(store.get(self.pause_key()).await?.1.is_some())
    }

    /// The machine, the entity's id and the action, if the job acts on an entity.
    fn entity_of(&self, record: &JobRecord) -> Option<(&Arc<Machine>, Bytes, &str)> {
        Some((self.machine.as_ref()?, record.entity.clone()?, &self.config.entity.as_ref()?.action))
    }

    fn pause_key(&self) -> Key {
        Group::new(Space::JobPause, &self.name).key(&Default::default())
    }

    fn render(&self, values: &impl Values, record: &mut JobRecord) -> Result<(), Problem> {
        let config = &self.config;
        let once = |template| values.key(template, Hasher::default().part(&self.name));
        record.once = config.key.as_ref().map(once).transpose()?;
        record.entity =
            config.entity.as_ref().map(|e| values.identity(&e.id)).transpose()?.map(Bytes::from);
        if let Some(verifier) = &self.verifier {
            let (question, period, attempts) =
                (verifier.question(values)?, Default::default(), Default::default());
            record.verification = Some(Box::new(Verification { question, period, attempts }));
        }
        record.call = Some(StoredCall::of(render_call(
            &config.call(),
            values,
            self.upstream.config.charset,
        )?));
        Ok(())
    }

    /// Ends the job's turn in `state`, and returns where that state is kept.
    fn end(&self, record: &mut JobRecord, state: State, note: String) -> Fate {
        let labels = telemetry::labels([("name", &self.name), ("state", state.name())]);
        telemetry::METRICS.jobs.get_or_create(&labels).inc();
        (record.state, record.note) = (state, note);
        match state {
            State::Held | State::Dead => {
                let (request_id, note) = (&record.origin.request_id, &record.note);
                tracing::warn!(
                    job = self.name,
                    state = state.name(),
                    request_id,
                    note,
                    "a job needs an operator"
                );
                Fate::Due(Queue::Parked, When::In(Default::default()))
            }
            _ => Fate::lasting(Some(*self.config.keep)),
        }
    }
}
