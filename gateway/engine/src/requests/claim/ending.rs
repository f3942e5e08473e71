//! What each judgement makes of a request's record.

use std::time::Duration;

use proxy::request::{Body, Response};
use proxy::upstream::Outcome;
use store::{Fate, Queue, Space, When, Write};

use super::{Claim, Place};
use crate::judgement::Judgement;
use crate::requests::{Ending, KeyTerms, Memo, RequestRecord, State, StoredResponse, Unclear};
use crate::settlement::{Debt, Settlement};

/// How long the answer to an asynchronous request stays readable, if it freed the key.
const RECEIPT: Duration = Duration::from_secs(3600);
/// How long operators can see how a request was resolved, if it has no key to keep that.
const RESOLVED: Duration = Duration::from_secs(86_400);

impl Claim {
    /// Makes the settlement's decision. `shown` is stored in place of the backend's own answer.
    pub(crate) fn settle(
        mut self: Box<Self>,
        ending: &Ending,
        shown: Option<&Response>,
        terms: &KeyTerms,
        settlement: &mut Settlement,
    ) {
        let decision = match ending.judgement {
            Judgement::NotSent if self.is_resend => self.lease.undo(),
            Judgement::Unknown => {
                if !matches!(self.record.state, State::Unknown(_)) {
                    settlement.with.extend(self.inquire(ending.memo, self.id()));
                }
                self.leased(State::Unknown(ending.memo.clone()))
            }
            _ => self.conclude(ending, shown, terms, settlement),
        };
        settlement.decision = Some((self.lease, decision));
    }

    /// Stores a success that lacks a value, and leaves the rest to `verify`.
    pub(crate) fn settle_in_part(
        mut self: Box<Self>,
        answer: StoredResponse,
        memo: &Memo,
        settlement: &mut Settlement,
    ) {
        settlement.with.extend(self.inquire(memo, self.id()));
        let state = State::Succeeded(answer, memo.clone());
        let write = self.write(self.id(), state, Fate::due_in(Duration::ZERO));
        settlement.decision = Some((self.lease, write));
    }

    /// The write of the leased record, for a request that is over.
    fn conclude(
        &mut self,
        ending: &Ending,
        shown: Option<&Response>,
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
        let verify_for = (ending.memo.verification.as_ref())
            .and_then(|it| Some(it.question.as_ref()?.give_up_after));
        let unclear = match ending.judgement {
            Judgement::Unclear(reason) if !is_freed => {
                let (status, memo) = (response.status().as_u16(), ending.memo.clone());
                let is_awaited = terms.has_jobs
                    || verify_for.is_some()
                    || !(memo.reserved.is_empty() && memo.reserved_earlier.is_empty());
                let unclear = Unclear { status, reason: reason.clone(), memo, key: self.key() };
                Some(self.list(unclear, terms.config.ttl.filter(|_| !is_awaited), settlement))
            }
            _ => None,
        };
        let inquiry = match &unclear {
            Some(unclear) => self.inquire(ending.memo, unclear.key),
            None => ending.memo.inquiry(self.id()).map(Write::delete),
        };
        settlement.with.extend(inquiry);
        if ending.resolver.is_some()
            && unclear.is_none()
            && (is_freed || !matches!(self.place, Place::Key))
        {
            let status = ending.values().map(|_| response.status().as_u16());
            let (id, fate) = (self.id().moved_to(Space::Resolved), Fate::lasting(Some(RESOLVED)));
            settlement.with.push(self.write(id, State::Resolved(status), fate));
        }
        // A key doesn't expire while it is being verified.
        let grace = verify_for.filter(|_| unclear.is_some()).unwrap_or_default();
        let ttl = terms.config.ttl.map(|ttl| ttl + grace);
        let done = || {
            let stored = StoredResponse::of(shown.unwrap_or(response), terms.config.replay_cookies);
            State::Done(stored, unclear.as_ref().map(|write| write.key))
        };
        if is_freed && self.is_async {
            let key = self.id().moved_to(Space::Receipt);
            settlement.with.push(self.write(key, done(), Fate::lasting(Some(RECEIPT))));
        }
        let key_write = |claim: &mut Self, key| match is_freed {
            true => terms.freed(key, &claim.record),
            false => claim.write(key, done(), Fate::lasting(ttl)),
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
}
