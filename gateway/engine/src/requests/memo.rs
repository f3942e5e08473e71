//! What settling goes by: a memo of the request, and how it ended.

use bytes::Bytes;
use config::template::Vars;
use proxy::request::{Scope, Snapshot};
use proxy::upstream::Outcome;
use store::{Key, Reservation};

use crate::judgement::Judgement;
use crate::verify::Question;

/// All that settling needs of a request. It is stored before the request is sent, so that settling
/// needs neither the request nor its gateway.
#[derive(Clone, Default)]
pub struct Memo {
    /// Tells this use of a key from earlier and later ones. A resend keeps it.
    pub(crate) serial: u64,
    pub(crate) values: Snapshot,
    /// The entity's id, unless only the answer will tell it.
    pub(crate) entity: Option<Bytes>,
    /// What its plugins have reserved.
    pub(crate) reserved: Vec<Reservation>,
    /// What the unknown tries before it have. Those that it needs again are in `reserved` too.
    pub(crate) reserved_earlier: Vec<Reservation>,
    pub(crate) verification: Option<Box<Verification>>,
}

/// What a request on a route with `verify` needs in order to be asked about.
#[derive(Clone, PartialEq)]
pub(crate) struct Verification {
    /// The id of its inquiry, but for the partition.
    pub inquiry: Key,
    /// It is stored before the request is sent. So with none, the request never was.
    pub question: Option<Question>,
}

/// Who has said how an unknown or unclear request ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Resolver {
    Operator,
    Verify,
}

pub(crate) struct Ending<'a> {
    pub judgement: &'a Judgement,
    pub outcome: &'a Outcome,
    pub memo: &'a Memo,
    pub vars: &'a Vars,
    /// The key that the request came with.
    pub key: Option<Key>,
    /// `None` for the request's own outcome.
    pub resolver: Option<Resolver>,
    /// It is a success that lacks a value, and will be settled once more.
    pub is_partial: bool,
}

impl Memo {
    /// Makes this the memo of a resend.
    pub(crate) fn follow(&mut self, earlier: &Self) {
        self.serial = earlier.serial;
        self.reserved_earlier =
            earlier.reserved_earlier.iter().chain(earlier.reserved_anew()).copied().collect();
        self.verification.clone_from(&earlier.verification);
    }

    fn reserved_anew(&self) -> impl Iterator<Item = &Reservation> {
        self.reserved.iter().filter(|it| !self.reserved_earlier.contains(it))
    }

    /// The id of the inquiry into the record with this id.
    pub fn inquiry(&self, id: Key) -> Option<Key> {
        Some(self.verification.as_ref()?.inquiry.beside(id))
    }
}

impl Ending<'_> {
    pub(crate) fn values(&self) -> Option<Scope<'_>> {
        let Outcome::Answered(answer) = self.outcome else { return None };
        Some(Scope { request: &self.memo.values, answer: Some(answer), vars: self.vars })
    }

    /// Once a resend has a clear answer, the tries before it count for nothing.
    pub(crate) fn reservations_to_give_back(&self) -> Vec<Reservation> {
        let is_final =
            !self.judgement.is_in_doubt() && (self.values().is_some() || self.resolver.is_some());
        let is_void = self.judgement.changed_nothing();
        let is_spare =
            |it: &&Reservation| is_final && (is_void || !self.memo.reserved.contains(it));
        let own = self.memo.reserved_anew().filter(|_| is_void);
        own.chain(self.memo.reserved_earlier.iter().filter(is_spare)).copied().collect()
    }
}
