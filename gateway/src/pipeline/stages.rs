//! The stages before forwarding. Each passes at once on a route that doesn't use it.
//!
//! The rarer ones are boxed, so that they don't enlarge the future of every plain request.

use std::sync::Arc;

use super::settle::Taken;
use super::{Exchange, Route, results};
use crate::boxed::boxed;
use crate::config::Stage;
use crate::guards::idempotency::Admission;
use crate::guards::{Deadline, limits, locks};
use crate::plugins::{self, Reservation, Scene};
use crate::problem::Problem;
use crate::request::{Caller, Response};
use crate::template::Phase;

const SMALL_BODY: u64 = 8 << 10;

impl Exchange {
    /// The answer to a CORS preflight, or to a poll for an asynchronous result.
    pub(super) async fn answer_at_once(&mut self) -> Result<Option<Response>, Problem> {
        let preflight =
            self.gateway.rules.cors.as_ref().and_then(|cors| cors.preflight(&self.request.head));
        if preflight.is_none() && self.request.path.starts_with(results::PREFIX) {
            return boxed(|| self.poll_result()).await.map(Some);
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
        boxed(|| {
            limits::throttle(
                route.limits(phase),
                &mut self.request,
                &route.name,
                &self.gateway.store,
            )
        })
        .await
    }

    pub(super) async fn authenticate(&mut self, route: &Route) -> Result<(), Problem> {
        if let Some(auth) = &route.auth {
            self.request.stage("auth");
            self.request.identity = boxed(|| auth.verify(&self.request.head.headers)).await?;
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
            boxed(|| plugin.check(&mut self.request, &mut scene)).await?;
        }
        Ok(())
    }

    /// The response, on a route that does nothing else.
    pub(super) async fn issue_token(&mut self, route: &Route) -> Result<Option<Response>, Problem> {
        let Some(tokens) = &route.issuer else { return Ok(None) };
        self.request.stage("token");
        if route.upstream.is_none() {
            return boxed(|| tokens.answer(&self.request, &route.name, &self.gateway.store))
                .await
                .map(Some);
        }
        boxed(|| tokens.attach(&mut self.request, &route.name, &self.gateway.store)).await;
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
        boxed(|| taken.locks.take(lock, keys, &self.gateway.store, deadline)).await
    }
}
