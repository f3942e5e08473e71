//! Idempotency: the first request with a key claims it, and every other gets that one's answer.

mod claim;
mod key;
mod record;

use super::tokens::Tokens;
use super::{Deadline, Origin};
pub(crate) use claim::Claim;
pub(crate) use record::{KeyRecord, Pending, Standing, State};

use crate::config::{self, Mode, OnUnknown};
use crate::problem::Problem;
use crate::request::{Request, Response, headers};
use crate::store::{Fate, Group, Key, Seen, Space, Store};
use crate::telemetry::shadow_refusal;

pub(crate) struct Idempotency {
    pub config: config::Idempotency,
    /// Where its keys are stored.
    pub group: Group,
    route: String,
    tokens: Option<Tokens>,
}

pub(crate) enum Admission {
    First(Box<Claim>),
    Replay(Response),
    /// The first request is still running.
    Running(Key),
    /// The key is optional and absent, or shadow mode lets a duplicate by.
    Unkeyed,
}

impl Idempotency {
    pub(crate) fn new(route: &str, config: &config::Idempotency, tokens: Option<Tokens>) -> Self {
        let scope = || Group::new(Space::Request, config.scope.as_deref().unwrap_or(route));
        let group = tokens.as_ref().map_or_else(scope, |tokens| tokens.group);
        Self { config: config.clone(), group, route: route.into(), tokens }
    }

    /// `pending` is what settling will need, should an operator have to do it.
    pub(crate) async fn admit(
        &self,
        request: &Request,
        pending: &Pending,
        store: &Store,
        deadline: &Deadline,
    ) -> Result<Admission, Problem> {
        let admission = self.claim(request, pending, store, deadline).await;
        if self.config.mode == Mode::Enforce {
            return admission;
        }
        let code = match &admission {
            Ok(Admission::First(_) | Admission::Unkeyed) => return admission,
            Ok(Admission::Replay(_)) => "replay",
            Ok(Admission::Running(_)) => Problem::InProgress.code(),
            Err(problem) => problem.code(),
        };
        shadow_refusal(&self.route, "idempotency", code, request.id());
        Ok(Admission::Unkeyed)
    }

    /// What became of the request with `key`, for its own caller alone. `None` while it runs.
    pub(crate) async fn result(
        &self,
        key: Key,
        request: &Request,
        store: &Store,
    ) -> Result<Option<Response>, Problem> {
        let caller = request.identity.required()?.map(|caller| caller.id);
        let places = [key, key.moved_to(Space::Receipt)];
        for key in places.into_iter().filter(|_| key.group() == self.group && caller.is_some()) {
            let seen = store.read::<KeyRecord>(key).await?;
            let is_theirs = seen.value.as_ref().is_some_and(|record| record.owner == caller);
            match Standing::of(&seen, store).filter(|_| is_theirs) {
                None | Some(Standing::Issued) => {}
                Some(Standing::Running) => return Ok(None),
                Some(Standing::Unknown(_)) => return Err(Problem::OutcomeUnknown),
                Some(Standing::Done(stored)) => return Ok(Some(stored.response())),
            }
        }
        Err(Problem::NoRoute)
    }

    async fn claim(
        &self,
        request: &Request,
        pending: &Pending,
        store: &Store,
        deadline: &Deadline,
    ) -> Result<Admission, Problem> {
        let Some((key, label)) = self.key(request)? else { return Ok(Admission::Unkeyed) };
        let mut ours = KeyRecord {
            state: State::Issued,
            origin: Origin::of(request, &self.route),
            fingerprint: self.fingerprint(request)?,
            owner: request.identity.known().map(|caller| caller.id),
            key: label,
            method: request.head.method.as_str().into(),
            path: crate::request::path::decoded(&request.path),
        };
        let wait =
            if self.config.mode == Mode::Enforce { *self.config.wait } else { Default::default() };
        let mut waiter = store.waiter(key, deadline.after_waiting(wait));
        let mut seen: Seen<KeyRecord> =
            if self.tokens.is_some() { store.read(key).await? } else { Seen::absent(key) };
        loop {
            let is_same =
                seen.value.as_ref().is_some_and(|theirs| theirs.fingerprint == ours.fingerprint);
            let earlier = match Standing::of(&seen, store) {
                None if self.tokens.is_some() => return Err(Problem::TokenInvalid),
                None | Some(Standing::Issued) => None,
                Some(_) if !is_same => return Err(Problem::KeyReused),
                Some(Standing::Done(stored)) => {
                    let mut response = stored.response();
                    response.headers_mut().insert(headers::REPLAYED, headers::TRUE);
                    return Ok(Admission::Replay(response));
                }
                Some(Standing::Unknown(earlier)) if self.config.on_unknown == OnUnknown::Resend => {
                    Some(earlier.clone())
                }
                Some(Standing::Unknown(_)) => return Err(Problem::OutcomeUnknown),
                Some(Standing::Running) => {
                    if !waiter.look_again().await {
                        return Ok(Admission::Running(key));
                    }
                    seen = store.read(key).await?;
                    continue;
                }
            };
            ours.state = State::Running(pending.after(earlier.as_ref()));
            let lease = deadline.lease();
            match store.take(&seen, &ours, Fate::due_in(lease)).await? {
                Ok(taken) => {
                    return Ok(Admission::First(Claim::new(taken, lease, ours, earlier)));
                }
                Err(current) => seen = current,
            }
        }
    }
}
