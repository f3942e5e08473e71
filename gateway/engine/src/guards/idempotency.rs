//! Idempotency: the first request with a key claims it, and every other gets that one's answer.

mod key;
pub(crate) mod polling;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use config::template::Placeholder;
use config::{Mode, OnUnknown};
use proxy::problem::Problem;
use proxy::request::{Reading, Request, Response, decode_for, headers};
use room::memory::keeping;
use store::{Group, Seen, Space};
use tokio::time::Instant;

use self::key::Given;
use super::tokens::Tokens;
use super::verifying::{RETRY_WAIT, await_verdict};
use crate::deadline::STORE_TIME;
use crate::requests::{Claim, RequestRecord, State, StoredResponse};
use crate::stage::{Holdings, Passage, Stage, Stop};

pub struct Idempotency {
    pub config: config::Idempotency,
    /// Where its keys are stored.
    pub group: Group,
    route: String,
    tokens: Option<Tokens>,
    vary: Vec<Placeholder>,
    respond_async: bool,
    has_verify: bool,
    max_body: usize,
}

/// Makes `{request.marker}` from the key.
pub(crate) struct Mark(pub Arc<Idempotency>);

#[async_trait]
impl Stage for Mark {
    async fn run(&self, Passage { request, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        if let Some(marker) = self.0.marker(request) {
            request.marker = marker.into();
        }
        Ok(())
    }

    fn only_reads(&self) -> bool {
        true
    }
}

#[async_trait]
impl Stage for Idempotency {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let is_async = self.respond_async && polling::is_preferred(passage.request)?;
        match self.claim(passage, is_async).await {
            Err(stop) if self.config.mode == Mode::Shadow => {
                let (request, check) = (&mut *passage.request, "idempotency");
                match stop.into_reply() {
                    Err(problem) => request.spare(&self.route, check, &problem),
                    Ok(_) => request.spare_as(
                        &self.route,
                        check,
                        "replay",
                        "It repeats an earlier request.".into(),
                    ),
                }
                Ok(())
            }
            result => result,
        }
    }

    fn takes(&self) -> bool {
        true
    }

    fn longest(&self) -> Duration {
        *self.config.wait
    }
}

impl Idempotency {
    pub(crate) fn new(
        route: &str,
        settings: &config::Route,
        config: &config::Idempotency,
        tokens: Option<Tokens>,
        max_body: usize,
    ) -> Self {
        let scope = || Group::new(Space::Request, config.scope.as_deref().unwrap_or(route));
        let group = tokens.as_ref().map_or_else(scope, |tokens| tokens.group);
        let (config, route, vary) = (config.clone(), route.into(), key::varying(config));
        let (respond_async, has_verify) = (settings.respond_async, settings.verify.is_some());
        Self { config, group, route, tokens, vary, respond_async, has_verify, max_body }
    }

    /// Whether its first call to the store is the claim, and a refusal there ends the request.
    pub(crate) fn claims_at_once(&self) -> bool {
        self.tokens.is_none() && self.config.mode == Mode::Enforce
    }

    /// A stored answer, in a coding that this request accepts.
    fn recall(
        &self,
        stored: &StoredResponse,
        seen: &Seen<RequestRecord>,
        request: &Request,
    ) -> Response {
        let age = seen.now.since(RequestRecord::period(seen).since);
        let mut response = stored.after(age, self.config.replay_cookies);
        decode_for(&request.head.headers, &mut response, self.max_body);
        // A large record has its room in memory, which stands for this copy too.
        if let Some(record) = seen.record.as_ref().filter(|record| record.is_large()) {
            response.body_mut().map_read(|body| keeping(body, record.value.clone()));
        }
        response
    }

    /// Passes with no claim if the key is optional and absent.
    async fn claim(&self, passage: &mut Passage<'_>, is_async: bool) -> Result<(), Stop> {
        let store = passage.store;
        let Some(Given { key, label, is_form_token }) = self.key(passage.request)? else {
            return Ok(());
        };
        passage.request.trail.note("key", &label);
        let request = &*passage.request;
        let owner = request.identity.known().map(|caller| caller.id);
        let fingerprint = self.fingerprint(request, Reading::Compared)?;
        // Records of format 1 have the digest of the request as it was written.
        let is_ours = |digest| {
            digest == fingerprint
                || self.fingerprint(request, Reading::Identity).is_ok_and(|ours| ours == digest)
        };
        let is_enforced = self.config.mode == Mode::Enforce;
        let wait = if is_enforced { *self.config.wait } else { Duration::ZERO };
        let mut waiter = store.waiter(key, passage.deadline.after_waiting(wait));
        let mut may_ask = self.has_verify && is_enforced;
        let mut seen: Seen<RequestRecord> =
            if self.tokens.is_some() { store.read(key).await? } else { store.glance(key).await? };
        loop {
            let is_same = || seen.value.as_ref().is_some_and(|them| is_ours(them.fingerprint));
            // A page with no `caller` issues its tokens to whoever holds them.
            let is_for_us = || seen.value.iter().all(|it| it.owner.is_none() || it.owner == owner);
            if may_ask && is_same() {
                let began = Instant::now();
                if await_verdict(&seen, began + wait.max(RETRY_WAIT), store).await? {
                    // Nothing is taken yet, so no lease has to allow for this wait.
                    passage.deadline.postpone(began.elapsed());
                    (seen, may_ask) = (store.read(key).await?, false);
                    continue;
                }
            }
            let earlier = match RequestRecord::state_now(&seen, store) {
                None if self.tokens.is_some() => return Err(Problem::TokenInvalid.into()),
                Some(State::Issued) if is_form_token && !is_for_us() => {
                    return Err(Problem::TokenInvalid.into());
                }
                None | Some(State::Issued | State::Resolved(_)) => None,
                Some(_) if !is_same() => return Err(Stop::answer(Err(Problem::KeyReused))),
                // The page after the order may yet add cookies to the answer.
                Some(State::Succeeded(..))
                    if RequestRecord::is_attended(&seen, store) && waiter.look_again().await =>
                {
                    seen = store.read(key).await?;
                    continue;
                }
                Some(State::Done(stored, _) | State::Succeeded(stored, _)) => {
                    let mut response = self.recall(&stored, &seen, request);
                    response.headers_mut().insert(headers::REPLAYED, headers::TRUE);
                    return Err(Stop::answer(Ok(response)));
                }
                Some(State::Unknown(memo)) if self.config.on_unknown == OnUnknown::Resend => {
                    Some(memo)
                }
                Some(State::Unknown(_) | State::Unclear(_)) => {
                    return Err(Stop::answer(Err(Problem::OutcomeUnknown)));
                }
                Some(State::Running(_)) if waiter.look_again().await => {
                    seen = store.read(key).await?;
                    continue;
                }
                Some(State::Running(_)) if is_async && is_enforced => {
                    return Err(Stop::answer(Ok(polling::accepted(&self.route, key))));
                }
                Some(State::Running(_)) => return Err(Stop::answer(Err(Problem::InProgress))),
            };
            let mut memo = passage.holdings.memo.clone();
            earlier.iter().for_each(|earlier| memo.follow(earlier));
            let ours = RequestRecord {
                fingerprint,
                owner,
                key: label.clone(),
                ..RequestRecord::of(request, &self.route, State::Running(memo))
            };
            let began = Instant::now();
            let toll = passage.postponed.as_mut().map(|limits| &mut limits.toll);
            match Claim::take(&seen, ours, passage.deadline.lease(), toll, store).await? {
                Ok(mut claim) => {
                    (claim.is_resend, claim.is_async) = (earlier.is_some(), is_async);
                    claim.is_form_token = is_form_token;
                    earlier.iter().for_each(|earlier| passage.holdings.memo.follow(earlier));
                    passage.holdings.claim = Some(claim);
                    return make_up_for(began.elapsed(), passage).await;
                }
                Err(current) => seen = current,
            }
        }
    }
}

/// A claim that the store kept waiting, as it does while a slot moves, gets that time back. Nothing
/// else is taken yet, so no other lease has to allow for it.
async fn make_up_for(waited: Duration, passage: &mut Passage<'_>) -> Result<(), Stop> {
    let Holdings { claim: Some(claim), memo, .. } = &mut passage.holdings else { return Ok(()) };
    if waited > STORE_TIME {
        claim.extend(waited);
        passage.deadline.postpone(waited);
        if !Box::pin(claim.amend(memo, passage.store)).await? {
            return Err(Problem::StoreUnavailable.into());
        }
    }
    Ok(())
}
