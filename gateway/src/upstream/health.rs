//! Whether a server is in turn, and the chores that keep an upstream fresh.

use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::header::HOST;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Attempt, Outcome, Server, Terms, Upstream};
use crate::config::Health;

#[derive(Default)]
pub(crate) struct Standing(Mutex<State>);

#[derive(Default)]
struct State {
    failures_in_a_row: u16,
    out_until: Option<Instant>,
    fails_check: bool,
}

impl Standing {
    pub(crate) fn is_up(&self) -> bool {
        let state = self.0.lock();
        !state.fails_check && state.out_until.is_none_or(|until| until <= Instant::now())
    }

    pub(super) fn answered(&self) {
        let mut state = self.0.lock();
        (state.failures_in_a_row, state.out_until) = (0, None);
    }
}

impl Upstream {
    /// Starts closing idle connections, looking names up and checking health, for as long as the
    /// upstream is in use.
    pub(crate) fn tend(self: &Arc<Self>) {
        self.tended.call_once(|| {
            tokio::spawn(every(
                Duration::from_secs(1),
                Arc::downgrade(self),
                |upstream| async move {
                    upstream.servers.iter().for_each(|server| server.close_stale());
                },
            ));
            let refresh = *self.config.dns_refresh;
            tokio::spawn(every(refresh, Arc::downgrade(self), |upstream| async move {
                // While DNS is down, the last addresses are the best there are.
                join_all(upstream.servers.iter().map(|server| server.resolve())).await;
            }));
            if let Some(health) = &self.config.health {
                tokio::spawn(every(
                    *health.interval,
                    Arc::downgrade(self),
                    |upstream| async move {
                        let Some(health) = &upstream.config.health else { return };
                        join_all(upstream.servers.iter().map(|s| upstream.examine(s, health)))
                            .await;
                    },
                ));
            }
        });
    }

    /// Counts a failure against the server. Only the first few of a run are logged.
    pub(super) fn blame(&self, server: &Server, error: impl Display) {
        let mut state = server.standing.0.lock();
        state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
        let most = self.config.max_fails.get();
        if state.failures_in_a_row >= most {
            state.out_until = Some(Instant::now() + *self.config.fail_timeout);
        }
        if state.failures_in_a_row <= most {
            tracing::warn!(upstream = self.name, server = server.url, %error, "a server failed");
        }
    }

    async fn examine(&self, server: &Arc<Server>, health: &Health) {
        const KEEP: usize = 64 << 10;
        let Ok(mut request) = http::Request::get(&health.path).body(Bytes::new()) else { return };
        request.headers_mut().extend(self.config.host.iter().map(|host| (HOST, host.0.clone())));
        let terms = Terms { timeout: *health.timeout, is_repeatable: true, ..self.terms(KEEP) };
        let mut request = self.as_own(request);
        let passes = loop {
            match self.attempt(server, request, false, &mut None, &terms).await {
                Attempt::Again { copy, was_stale: true, .. } => request = copy,
                Attempt::Ended(Outcome::Answered(answer)) => {
                    break answer.is_success(health.success.as_ref(), &answer);
                }
                _ => break false,
            }
        };
        let did_fail = std::mem::replace(&mut server.standing.0.lock().fails_check, !passes);
        let (upstream, server) = (&self.name, &server.url);
        match (did_fail, passes) {
            (false, false) => tracing::warn!(upstream, server, "a server fails its health check"),
            (true, true) => tracing::info!(upstream, server, "a server is healthy again"),
            _ => {}
        }
    }
}

async fn every<F: Future<Output = ()>>(
    pause: Duration,
    upstream: Weak<Upstream>,
    chore: impl Fn(Arc<Upstream>) -> F,
) {
    while let Some(upstream) = upstream.upgrade() {
        chore(upstream).await;
        sleep(pause).await;
    }
}
