//! A claimed key, and what each outcome makes of it.

use std::time::Duration;

use super::record::StoredResponse;
use super::{Idempotency, KeyRecord, Pending, Standing, State};
use crate::config::ReleaseOn;
use crate::guards::{Ending, Origin};
use crate::problem::whole_seconds;
use crate::request::{Answer, Body, Values, Within};
use crate::store::{Fate, Key, Lease, Queue, Seen, Space, Store, StoreError, Stored, When, Write};
use crate::upstream::Outcome;

/// How long the answer to an asynchronous request stays readable, if it freed the key.
const RECEIPT: Duration = Duration::from_secs(3600);

#[must_use = "a claim is settled"]
pub(crate) struct Claim {
    lease: Lease,
    /// Keeps the record until an operator has seen it, and tells when the lease ends.
    until_lapse: Fate,
    record: KeyRecord,
    /// On a resend, the try before it. That stays unknown unless this one is answered.
    pub earlier: Option<Pending>,
    /// The client has had a 202, and will poll.
    pub is_async: bool,
    /// What `decide` chose: the key's write, and any others.
    verdict: Option<(Write, Vec<Write>)>,
}

impl Claim {
    pub(super) fn new(
        lease: Lease,
        lasting: Duration,
        record: KeyRecord,
        earlier: Option<Pending>,
    ) -> Box<Self> {
        let until_lapse = Fate::Due(Queue::Active, When::At(lease.taken_at + lasting));
        Box::new(Self { lease, until_lapse, record, earlier, is_async: false, verdict: None })
    }

    /// Takes over the claim of an unknown request, for an operator. An error says why not.
    pub(crate) fn adopt(
        seen: &Seen<KeyRecord>,
        store: &Store,
    ) -> Result<(Box<Self>, Pending), String> {
        let (Some(Standing::Unknown(pending)), Some(lease), Some(record)) =
            (Standing::of(seen, store), Lease::adopt(seen), &seen.value)
        else {
            return Err("its outcome is not unknown".into());
        };
        if !seen.has_lapsed() {
            let left = whole_seconds(seen.lease_left());
            return Err(format!("the backend may still be at work: its lease lapses in {left} s"));
        }
        Ok((Self::new(lease, Duration::ZERO, record.clone(), None), pending.clone()))
    }

    /// Stores what plugins have added to `pending` since the claim. False if the claim was lost.
    pub(crate) async fn amend(
        &mut self,
        pending: &Pending,
        store: &Store,
    ) -> Result<bool, StoreError> {
        self.record.state = State::Running(pending.after(self.earlier.as_ref()));
        let write = self.record.write(self.key(), self.until_lapse);
        self.lease.amend(store, write).await
    }

    pub(crate) fn key(&self) -> Key {
        self.lease.key
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.record.origin
    }

    /// Chooses the key's fate, and copies what it needs from the outcome.
    pub(crate) fn decide(
        &mut self,
        rules: &Idempotency,
        outcome: &Outcome,
        ending: Ending,
        pending: &Pending,
    ) {
        let (key, config) = (self.key(), &rules.config);
        let mut write = |state, key, fate| {
            self.record.state = state;
            self.record.write(key, fate)
        };
        let stored = |response| State::Done(StoredResponse::of(response, config.replay_cookies));
        let refusal;
        let response = match outcome {
            Outcome::NotSent(_) if self.earlier.is_some() => return,
            Outcome::Unknown(_) => {
                let state = State::Unknown(pending.after(self.earlier.as_ref()));
                self.verdict = Some((write(state, key, self.until_lapse), Vec::new()));
                return;
            }
            Outcome::Answered(answer) if !releases(&config.release_on, answer, ending, pending) => {
                let fate = Fate::lasting(*config.ttl);
                self.verdict = Some((write(stored(&answer.response), key, fate), Vec::new()));
                return;
            }
            Outcome::Answered(answer) => &answer.response,
            Outcome::NotSent(problem) => {
                refusal = problem.response("").map(Body::from);
                &refusal
            }
        };
        let receipt = (self.is_async).then(|| {
            write(stored(response), key.moved_to(Space::Receipt), Fate::lasting(Some(RECEIPT)))
        });
        let freed = match &rules.tokens {
            Some(tokens) => tokens.issued(key, self.record.origin.clone()),
            None => Write::delete(key),
        };
        self.verdict = Some((freed, receipt.into_iter().collect()));
    }

    /// Commits the verdict, and `jobs` with it. False if the claim had passed to someone else.
    pub(crate) async fn settle(
        self: Box<Self>,
        store: &Store,
        jobs: Vec<Write>,
    ) -> Result<bool, StoreError> {
        let Some((write, mut with)) = self.verdict else {
            return self.lease.give_back(store).await;
        };
        with.extend(jobs);
        // A delete leaves no version by which its repeat, after a lost reply, could know it.
        let is_delete = write.put.is_none();
        Ok(self.lease.settle(store, write, with).await? || (is_delete && store.has_retried()))
    }
}

fn releases(rule: &ReleaseOn, answer: &Answer, ending: Ending, pending: &Pending) -> bool {
    match rule {
        ReleaseOn::NotAdmitted => matches!(answer.status().as_u16(), 401 | 403 | 429),
        ReleaseOn::Failure => ending == Ending::Unchanged,
        ReleaseOn::When(condition) => {
            Within(&pending.values, answer).holds(condition).unwrap_or(false)
        }
    }
}
