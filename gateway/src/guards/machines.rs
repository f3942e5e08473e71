//! State machines: an action holds its entity, must be legal in its state, and moves it on success.

mod entity;
mod hold;
mod lookup;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub(crate) use self::entity::Entity;
pub(crate) use self::hold::Hold;
use super::Deadline;
use crate::config::{self, Action, EntityMode};
use crate::problem::Problem;
use crate::request::Hasher;
use crate::store::{Fate, Group, Key, Seen, Space, Store};
use crate::upstream::Upstream;

pub(crate) struct Machine {
    pub name: String,
    pub config: config::Machine,
    pub group: Group,
    /// The upstream of its `lookup`.
    backend: Option<Arc<Upstream>>,
}

/// What a request or a job wants to do to an entity.
pub(crate) struct Intent<'a> {
    pub id: Bytes,
    pub action: &'a Action,
    /// The version that the client expects.
    pub version: Option<String>,
    /// The same for every try of one operation.
    pub holder: String,
    /// It may go on despite the unknown outcome of its own earlier try.
    pub is_retry: bool,
    pub mode: EntityMode,
    pub wait: Duration,
    /// Ask the backend even if the gateway thinks that it knows.
    pub always_look_up: bool,
}

/// Why an action is not allowed.
pub(crate) enum Objection {
    Held,
    Uncertain,
    /// With the entity as it is.
    Refused(Problem, Box<Entity>),
    Failed(Problem),
}

impl Machine {
    pub(crate) fn new(
        name: &str,
        config: &config::Machine,
        backend: Option<Arc<Upstream>>,
    ) -> Self {
        Self {
            name: name.into(),
            config: config.clone(),
            group: Group::new(Space::Entity, name),
            backend,
        }
    }

    pub(crate) fn key(&self, id: &[u8]) -> Key {
        self.group.key(&Hasher::default().part(&self.name).part(id).finish())
    }

    /// The time that a lookup may take.
    pub(crate) fn patience(&self) -> Duration {
        self.backend.as_ref().map(|to| to.patience() + *to.config.timeout).unwrap_or_default()
    }

    /// Holds the entity, putting the hold in `held`, where it stays whatever the result.
    ///
    /// In any mode but `Enforce` the caller goes on despite an objection.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        intent: &Intent<'_>,
        held: &mut Option<Box<Hold>>,
        store: &Store,
        deadline: &Deadline,
    ) -> Result<(), Objection> {
        let hold = held.insert(self.hold(intent, store, deadline).await?.into());
        if hold.is_contested {
            return Err(Objection::Held);
        }
        let mut verdict = judge(&hold.entity, intent);
        let is_worth_asking = intent.always_look_up
            || hold.entity.state.is_none()
            || hold.entity.doubt.is_some()
            || match &verdict {
                Err(Objection::Refused(Problem::StaleVersion(_), _)) => self.reads_versions(),
                verdict => verdict.is_err(),
            };
        if is_worth_asking && self.backend.is_some() {
            verdict = match self.look_up(hold, deadline).await {
                Ok(()) => judge(&hold.entity, intent),
                Err(problem) => Err(Objection::Failed(problem)),
            };
        }
        hold.applies = verdict.is_ok() || intent.mode == EntityMode::Shadow;
        verdict
    }

    /// The entity, for a route that only reports on it, unless its state is in doubt.
    pub(crate) async fn report(self: &Arc<Self>, id: Bytes, store: &Store) -> Option<Entity> {
        let seen = store.read::<Entity>(self.key(&id)).await.ok()?;
        if !seen.has_lapsed() || seen.value.as_ref().is_some_and(Entity::is_known) {
            return seen.value.filter(Entity::is_known_but_for_holder);
        }
        self.backend.as_ref()?;
        // In a task of its own, so that a client that leaves can't leave the entity held.
        let (machine, task_store) = (self.clone(), store.clone());
        let ask = async move {
            let deadline = Deadline::new(machine.patience(), Duration::ZERO);
            let action = Action::default();
            let intent = Intent::retry(id, &action, String::new());
            let mut hold = machine.hold(&intent, &task_store, &deadline).await.ok()?;
            let known = machine.look_up(&mut hold, &deadline).await.ok();
            let entity = known.map(|()| hold.entity.clone());
            hold.release(&task_store.patient()).await.ok()?;
            entity
        };
        store.tasks.spawn(ask).await.ok()?
    }

    async fn hold(
        self: &Arc<Self>,
        intent: &Intent<'_>,
        store: &Store,
        deadline: &Deadline,
    ) -> Result<Hold, Objection> {
        let key = self.key(&intent.id);
        let mut waiter = store.waiter(key, deadline.after_waiting(intent.wait));
        let mut seen: Seen<Entity> = store.read(key).await?;
        loop {
            let is_contested = !seen.has_lapsed();
            if is_contested && waiter.look_again().await {
                seen = store.read(key).await?;
                continue;
            }
            // Who goes on regardless takes the hold over, so that the entity ends up uncertain. In
            // shadow mode that is worth the harm only if no lookup will put the state right.
            let takes_over = intent.mode == EntityMode::Observe
                || (intent.mode == EntityMode::Shadow && self.backend.is_none());
            if is_contested && !takes_over {
                return Err(Objection::Held);
            }
            let entity =
                seen.value.clone().unwrap_or_else(|| Entity::new(&self.name, intent.id.clone()));
            if intent.mode == EntityMode::Enforce && self.backend.is_none() {
                // With nobody to ask, a refusal needs no hold.
                judge(&entity, intent)?;
            }
            let lease = deadline.lease().max(seen.lease_left());
            match store.take(&seen, &entity.in_doubt(&intent.holder), Fate::due_in(lease)).await? {
                Ok(taken) => {
                    return Ok(Hold::new(self, taken, lease, entity, intent, is_contested));
                }
                Err(current) => seen = current,
            }
        }
    }

    fn reads_versions(&self) -> bool {
        self.config.lookup.as_ref().is_some_and(|lookup| lookup.version.is_some())
    }
}

impl<'a> Intent<'a> {
    /// For an operation that may have been tried before.
    pub(crate) fn retry(id: Bytes, action: &'a Action, holder: String) -> Self {
        let (version, mode, wait, always_look_up) = Default::default();
        Self { id, action, version, holder, is_retry: true, mode, wait, always_look_up }
    }
}

/// The version in `3`, `"3"` or `W/"3"`; none in `*`.
pub(crate) fn expected_version(text: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(text);
    let version = text.trim().trim_start_matches("W/").trim_matches('"');
    (version != "*").then(|| version.into())
}

fn judge(entity: &Entity, intent: &Intent) -> Result<(), Objection> {
    if entity
        .doubt
        .as_ref()
        .is_some_and(|doubt| !(intent.is_retry && doubt.is_due_to(&intent.holder)))
    {
        return Err(Objection::Uncertain);
    }
    let from = &intent.action.from;
    let is_stale = intent.version.as_ref().is_some_and(|version| *version != entity.version);
    let problem = match &entity.state {
        Some(state) if from.is_empty() => Problem::WrongState(format!(
            "It exists already, in the state `{state}`. Read it, or create another."
        )),
        Some(state) if !from.contains(state) => Problem::WrongState(format!(
            "It is in the state `{state}`, and this needs `{}`. Read it again.",
            from.join("` or `")
        )),
        _ if is_stale && !entity.version.is_empty() => {
            Problem::StaleVersion(entity.version.clone())
        }
        _ => return Ok(()),
    };
    Err(Objection::Refused(problem, Box::new(entity.clone())))
}

impl Objection {
    pub(crate) fn problem(self) -> Problem {
        match self {
            Self::Held => Problem::Locked,
            Self::Uncertain => Problem::WrongState(
                "An earlier change may have taken effect. An operator must resolve that first."
                    .into(),
            ),
            Self::Refused(problem, _) | Self::Failed(problem) => problem,
        }
    }
}

impl From<crate::store::StoreError> for Objection {
    fn from(error: crate::store::StoreError) -> Self {
        Self::Failed(error.into())
    }
}
