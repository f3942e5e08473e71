//! Proxy-Wasm filters, of ABI 0.2.0 and 0.2.1.
//!
//! A request borrows an instance for a visit: from its own headers, through its answer, to the log.

mod calls;
mod edits;
mod guest;
mod imports;
mod instance;
mod message;
mod pool;
mod properties;
mod shared;
mod state;
mod wasi;

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context as _, bail, ensure};
use bytes::Bytes;
use config::without_value;
use proxy::request::Request;
use tokio::time::{Instant, timeout};
use wasmparser::{Parser, Payload};
use wasmtime::{InstancePre, Linker, Module};

use self::instance::Instance;
use self::message::Message;
use self::pool::{Loan, Pool};
use self::properties::{Facts, Properties};
pub(super) use self::shared::Shared;
use self::state::{Side, State, Stream};
use crate::limits::{TIME_TO_START, by};
use crate::{AnswerEdit, Asked, Context, Fault, Grants, Report, Verdict};

const MARKER: &str = "proxy_abi_version_";

#[derive(Clone)]
pub(super) struct Code(InstancePre<State>);

pub(super) struct Filter {
    pool: Arc<Pool>,
    sees_answers: bool,
}

/// The instances that wait for a request's answer. Dropping it ends their visits.
#[derive(Default)]
pub struct Visits(Option<Box<Waiting>>);

#[derive(Default)]
struct Waiting {
    loans: Vec<Loan>,
    /// Those that filters have set, for later ones to read.
    properties: Properties,
}

impl Code {
    /// Whether a valid module says by its exports that it is a filter.
    pub(super) fn is_declared_by(module: &[u8]) -> anyhow::Result<bool> {
        let mut versions = Vec::new();
        for payload in Parser::new(0).parse_all(module) {
            if let Payload::ExportSection(exports) = payload? {
                versions.extend(
                    exports.into_iter().filter_map(|it| it.ok()?.name.strip_prefix(MARKER)),
                );
            }
        }
        let Some(first) = versions.first() else { return Ok(false) };
        ensure!(
            versions.iter().any(|version| ["0_2_0", "0_2_1"].contains(version)),
            "is a filter for version {} of the Proxy-Wasm ABI, and this gateway serves 0.2.0 and 0.2.1",
            first.replace('_', ".")
        );
        Ok(true)
    }

    pub(super) fn link(module: &Module) -> anyhow::Result<Self> {
        let mut linker = Linker::new(module.engine());
        linker.allow_shadowing(true);
        imports::add_unserved(&mut linker, module)?;
        imports::add(&mut linker)?;
        wasi::add(&mut linker)?;
        let pre = linker.instantiate_pre(module).map_err(anyhow::Error::from);
        pre.map(Self).context("has an import that is not in the Proxy-Wasm ABI or WASI preview 1")
    }
}

impl Filter {
    pub(super) async fn new(code: &Code, grants: &Arc<Grants>) -> anyhow::Result<Arc<Self>> {
        if grants.config.storage {
            bail!("a Proxy-Wasm filter can't use `storage`; its shared data needs no grant");
        }
        let pool = Pool::new(code, grants);
        let started = timeout(TIME_TO_START * 4, pool.start_instance()).await;
        let first = started.context("it never finished checking its config")?;
        pool.keep(
            first.map_err(|fault| anyhow::anyhow!(without_value(&fault.message).to_owned()))?,
        );
        let exports = |name| code.0.module().get_export(name).is_some();
        let sees_answers =
            exports("proxy_on_response_headers") || exports("proxy_on_response_body");
        Ok(Arc::new(Self { pool, sees_answers }))
    }

    pub(super) fn tend(&self) {
        self.pool.tend();
    }

    pub(super) fn sees_answers(&self) -> bool {
        self.sees_answers
    }

    pub(super) async fn check(&self, request: &Request, context: &mut Context<'_>) -> Report {
        let (config, started) = (&self.pool.grants.config, Instant::now());
        let original = Message::of_request(request, config.buffer);
        let stream = Stream::new(Facts::of(request, context), original.clone());
        let mut loan = match self.pool.lend(stream, started + *config.timeout).await {
            Ok(loan) => loan,
            Err(fault) => return Report { time: started.elapsed(), ..Report::of(Err(fault)) },
        };
        let verdict = |stream: &mut Stream| edits::verdict(&original, stream, config.stage);
        let report = self.show(Side::Request, (&mut loan, context.visits), started, verdict).await;
        if self.sees_answers && matches!(report.result, Ok(Verdict::Allow(_))) {
            context.visits.0.get_or_insert_default().loans.push(loan);
        }
        report
    }

    pub(super) async fn see(
        &self,
        asked: &Asked,
        shown: http::Response<Option<Bytes>>,
        visits: Option<&mut Visits>,
    ) -> Report<Vec<AnswerEdit>> {
        let (started, mut own_visits) = (Instant::now(), Visits::default());
        let (loan, visits) = match visits {
            Some(visits) => match visits.take(&self.pool) {
                Some(loan) => (Ok(loan), visits),
                // It has failed on the request, or has refused it in shadow mode.
                None => return Report::of(Ok(Vec::new())),
            },
            None => {
                let stream = Stream::new(Facts::recalled(asked), Message::recalled(asked));
                let deadline = started + *self.pool.grants.config.timeout;
                (self.pool.lend(stream, deadline).await, &mut own_visits)
            }
        };
        let mut loan = match loan {
            Ok(loan) => loan,
            Err(fault) => return Report { time: started.elapsed(), ..Report::of(Err(fault)) },
        };
        let original = Message::of_response(shown);
        loan.instance().state().stream.response = original.clone();
        let edits = |stream: &mut Stream| edits::of_answer(&original, stream);
        self.show(Side::Response, (&mut loan, visits), started, edits).await
    }

    /// Runs the callbacks of one side within the table's limits, and reads what they have done.
    async fn show<T>(
        &self,
        side: Side,
        (loan, visits): (&mut Loan, &mut Visits),
        started: Instant,
        read: impl FnOnce(&mut Stream) -> anyhow::Result<T>,
    ) -> Report<T> {
        let (grants, instance): (_, &mut Instance) = (&self.pool.grants, loan.instance());
        if let Some(waiting) = &visits.0 {
            instance.state().stream.properties.clone_from(&waiting.properties);
        }
        let shown = by(started + *grants.config.timeout, pin!(instance.show(side))).await;
        let shown = shown.unwrap_or_else(|| Err(instance.give_up()));
        let State { stream, log, memory, .. } = instance.state();
        let result = shown.and_then(|()| read(stream).map_err(Fault::new));
        if result.is_ok() && !stream.properties.is_empty() {
            visits.0.get_or_insert_default().properties.clone_from(&stream.properties);
        }
        Report { result, log: std::mem::take(log), time: started.elapsed(), memory: memory.size }
    }
}

impl Visits {
    fn take(&mut self, pool: &Arc<Pool>) -> Option<Loan> {
        let loans = &mut self.0.as_mut()?.loans;
        Some(loans.remove(loans.iter().rposition(|loan| loan.is_from(pool))?))
    }
}
