//! A route's `verify`, as far as it touches a request: the question is put into its memo, and a
//! retry waits for the backend to be asked.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use proxy::problem::Problem;
use proxy::request::Request;
use store::{Group, Seen, Space, Store, StoreError};
use tokio::time::Instant;

use crate::requests::{Inquiry, RequestRecord, State, Verification};
use crate::stage::{Passage, Stage, Stop};
use crate::verify::{Question, Verifier};
use crate::workload::Workload;

/// How long a retry waits for the backend to be asked, at least.
pub(super) const RETRY_WAIT: Duration = Duration::from_secs(10);

/// A route with `read_after` has inquiries even with no `verify`: they finish what a crash left.
pub struct Verifying {
    pub verifier: Option<Verifier>,
    /// Where its inquiries are. Like keys, they stay with the route's `scope`.
    pub(crate) group: Group,
    pub(crate) workload: Arc<Workload>,
}

/// Comes before the claim, so that the claim's commit has the inquiry.
pub(crate) struct Prepare {
    pub verifying: Arc<Verifying>,
    /// No later stage changes the request, so the claim can have the question too.
    pub is_final: bool,
}

/// Comes after the last check.
pub(crate) struct Ask(pub Arc<Verifying>);

impl Verifying {
    pub(crate) fn new(scope: &str, verifier: Option<Verifier>, workload: Arc<Workload>) -> Self {
        Self { verifier, group: Group::new(Space::Inquiry, scope), workload }
    }

    /// How many turns may be under way at once, and how long each may take.
    pub(crate) fn limits(&self) -> (usize, Duration) {
        let of = |it: &Verifier| (it.config.concurrency.get().into(), it.lease());
        self.verifier.as_ref().map_or((8, Duration::from_secs(5)), of)
    }

    fn question(&self, request: &Request) -> Result<Option<Question>, Problem> {
        self.verifier.as_ref().map(|verifier| verifier.question(request)).transpose()
    }

    pub(crate) fn verification(&self) -> Box<Verification> {
        Box::new(Verification { inquiry: self.group.key(&crate::chance::random()), question: None })
    }
}

#[async_trait]
impl Stage for Prepare {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let verification = passage.holdings.memo.verification.insert(self.verifying.verification());
        if self.is_final {
            verification.question = self.verifying.question(passage.request).ok().flatten();
        }
        Ok(())
    }

    fn only_reads(&self) -> bool {
        true
    }
}

#[async_trait]
impl Stage for Ask {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let question = self.0.question(passage.request)?;
        let verification = &mut passage.holdings.memo.verification;
        verification.get_or_insert_with(|| self.0.verification()).question = question;
        Ok(())
    }

    fn takes(&self) -> bool {
        true
    }
}

/// Has the backend asked about a key's request, if that is in doubt. Returns once the key shows the
/// result, or at `until`. Says whether there was anything to wait for.
pub(super) async fn await_verdict(
    key: &Seen<RequestRecord>,
    until: Instant,
    store: &Store,
) -> Result<bool, StoreError> {
    let unclear = match key.value.as_ref().map(|record| &record.state) {
        Some(State::Done(_, Some(unclear))) => unclear,
        Some(State::Succeeded(..)) => return Ok(false),
        _ => {
            let Some(id) = Inquiry::id(key, store) else { return Ok(false) };
            return Inquiry::hasten(id, until, store).await.map(|()| true);
        }
    };
    if let Some(id) = Inquiry::id(&store.read(*unclear).await?, store) {
        Inquiry::hasten(id, until, store).await?;
    }
    // An unclear answer is resolved in its own record, and its key is written just after that.
    // It waits in another line than the key's, at whose front this very request may stand.
    let mut waiter = store.waiter(*unclear, until);
    let is_resolved = store.get(*unclear).await?.1.is_none();
    while is_resolved && store.get(key.key).await?.1 == key.record && waiter.look_again().await {}
    Ok(true)
}
