//! What a request or a job wants to do to an entity, and whether it may.

use std::time::Duration;

use bytes::Bytes;
use config::{Action, EntityMode};
use proxy::problem::Problem;
use store::StoreError;

use super::entity::{Entity, Holder};

pub(crate) struct Intent<'a> {
    pub id: Bytes,
    pub name: &'a str,
    pub action: &'a Action,
    /// The client expects one of these. If there are none, any will do.
    pub versions: Vec<String>,
    pub holder: Holder,
    /// It may go on despite the unknown outcome of its own earlier try.
    pub is_retry: bool,
    pub mode: EntityMode,
    pub wait: Duration,
    pub actor: Actor,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Actor {
    #[default]
    Client,
    /// An authenticated observer, such as a payment provider. It tells of something that has
    /// happened, so the entity's jobs wait until the backend has heard it.
    Notifier,
    /// Nobody is there to notice a mistake, so it always asks the backend first.
    Job,
}

/// Why an action is not allowed.
pub(crate) enum Objection {
    Held,
    Uncertain,
    /// A notice of this action has not got through, for this long.
    Awaiting(String, Duration),
    /// With the entity as it is.
    Refused(Problem, Box<Entity>),
    Failed(Problem),
}

impl<'a> Intent<'a> {
    /// For an operation that may have been tried before.
    pub(crate) fn retry(id: Bytes, name: &'a str, action: &'a Action, holder: Holder) -> Self {
        let (versions, mode, wait, actor) = Default::default();
        Self { id, name, action, versions, holder, is_retry: true, mode, wait, actor }
    }

    /// Whether all that the entity is unsure of is an earlier try of this.
    pub(super) fn repeats_doubt_of(&self, entity: &Entity) -> bool {
        self.is_retry && entity.doubt.as_ref().is_some_and(|doubt| doubt.is_due_to(&self.holder))
    }

    pub(super) fn check(&self, entity: &Entity) -> Result<(), Objection> {
        if entity.doubt.is_some() && !self.repeats_doubt_of(entity) {
            return Err(Objection::Uncertain);
        }
        let from = &self.action.from;
        let is_stale = !self.versions.is_empty() && !self.versions.contains(&entity.version);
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
}

/// The version in `3`, `"3"` or `W/"3"`; none in `*`.
pub(super) fn version_in(text: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(text);
    let version = text.trim().trim_start_matches("W/").trim_matches('"');
    (version != "*").then(|| version.into())
}

/// The same, or all those in a list such as `"3", W/"4"`.
pub(super) fn versions_in(text: &[u8]) -> Vec<String> {
    let quoted = Vec::from_iter(text.split(|byte| *byte == b'"').skip(1).step_by(2));
    let parts = if quoted.len() > 1 { quoted } else { vec![text] };
    parts.into_iter().filter_map(version_in).collect()
}

impl Objection {
    pub(super) fn problem(self) -> Problem {
        match self {
            Self::Held | Self::Awaiting(..) => Problem::Locked,
            Self::Uncertain => Problem::WrongState(
                "An earlier change may have taken effect. An operator must resolve that first."
                    .into(),
            ),
            Self::Refused(problem, _) | Self::Failed(problem) => problem,
        }
    }
}

impl From<StoreError> for Objection {
    fn from(_: StoreError) -> Self {
        Self::Failed(Problem::StoreUnavailable)
    }
}
