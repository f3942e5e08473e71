//! One attempt at a job: through its machine, past its key, to the upstream.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use config::OnUnknown;
use proxy::problem::Problem;
use proxy::request::Snapshot;
use proxy::request::headers::{self, IDEMPOTENCY_KEY, REQUEST_ID};
use proxy::upstream::{Outcome, Terms};
use room::Rank;
use store::{Commit, Committed, Expect, Fate, Group, Key, Lease, Space, Store, Stored, Write};
use tokio::time::Instant;

use super::{Job, JobRecord, State};
use crate::backoff::{doubled, jittered};
use crate::deadline::Deadline;
use crate::guards::machines::{Actor, Hold, Holder, Intent, Objection};
use crate::judgement::Judgement;
use crate::settlement::Settlement;
use crate::verify::Period;
use crate::workload::Place;

const MAX_ANSWER: usize = 1 << 20;
/// The first pause of a job that is put off, and the longest.
const DELAYS: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(5));
/// How long a job waits for a notice to be repeated. Payment providers give up at about this time.
const AWAIT_FOR: Duration = Duration::from_secs(3 * 86_400);
/// The longest that a receiver's `Retry-After` can put a job off.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Why a job is not sent.
enum Obstacle {
    /// For now; it costs no attempt.
    Delay(String),
    Lasting(State, String),
}

impl Job {
    pub(super) fn deadline(&self) -> Deadline {
        let lookup = self.machine.as_ref().map(|machine| machine.lookup_time()).unwrap_or_default();
        Deadline::new(lookup + self.upstream.time_to_call(), *self.upstream.config.timeout)
    }

    pub(super) async fn attempt(
        &self,
        mut record: JobRecord,
        (lease, place): (Lease, Place),
        deadline: &Deadline,
        store: &Store,
    ) {
        let (key, mut hold) = (lease.key, None);
        let started = Instant::now();
        let (judgement, fate) = match self.send(&record, key, &mut hold, deadline, store).await {
            Ok(outcome) => {
                let judgement = self.criteria.judge(&outcome, &Snapshot::default());
                let since = lease.taken_at + started.elapsed();
                let period = Period { since, lapse: since + deadline.lease() };
                let fate = self.conclude(&mut record, &outcome, &judgement, period);
                (judgement, fate)
            }
            Err(obstacle) => {
                record.attempts -= 1;
                (Judgement::NotSent, self.stand_back(&mut record, obstacle))
            }
        };
        let decision = Some((lease, record.write(key, fate)));
        let mut settlement = Settlement { decision, is_unconditional: true, ..Default::default() };
        if let Some(hold) = hold {
            hold.settle(&judgement, &[], &mut settlement);
        }
        let store = store.retrying();
        let mut storing = pin!(settlement.apply(&[], &store));
        let stored = match store.unless_retrying(&mut storing).await {
            Some(stored) => stored,
            None => {
                // It may be only this job's shard that is down.
                drop(place);
                storing.await
            }
        };
        // If even the retries fail, the attempt and its hold lapse, as after a crash.
        if let Ok(false) = stored {
            tracing::warn!(job = self.name, id = %key, "settled too late");
        }
    }

    async fn send(
        &self,
        record: &JobRecord,
        key: Key,
        hold: &mut Option<Hold>,
        deadline: &Deadline,
        store: &Store,
    ) -> Result<Outcome, Obstacle> {
        let request = record.call.as_ref().and_then(|call| call.request().ok());
        let mut request = request.ok_or(Obstacle::Lasting(State::Dead, "it has no call".into()))?;
        self.pass_machine(record, key, hold, deadline, store).await?;
        // After the machine, so that a job that is skipped uses up no key.
        self.claim_key(record, key, store).await?;
        if Instant::now() >= deadline.send_by {
            return Err(Obstacle::Delay("the store was slow".into()));
        }
        let ids = [(IDEMPOTENCY_KEY, &key.to_string()), (REQUEST_ID, &record.origin.request_id)];
        for (name, id) in ids {
            request.headers_mut().entry(name).or_insert_with(|| headers::escaped(id.as_bytes()));
        }
        let terms = Terms {
            send_by: deadline.send_by,
            is_guarded: self.config.on_unknown == OnUnknown::Hold,
            rank: Rank::Background,
            ..self.upstream.terms(MAX_ANSWER)
        };
        match self.upstream.call(request, &terms).await {
            Outcome::NotSent(why @ (Problem::LoginFailed | Problem::Overloaded(_))) => {
                Err(Obstacle::Delay(why.code().into()))
            }
            outcome => Ok(outcome),
        }
    }

    async fn pass_machine(
        &self,
        record: &JobRecord,
        key: Key,
        hold: &mut Option<Hold>,
        deadline: &Deadline,
        store: &Store,
    ) -> Result<(), Obstacle> {
        let Some((machine, id, name)) = self.entity_of(record) else { return Ok(()) };
        let action = &machine.config.actions[name];
        let intent = Intent::retry(id, name, action, Holder::job(key));
        let intent = Intent { actor: Actor::Job, ..intent };
        let skip = |why: String| Obstacle::Lasting(State::Skipped, why);
        machine.admit(&intent, hold, store, deadline).await.map_err(
            |objection| match objection {
                Objection::Held => Obstacle::Delay("its entity is held".into()),
                Objection::Uncertain => Obstacle::Delay("its entity is uncertain".into()),
                Objection::Awaiting(action, waited) => {
                    let note = format!("a notice of `{action}` has not reached the backend");
                    match waited < AWAIT_FOR {
                        true => Obstacle::Delay(note),
                        false => Obstacle::Lasting(State::Held, note),
                    }
                }
                Objection::Failed(problem) => Obstacle::Delay(problem.code().into()),
                Objection::Refused(_, entity) => {
                    skip(format!("its entity is `{}`", entity.state.unwrap_or_default()))
                }
            },
        )?;
        let is_gone =
            machine.config.lookup.is_some() && hold.iter().any(|hold| hold.entity.state.is_none());
        if is_gone && !action.creates() {
            Err(skip("the backend doesn't know its entity".into()))
        } else {
            Ok(())
        }
    }

    /// The key's record names the job that has it, so that job's later attempts pass.
    async fn claim_key(&self, record: &JobRecord, job: Key, store: &Store) -> Result<(), Obstacle> {
        let Some(digest) = &record.once else { return Ok(()) };
        let put = (Bytes::copy_from_slice(&job.0), Fate::lasting(*self.config.key_ttl));
        let write =
            Write { key: Group::new(Space::JobKey, &self.name).key(digest), put: Some(put) };
        let mut commit = Commit { replicated: true, ..Commit::new(Expect::Absent, write) };
        loop {
            match store.commit(&commit).await {
                Ok(Committed::Applied(_)) => return Ok(()),
                Ok(Committed::Conflict(_, Some(owner))) if *owner.value != job.0 => {
                    let note = "another job has used its key".into();
                    return Err(Obstacle::Lasting(State::Skipped, note));
                }
                // As a repeat of the commit that claimed it, which the replicas may never have got.
                Ok(Committed::Conflict(_, own)) => {
                    commit.version = own.map_or(commit.version, |it| it.version)
                }
                Err(error) => return Err(Obstacle::Delay(error.to_string())),
            }
        }
    }

    fn conclude(
        &self,
        record: &mut JobRecord,
        outcome: &Outcome,
        judgement: &Judgement,
        period: Period,
    ) -> Fate {
        let (note, asked) = match outcome {
            Outcome::Answered(answer) => (note_of(answer), answer.retry_after()),
            Outcome::NotSent(problem) | Outcome::Unknown(problem) => (problem.code().into(), None),
        };
        let state = match judgement {
            Judgement::Success => State::Delivered,
            _ if judgement.is_in_doubt() && self.config.on_unknown == OnUnknown::Hold => {
                return self.doubt(record, period, note);
            }
            _ if self.config.attempts.used_up(record.attempts) => State::Dead,
            _ => {
                record.delays = 0;
                self.end(record, State::Pending, note);
                let pause =
                    doubled(*self.config.backoff, record.attempts - 1, *self.config.max_backoff);
                return Fate::due_in(
                    jittered(pause).max(asked.unwrap_or_default().min(MAX_RETRY_AFTER)),
                );
            }
        };
        self.end(record, state, note)
    }

    fn stand_back(&self, record: &mut JobRecord, obstacle: Obstacle) -> Fate {
        match obstacle {
            Obstacle::Lasting(state, note) => self.end(record, state, note),
            Obstacle::Delay(note) => {
                self.end(record, State::Pending, note);
                record.delays = record.delays.saturating_add(1);
                Fate::due_in(doubled(DELAYS.0, record.delays - 1, DELAYS.1))
            }
        }
    }
}

fn note_of(answer: &proxy::request::Answer) -> String {
    let location = answer.response.headers().get(http::header::LOCATION);
    let location = location.filter(|_| answer.status().is_redirection());
    // Without the query or a `;jsessionid`, which may be secrets.
    let place = location.and_then(|it| it.to_str().ok()?.split(['?', ';', '#']).next());
    let redirect =
        place.map(|place| format!(", a redirect to {place:.200}, which jobs don't follow"));
    format!("the upstream answered {}{}", answer.status().as_u16(), redirect.unwrap_or_default())
}
