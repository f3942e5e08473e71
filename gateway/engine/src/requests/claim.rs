//! The claim on a request's record.

mod ending;

use std::time::Duration;

use proxy::problem::whole_seconds;
use store::{
    Fate, Key, Lease, Queue, Seen, Store, StoreError, Stored, Time, Toll, Version, When, Write,
};

use super::{Inquiry, Memo, RequestRecord, Resolution, State, StoredResponse, Unclear};
use crate::judgement::Judgement;
use crate::origin::Origin;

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
    /// Its key is a token from a page's form.
    pub is_form_token: bool,
    /// The record may have been amended with the request's reservations.
    pub has_reservations: bool,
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
        toll: Option<&mut Toll>,
        store: &Store,
    ) -> Result<Result<Box<Self>, Seen<RequestRecord>>, StoreError> {
        // A resend goes on with the inquiry of the try before it.
        let is_first = seen.value.iter().all(|earlier| matches!(earlier.state, State::Issued));
        let inquiry = match &record.state {
            State::Running(memo) if is_first => memo.inquiry(seen.key),
            _ => None,
        };
        let inquiry = inquiry.map(|id| Inquiry::open(id, seen.key, lease));
        let taken = store.take_with(seen, &record, Fate::due_in(lease), inquiry, toll).await?;
        Ok(taken.map(|taken| Self::new(taken.taken_at + lease, taken, record)))
    }

    /// Takes over the claim of an unknown or unclear request. The inner error says why not.
    pub(crate) async fn adopt(
        seen: &Seen<RequestRecord>,
        store: &Store,
    ) -> Result<Result<(Box<Self>, Memo), &'static str>, StoreError> {
        let (mut memo, place) = match RequestRecord::state_now(seen, store) {
            Some(State::Unknown(memo) | State::Succeeded(_, memo)) => (memo, None),
            Some(State::Unclear(Unclear { memo, key, .. })) => {
                (memo, Some(Place::of_unclear(seen.key, key, store).await?))
            }
            _ => return Ok(Err("its outcome is not unknown or unclear")),
        };
        let (Some(lease), Some(record)) = (Lease::adopt(seen), seen.value.clone()) else {
            return Ok(Err("it is gone"));
        };
        // A resend that was cut short before it reserved leaves the order to the try before it.
        if memo.reserved.is_empty() {
            memo.reserved.clone_from(&memo.reserved_earlier);
        }
        let mut claim = Self::new(seen.now + seen.lease_left(), lease, record);
        claim.place = place.unwrap_or(claim.place);
        Ok(Ok((claim, memo)))
    }

    fn new(lapse: Time, lease: Lease, record: RequestRecord) -> Box<Self> {
        let has_key = lease.key.group() != RequestRecord::KEYLESS;
        let place = if has_key { Place::Key } else { Place::Nowhere(None) };
        Box::new(Self {
            lease,
            lapse,
            record,
            place,
            is_resend: false,
            is_async: false,
            is_form_token: false,
            has_reservations: false,
        })
    }

    /// Refuses an operator's word while the backend may yet prove it wrong. Nothing can undo a
    /// success whose request the backend has answered.
    pub(crate) fn require_lapsed(&self, judgement: &Judgement) -> Result<(), String> {
        let left = whole_seconds(self.lapse.since(self.lease.taken_at));
        let was_answered = matches!(self.record.state, State::Unclear(_));
        if left == 0 || (was_answered && *judgement == Judgement::Success) {
            return Ok(());
        }
        Err(format!("the backend may still be at work: try again in {left} s"))
    }

    /// Stores what has been added to the memo since the claim. False if the claim was lost.
    pub(crate) async fn amend(&mut self, memo: &Memo, store: &Store) -> Result<bool, StoreError> {
        let had_inquiry =
            matches!(&self.record.state, State::Running(it) if it.verification.is_some());
        let inquiry = memo.inquiry(self.id()).filter(|_| !had_inquiry);
        let left = self.lapse.since(self.lease.taken_at);
        let inquiry = inquiry.map(|id| Inquiry::open(id, self.id(), left));
        let write = self.leased(State::Running(memo.clone()));
        let amended = self.lease.amend(store, write, inquiry).await;
        self.has_reservations |= !memo.reserved.is_empty() && !matches!(amended, Ok(false));
        amended
    }

    /// Makes the lease longer, from the next `amend` on.
    pub(crate) fn extend(&mut self, by: Duration) {
        self.lapse = self.lapse + by;
    }

    pub(crate) fn has_verification_of(&self, memo: &Memo) -> bool {
        matches!(&self.record.state, State::Running(it) if it.verification == memo.verification)
    }

    /// Lets `verify` begin, and stops the caller's other forms, while the gateway still listens for
    /// a late answer. If this fails, both begin at the end of the lease.
    pub(crate) async fn declare_unknown(&mut self, memo: &Memo, store: &Store) {
        let inquiry = self.inquire(memo, self.id());
        if inquiry.is_some() || self.is_form_token {
            let write = self.leased(State::Unknown(memo.clone()));
            let _ = self.lease.amend(store, write, inquiry).await;
        }
    }

    /// Stores a success before a page is read for it. If this gateway gets no further, the memo's
    /// inquiry finishes it. If this fails, settling stores it.
    pub(crate) async fn declare_success(
        &mut self,
        answer: StoredResponse,
        memo: &Memo,
        store: &Store,
    ) {
        let left = self.lapse.since(self.lease.taken_at);
        let inquiry = memo.inquiry(self.id()).map(|id| Inquiry::open(id, self.id(), left));
        let write = self.leased(State::Succeeded(answer, memo.clone()));
        let _ = self.lease.amend(store, write, inquiry).await;
    }

    pub(crate) fn note(&mut self, resolution: Resolution) {
        self.record.resolution = Some(Box::new(resolution));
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

    pub(crate) fn record(&self) -> &RequestRecord {
        &self.record
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.record.origin
    }

    /// Makes the inquiry into the record `subject` due now, if the route has `verify`.
    fn inquire(&self, memo: &Memo, subject: Key) -> Option<Write> {
        memo.inquiry(self.id()).map(|id| Inquiry::open(id, subject, Duration::ZERO))
    }

    /// The record in a state that lasts, and is listed from the end of the lease.
    fn leased(&mut self, state: State) -> Write {
        self.write(self.id(), state, Fate::Due(Queue::Active, When::At(self.lapse)))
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
