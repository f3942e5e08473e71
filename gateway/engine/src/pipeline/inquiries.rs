//! An inquiry's turn: read the request's record, ask the backend, and settle on what it says.

use std::sync::Arc;
use std::time::Duration;

use store::{DueQuery, Fate, Group, Lease, Queue, Seen, Store, StoreError, Stored, Write};
use tokio::time::Instant;

use super::Gateway;
use super::resolve::{Resolved, route_of, settle_as};
use crate::call::StoredCall;
use crate::guards::verifying::Verifying;
use crate::requests::{Inquiry, RequestRecord, Resolution, Resolver, State};
use crate::verify::{Attempt, Finding, Hearing, Question, Verifier};
use crate::workload::{Place, Worker};

/// Works on one route's inquiries.
pub(super) struct Inquirer(pub Arc<Gateway>, pub Arc<Verifying>);

/// What an operator is shown of a call.
pub struct Report {
    pub call: StoredCall,
    pub attempt: Attempt,
    pub hearing: Hearing,
}

/// A request in doubt, with all that asking about it takes.
struct Case<'a> {
    gateway: &'a Gateway,
    request: Seen<RequestRecord>,
    verifier: &'a Verifier,
    /// `None` if it was never sent.
    question: Option<Question>,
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
        if let Some(lease) = take(&seen, &inquiry, &self.1.verifier, store).await? {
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
    let (Some(question), Some(seen)) = (&case.question, inquiry) else {
        return Ok(Err("it was never sent, and is about to be freed".into()));
    };
    let (call, began) = (question.call.clone(), case.request.now);
    let hearing = match is_dry_run {
        true => Some(case.ask(question).await),
        false => {
            let inquiry = seen.value.clone().unwrap_or_else(|| Inquiry::new(case.request.key));
            match take(&seen, &inquiry, case.verifier, store).await? {
                Some(lease) => case.decide(question, inquiry, lease).await?,
                None => None,
            }
        }
    };
    let report = |hearing: Hearing| Report { call, attempt: hearing.attempt(began), hearing };
    Ok(hearing.map(report).ok_or("it changed meanwhile".into()))
}

/// Whether `verify` is at work on the request, so that no person need be.
pub fn is_being_verified(gateway: &Gateway, request: &Seen<RequestRecord>) -> bool {
    let verifying = route_of(request, gateway).and_then(|route| route.verifying.as_ref());
    let inquiry = Inquiry::id(request, &gateway.store);
    verifying.zip(inquiry).is_some_and(|(verifying, id)| {
        id.group() == verifying.group
            && request.now < verifying.verifier.gives_up_at(RequestRecord::period(request))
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
    verifier: &Verifier,
    store: &Store,
) -> Result<Option<Lease>, StoreError> {
    let mut asking = inquiry.clone();
    asking.is_asking = true;
    Ok(store.take(seen, &asking, Fate::due_in(verifier.lease())).await?.ok())
}

async fn turn(gateway: &Gateway, mut inquiry: Inquiry, lease: Lease) -> Result<(), StoreError> {
    let (store, id) = (&gateway.store, lease.key);
    let request = store.read::<RequestRecord>(inquiry.subject).await?;
    inquiry.is_asking = false;
    let write = match RequestRecord::state_now(&request, store) {
        // A resend is on its way.
        Some(State::Running(memo)) if memo.inquiry(request.key) == Some(id) => {
            inquiry.write(id, Fate::due_in(request.lease_left()))
        }
        _ if Inquiry::id(&request, store) != Some(id) => Write::delete(id),
        _ => match Case::of(gateway, request) {
            Err(_) => inquiry.write(id, Fate::Keep),
            Ok(case) => match &case.question {
                Some(question) => return case.decide(question, inquiry, lease).await.map(drop),
                None if case.settle(None, &inquiry).await? => return Ok(lease.leave()),
                None => inquiry.write(id, Fate::due_in(Duration::ZERO)),
            },
        },
    };
    lease.settle(store, write, Vec::new()).await.map(drop)
}

impl<'a> Case<'a> {
    fn of(gateway: &'a Gateway, request: Seen<RequestRecord>) -> Result<Self, &'static str> {
        let state = RequestRecord::state_now(&request, &gateway.store);
        let memo = state.as_ref().and_then(State::in_doubt);
        let memo = memo.ok_or("its outcome is not unknown or unclear")?;
        let verifying = route_of(&request, gateway).and_then(|route| route.verifying.as_ref());
        let verifier = &verifying.ok_or("its route has no `verify`")?.verifier;
        let verification = memo.verification.as_ref();
        let verification = verification.ok_or("it came before its route had `verify`")?;
        Ok(Self { gateway, request, verifier, question: verification.question.clone() })
    }

    async fn ask(&self, question: &Question) -> Hearing {
        self.verifier.ask(question, RequestRecord::period(&self.request), self.request.now).await
    }

    /// Asks, and settles the request or plans the next turn. `None` if the request changed meanwhile.
    async fn decide(
        &self,
        question: &Question,
        mut inquiry: Inquiry,
        lease: Lease,
    ) -> Result<Option<Hearing>, StoreError> {
        let Self { gateway, request, verifier, .. } = self;
        let (period, started) = (RequestRecord::period(request), Instant::now());
        let hearing = self.ask(question).await;
        let (attempt, now) = (hearing.attempt(request.now), request.now + started.elapsed());
        verifier.count(&attempt.result);
        inquiry.attempts.add(attempt);
        let is_settled = match &hearing.finding {
            Finding::Found(answer) => Some(self.settle(Some(answer), &inquiry).await?),
            Finding::NotFound => Some(self.settle(None, &inquiry).await?),
            Finding::Undecided(_) => None,
        };
        let pause = match is_settled {
            Some(true) => {
                verifier.count_resolution(period, now);
                // Settling has removed the inquiry.
                lease.leave();
                return Ok(Some(hearing));
            }
            Some(false) => Some(Duration::ZERO),
            None => verifier.pause(&inquiry.attempts, period, now),
        };
        if pause.is_none() {
            verifier.count("given-up");
            tracing::warn!(id = %request.key, "`verify` gave up, so a request needs an operator");
        }
        inquiry.is_asking = false;
        let write = inquiry.write(lease.key, pause.map_or(Fate::Keep, Fate::due_in));
        lease.settle(&gateway.store, write, Vec::new()).await?;
        Ok(is_settled.is_none().then_some(hearing))
    }

    async fn settle(
        &self,
        answer: Option<&http::Response<bytes::Bytes>>,
        inquiry: &Inquiry,
    ) -> Result<bool, StoreError> {
        let action = if answer.is_some() { "found" } else { "freed" };
        let answer = answer.map(|answer| answer.clone().map(Into::into).into());
        let resolution = Resolution { by: Resolver::Verify, attempts: inquiry.attempts.clone() };
        let is_settled = settle_as(self.gateway, &self.request, answer, resolution).await?.is_ok();
        if is_settled {
            tracing::info!(id = %self.request.key, action, "`verify` resolved a request");
        }
        Ok(is_settled)
    }
}
