//! An inquiry's turn: read the request's record, ask the backend, and settle on what it says.

mod case;

use std::sync::Arc;
use std::time::Duration;

use room::Rank;
use store::{DueQuery, Fate, Group, Lease, Queue, Seen, Store, StoreError, Stored, Write};

use self::case::Case;
use super::Gateway;
use super::resolve::Resolved;
use crate::call::StoredCall;
use crate::guards::verifying::Verifying;
use crate::requests::{Inquiry, RequestRecord, State};
use crate::verify::{Attempt, Hearing};
use crate::workload::{Place, Worker};

/// Works on one route's inquiries.
#[derive(Clone)]
pub(super) struct Inquirer(pub Arc<Gateway>, pub Arc<Verifying>);

/// What an operator is shown of a call.
pub struct Report {
    pub call: StoredCall,
    pub attempt: Attempt,
    pub hearing: Hearing,
}

impl Worker for Inquirer {
    type Record = Inquiry;

    async fn start(
        &self,
        seen: Seen<Inquiry>,
        place: Place,
        store: &Store,
    ) -> Result<(), StoreError> {
        let Some(inquiry) = seen.value.clone() else { return Ok(()) };
        if let Some(lease) = take(&seen, &inquiry, self.1.limits().1, store).await? {
            let gateway = self.0.clone();
            store.tasks.spawn(async move {
                // After a failure of the store, the inquiry is due again when its lease lapses.
                let _ = turn(&gateway, inquiry, lease).await;
                drop(place);
            });
        }
        Ok(())
    }
}

/// Asks about a request now, even if `verify` has given up on it. A dry run changes nothing.
pub async fn verify(
    gateway: &Gateway,
    request: Seen<RequestRecord>,
    is_dry_run: bool,
) -> Resolved<Report> {
    let store = &gateway.store;
    let inquiry = Inquiry::of(&request, store).await?;
    let case = match Case::of(gateway, request) {
        Ok(case) => case,
        Err(why) => return Ok(Err(why.into())),
    };
    let (asking, seen) = match (case.asking(), inquiry) {
        (Ok(asking), Some(seen)) => (asking, seen),
        (asking, _) => return Ok(Err(asking.err().unwrap_or("it changed meanwhile").into())),
    };
    let (call, began) = (asking.1.call.clone(), case.request.now);
    let hearing = match is_dry_run {
        true => Some(case.ask(asking, Rank::Live).await),
        false => {
            let inquiry = seen.value.clone().unwrap_or_else(|| Inquiry::new(case.request.key));
            match take(&seen, &inquiry, asking.0.lease(), store).await? {
                Some(lease) => case.decide(asking, inquiry, lease, Rank::Live).await?,
                None => None,
            }
        }
    };
    let report = |hearing: Hearing| Report { call, attempt: hearing.attempt(began), hearing };
    Ok(hearing.map(report).ok_or("it changed meanwhile".into()))
}

/// Whether `verify` is at work on the request, so that no person need be.
pub fn is_being_verified(gateway: &Gateway, request: &Seen<RequestRecord>) -> bool {
    let verifying = gateway.edition.route_of(request).and_then(|route| route.verifying.as_ref());
    let state = RequestRecord::state_now(request, &gateway.store);
    let verification = state.as_ref().and_then(|it| it.unsettled()?.verification.as_ref());
    verifying.zip(verification).is_some_and(|(verifying, verification)| {
        let period = RequestRecord::period(request);
        verifying.verifier.is_some()
            && verification.inquiry.group() == verifying.group
            && verification.question.iter().all(|it| request.now < it.gives_up_at(period))
    })
}

/// Brings forward what the gateway before this one left, where the store knows that it is gone.
pub(super) async fn resume_orphans(group: Group, store: Store) -> Result<(), StoreError> {
    const BATCH: usize = 256;
    let mut query =
        DueQuery { include_future: true, ..DueQuery::first(group, Queue::Active, BATCH) };
    while store.is_exclusive() {
        let listed = store.due(&query).await?;
        query.after = listed.records.get(BATCH - 1).and_then(|(id, it)| Some((it.due()?, *id)));
        let orphans = listed.records.into_iter().filter(|(_, record)| store.is_orphan(record));
        let resume = async |(id, record)| {
            let seen = Seen::<Inquiry>::new(id, Some(record), listed.now)?;
            match seen.value.as_ref().filter(|it| it.attempts.count == 0 || it.is_asking) {
                Some(it) => {
                    store
                        .replace(&seen, it.write(id, Fate::due_in(Duration::ZERO)), Vec::new())
                        .await
                }
                None => Ok(false),
            }
        };
        futures_util::future::try_join_all(orphans.map(resume)).await?;
        if query.after.is_none() {
            break;
        }
    }
    Ok(())
}

async fn take(
    seen: &Seen<Inquiry>,
    inquiry: &Inquiry,
    lasting: Duration,
    store: &Store,
) -> Result<Option<Lease>, StoreError> {
    let mut asking = inquiry.clone();
    asking.is_asking = true;
    Ok(store.take(seen, &asking, Fate::due_in(lasting)).await?.ok())
}

async fn turn(gateway: &Gateway, mut inquiry: Inquiry, lease: Lease) -> Result<(), StoreError> {
    let (store, id) = (&gateway.store, lease.key);
    let request = store.read::<RequestRecord>(inquiry.subject).await?;
    inquiry.is_asking = false;
    let write = match RequestRecord::state_now(&request, store) {
        // A resend is on its way, or a page is being read.
        Some(State::Running(memo) | State::Succeeded(_, memo))
            if memo.inquiry(request.key) == Some(id)
                && RequestRecord::is_attended(&request, store) =>
        {
            inquiry.write(id, Fate::due_in(request.lease_left()))
        }
        _ if Inquiry::id(&request, store) != Some(id) => Write::delete(id),
        _ => match &Case::of(gateway, request) {
            Ok(case) if case.is_plain() => return case.close(None, inquiry, lease).await.map(drop),
            Ok(case) if let Ok(asking) = case.asking() => {
                let is_awaited = inquiry.is_awaited(lease.taken_at);
                let rank = if is_awaited { Rank::Live } else { Rank::Background };
                return case.decide(asking, inquiry, lease, rank).await.map(drop);
            }
            // A reload may give its route a `verify` again.
            _ => inquiry.write(id, Fate::due_in(Duration::from_secs(300))),
        },
    };
    lease.settle(store, write, Vec::new()).await.map(drop)
}
