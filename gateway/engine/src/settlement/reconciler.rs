//! Pays the debts that their own gateway has not: it crashed, lost the store, or met a holder.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use store::{DueQuery, Expect, Fate, Key, Queue, Record, Store, StoreError, Stored, When, Write};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::debts::{Debts, GRACE, Payer};

const POLL: Duration = Duration::from_millis(500);
const BATCH: usize = 64;

pub(crate) async fn reconcile(payers: Vec<Arc<dyn Payer>>, store: Store, stop: CancellationToken) {
    let first =
        DueQuery { may_be_partial: true, ..DueQuery::first(Debts::group(), Queue::Active, BATCH) };
    while !stop.is_cancelled() {
        let due = store.due(&first).await.map(|due| due.records).unwrap_or_default();
        let results = join_all(due.iter().map(|(key, record)| pay(*key, record, &payers, &store)));
        if results.await.iter().filter(|result| result.is_ok()).count() < BATCH {
            stop.run_until_cancelled(tokio::time::sleep(POLL)).await;
        }
    }
}

async fn pay(
    key: Key,
    record: &Record,
    payers: &[Arc<dyn Payer>],
    store: &Store,
) -> Result<(), StoreError> {
    // It leaves the front of the queue first, so that no debt holds up those behind it. One that
    // can't be read may be a newer gateway's, and is left to that.
    let debts = Debts::read(&record.value).ok().flatten();
    let pause = if debts.is_some() { GRACE } else { Duration::from_secs(60) };
    let put = Some((record.value.clone(), Fate::Due(Queue::Active, When::In(pause))));
    let is_ours =
        store.commit_if(Expect::Version(record.version), Write { key, put }, Vec::new()).await?;
    if let Some(debts) = debts.filter(|_| is_ours)
        && debts.pay(payers, Instant::now(), store).await?
    {
        Debts::strike(key, store.clone()).await;
    }
    Ok(())
}
