//! Asking the backend whether it acted, and what its answer is worth. Requests and jobs share this.

mod attempts;
pub(crate) mod stored;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use config::template::{Condition, Placeholder};
use http::{Response, StatusCode};
use proxy::problem::Problem;
use proxy::request::{
    Answer, Scope, Snapshot, Truth, Values, WithVars, render_call, render_message,
};
use proxy::upstream::{Terms, Upstream};
use room::Rank;
use store::Time;
use telemetry::{METRICS, labels};

pub use self::attempts::{Attempt, Attempts};
use crate::backoff::{doubled, jittered};
use crate::call::StoredCall;
use crate::deadline::Deadline;

const MAX_ANSWER: usize = 4 << 20;
/// The pause after the first call that decides nothing, and the longest.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(300));
/// The pause after a call for which there was no room.
pub(crate) const NO_ROOM: Duration = Duration::from_secs(1);

pub struct Verifier {
    pub config: config::Verify,
    /// "route" or "job", and its name.
    owner: (&'static str, String),
    upstream: Arc<Upstream>,
    found: Condition,
    not_found: Option<Condition>,
    remembered: Vec<Placeholder>,
    /// Those of its `vars` that the route's jobs or entity read.
    pub(crate) supplies: Vec<Placeholder>,
}

/// All that asking takes, beside the config.
#[derive(Clone, PartialEq)]
pub struct Question {
    pub call: StoredCall,
    /// The name of the upstream that the call is for.
    upstream: String,
    /// What the conditions and `answer` read of the request, and the names of all that they looked for.
    values: Snapshot,
    sought: Vec<String>,
    /// Its key was stored to last this long, so no reload changes it.
    pub(crate) give_up_after: Duration,
}

/// The times that matter to a doubt.
#[derive(Clone, Copy, Default)]
pub(crate) struct Period {
    pub since: Time,
    /// The end of the lease: until then the backend may be at work.
    pub lapse: Time,
}

/// One call, and what came of it.
pub struct Hearing {
    pub finding: Finding,
    /// The call's own answer. It was got with the service's rights, so no client may see it.
    pub heard: Option<Answer>,
}

/// What stands in for the backend's own answer.
pub struct Proof {
    /// The configured `answer`, or an empty one.
    pub answer: Response<Bytes>,
    /// The values that its `vars` supply.
    pub(crate) values: Snapshot,
}

pub enum Finding {
    Found(Box<Proof>),
    NotFound,
    /// With the reason.
    Undecided(String),
    /// The call was never sent, so it counts as no attempt.
    NoRoom,
}

impl Verifier {
    pub(crate) fn new(
        owner: (&'static str, &str),
        config: &config::Verify,
        upstream: Arc<Upstream>,
    ) -> Self {
        Self {
            config: config.clone(),
            owner: (owner.0, owner.1.into()),
            upstream,
            found: config.found.for_a_2xx_by_default(),
            not_found: config.not_found.as_ref().map(Condition::for_a_2xx_by_default),
            remembered: config.remembered().into_iter().cloned().collect(),
            supplies: Vec::new(),
        }
    }

    pub(crate) fn question(&self, from: &impl Values) -> Result<Question, Problem> {
        let call = render_call(
            &self.config.call(),
            &WithVars(from, &self.config.vars),
            self.upstream.config.charset,
        )?;
        let mut values = Snapshot::default();
        values.copy(from, &self.remembered)?;
        Ok(Question {
            call: StoredCall::of(call),
            upstream: self.config.upstream.clone(),
            values,
            sought: self.remembered.iter().map(|value| value.name.clone()).collect(),
            give_up_after: *self.config.give_up_after,
        })
    }

    /// How long a call may keep its record from the other gateways.
    pub(crate) fn lease(&self) -> Duration {
        Deadline::new(self.upstream.time_to_call(), *self.upstream.config.timeout).lease()
    }

    /// Makes the call. `now` is a time that the store gave before it.
    pub(crate) async fn ask(
        &self,
        question: &Question,
        (period, now): (Period, Time),
        rank: Rank,
    ) -> Hearing {
        let undecided = |why: String| Hearing { finding: Finding::Undecided(why), heard: None };
        if question.upstream != self.config.upstream {
            return undecided(format!("its call is for the upstream `{}`", question.upstream));
        }
        if let Some(new) = self.remembered.iter().find(|it| !question.sought.contains(&it.name)) {
            return undecided(format!("it was stored without {}", new.name));
        }
        let Ok(request) = question.call.request() else {
            return undecided("its call can't be read".into());
        };
        let terms = Terms { is_repeatable: true, rank, ..self.upstream.terms(MAX_ANSWER) };
        let heard = match self.upstream.call(request, &terms).await.into_result() {
            Ok(heard) => heard,
            Err(Problem::Overloaded(_)) => {
                return Hearing { finding: Finding::NoRoom, heard: None };
            }
            Err(problem) => return undecided(problem.code().into()),
        };
        let finding = match self.read(question, &heard) {
            Finding::NotFound if now < self.frees_at(period) => Finding::Undecided(format!(
                "not found, but the backend may still commit until {}",
                self.frees_at(period)
            )),
            finding => finding,
        };
        Hearing { finding, heard: Some(heard) }
    }

    /// The pause before the next call; `None` if it is time to give up.
    pub(crate) fn pause(
        &self,
        question: &Question,
        attempts: &Attempts,
        period: Period,
        now: Time,
    ) -> Option<Duration> {
        let left = Some(question.gives_up_at(period).since(now)).filter(|left| !left.is_zero())?;
        let pause = jittered(doubled(PAUSES.0, attempts.count.saturating_sub(1), PAUSES.1));
        let last_began = attempts.kept.last().map_or(now, |attempt| attempt.time);
        // However long the pauses have become, one call begins as soon as it can free.
        let to_freeing = (self.not_found.is_some() && last_began < self.frees_at(period))
            .then(|| self.frees_at(period).since(now));
        Some(pause.min(left).min(to_freeing.unwrap_or(pause)))
    }

    /// Counts a call, or the end of asking.
    pub(crate) fn count(&self, result: &str) {
        let (kind, name) = &self.owner;
        let labels = labels([("kind", kind), ("name", name), ("result", result)]);
        METRICS.verifications.get_or_create(&labels).inc();
    }

    pub(crate) fn count_resolution(&self, period: Period, now: Time) {
        let labels = labels([("kind", self.owner.0), ("name", &self.owner.1)]);
        METRICS
            .verify_seconds
            .get_or_create(&labels)
            .observe(now.since(period.since).as_secs_f64());
    }

    fn frees_at(&self, period: Period) -> Time {
        period.lapse + *self.config.free_after
    }

    fn read(&self, question: &Question, heard: &Answer) -> Finding {
        use Truth::{CantTell, No, Yes};
        let values =
            Scope { request: &question.values, answer: Some(heard), vars: &self.config.vars };
        let not_found = self.not_found.as_ref().map_or(No, |it| Truth::of(it, &values));
        Finding::Undecided(match (Truth::of(&self.found, &values), not_found) {
            (Yes, No) => match self.proof(&values) {
                Ok(proof) => return Finding::Found(Box::new(proof)),
                Err(Problem::MissingValue(name)) => format!("found, but it lacks {name}"),
                Err(why) => format!("found, but {why}"),
            },
            (No, Yes) => return Finding::NotFound,
            (Yes, Yes) => "it meets both `found` and `not_found`".into(),
            (No, No) => "it meets neither `found` nor `not_found`".into(),
            (CantTell(why), _) => format!("`found` can't tell: {why}"),
            (_, CantTell(why)) => format!("`not_found` can't tell: {why}"),
        })
    }

    fn proof(&self, heard: &Scope) -> Result<Proof, Problem> {
        let mut values = Snapshot::default();
        for var in &self.supplies {
            values.set(var, Some(&heard.text(&var.clone().into())?));
        }
        Ok(Proof { answer: self.answer(heard)?, values })
    }

    fn answer(&self, values: &Scope) -> Result<Response<Bytes>, Problem> {
        let Some(answer) = &self.config.answer else { return Ok(Response::default()) };
        let (headers, body) =
            render_message(&answer.headers, answer.bodies().first(), values, None)?;
        let mut response = Response::new(body);
        *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or_default();
        *response.headers_mut() = headers;
        Ok(response)
    }
}

impl Question {
    pub(crate) fn gives_up_at(&self, period: Period) -> Time {
        period.since + self.give_up_after
    }
}

impl Hearing {
    /// What a record keeps of it.
    pub fn attempt(&self, time: Time) -> Attempt {
        let (result, note) = match &self.finding {
            Finding::Found(_) => ("found", ""),
            Finding::NotFound => ("not-found", ""),
            Finding::Undecided(why) => ("undecided", why.as_str()),
            Finding::NoRoom => ("undecided", "overloaded"),
        };
        let status = self.heard.as_ref().map(|answer| answer.status().as_u16());
        Attempt { time, status, result: result.into(), note: note.into() }
    }
}
