//! The stages before forwarding. Each passes at once on a route that doesn't use it.
//!
//! The rarer ones are boxed, so that they don't enlarge the future of every plain request.

use std::sync::Arc;

use bytes::Bytes;

use super::settle::Taken;
use super::{Exchange, Route, results};
use crate::config::{EntityMode, Stage};
use crate::guards::idempotency::Admission;
use crate::guards::machines::{Entity, Intent, Objection, expected_version};
use crate::guards::{Deadline, limits, locks};
use crate::plugins::{self, Reservation, Scene};
use crate::problem::Problem;
use crate::request::{Caller, Response, Values, unless_missing};
use crate::telemetry::shadow_refusal;
use crate::template::Phase;

const SMALL_BODY: u64 = 8 << 10;

impl Exchange {
    /// The answer to a CORS preflight, or to a poll for an asynchronous result.
    pub(super) async fn answer_at_once(&mut self) -> Result<Option<Response>, Problem> {
        let preflight =
            self.gateway.rules.cors.as_ref().and_then(|cors| cors.preflight(&self.request.head));
        if preflight.is_none() && self.request.path.starts_with(results::PREFIX) {
            return Box::pin(self.poll_result()).await.map(Some);
        }
        Ok(preflight)
    }

    pub(super) async fn route(&mut self) -> Result<Arc<Route>, Problem> {
        let route = self.gateway.rules.router.choose(&mut self.request).await?.clone();
        self.request.fingerprint_of.clone_from(&route.fingerprint_of);
        Ok(self.route.insert(route).clone())
    }

    /// Fills in the `caller` template, if its values are known by `phase` and no plugin has spoken.
    pub(super) fn identify(&mut self, route: &Route, phase: Phase) {
        let is_due = route.caller_phase == Some(phase) && self.request.identity.known().is_none();
        if let Some(template) = route.config.caller.as_ref().filter(|_| is_due) {
            self.request.identity.caller = Caller::from_template(template, &self.request).map(Some);
        }
    }

    pub(super) async fn throttle(&mut self, route: &Route, phase: Phase) -> Result<(), Problem> {
        self.identify(route, phase);
        if route.limits(phase).is_empty() {
            return Ok(());
        }
        self.request.stage("limits");
        Box::pin(limits::throttle(
            route.limits(phase),
            &mut self.request,
            &route.name,
            &self.gateway.store,
        ))
        .await
    }

    pub(super) async fn authenticate(&mut self, route: &Route) -> Result<(), Problem> {
        if let Some(auth) = &route.auth {
            self.request.stage("auth");
            self.request.identity = Box::pin(auth.verify(&self.request.head.headers)).await?;
        }
        Ok(())
    }

    pub(super) async fn read_body(&mut self, route: &Route) -> Result<(), Problem> {
        let request = &mut self.request;
        let Some(upstream) = &route.upstream else {
            return request.content.read(route.max_body).await;
        };
        if route.reads_body {
            request.stage("body");
            request.content.read(route.max_body).await?;
            return request.content.require_plain(&request.head.headers);
        }
        match request.content.length() {
            // It then leaves in one packet with its head, and a slow client holds no backend up.
            Some(..=SMALL_BODY) => request.content.read(usize::MAX).await,
            // Old backends need a length, and only the whole body tells it.
            None if !upstream.config.chunked_requests => request.content.read(route.max_body).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn run_plugins(
        &mut self,
        route: &Route,
        stage: Stage,
        entity: Option<plugins::Entity>,
        reservations: &mut Vec<Reservation>,
    ) -> Result<(), Problem> {
        let mut scene =
            Scene { route: &route.name, entity, store: &self.gateway.store, reservations };
        for plugin in route.plugins(stage) {
            self.request.stage("plugin");
            Box::pin(plugin.check(&mut self.request, &mut scene)).await?;
        }
        Ok(())
    }

    /// The response, on a route that does nothing else.
    pub(super) async fn issue_token(&mut self, route: &Route) -> Result<Option<Response>, Problem> {
        let Some(tokens) = &route.issuer else { return Ok(None) };
        self.request.stage("token");
        if route.upstream.is_none() {
            return Box::pin(tokens.answer(&self.request, &route.name, &self.gateway.store))
                .await
                .map(Some);
        }
        Box::pin(tokens.attach(&mut self.request, &route.name, &self.gateway.store)).await;
        Ok(None)
    }

    /// Notes what settling will need, and claims the key with that. Returns a duplicate's response.
    pub(super) async fn claim_key(
        &mut self,
        route: &Route,
        taken: &mut Taken,
        deadline: &Deadline,
    ) -> Result<Option<Response>, Problem> {
        taken.pending.values.capture(&self.request, &route.remembered)?;
        taken.pending.entity = self.entity_id(route)?;
        let Some(idempotency) = &route.idempotency else { return Ok(None) };
        self.request.stage("idempotency");
        let is_async = route.config.respond_async && results::is_preferred(&self.request)?;
        match idempotency
            .admit(&self.request, &taken.pending, &self.gateway.store, deadline)
            .await?
        {
            Admission::First(claim) => taken.claim.insert(claim).is_async = is_async,
            Admission::Replay(response) => return Ok(Some(response)),
            Admission::Running(key) if is_async => return Ok(Some(results::accepted(route, key))),
            Admission::Running(_) => return Err(Problem::InProgress),
            Admission::Unkeyed => {}
        }
        Ok(None)
    }

    pub(super) async fn lock(
        &mut self,
        route: &Route,
        taken: &mut Taken,
        deadline: &Deadline,
    ) -> Result<(), Problem> {
        let Some(lock) = &route.config.lock else { return Ok(()) };
        self.request.stage("lock");
        let keys = locks::keys(lock, &self.request)?;
        Box::pin(taken.locks.take(lock, keys, &self.gateway.store, deadline)).await
    }

    /// Returns the entity as plugins see it.
    pub(super) async fn hold_entity(
        &mut self,
        route: &Route,
        taken: &mut Taken,
        deadline: &Deadline,
    ) -> Result<Option<plugins::Entity>, Problem> {
        let Some((entity, machine, action)) = route.action() else {
            return self.report_entity(route).await;
        };
        self.request.stage("entity");
        let version = self.request.identity.require_role(&action.roles).and_then(|()| {
            entity.version.as_ref().map(|template| self.request.text(template)).transpose()
        });
        let version = self.excuse(route, entity.mode, version)?.flatten();
        let Some(id) = taken.pending.entity.clone() else { return Ok(None) };
        let anyone = || hex::encode(rand::random::<[u8; 16]>());
        let holder = taken.claim.as_ref().map_or_else(anyone, |claim| claim.key().to_string());
        let intent = Intent {
            version: version.and_then(|text| expected_version(&text)),
            mode: entity.mode,
            wait: if entity.mode == EntityMode::Shadow { Default::default() } else { *entity.wait },
            is_retry: taken.is_resend(),
            ..Intent::retry(id, action, holder)
        };
        let verdict =
            Box::pin(machine.admit(&intent, &mut taken.hold, &self.gateway.store, deadline)).await;
        if let Err(Objection::Refused(_, entity)) = &verdict {
            entity.announce(&mut self.request.reply_headers);
        }
        match verdict.map_err(Objection::problem) {
            // An observer that went on unheld would leave a stale state for jobs to act on.
            Err(Problem::StoreUnavailable) if entity.mode == EntityMode::Observe => {
                return Err(Problem::StoreUnavailable);
            }
            verdict => self.excuse(route, entity.mode, verdict)?,
        };
        Ok(taken.hold.as_ref().and_then(|hold| self.show(&hold.entity)))
    }

    /// Read before forwarding: a version that is newer than the page would let a stale edit pass.
    pub(super) async fn report_entity(
        &mut self,
        route: &Route,
    ) -> Result<Option<plugins::Entity>, Problem> {
        let (Some(machine), Some(id)) = (&route.machine, self.entity_id(route)?) else {
            return Ok(None);
        };
        self.request.stage("entity");
        let entity = Box::pin(machine.report(id, &self.gateway.store)).await;
        Ok(entity.and_then(|entity| self.show(&entity)))
    }

    /// `None` if only the answer will tell it, or if it is missing and nothing is enforced.
    fn entity_id(&self, route: &Route) -> Result<Option<Bytes>, Problem> {
        let Some(entity) = route.config.entity.as_ref().filter(|e| !e.id.reads_response()) else {
            return Ok(None);
        };
        let id = self.request.text(&entity.id).map(Bytes::from);
        if entity.action.is_some() {
            self.excuse(route, entity.mode, id)
        } else {
            unless_missing(id)
        }
    }

    fn show(&mut self, entity: &Entity) -> Option<plugins::Entity> {
        entity.announce(&mut self.request.reply_headers);
        Some(plugins::Entity {
            machine: entity.machine.clone(),
            id: String::from_utf8_lossy(&entity.id).into(),
            state: entity.state.clone()?,
            version: entity.version.clone(),
        })
    }

    /// Only an enforced entity refuses.
    fn excuse<T>(
        &self,
        route: &Route,
        mode: EntityMode,
        result: Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        if let (Err(problem), EntityMode::Shadow) = (&result, mode) {
            shadow_refusal(&route.name, "entity", problem.code(), self.request.id());
        }
        if mode == EntityMode::Enforce { result.map(Some) } else { Ok(result.ok()) }
    }
}
