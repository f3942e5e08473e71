//! The stage of a route's `entity`: its modes, and what clients and plugins are told of it.

use bytes::Bytes;

use super::settle::Taken;
use super::{Exchange, Route};
use crate::boxed::boxed;
use crate::config::EntityMode;
use crate::guards::Deadline;
use crate::guards::machines::{Entity, Intent, Objection, expected_version};
use crate::plugins;
use crate::problem::Problem;
use crate::request::{Values, unless_missing};
use crate::telemetry::shadow_refusal;

impl Exchange {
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
            boxed(|| machine.admit(&intent, &mut taken.hold, &self.gateway.store, deadline)).await;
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
        let entity = boxed(|| machine.report(id, &self.gateway.store)).await;
        Ok(entity.and_then(|entity| self.show(&entity)))
    }

    /// `None` if only the answer will tell it, or if it is missing and nothing is enforced.
    pub(super) fn entity_id(&self, route: &Route) -> Result<Option<Bytes>, Problem> {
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
