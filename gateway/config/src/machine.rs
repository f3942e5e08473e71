//! `[machines.NAME]`, and the `entity` of a route or a job.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;

use super::units::{FieldName, Lifetime, List, Pause, Span, Verb};
use super::{Call, CallBody, Document, Named};
use crate::template::{Condition, Template, Vars};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    pub actions: Named<Action>,
    pub lookup: Option<Lookup>,
    /// How long an entity is remembered after its last change; "forever" by default.
    pub ttl: Option<Lifetime>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Action {
    /// The states that allow it. Without any, the action creates the entity.
    pub from: List<String>,
    /// The state after it; unchanged by default.
    pub to: Option<String>,
    /// The caller needs one of these.
    pub roles: List<String>,
    /// Give back the reservations that earlier actions made.
    pub release: bool,
}

/// How to ask the backend about the entity `{id}`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub upstream: String,
    /// GET by default.
    pub method: Option<Verb>,
    pub path: Template,
    #[serde(default)]
    pub headers: BTreeMap<FieldName, Template>,
    pub json: Option<Document>,
    pub form: Option<Named<Template>>,
    pub xml: Option<Template>,
    pub body: Option<Template>,
    /// Values that patterns take out of `{id}` or the answer.
    #[serde(default)]
    pub vars: Vars,
    /// The answer describes the entity; any 2xx by default.
    pub success: Option<Condition>,
    /// The backend has no such entity; 404 or 410 by default.
    pub not_found: Option<Condition>,
    /// Where the answer has the state.
    pub state: Template,
    /// Where the answer has the version.
    pub version: Option<Template>,
    /// The backend's own words for each state.
    #[serde(default)]
    pub states: Named<List<String>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entity {
    pub machine: String,
    pub id: Template,
    /// Without one, the route only reports the entity's state and version.
    pub action: Option<String>,
    /// The version that the client expects, such as `{header.if-match}`.
    pub version: Option<Template>,
    /// How long to wait while another request holds the entity.
    #[serde(default = "default_wait")]
    pub wait: Pause,
    #[serde(default)]
    pub mode: EntityMode,
    #[serde(default)]
    pub early: Early,
}

/// What becomes of an action that the entity is not ready for, but still may be.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Early {
    /// The same as in any other wrong state, by the `mode`.
    #[default]
    Judge,
    /// 503 `too-early`, so that its sender tries again.
    Retry,
}

fn default_wait() -> Pause {
    Pause(*Span::seconds(5))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EntityMode {
    #[default]
    Enforce,
    /// Hold the entity, but never refuse.
    Observe,
    /// Count and log what would be refused, and forward it.
    Shadow,
}

impl Action {
    pub fn creates(&self) -> bool {
        self.from.is_empty()
    }
}

impl Lookup {
    pub fn call(&self) -> Call<'_> {
        let method = self.method.as_ref().map_or(http::Method::GET, |method| method.0.clone());
        let bodies = CallBody::given(&self.json, &self.form, &self.xml, &self.body);
        Call { method, path: &self.path, headers: &self.headers, bodies }
    }
}

impl Machine {
    pub fn states(&self) -> BTreeSet<&str> {
        let named = self.actions.values().flat_map(|action| action.from.iter().chain(&action.to));
        named.map(String::as_str).collect()
    }

    /// Whether some actions lead from `state`, or from no entity at all, to one of `goals`.
    pub fn can_reach(&self, state: Option<&str>, goals: &[String]) -> bool {
        self.can_reach_without(None, state, goals)
    }

    fn can_reach_without(
        &self,
        shunned: Option<&str>,
        state: Option<&str>,
        goals: &[String],
    ) -> bool {
        let mut reached = BTreeSet::from([state]);
        while let Some(next) = self.actions.values().find_map(|action| {
            let can_run = (action.creates() && state.is_none())
                || action.from.iter().any(|from| reached.contains(&Some(from)));
            let to = action.to.as_deref().filter(|to| can_run && Some(*to) != shunned);
            to.filter(|to| !reached.contains(&Some(to)))
        }) {
            reached.insert(Some(next));
        }
        goals.iter().any(|goal| reached.contains(&Some(goal)))
    }

    /// Whether an entity can be in `state` only by way of the action's `to`, and can't need the action again.
    pub fn is_past(&self, state: &str, action: &Action) -> bool {
        let (Some(to), here) = (action.to.as_deref(), [state.into()]) else { return false };
        let mut starts = action.from.iter().map(|from| Some(&**from)).chain([None]);
        self.can_reach(Some(to), &here)
            && !starts.any(|start| self.can_reach_without(Some(to), start, &here))
            && !self.can_reach(Some(state), &action.from)
    }

    /// States that neither a creating action nor `lookup.states` leads to, by any chain of actions.
    pub(super) fn unreachable(&self) -> BTreeSet<&str> {
        // Entities that are created elsewhere may be first seen in any state.
        if !self.actions.values().any(Action::creates) {
            return BTreeSet::new();
        }
        let mut left = self.states();
        left.retain(|state| !self.lookup.iter().any(|lookup| lookup.states.contains_key(*state)));
        while let Some(reached) = self.actions.values().find_map(|action| {
            let can_run = action.creates() || action.from.iter().any(|s| !left.contains(&**s));
            action.to.as_deref().filter(|to| can_run && left.contains(to))
        }) {
            left.remove(reached);
        }
        left
    }
}
