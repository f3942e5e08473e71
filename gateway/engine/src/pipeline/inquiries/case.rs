//! One request that is not settled, and what a call about it makes of it.

use std::time::Duration;

use proxy::request::{Answer, Scope};
use room::Rank;
use store::{Fate, Lease, Seen, StoreError, Stored};
use tokio::time::Instant;

use crate::history::{Event, Kind};
use crate::pipeline::resolve::settle_as;
use crate::pipeline::{Gateway, Route};
use crate::requests::{Inquiry, Memo, RequestRecord, Resolution, Resolver, State};
use crate::verify::{Finding, Hearing, NO_ROOM, Proof, Question, Verifier};

pub(super) struct Case<'a> {
    gateway: &'a Gateway,
    route: &'a Route,
    pub request: Seen<RequestRecord>,
    memo: Memo,
}

impl<'a> Case<'a> {
    pub(super) fn of(
        gateway: &'a Gateway,
        request: Seen<RequestRecord>,
    ) -> Result<Self, &'static str> {
        let state = RequestRecord::state_now(&request, &gateway.store);
        let memo = state.as_ref().and_then(State::unsettled);
        let memo = memo.ok_or("its outcome is not unknown or unclear")?.clone();
        let route = gateway.edition.route_of(&request).ok_or("its route is not in the config")?;
        Ok(Self { gateway, route, request, memo })
    }

    /// Who asks, and what. An error says why nobody can.
    pub(super) fn asking(&self) -> Result<(&Verifier, &Question), &'static str> {
        let verifier = self.route.verifying.as_ref().and_then(|it| it.verifier.as_ref());
        let verifier = verifier.ok_or("its route has no `verify`")?;
        let verification = self.memo.verification.as_ref();
        let verification = verification.ok_or("it came before its route had `verify`")?;
        Ok((verifier, verification.question.as_ref().ok_or("it was never sent")?))
    }

    /// Whether it can be settled with no call: it was never sent, or it is a success that has all
    /// that it can get.
    pub(super) fn is_plain(&self) -> bool {
        let Some(answer) = self.own_answer() else {
            return self.memo.verification.iter().any(|it| it.question.is_none());
        };
        let plan = &self.route.plan;
        let values =
            Scope { request: &self.memo.values, answer: Some(&answer), vars: &plan.criteria.vars };
        self.asking().is_err() || !plan.lacks_a_value(&values)
    }

    pub(super) async fn ask(
        &self,
        (verifier, question): (&Verifier, &Question),
        rank: Rank,
    ) -> Hearing {
        let period = RequestRecord::period(&self.request);
        let mut hearing = verifier.ask(question, (period, self.request.now), rank).await;
        if let (Finding::NotFound, Some(_)) = (&hearing.finding, self.own_answer()) {
            hearing.finding = Finding::Undecided("not found, though it was a success".into());
        }
        hearing
    }

    /// Asks, and settles the request or plans the next turn. `None` if it changed meanwhile.
    pub(super) async fn decide(
        &self,
        asking: (&Verifier, &Question),
        mut inquiry: Inquiry,
        lease: Lease,
        rank: Rank,
    ) -> Result<Option<Hearing>, StoreError> {
        let (verifier, request) = (asking.0, &self.request);
        let (period, started) = (RequestRecord::period(request), Instant::now());
        let hearing = self.ask(asking, rank).await;
        let (attempt, now) = (hearing.attempt(request.now), request.now + started.elapsed());
        if !matches!(hearing.finding, Finding::NoRoom) {
            verifier.count(&attempt.result);
            let event = Event::new(Kind::Verification, attempt.time);
            let event = request.value.iter().fold(event, Event::about);
            self.gateway
                .history
                .note(event.with("result", &attempt.result).with("reason", &attempt.note));
            inquiry.attempts.add(attempt);
        }
        inquiry.is_asking = false;
        let fate =
            match (&hearing.finding, verifier.pause(asking.1, &inquiry.attempts, period, now)) {
                (Finding::NoRoom, _) => Fate::due_in(NO_ROOM),
                (Finding::Undecided(_), Some(pause)) => Fate::due_in(pause),
                (Finding::Undecided(_), None) => {
                    verifier.count("given-up");
                    tracing::warn!(id = %request.key, "`verify` gave up, so an operator is needed");
                    // The jobs that lack a value are then listed as dead.
                    if self.own_answer().is_some() {
                        return Ok(self.close(None, inquiry, lease).await?.then_some(hearing));
                    }
                    Fate::Keep
                }
                (finding, _) => {
                    let proof =
                        if let Finding::Found(proof) = finding { Some(&**proof) } else { None };
                    if !self.close(proof, inquiry, lease).await? {
                        return Ok(None);
                    }
                    verifier.count_resolution(period, now);
                    return Ok(Some(hearing));
                }
            };
        let write = inquiry.write(lease.key, fate);
        lease.settle(&self.gateway.store, write, Vec::new()).await?;
        Ok(Some(hearing))
    }

    /// Settles it, which removes the inquiry: as a success if it has an answer of its own or a
    /// `proof`, and else as never taken. If it has changed meanwhile, the inquiry is due again.
    pub(super) async fn close(
        &self,
        proof: Option<&Proof>,
        inquiry: Inquiry,
        lease: Lease,
    ) -> Result<bool, StoreError> {
        let stand_in = || proof.map(|proof| proof.answer.clone().map(Into::into).into());
        let answer = self.own_answer().or_else(stand_in);
        let action = if answer.is_some() { "found" } else { "freed" };
        let resolution = Resolution { by: Resolver::Verify, attempts: inquiry.attempts.clone() };
        if settle_as(self.gateway, &self.request, answer, proof, resolution).await?.is_ok() {
            tracing::info!(id = %self.request.key, action, "`verify` resolved a request");
            lease.leave();
            return Ok(true);
        }
        let write = inquiry.write(lease.key, Fate::due_in(Duration::ZERO));
        lease.settle(&self.gateway.store, write, Vec::new()).await.map(|_| false)
    }

    /// The backend's answer, if the request is a success.
    fn own_answer(&self) -> Option<Answer> {
        let State::Succeeded(stored, _) = &self.request.value.as_ref()?.state else { return None };
        let age = self.request.now.since(RequestRecord::period(&self.request).since);
        let response = stored.after(age, self.route.plan.keys.config.replay_cookies);
        let charset = self.route.dialect.as_ref().and_then(|dialect| dialect.charset);
        Some(Answer::new(response, charset, self.route.max_body))
    }
}
