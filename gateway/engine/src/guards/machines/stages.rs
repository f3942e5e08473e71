//! The stages of a route's `entity`: its modes, and what clients and plugins are told of it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use config::template::Template;
use config::{Action, Early, EntityMode};
use proxy::problem::Problem;
use proxy::request::{Values, unless_missing};
use proxy::upstream::Outcome;
use store::{Key, Store, StoreError, Stored, Time};

use super::intent::versions_in;
use super::news::News;
use super::{Actor, Entity, Hold, Holder, Intent, Machine, Objection};
use crate::judgement::{Judgement, Refusal};
use crate::requests::{Ending, Memo, Resolver};
use crate::settlement::{Debt, Settlement};
use crate::stage::{Held, Holdings, Passage, Stage, Stop};

/// Tells the state and version of the entity with this id. It is read before forwarding: a version
/// that is newer than the page would let a stale edit pass.
pub(crate) struct Report(pub Arc<Machine>, pub Template);

/// A route's `entity` that has an action.
pub(crate) struct Acting {
    pub machine: Arc<Machine>,
    pub config: config::Entity,
    pub name: String,
    pub actor: Actor,
    /// The route's quotas or plugins may make reservations.
    pub reserves: bool,
    /// Only the answer tells the entity's id.
    pub is_named_by_answer: bool,
}

/// Notes the entity's id before the key is claimed, so that the claim has it.
#[derive(Clone)]
pub(crate) struct Name(pub Arc<Acting>);

/// Holds the entity, and checks the action.
pub(crate) struct Act(pub Arc<Acting>);

struct HeldEntity(Arc<Acting>, Hold);

#[async_trait]
impl Stage for Report {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let Some(id) = unless_missing(passage.request.identity(&self.1))? else { return Ok(()) };
        if let Some(entity) = self.0.report(id.into(), passage.store).await {
            entity.announce(&mut passage.request.reply_headers);
            passage.entity = for_plugins(&entity);
        }
        Ok(())
    }

    fn longest(&self) -> Duration {
        self.0.lookup_time()
    }
}

#[async_trait]
impl Stage for Name {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        if !self.0.is_named_by_answer {
            let id = passage.request.identity(&self.0.config.id).map(Bytes::from);
            passage.holdings.memo.entity = self.0.by_mode(id, passage)?;
            if let Some(id) = &passage.holdings.memo.entity {
                passage.request.trail.note("entity", String::from_utf8_lossy(id));
            }
        }
        Ok(self.recover(&mut passage.holdings, passage.store).await?)
    }

    async fn recover(&self, holdings: &mut Holdings, _: &Store) -> Result<(), StoreError> {
        holdings.held.push(Box::new(self.clone()));
        Ok(())
    }
}

/// The hold may have been lost, or never been had. So what the entity must learn is a debt of its
/// own, which finds nothing left to do if the hold has done it.
impl Held for Name {
    fn settle(self: Box<Self>, ending: &Ending, settlement: &mut Settlement) {
        let Acting { machine, config, name, .. } = &*self.0;
        let is_success = *ending.judgement == Judgement::Success;
        let is_birth = is_success && self.0.is_named_by_answer;
        let id = match ending
            .values()
            .filter(|_| is_birth)
            .map(|values| values.identity(&config.id))
        {
            Some(Ok(id)) => Some(id.into()),
            Some(Err(_)) if ending.is_partial => return,
            Some(Err(why)) => {
                return tracing::warn!(machine = machine.name, %why, "the answer names no entity");
            }
            None => ending.memo.entity.clone(),
        };
        let Some(id) = id else { return };
        let reserved = if is_success { ending.memo.reserved.clone() } else { Vec::new() };
        let is_awaited = self.0.is_awaited(ending);
        let is_resolved = ending.resolver.is_some() && !is_birth && !ending.judgement.is_in_doubt();
        let resolved = is_resolved.then(|| (holder(ending.key, ending.memo), is_success));
        let news = News { id, action: name.clone(), is_birth, reserved, is_awaited, resolved };
        if is_birth {
            let mut newborn = Entity::new(&machine.name, news.id.clone());
            machine.tell(&mut newborn, &news, Time::default());
            newborn.announce(&mut settlement.headers);
        }
        if is_birth || is_resolved || !news.reserved.is_empty() || is_awaited.is_some() {
            settlement.debts.push(Debt::Guard(machine.group, news.encode()));
        }
    }
}

#[async_trait]
impl Stage for Act {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let Acting { machine, config, .. } = &*self.0;
        let request = &*passage.request;
        let version = request.identity.require_role(&self.0.action().roles).and_then(|()| {
            config.version.as_ref().map(|template| request.identity(template)).transpose()
        });
        let version = self.0.by_mode(version, passage)?.flatten();
        let Some(intent) = self.0.intent(&passage.holdings) else { return Ok(()) };
        let intent = Intent {
            versions: version.map(|text| versions_in(&text)).unwrap_or_default(),
            mode: config.mode,
            wait: if config.mode == EntityMode::Shadow { Duration::ZERO } else { *config.wait },
            is_retry: passage.holdings.is_resend() || config.mode == EntityMode::Observe,
            ..intent
        };
        let mut held = None;
        let verdict = machine.admit(&intent, &mut held, passage.store, &passage.deadline).await;
        if self.0.is_early(&verdict, held.as_ref()) && config.mode != EntityMode::Shadow {
            passage
                .holdings
                .held
                .extend(held.map(|it| Box::new(HeldEntity(self.0.clone(), it)) as _));
            return Err(Problem::TooEarly.into());
        }
        if let Some(mut hold) = held {
            if self.0.reserves {
                hold.forget_expired(passage.store).await;
            }
            passage.entity = for_plugins(&hold.entity);
            passage.holdings.held.push(Box::new(HeldEntity(self.0.clone(), hold)));
        }
        if let (Err(Objection::Refused(_, entity)), EntityMode::Enforce) = (&verdict, config.mode) {
            entity.announce(&mut passage.request.reply_headers);
        }
        match verdict.map_err(Objection::problem) {
            // An observer that went on unheld would leave a stale state for jobs to act on.
            Err(problem @ Problem::StoreUnavailable) if config.mode == EntityMode::Observe => {
                Err(problem.into())
            }
            verdict => Ok(self.0.by_mode(verdict, passage).map(drop)?),
        }
    }

    fn takes(&self) -> bool {
        true
    }

    fn longest(&self) -> Duration {
        *self.0.config.wait + self.0.machine.lookup_time()
    }

    async fn recover(&self, holdings: &mut Holdings, store: &Store) -> Result<(), StoreError> {
        if let Some(intent) = self.0.intent(holdings)
            && let Some(hold) = self.0.machine.adopt(&intent, store).await?
        {
            holdings.held.push(Box::new(HeldEntity(self.0.clone(), hold)));
        }
        Ok(())
    }
}

impl Held for HeldEntity {
    fn settle(self: Box<Self>, ending: &Ending, settlement: &mut Settlement) {
        let Self(acting, mut hold) = *self;
        match acting.is_awaited(ending) {
            Some(true) => hold.begin_awaiting(),
            Some(false) => hold.entity.end_awaiting(&acting.name),
            None => {}
        }
        hold.settle(ending.judgement, &ending.memo.reserved, settlement);
    }
}

impl Acting {
    fn action(&self) -> &Action {
        &self.machine.config.actions[&self.name]
    }

    /// `None` if only the answer will tell the id, or if it is missing and nothing is enforced.
    fn intent(&self, holdings: &Holdings) -> Option<Intent<'_>> {
        let holder = holder(holdings.key(), &holdings.memo);
        let id = holdings.memo.entity.clone()?;
        Some(Intent { actor: self.actor, ..Intent::retry(id, &self.name, self.action(), holder) })
    }

    /// Whether the action should be sent again, since the entity may yet be ready for it.
    fn is_early(&self, verdict: &Result<(), Objection>, held: Option<&Hold>) -> bool {
        let (machine, from) = (&self.machine.config, &self.action().from);
        self.config.early == Early::Retry
            && match (verdict, held) {
                (Err(Objection::Refused(Problem::WrongState(_), entity)), _) => {
                    machine.can_reach(entity.state.as_deref(), from)
                }
                // Only the backend can say that an entity doesn't exist yet.
                (Ok(()), Some(hold)) if machine.lookup.is_some() && hold.entity.state.is_none() => {
                    machine.can_reach(None, from)
                }
                _ => false,
            }
    }

    /// Whether the entity's jobs must wait for a retry of this notice; `None` changes nothing.
    fn is_awaited(&self, ending: &Ending) -> Option<bool> {
        match ending.judgement {
            _ if self.actor != Actor::Notifier => None,
            // What it waits for may be the work of one of those jobs.
            _ if matches!(ending.outcome, Outcome::NotSent(Problem::TooEarly)) => None,
            Judgement::Unclear(_) | Judgement::Unknown => Some(true),
            Judgement::Success => Some(false),
            _ if ending.resolver == Some(Resolver::Operator) => Some(false),
            Judgement::NotSent | Judgement::Failure(Refusal::Throttled) => Some(true),
            Judgement::Failure(_) => None,
        }
    }

    /// Only an enforced entity refuses. In the other modes a problem becomes `None`.
    fn by_mode<T>(
        &self,
        result: Result<T, Problem>,
        at: &mut Passage,
    ) -> Result<Option<T>, Problem> {
        if let (Err(problem), EntityMode::Shadow) = (&result, self.config.mode) {
            at.request.spare(at.route, "entity", problem);
        }
        if self.config.mode == EntityMode::Enforce { result.map(Some) } else { Ok(result.ok()) }
    }
}

fn holder(key: Option<Key>, memo: &Memo) -> Holder {
    Holder { name: key.map(|key| key.to_string()), serial: memo.serial }
}

fn for_plugins(entity: &Entity) -> Option<Box<host::Entity>> {
    Some(Box::new(host::Entity {
        machine: entity.machine.clone(),
        id: String::from_utf8_lossy(&entity.id).into(),
        state: entity.state.clone()?,
        version: entity.version.clone(),
    }))
}
