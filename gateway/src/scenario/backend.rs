//! A scenario's backend. It plays every upstream, over pipes in memory.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use config::scenario::{Expectation, Failure, Line, Receipt, Script};
use config::{Config, Named};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use proxy::http1::{self, Socket};
use proxy::upstream::Network;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::message::{self, Blanks, Message};

pub(super) struct Backend {
    /// Each listens on the port that is one more than its place here.
    upstreams: Vec<String>,
    state: Mutex<State>,
    /// The requests that it has not answered yet.
    open: TaskTracker,
}

#[derive(Default)]
struct State {
    /// With how often each has been used. A later one comes first.
    scripts: Vec<(Script, usize)>,
    received: Vec<Received>,
    down: BTreeSet<String>,
    /// Ends each upstream's connections.
    outages: Named<CancellationToken>,
}

struct Received {
    upstream: String,
    method: Method,
    target: String,
    message: Message,
}

pub(super) struct Pipes(Arc<Backend>);

impl Backend {
    /// Points the config's upstreams at itself. Health checks are left out.
    pub(super) fn standing_in(config: &mut Config) -> anyhow::Result<Arc<Self>> {
        for (upstream, port) in config.upstreams.values_mut().zip(1..) {
            let url = format!("http://127.0.0.1:{port}").parse().map_err(anyhow::Error::msg)?;
            upstream.servers = config::Upstream::at(&url).servers;
            (upstream.health, upstream.ca) = (None, None);
        }
        let (upstreams, state) = (config.upstreams.keys().cloned().collect(), Mutex::default());
        Ok(Arc::new(Self { upstreams, state, open: TaskTracker::new() }))
    }

    pub(super) fn network(self: &Arc<Self>) -> Pipes {
        Pipes(self.clone())
    }

    pub(super) fn learn(&self, script: &Script) -> anyhow::Result<()> {
        require_path(&script.backend).and(self.require_upstream(script.upstream.as_ref()))?;
        respond(script, 0)?;
        self.state.lock().scripts.push((script.clone(), 0));
        Ok(())
    }

    pub(super) fn set_down(&self, upstream: &String, is_down: bool) -> anyhow::Result<()> {
        self.require_upstream(Some(upstream))?;
        let State { down, outages, .. } = &mut *self.state.lock();
        down.remove(upstream);
        if is_down {
            down.insert(upstream.clone());
            outages.remove(upstream).unwrap_or_default().cancel();
        }
        Ok(())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn expect(&self, receipt: &Receipt, blanks: &Blanks) -> anyhow::Result<()> {
        let Receipt { received: line, upstream, count, headers, json, containing } = receipt;
        let line = &Line { target: blanks.fill(&line.target), ..line.clone() };
        require_path(line).and(self.require_upstream(upstream.as_ref()))?;
        let (headers, json, containing) = (headers.clone(), json.clone(), containing.clone());
        let expected = Expectation { headers, json, containing, ..Expectation::default() };
        let expected = blanks.expectation(expected);
        let (state, count) = (self.state.lock(), count.unwrap_or(1));
        let like = || state.received.iter().filter(|it| it.is(line, upstream.as_ref()));
        ensure!(
            like().filter(|it| it.message.meets(&expected)).count() == count,
            "expected: {count} × {} {} at the backend {}\ngot:      {}",
            line.method,
            line.target,
            message::describe(&expected),
            message::tally(like().map(|it| format!(
                "{} {}",
                it.line(),
                it.message.describe([&expected])
            )))
        );
        Ok(())
    }

    pub(super) fn story(&self) -> Vec<String> {
        self.state
            .lock()
            .received
            .iter()
            .map(|it| format!("{}: {}", it.upstream, it.line()))
            .collect()
    }

    fn require_upstream(&self, name: Option<&String>) -> anyhow::Result<()> {
        match name.filter(|name| !self.upstreams.contains(name)) {
            Some(name) => anyhow::bail!("the config has no [upstreams.{name}]"),
            None => Ok(()),
        }
    }

    /// An error closes the connection. With no script for a request, it answers 200 and nothing.
    async fn answer(
        &self,
        upstream: &str,
        request: http::Request<Incoming>,
    ) -> anyhow::Result<http::Response<Full<Bytes>>> {
        let (_open, (head, body)) = (self.open.token(), request.into_parts());
        let body = body.collect().await?.to_bytes();
        let message = Message { status: None, headers: head.headers, body };
        let (upstream, target) = (upstream.into(), head.uri.to_string());
        let Some((script, number)) =
            self.note(Received { upstream, method: head.method, target, message })
        else {
            return Ok(http::Response::default());
        };
        tokio::time::sleep(*script.delay).await;
        match script.fail {
            None => respond(&script, number),
            Some(Failure::HangUp) => anyhow::bail!("it hangs up"),
            Some(Failure::Silence) => std::future::pending().await,
        }
    }

    /// The request's script, and how often that has been used, with this request.
    fn note(&self, request: Received) -> Option<(Script, usize)> {
        let mut state = self.state.lock();
        let found = state.scripts.iter_mut().rfind(|(script, uses)| {
            request.is(&script.backend, script.upstream.as_ref())
                && script.containing.iter().all(|text| request.message.text().contains(text))
                && script.times.iter().all(|times| *uses < times.get().into())
        });
        let found = found.map(|(script, uses)| {
            *uses += 1;
            (script.clone(), *uses)
        });
        state.received.push(request);
        found
    }
}

/// Any other would match nothing, and so pass for `count = 0`.
fn require_path(Line { target, .. }: &Line) -> anyhow::Result<()> {
    ensure!(target.starts_with(['/', '*']), "a path starts with `/`, and `{target}` doesn't");
    Ok(())
}

fn respond(script: &Script, number: usize) -> anyhow::Result<http::Response<Full<Bytes>>> {
    let blanks = Blanks { number: Some(number), kept: &Named::new() };
    let message = blanks.message(&script.headers, script.json.as_ref(), script.body.as_ref())?;
    let status = StatusCode::from_u16(script.status.unwrap_or(200)).ok();
    let mut response = http::Response::new(message.body.into());
    *response.status_mut() =
        status.filter(|it| it.as_u16() >= 200).context("a status is 200 or more")?;
    *response.headers_mut() = message.headers;
    Ok(response)
}

impl Received {
    fn line(&self) -> String {
        format!("{} {}", self.method, self.target)
    }

    /// A pattern with no query takes any.
    fn is(&self, pattern: &Line, upstream: Option<&String>) -> bool {
        let path = self.target.split('?').next().unwrap_or_default();
        let target = if pattern.target.contains('?') { &self.target } else { path };
        (pattern.method == self.method || pattern.method == "*")
            && upstream.is_none_or(|name| *name == self.upstream)
            && fits(target, &pattern.target)
    }
}

/// A `*` stands for any text.
fn fits(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return text == pattern };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.len()).filter_map(|at| text.get(at..)).any(|text| fits(text, rest))
}

#[async_trait]
impl Network for Pipes {
    /// Any other host than an upstream, such as an issuer of keys, gets a port that nobody has.
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(vec![(Ipv4Addr::LOCALHOST, if host == "127.0.0.1" { port } else { 0 }).into()])
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Socket> {
        let mut state = self.0.state.lock();
        let name = self.0.upstreams.get(usize::from(address.port()).wrapping_sub(1));
        let name = name.filter(|name| !state.down.contains(*name));
        let (backend, name) =
            (self.0.clone(), name.ok_or(io::ErrorKind::ConnectionRefused)?.clone());
        let outage = state.outages.entry(name.clone()).or_default().clone();
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        tokio::spawn(outage.run_until_cancelled_owned(async move {
            let service = hyper::service::service_fn(|request| backend.answer(&name, request));
            let mut http = hyper::server::conn::http1::Builder::new();
            http.auto_date_header(false).serve_connection(TokioIo::new(theirs), service).await
        }));
        Ok(http1::socket(tokio::io::split(ours)))
    }
}
