//! A route's stages in order. Running a request, `explain` and the router all read this one list.

mod ending;
mod planner;

use std::sync::Arc;

use config::template::{Placeholder, Template};
use host::Plugin;
use proxy::request::Values;

pub(super) use self::planner::Planner;
use crate::guards::limits::Limits;
use crate::jobs::Job;
use crate::judgement::Criteria;
use crate::requests::KeyTerms;
use crate::stage::{Passage, Stage, Stop};

#[derive(Default)]
pub struct Plan {
    /// What every request passes, replays too.
    pub(super) admit: Vec<Step>,
    /// What follows. On a guarded route it goes on even if the client leaves.
    pub(super) take: Vec<Step>,
    /// The limits that may be counted together with the claim, and their place in `admit`.
    late_limits: Option<(usize, Arc<Limits>)>,
    /// It takes something that must be settled, so its requests are sent once and heard out.
    pub(crate) is_guarded: bool,
    pub(super) criteria: Criteria,
    pub(super) keys: KeyTerms,
    pub(super) jobs: Vec<Arc<Job>>,
    /// The plugins that see answers.
    pub(super) editors: Vec<Arc<Plugin>>,
    /// The values that the jobs and the entity read.
    pub(super) needs: Vec<Placeholder>,
    /// The entity's id, if only the answer tells it.
    pub(super) newborn: Option<Template>,
    /// What `explain` says of forwarding and settling.
    ending: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Step {
    pub stage: Arc<dyn Stage>,
    purpose: Purpose,
    /// The name of its span in a trace, if it has one.
    span: Option<&'static str>,
    /// What `explain` says of it.
    lines: Vec<String>,
    /// The stage again, if it is of this kind.
    limits: Option<Arc<Limits>>,
}

/// The last limits, if nothing but reading lies between them and the first stage that takes.
fn late_limits(admit: &[Step], take: &[Step]) -> Option<(usize, Arc<Limits>)> {
    let place = admit.iter().rposition(|step| !step.stage.only_reads())?;
    take.iter().find(|step| !step.stage.only_reads()).filter(|step| step.stage.takes())?;
    Some((place, admit[place].limits.clone()?))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It goes by the address that the client has.
    Screen,
    /// It names the caller, with no proof.
    Identify,
    Authenticate,
    /// It is a limit that applies before the caller is known.
    EarlyLimit,
    /// Any other check that a client would gain by avoiding.
    Check,
    Other,
}

pub(super) async fn run(steps: &[Step], passage: &mut Passage<'_>) -> Result<(), Stop> {
    for step in steps {
        if let Some(span) = step.span {
            passage.request.stage(span);
        }
        let result = step.stage.run(passage).await;
        // Their refusal wins, as it would have come first.
        if let Some(limits) = passage.postponed.take_if(|_| result.is_err() || step.stage.takes()) {
            Box::pin(limits.judge(passage)).await?;
        }
        if let Err(stop) = result {
            if let (Stop::Refused(_), [_, ..]) = (&stop, &step.lines[..]) {
                passage.request.trail.note("check", step.name());
            }
            return Err(stop);
        }
    }
    Ok(())
}

impl Step {
    /// As in `rule small-orders`, or `lock`.
    fn name(&self) -> String {
        Vec::from_iter(self.lines.iter().filter_map(|line| line.split(" = ").next())).join(", ")
    }
}

impl Plan {
    /// Runs `admit`. It may leave limits in the passage, which `take` then counts.
    pub(super) async fn admit(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let mut rest = &self.admit[..];
        if let Some((place, limits)) = &self.late_limits {
            run(&rest[..*place], passage).await?;
            passage.postponed = limits.postpone(passage);
            rest = &rest[place + usize::from(passage.postponed.is_some())..];
        }
        run(rest, passage).await
    }

    /// A line for each thing that happens to a request, in order.
    pub fn explain(&self) -> impl Iterator<Item = &String> {
        self.steps().flat_map(|step| &step.lines).chain(&self.ending)
    }

    /// Whether it is only for some callers, or some addresses.
    pub(super) fn is_private(&self) -> bool {
        self.admit
            .iter()
            .any(|step| matches!(step.purpose, Purpose::Screen | Purpose::Authenticate))
    }

    /// Whether `auth` or a plugin vouches for the caller.
    pub fn authenticates(&self) -> bool {
        self.admit.iter().any(|step| step.purpose == Purpose::Authenticate)
    }

    /// Whether a request could gain anything by going round this route.
    pub(super) fn has_checks(&self) -> bool {
        let is_check = |step: &Step| !matches!(step.purpose, Purpose::Identify | Purpose::Other);
        self.is_guarded || self.steps().any(is_check)
    }

    /// Whether a success with these values leaves a job or the entity wanting.
    pub(super) fn lacks_a_value(&self, values: &impl Values) -> bool {
        self.newborn.iter().any(|id| values.identity(id).is_err())
            || self.jobs.iter().any(|job| job.lacks_a_value(values))
    }

    pub(super) fn only(&self, purposes: &[Purpose]) -> Vec<Step> {
        self.admit.iter().filter(|step| purposes.contains(&step.purpose)).cloned().collect()
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.admit.iter().chain(&self.take)
    }
}
