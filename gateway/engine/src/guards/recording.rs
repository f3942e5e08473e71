//! The first and the last stage of a guarded request. Between them they see to it that a crash
//! after forwarding loses nothing that settling needs.

use std::sync::Arc;

use async_trait::async_trait;
use config::template::{Placeholder, Source};
use proxy::problem::Problem;
use store::Seen;

use crate::requests::{Claim, RequestRecord, State};
use crate::stage::{Holdings, Passage, Stage, Stop};

/// Notes the request's values that are read once there is an answer, before plugins change them.
pub(crate) struct Remember(pub Arc<[Placeholder]>);

/// Stores the finished memo: with the key, or else under an id of its own.
pub(crate) struct Record {
    pub remembered: Arc<[Placeholder]>,
    /// Jobs or `verify` need the record.
    pub is_needed: bool,
    /// The memo has what plugins will be told along with the answer.
    pub has_editors: bool,
}

#[async_trait]
impl Stage for Remember {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let memo = &mut passage.holdings.memo;
        memo.serial = crate::chance::random();
        Ok(memo.values.capture(passage.request, &*self.0)?)
    }

    fn only_reads(&self) -> bool {
        true
    }
}

#[async_trait]
impl Stage for Record {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let Holdings { claim, memo, .. } = &mut passage.holdings;
        let vars = || self.remembered.iter().filter(|value| matches!(value.source, Source::Var(_)));
        memo.values.capture(passage.request, vars().collect::<Vec<_>>())?;
        if let Some(claim) = claim {
            let has_grown = self.has_editors
                || !memo.reserved.is_empty()
                || vars().next().is_some()
                || !claim.has_verification_of(memo);
            if has_grown && !claim.amend(memo, passage.store).await? {
                return Err(Problem::StoreUnavailable.into());
            }
            return Ok(());
        }
        let record =
            RequestRecord::of(passage.request, passage.route, State::Running(memo.clone()));
        let nothing = Seen::absent(RequestRecord::KEYLESS.key(&crate::chance::random()));
        let taken =
            Claim::take(&nothing, record, passage.deadline.lease(), None, passage.store).await;
        *claim = taken.ok().and_then(Result::ok);
        // An optional key or shadow mode is no reason to refuse a request that can owe nothing.
        if claim.is_none() && (self.is_needed || !memo.reserved.is_empty()) {
            return Err(Problem::StoreUnavailable.into());
        }
        Ok(())
    }
}
