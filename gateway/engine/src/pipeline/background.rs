//! The work that no request waits for.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Gateway;
use super::inquiries::{Inquirer, resume_orphans};
use crate::settlement::reconcile;

impl Gateway {
    /// It goes on until `stop`. Turns that have begun by then go on in `store.tasks`.
    pub fn start_background(self: &Arc<Self>, stop: &CancellationToken) {
        let Self { edition, store, .. } = &**self;
        edition.parts.plugins.values().for_each(|plugin| plugin.tend());
        for job in edition.jobs.values() {
            let queue = (job.group, job.config.concurrency.get().into());
            store.tasks.spawn(job.workload.clone().run(
                job.clone(),
                queue,
                store.clone(),
                stop.clone(),
            ));
        }
        for verifying in edition.routes.values().filter_map(|route| route.verifying.clone()) {
            let queue = (verifying.group, verifying.limits().0);
            store.tasks.spawn(resume_orphans(verifying.group, store.clone()));
            let (workload, inquirer) =
                (verifying.workload.clone(), Inquirer(self.clone(), verifying));
            store.tasks.spawn(workload.run(inquirer, queue, store.clone(), stop.clone()));
        }
        if !edition.jobs.is_empty() || edition.routes.values().any(|route| route.plan.is_guarded) {
            store.tasks.spawn(reconcile(edition.payers.clone(), store.clone(), stop.clone()));
        }
    }
}
