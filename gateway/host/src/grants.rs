//! What a plugin's table gives to each of its instances.

use std::sync::Arc;

use bytes::Bytes;
use config::Named;
use http::HeaderValue;
use proxy::request::headers::REQUEST_ID;
use proxy::upstream::{Terms, Upstream};
use telemetry::PluginMeter;

use super::{Engine, Fault};

const MAX_REPLY: usize = 1 << 20;

pub struct Grants {
    pub name: String,
    pub config: config::Plugin,
    pub max_instances: u16,
    pub(super) upstreams: Named<Arc<Upstream>>,
    pub(super) engine: Arc<Engine>,
    /// Instances that run for long queue here, so that together they crowd others no more than one.
    pub(super) turn: tokio::sync::Mutex<()>,
    pub(super) meter: PluginMeter,
}

/// Why a call has no reply.
pub(super) enum CallError {
    Unavailable(String),
    TooLarge,
}

impl Grants {
    /// An error has the line that would grant it.
    pub(super) fn upstream(&self, name: &str) -> Result<&Arc<Upstream>, String> {
        let advice = || format!("add `upstreams = [{name:?}]` to [plugins.{}]", self.name);
        self.upstreams.get(name).ok_or_else(advice)
    }

    pub(super) fn log_failure(&self, fault: Fault, request_id: &str) {
        self.meter.failures.inc();
        let (plugin, error, frames) = (&self.name, fault.message, fault.frames.join(" < "));
        tracing::error!(plugin, request_id, error, frames, "plugin failed");
    }
}

/// A plugin's call, with neither headers nor a body yet.
pub(super) fn call_to(method: &[u8], target: &[u8]) -> anyhow::Result<http::Request<Bytes>> {
    anyhow::ensure!(target.starts_with(b"/"), "the target must start with `/`");
    anyhow::ensure!(method != b"CONNECT", "CONNECT is not for plugins");
    let target = http::uri::PathAndQuery::try_from(target)?;
    Ok(http::Request::builder().method(method).uri(target).body(Bytes::new())?)
}

pub(super) async fn send(
    mut call: http::Request<Bytes>,
    to: &Arc<Upstream>,
    request_id: Option<HeaderValue>,
) -> Result<http::Response<Bytes>, CallError> {
    call.headers_mut().extend(request_id.map(|id| (REQUEST_ID, id)));
    let terms = Terms { is_repeatable: call.method().is_safe(), ..to.terms(MAX_REPLY) };
    let answer = to.call(call, &terms).await.into_result();
    let answer =
        answer.map_err(|why| CallError::Unavailable(format!("{}: {}", to.name, why.code())))?;
    let body = answer.body().filter(|body| body.len() <= MAX_REPLY).cloned();
    let body = body.ok_or(CallError::TooLarge)?;
    Ok(answer.response.map(|_| body))
}
