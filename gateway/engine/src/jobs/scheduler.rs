//! Finds the jobs whose time has come, and starts an attempt at each.

use std::sync::Arc;
use std::time::Duration;

use config::OnUnknown;
use futures_util::future::join_all;
use store::{DueQuery, Fate, Queue, Seen, Store, StoreError, Stored};
use tokio_util::sync::CancellationToken;

use super::workload::Place;
use super::{Job, JobRecord, State};

const POLL: Duration = Duration::from_millis(100);

impl Job {
    /// Delivers this job's records until `stop`. Attempts that have begun go on in `store.tasks`.
    pub(crate) async fn run(self: Arc<Self>, store: Store, stop: CancellationToken) {
        let most = self.config.concurrency.get().into();
        while let Some(free) = stop.run_until_cancelled(self.workload.places(most)).await {
            // Always from the front: a job that is taken leaves it, so none can be passed over.
            if !self.start_due(free, &store).await.unwrap_or(false) {
                stop.run_until_cancelled(tokio::time::sleep(POLL)).await;
            }
        }
    }

    /// Says whether more may be waiting.
    async fn start_due(
        self: &Arc<Self>,
        places: Vec<Place>,
        store: &Store,
    ) -> Result<bool, StoreError> {
        let due = store.due(&DueQuery::first(self.group, Queue::Active, places.len())).await?;
        if due.records.is_empty() || self.is_paused(store).await? {
            return Ok(false);
        }
        let is_full = due.records.len() == places.len();
        let starts = due.records.into_iter().zip(places).map(|((key, record), place)| async move {
            self.start(Seen::new(key, Some(record), due.now)?, place, store).await
        });
        Ok(join_all(starts).await.iter().any(Result::is_ok) && is_full)
    }

    async fn start(
        self: &Arc<Self>,
        seen: Seen<JobRecord>,
        place: Place,
        store: &Store,
    ) -> Result<(), StoreError> {
        let Some(mut record) = seen.value.clone() else { return Ok(()) };
        if record.unreadable.is_some() {
            let note = std::mem::take(&mut record.note);
            let fate = self.end(&mut record, State::Dead, note);
            return store.replace(&seen, record.write(seen.key, fate), Vec::new()).await.map(drop);
        }
        let holds = self.config.on_unknown == OnUnknown::Hold;
        if record.state == State::Running
            && (holds || self.config.attempts.used_up(record.attempts))
        {
            let state = if holds { State::Held } else { State::Dead };
            let fate = self.end(&mut record, state, "an attempt's outcome is unknown".into());
            return store.replace(&seen, record.write(seen.key, fate), Vec::new()).await.map(drop);
        }
        (record.state, record.attempts) = (State::Running, record.attempts.saturating_add(1));
        let deadline = self.deadline();
        if let Ok(lease) = store.take(&seen, &record, Fate::due_in(deadline.lease())).await? {
            let (job, task_store) = (self.clone(), store.clone());
            store.tasks.spawn(async move {
                job.attempt(record, lease, &deadline, &task_store).await;
                drop(place);
            });
        }
        Ok(())
    }
}
