//! The client of a running gateway's admin API.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use config::{Config, Url};
use http::Method;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proxy::upstream::{Network, Tcp, Terms, Trust, Upstream};
use serde_json::Value;

use super::ConfigPath;
use super::output::{self, say};

/// A reload may have to compile a large plugin.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Args)]
pub(super) struct Target {
    #[command(flatten)]
    path: ConfigPath,
    /// The admin listener, in place of the config's
    #[arg(long, value_name = "URL", env = "ORDERGATE_ADMIN", global = true)]
    admin: Option<Url>,
    /// The admin token, in place of the config's
    #[arg(long, env = "ORDERGATE_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// Why you make a change, for the history
    #[arg(long, value_name = "TEXT", global = true)]
    note: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

pub(super) struct Api {
    gateway: Arc<Upstream>,
    token: Option<String>,
    note: Option<String>,
}

#[derive(Args)]
pub(super) struct Reload {
    #[command(flatten)]
    target: Target,
    /// Reload although stored keys, entities or jobs would be cut off
    #[arg(long)]
    force: bool,
    /// Say what a reload would do, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Target {
    pub(super) fn connect(&self) -> anyhow::Result<Api> {
        let (url, token) = match &self.admin {
            Some(url) => (url.clone(), None),
            None => {
                let admin = Config::load_admin(&self.path.config)?;
                let admin = admin
                    .context("the config has no [admin] table; add one, or give --admin URL")?;
                let mut address: SocketAddr = *admin.listen;
                if address.ip().is_unspecified() {
                    address.set_ip(Ipv4Addr::LOCALHOST.into());
                }
                (format!("http://{address}").parse().map_err(anyhow::Error::msg)?, admin.token)
            }
        };
        let gateway = Upstream::new(
            "admin",
            &config::Upstream::at(&url),
            &Trust::default(),
            &(Arc::new(Tcp) as Arc<dyn Network>),
        )?;
        Ok(Api {
            gateway: Arc::new(gateway),
            token: self.token.clone().or(token),
            note: self.note.clone(),
        })
    }

    pub(super) fn show(&self, item: &Value) -> anyhow::Result<()> {
        if self.json { output::json(item) } else { output::fields(item) }
    }
}

impl Api {
    pub(super) async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<Value> {
        self.call(Method::GET, path, query, &Value::Null).await
    }

    pub(super) async fn post(&self, path: &[&str], body: &Value) -> anyhow::Result<Value> {
        self.call(Method::POST, path, &[], body).await
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: &Value,
    ) -> anyhow::Result<Value> {
        let mut body = body.clone();
        if let Some(note) =
            self.note.as_ref().filter(|_| method == Method::POST && path != ["bulk"])
        {
            body["note"] = note.as_str().into();
        }
        let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let path: Vec<String> = path.iter().copied().map(encode).collect();
        let query: Vec<String> =
            query.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect();
        let target = format!("/api/v1/{}?{}", path.join("/"), query.join("&"));
        let mut request = http::Request::builder()
            .method(method)
            .uri(target)
            .header(CONTENT_TYPE, "application/json");
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let request =
            request.body(if body.is_null() { String::new() } else { body.to_string() }.into())?;
        let url = &self.gateway.servers[0].url;
        let terms = Terms { timeout: TIMEOUT, ..self.gateway.terms(usize::MAX) };
        let answer = self.gateway.call(request, &terms).await.into_result();
        let answer =
            answer.map_err(|_| anyhow!("no answer from {url}; is the gateway running?"))?;
        let reply: Value = serde_json::from_slice(answer.body().map_or(&[], |body| body))
            .with_context(|| {
                format!("{url} is not an admin listener: it answered {}", answer.status())
            })?;
        match reply["error"].as_str() {
            Some(error) => bail!("{error}"),
            None => Ok(reply),
        }
    }
}

impl Reload {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let flags = [("force", self.force), ("dry_run", self.dry_run)].into_iter();
        let flags =
            Vec::from_iter(flags.filter_map(|(name, is_set)| is_set.then_some((name, "true"))));
        let report =
            self.target.connect()?.call(Method::POST, &["reload"], &flags, &Value::Null).await?;
        let lines = |field: &str| -> Vec<&str> {
            report[field].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
        };
        if self.target.json {
            output::json(&report)?;
        } else if report["ok"] == true {
            say(match (self.dry_run, lines("changes").is_empty()) {
                (false, true) => "Reloaded; nothing changed.",
                (false, false) => "Reloaded:",
                (true, true) => "A reload would change nothing.",
                (true, false) => "A reload would be accepted:",
            })?;
            lines("changes").iter().try_for_each(|change| say(format!("  {change}")))?;
            lines("needs_restart")
                .iter()
                .try_for_each(|setting| say(format!("  {setting} needs a restart")))?;
            lines("warnings").iter().try_for_each(|it| say(format!("  warning: {it}")))?;
        }
        anyhow::ensure!(
            report["ok"] == true,
            "{}\n{}",
            lines("errors").join("\n"),
            match self.dry_run {
                true => "A reload would be refused.",
                false => "Not reloaded; the old config keeps serving.",
            }
        );
        Ok(())
    }
}
