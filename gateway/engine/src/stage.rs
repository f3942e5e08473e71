//! What a guard is to the pipeline: a stage that a request passes, and what it holds afterwards.

use std::time::Duration;

use async_trait::async_trait;
use host::Visits;
use proxy::problem::Problem;
use proxy::request::{Request, Response};
use store::{Key, Store, StoreError};

use crate::deadline::Deadline;
use crate::guards::limits::Postponed;
use crate::requests::{Claim, Ending, Memo};
use crate::settlement::Settlement;

pub(crate) type Reply = Result<Response, Problem>;

#[async_trait]
pub(crate) trait Stage: Send + Sync {
    /// What it takes goes into the passage's holdings at once, so that a refusal gives it back.
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop>;

    /// Whether it may take something, which makes its route a guarded one.
    fn takes(&self) -> bool {
        false
    }

    /// Whether it only looks at the request: it leaves nothing behind, and calls nobody.
    fn only_reads(&self) -> bool {
        false
    }

    /// The longest that it may wait, which every lease must allow for.
    fn longest(&self) -> Duration {
        Duration::ZERO
    }

    /// Finds in the store what `run` took, for a request that is settled without its gateway.
    async fn recover(&self, _: &mut Holdings, _: &Store) -> Result<(), StoreError> {
        Ok(())
    }
}

/// Something that a stage has taken.
pub(crate) trait Held: Send + Sync {
    fn settle(self: Box<Self>, ending: &Ending, settlement: &mut Settlement);
}

/// Why a request goes no further.
pub(crate) enum Stop {
    Refused(Problem),
    /// It is not meant for the backend, as a duplicate is not. There is nothing to settle.
    Answered(Box<Reply>),
}

/// A request on its way through the stages.
pub(crate) struct Passage<'a> {
    pub request: &'a mut Request,
    pub route: &'a str,
    pub router: &'a dyn Routing,
    pub store: &'a Store,
    pub deadline: Deadline,
    /// The route's entity, once it is known.
    pub entity: Option<Box<host::Entity>>,
    /// The server that has shown a page for this request, and so must take it.
    pub server: Option<usize>,
    pub holdings: Holdings,
    pub visits: Visits,
    pub postponed: Option<Box<Postponed>>,
}

/// What a stage that changes a request must ask of the router.
#[async_trait]
pub(crate) trait Routing: Sync {
    /// Whether the request, as it is now, is one for another route that has checks. If it is still
    /// one for `route`, it gets its path's parameters anew.
    async fn is_detour(&self, request: &mut Request, route: &str) -> bool;
}

/// All that a request has taken so far.
#[derive(Default)]
pub(crate) struct Holdings {
    pub claim: Option<Box<Claim>>,
    pub memo: Memo,
    /// They are settled last to first.
    pub held: Vec<Box<dyn Held>>,
}

impl Holdings {
    /// The key that the request came with.
    pub(crate) fn key(&self) -> Option<Key> {
        self.claim.as_ref()?.key()
    }

    pub(crate) fn is_resend(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.is_resend)
    }
}

impl Stop {
    pub(crate) fn answer(reply: Reply) -> Self {
        Self::Answered(Box::new(reply))
    }

    pub(crate) fn into_reply(self) -> Reply {
        match self {
            Self::Refused(problem) => Err(problem),
            Self::Answered(reply) => *reply,
        }
    }
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Refused(match error.is_overload {
            true => Problem::Overloaded("The gateway has no room for the stored answer."),
            false => Problem::StoreUnavailable,
        })
    }
}
