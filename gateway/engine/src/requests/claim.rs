//! The claim on a request's record, and what each judgement makes of that record.

use std::time::Duration;

use proxy::problem::whole_seconds;
use proxy::request::Body;
use proxy::upstream::Outcome;
use store::{
    Fate, Key, Lease, Queue, Seen, Space, Store, StoreError, Stored, Time, Version, When, Write,
};

use super::{Ending, KeyTerms, Memo, RequestRecord, State, StoredResponse, Unclear};
use crate::judgement::Judgement;
use crate::origin::Origin;
use crate::settlement::{Debt, Settlement};

/// How long the answer to an asynchronous request stays readable, if it freed the key.
const RECEIPT: Duration = Duration::from_secs(3600);

#[must_use = "a claim is settled"]
pub(crate) struct Claim {
    lease: Lease,
    /// When the backend can no longer be at work on it.
    lapse: Time,
    record: RequestRecord,
    /// Where the answer is stored.
    place: Place,
    /// The try before it is unknown, and stays so unless this one is answered.
    pub is_resend: bool,
    /// The client has had a 202, and will poll.
    pub is_async: bool,
}

enum Place {
    /// Under the key, which is the record that the lease is on.
    Key,
    /// Under a key that still holds the unclear answer, as this version.
    UnclearKey(Key, Version),
    /// Nowhere: there never was a key, or it has expired.
    Nowhere(Option<Key>),
}

impl Claim {
    /// Writes `record`, unless there is no longer what was `seen`; then returns what there is.
    pub(crate) async fn take(
        seen: &Seen<RequestRecord>,
        record: RequestRecord,
        lease: Duration,
        store: &Store,
    ) -> Result<Result<Box<Self>, Seen<RequestRecord>>, StoreError> {
        let taken = store.take(seen, &record, Fate::due_in(lease)).await?;
        Ok(taken.map(|taken| Self::new(taken.taken_at + lease, taken, record)))
    }

    /// Takes over the claim of an unknown or unclear request. The inner error says why not.
    pub(crate) async fn adopt(
        seen: &Seen<RequestRecord>,
        store: &Store,
    ) -> Result<Result<(Box<Self>, Memo), &'static str>, StoreError> {
        let (memo, place) = match RequestRecord::state_now(seen, store) {
            Some(State::Unknown(memo)) => (memo, None),
            Some(State::Unclear(Unclear { memo, key, .. })) => {
                (memo, Some(Place::of_unclear(seen.key, key, store).await?))
            }
            _ => return Ok(Err("its outcome is not unknown or unclear")),
        };
        let (Some(lease), Some(record)) = (Lease::adopt(seen), seen.value.clone()) else {
            return Ok(Err("it is gone"));
        };
        let mut claim = Self::new(seen.now + seen.lease_left(), lease, record);
        claim.place = place.unwrap_or(claim.place);
        Ok(Ok((claim, memo)))
    }

    fn new(lapse: Time, lease: Lease, record: RequestRecord) -> Box<Self> {
        let has_key = lease.key.group() != RequestRecord::KEYLESS;
        let place = if has_key { Place::Key } else { Place::Nowhere(None) };
        Box::new(Self { lease, lapse, record, place, is_resend: false, is_async: false })
    }

    /// Refuses an operator's word while the backend may yet prove it wrong. Nothing can undo a
    /// success whose request the backend has answered.
    pub(crate) fn require_lapsed(&self, judgement: &Judgement) -> Result<(), String> {
        let left = whole_seconds(self.lapse.since(self.lease.taken_at));
        let was_answered = matches!(self.record.state, State::Unclear(_));
        if left == 0 || (was_answered && *judgement == Judgement::Success) {
            return Ok(());
        }
        Err(format!("the backend may still be at work: its lease lapses in {left} s"))
    }

    /// Stores what has been added to the memo since the claim. False if the claim was lost.
    pub(crate) async fn amend(&mut self, memo: &Memo, store: &Store) -> Result<bool, StoreError> {
        self.record.state = State::Running(memo.clone());
        let fate = Fate::Due(Queue::Active, When::At(self.lapse));
        self.lease.amend(store, self.record.write(self.id(), fate)).await
    }

    pub(crate) fn id(&self) -> Key {
        self.lease.key
    }

    /// The key that the request came with.
    pub(crate) fn key(&self) -> Option<Key> {
        match self.place {
            Place::Key => Some(self.id()),
            Place::UnclearKey(key, _) => Some(key),
            Place::Nowhere(key) => key,
        }
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.record.origin
    }

    /// Makes the settlement's decision.
    pub(crate) fn settle(
        mut self: Box<Self>,
        ending: &Ending,
        terms: &KeyTerms,
        settlement: &mut Settlement,
    ) {
        let decision = match ending.judgement {
            Judgement::NotSent if self.is_resend => self.lease.undo(),
            Judgement::Unknown => {
                let fate = Fate::Due(Queue::Active, When::At(self.lapse));
                self.write(self.id(), State::Unknown(ending.memo.clone()), fate)
            }
            _ => self.conclude(ending, terms, settlement),
        };
        settlement.decision = Some((self.lease, decision));
    }

    /// The write of the leased record, for a request that is over.
    fn conclude(
        &mut self,
        ending: &Ending,
        terms: &KeyTerms,
        settlement: &mut Settlement,
    ) -> Write {
        let refusal;
        let response = match ending.outcome {
            Outcome::Answered(answer) => &answer.response,
            Outcome::NotSent(problem) | Outcome::Unknown(problem) => {
                refusal = problem.response("").map(Body::from);
                &refusal
            }
        };
        let is_freed = self.key().is_some() && terms.frees(ending);
        let unclear = match ending.judgement {
            Judgement::Unclear(reason) if !is_freed => {
                let (status, memo) = (response.status().as_u16(), ending.memo.clone());
                let is_awaited = terms.has_jobs
                    || !(memo.reserved.is_empty() && memo.reserved_earlier.is_empty());
                let unclear = Unclear { status, reason: reason.clone(), memo, key: self.key() };
                Some(self.list(unclear, terms.config.ttl.filter(|_| !is_awaited), settlement))
            }
            _ => None,
        };
        let done = || {
            let stored = StoredResponse::of(response, terms.config.replay_cookies);
            State::Done(stored, unclear.as_ref().map(|write| write.key))
        };
        if is_freed && self.is_async {
            let key = self.id().moved_to(Space::Receipt);
            settlement.with.push(self.write(key, done(), Fate::lasting(Some(RECEIPT))));
        }
        let key_write = |claim: &mut Self, key| match is_freed {
            true => terms.freed(key, claim.origin()),
            false => claim.write(key, done(), Fate::lasting(*terms.config.ttl)),
        };
        match self.place {
            Place::Key => {
                let write = key_write(self, self.id());
                settlement.with.extend(unclear);
                return write;
            }
            Place::UnclearKey(key, version) => {
                // First, so that a retry sees the result as soon as it can.
                settlement.debts.insert(0, Debt::Write(Some(version), key_write(self, key)));
            }
            Place::Nowhere(_) => {}
        }
        unclear.unwrap_or(Write::delete(self.id()))
    }

    /// The record of an unclear answer, which is listed for `ttl` or else until it is resolved.
    fn list(
        &mut self,
        unclear: Unclear,
        ttl: Option<Duration>,
        settlement: &mut Settlement,
    ) -> Write {
        let id = match self.place {
            Place::Key => RequestRecord::KEYLESS.key(&crate::chance::random()).beside(self.id()),
            _ => self.id(),
        };
        if let Some(ttl) = ttl {
            settlement.defer(Debt::Write(None, Write::delete(id)), ttl, id);
        }
        self.write(id, State::Unclear(unclear), Fate::Due(Queue::Parked, When::At(self.lapse)))
    }

    fn write(&mut self, key: Key, state: State, fate: Fate) -> Write {
        self.record.state = state;
        self.record.write(key, fate)
    }
}

impl Place {
    async fn of_unclear(id: Key, key: Option<Key>, store: &Store) -> Result<Self, StoreError> {
        let Some(key) = key else { return Ok(Self::Nowhere(None)) };
        let seen = store.read::<RequestRecord>(key).await?;
        Ok(match seen.value.map(|record| record.state).zip(seen.record) {
            Some((State::Done(_, unclear), record)) if unclear == Some(id) => {
                Self::UnclearKey(key, record.version)
            }
            _ => Self::Nowhere(Some(key)),
        })
    }
}
