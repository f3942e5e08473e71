//! Health checks, and the other chores that keep an upstream fresh.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use config::Health;
use futures_util::future::join_all;
use http::header::HOST;
use tokio::time::sleep;

use super::{Attempt, Outcome, Server, Terms, Upstream};
use crate::problem::Problem;

impl Upstream {
    /// Starts closing idle connections, looking names up and checking health, for as long as the
    /// upstream is in use.
    pub fn tend(self: &Arc<Self>) {
        self.places.resize(self.config.max_requests.map_or(usize::MAX, NonZeroUsize::get));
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
        if server.availability.failed(&self.config) <= self.config.max_fails.get() {
            tracing::warn!(upstream = self.name, server = server.url, %error, "a server failed");
        }
    }

    async fn examine(&self, server: &Arc<Server>, health: &Health) {
        // A home page may be long, but only a condition reads it.
        let keep = if health.success.is_some() { 1 << 20 } else { 64 << 10 };
        let Ok(mut request) = http::Request::get(&health.path).body(Bytes::new()) else { return };
        request.headers_mut().extend(self.config.host.iter().map(|host| (HOST, host.0.clone())));
        let terms = Terms { timeout: *health.timeout, is_repeatable: true, ..self.terms(keep) };
        let mut request = self.as_own(request);
        server.availability.begin_check();
        let (passes, timed_out) = loop {
            match self.attempt(server, request, false, &None, &terms).await {
                Attempt::Again { copy, was_stale: true, .. } => request = copy,
                Attempt::Ended(Outcome::Answered(answer)) => {
                    break (answer.meets(health.success.as_ref(), &answer).is_yes(), false);
                }
                Attempt::Ended(Outcome::Unknown(Problem::UpstreamTimeout)) => break (false, true),
                _ => break (false, false),
            }
        };
        let did_fail = server.availability.checked(passes, timed_out);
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
