//! Starts a turn for each job whose time has come.

use std::sync::Arc;

use config::OnUnknown;
use store::{Fate, Seen, Store, StoreError, Stored};

use super::{Job, JobRecord, State};
use crate::verify::Period;
use crate::workload::{Place, Worker};

impl Worker for Arc<Job> {
    type Record = JobRecord;

    async fn is_paused(&self, store: &Store) -> Result<bool, StoreError> {
        Job::is_paused(self, store).await
    }

    async fn start(
        &self,
        seen: Seen<JobRecord>,
        place: Place,
        store: &Store,
    ) -> Result<(), StoreError> {
        let Some(mut record) = seen.value.clone() else { return Ok(()) };
        if let Some(fate) = self.set_aside(&seen, &mut record) {
            return store.replace(&seen, record.write(seen.key, fate), Vec::new()).await.map(drop);
        }
        let deadline = self.deadline();
        let lasting = match self.verifier.as_ref().filter(|_| record.state == State::Verifying) {
            Some(verifier) => verifier.lease(),
            None => {
                (record.state, record.attempts) =
                    (State::Running, record.attempts.saturating_add(1));
                deadline.lease()
            }
        };
        if let Ok(lease) = store.take(&seen, &record, Fate::due_in(lasting)).await? {
            let (job, task_store) = (self.clone(), store.clone());
            store.tasks.spawn(async move {
                match record.state {
                    State::Verifying => job.verify(record, (lease, place), &task_store).await,
                    _ => job.attempt(record, (lease, place), &deadline, &task_store).await,
                }
            });
        }
        Ok(())
    }
}

impl Job {
    /// Where the job goes if it is not to be sent or asked about as it is.
    fn set_aside(&self, seen: &Seen<JobRecord>, record: &mut JobRecord) -> Option<Fate> {
        let unknown = || "an attempt's outcome is unknown".into();
        match record.state {
            _ if record.unreadable.is_some() => {
                let note = std::mem::take(&mut record.note);
                Some(self.end(record, State::Dead, note))
            }
            State::Running if self.config.on_unknown == OnUnknown::Hold => {
                let period = Period { since: seen.now, lapse: seen.now };
                Some(self.doubt(record, period, unknown()))
            }
            State::Running if self.config.attempts.used_up(record.attempts) => {
                Some(self.end(record, State::Dead, unknown()))
            }
            State::Verifying if self.verifier.is_none() => {
                Some(self.end(record, State::Held, unknown()))
            }
            _ => None,
        }
    }
}
