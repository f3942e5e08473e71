//! Errands that come together share one script. Starting a script costs Redis about as much as an
//! errand does, and a bucket that many of them count is read once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::errand::{self, Errand, Outcome};
use super::router::Router;
use crate::StoreError;

/// Errands in one script, during which Redis serves nobody else.
const MAX_BATCH: usize = 32;
/// While a batch is on its way, the next one gathers for up to this long. So the busier Redis is, the
/// less an errand costs it.
const MAX_GATHER: Duration = Duration::from_millis(1);

type Waiting = (Errand, oneshot::Sender<Outcome>);

pub(super) struct Batches(mpsc::UnboundedSender<Waiting>);

impl Batches {
    pub(super) fn start(router: Arc<Router>) -> Self {
        let (sender, mut queue) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, MAX_BATCH).await > 0 {
                let sending = tokio::spawn(send(std::mem::take(&mut batch), router.clone()));
                if queue.len() < MAX_BATCH {
                    let _ = timeout(MAX_GATHER, sending).await;
                }
            }
        });
        Self(sender)
    }

    pub(super) async fn run(&self, errand: Errand) -> Outcome {
        let (caller, outcome) = oneshot::channel();
        let _ = self.0.send((errand, caller));
        outcome.await.map_err(|_| StoreError::in_doubt("the store is closing"))?
    }
}

async fn send(mut batch: Vec<Waiting>, router: Arc<Router>) {
    batch.retain(|(_, caller)| !caller.is_closed());
    // Finishes go last: once one has written, a full Redis takes the script's other writes too. So a
    // lock may be found taken by an errand that came just after its release.
    batch.sort_by_key(|(errand, _)| errand.is_finish);
    let (errands, callers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
    if !errands.is_empty() {
        for (outcome, caller) in errand::run(&errands, &router).await.into_iter().zip(callers) {
            let _ = caller.send(outcome);
        }
    }
}
