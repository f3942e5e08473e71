//! The gateway's own calls to an upstream that wants a login.

use std::sync::Arc;

use bytes::Bytes;
use config::template::{Placeholder, Source};
use config::{Login, LoginStep};
use http::StatusCode;
use telemetry::{METRICS, labels};
use tokio::time::{Instant, timeout_at};

use super::session::Session;
use super::{Outcome, Terms, Upstream};
use crate::problem::Problem;
use crate::request::{
    Found, Reading, Truth, Values, WithVars, blanks, render_call, render_message,
};

const MAX_PAGE: usize = 4 << 20;

/// Why a login failed.
struct Failure {
    why: String,
    /// The backend may have counted it against the account.
    was_refused: bool,
}

impl Upstream {
    /// An answer that says that the session is over never comes out of this.
    pub(super) async fn call_logged_in(
        self: &Arc<Self>,
        login: &Login,
        request: http::Request<Bytes>,
        terms: &Terms<'_>,
    ) -> Outcome {
        let (mut failed, mut problem) = (Vec::new(), Problem::UpstreamUnreachable);
        while let Some(index) = self.choose(None, &failed) {
            match self.call_server(index, login, &request, terms).await {
                Outcome::NotSent(why @ (Problem::UpstreamUnreachable | Problem::LoginFailed)) => {
                    problem = why;
                    failed.push(index);
                }
                Outcome::NotSent(why) if self.servers[index].availability.is_hung() => {
                    problem = why;
                    failed.push(index);
                }
                outcome => return outcome,
            }
        }
        Outcome::NotSent(problem)
    }

    async fn call_server(
        self: &Arc<Self>,
        index: usize,
        login: &Login,
        request: &http::Request<Bytes>,
        terms: &Terms<'_>,
    ) -> Outcome {
        let sessions = &self.servers[index].sessions;
        for is_repeat in [false, true] {
            let session = timeout_at(terms.send_by, self.session(index)).await.ok().flatten();
            let Some(session) = session.filter(|_| Instant::now() < terms.send_by) else { break };
            let headers = render_message(&login.headers, None, &*session, None).ok();
            let call = blanks::fill(request.clone(), self.config.charset, |name| session.get(name));
            let Some((mut call, (headers, _))) = call.zip(headers) else {
                self.give_up(index, &session, "it gave no value for a `{login...}` of the call");
                break;
            };
            call.headers_mut().extend(headers);
            let outcome = self.send_in(&session, index, call, terms).await;
            let Outcome::Answered(answer) = &outcome else { return outcome };
            let has_expired = match &login.expired {
                Some(condition) => Truth::of(condition, answer).is_yes(),
                None => answer.status() == StatusCode::UNAUTHORIZED,
            };
            match (has_expired, is_repeat) {
                (false, _) => {
                    sessions.served();
                    return outcome;
                }
                (true, false) => drop(sessions.end(&session)),
                (true, true) => {
                    self.give_up(index, &session, "a new session met `expired` at once")
                }
            }
        }
        Outcome::NotSent(Problem::LoginFailed)
    }

    /// The server's session, after a login if there is none and it is time for one.
    async fn session(self: &Arc<Self>, index: usize) -> Option<Arc<Session>> {
        let sessions = &self.servers[index].sessions;
        let turn = sessions.turn.clone().lock_owned().await;
        if sessions.current().is_none() && !sessions.is_pausing() {
            let upstream = self.clone();
            // In a task, so that it ends and is counted even if this caller stops waiting.
            let logging_in = tokio::spawn(async move {
                upstream.log_in(index).await;
                drop(turn);
            });
            let _ = logging_in.await;
        }
        sessions.current()
    }

    async fn log_in(&self, index: usize) {
        let mut session = Session::default();
        let steps = self.config.login.iter().flat_map(|login| login.steps.iter());
        for (step, number) in steps.zip(1..) {
            if let Err(Failure { why, was_refused }) = self.step(step, &mut session, index).await {
                return self.fail(index, &format!("step {number}: {why}"), was_refused);
            }
        }
        self.count_login("ok");
        self.servers[index].sessions.begin(session);
    }

    async fn step(
        &self,
        step: &LoginStep,
        session: &mut Session,
        index: usize,
    ) -> Result<(), Failure> {
        let refused = |why: String| Failure { why, was_refused: true };
        let issuer = step.upstream.as_ref().and_then(|name| self.issuers.get(name));
        let charset = issuer.map_or(self.config.charset, |issuer| issuer.config.charset);
        let call = render_call(&step.call(), &*session, charset).ok();
        let call = call.and_then(|call| blanks::fill(call, charset, |name| session.get(name)));
        let call = call.ok_or_else(|| refused("a `{login...}` has no value".into()))?;
        let outcome = match issuer {
            Some(issuer) => issuer.send(issuer.as_own(call), &issuer.terms(MAX_PAGE)).await,
            None => self.send_in(session, index, call, &self.terms(MAX_PAGE)).await,
        };
        let outage = |why: String| Failure { why, was_refused: false };
        let answer = outcome.into_result().map_err(|problem| outage(problem.code().into()))?;
        let (status, values) = (answer.status(), WithVars(&answer, &step.vars));
        if !answer.meets(step.success.as_ref(), &values).is_yes() {
            let why = format!("the answer, a {}, is no `success`", status.as_u16());
            return Err(if status.is_server_error() { outage(why) } else { refused(why) });
        }
        for var in step.vars.placeholders() {
            let value = values.value(&var, Reading::Text).ok().flatten();
            let value = value.ok_or_else(|| refused(format!("the answer lacks {}", var.name)))?;
            if let Source::Var(name) = var.source {
                session.vars.push((name, value.into()));
            }
        }
        Ok(())
    }

    async fn send_in(
        &self,
        session: &Session,
        index: usize,
        call: http::Request<Bytes>,
        terms: &Terms<'_>,
    ) -> Outcome {
        let (path, mut call) = (call.uri().path().to_owned(), self.as_own(call));
        session.jar.lock().send_with(call.headers_mut(), Some(&path));
        let outcome = self.send(call, &Terms { server: Some(index), ..terms.clone() }).await;
        if let Outcome::Answered(answer) = &outcome {
            session.jar.lock().learn(answer.response.headers());
        }
        outcome
    }

    /// Ends a session that is of no use, which counts as a login that was refused.
    fn give_up(&self, index: usize, session: &Arc<Session>, why: &str) {
        if self.servers[index].sessions.end(session) {
            self.fail(index, why, true);
        }
    }

    fn fail(&self, index: usize, why: &str, was_refused: bool) {
        let server = &self.servers[index];
        let next_try_in_s = server.sessions.failed(was_refused).as_secs();
        self.count_login("failed");
        tracing::warn!(
            upstream = self.name,
            server = server.url,
            why,
            next_try_in_s,
            "login failed"
        );
    }

    fn count_login(&self, result: &str) {
        METRICS.logins.get_or_create(&labels([("upstream", &self.name), ("result", result)])).inc();
    }
}

impl Values for Session {
    fn source(&self, placeholder: &Placeholder, _: Reading) -> Found<'_> {
        let Source::Login(name) = &placeholder.source else { return Ok(None) };
        Ok(self.get(name).map(Into::into))
    }
}
