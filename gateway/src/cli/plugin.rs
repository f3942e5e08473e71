//! `plugin run`, and the other commands for authors.

mod build;
mod new;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, bail};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use config::{Named, PluginStage, Settings, Size, Span, Url};
use host::{Edit, Engine, Plugin, Verdict, Visits};
use proxy::request::Caller;
use proxy::upstream::{Network, Tcp, Trust, Upstream};
use serde_json::{Map, Value};
use store::memory::Memory;
use store::{Store, Time};

use super::output::say;
use super::sample::Sample;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a plugin's project, with a passing test
    New(new::New),
    /// Build the plugin in a folder into NAME.wasm there
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Run a plugin on one request, with empty storage, and print its verdict, logs, time and
    /// memory
    Run(Box<Run>),
}

#[derive(Args)]
pub(super) struct Run {
    /// The .wasm file
    file: PathBuf,
    /// The path and query, or a whole URL
    #[arg(default_value = "/")]
    target: String,
    /// The method; POST with a body, otherwise GET
    #[arg(short = 'X', long = "request")]
    method: Option<String>,
    #[command(flatten)]
    sample: Sample,
    /// The plugin's config, as a JSON object or a TOML inline table; for a Proxy-Wasm filter, any text
    #[arg(long)]
    config: Option<String>,
    /// For a Proxy-Wasm filter
    #[arg(long)]
    vm_config: Option<String>,
    /// For a Proxy-Wasm filter
    #[arg(long, default_value = "", hide_default_value = true)]
    root_id: String,
    #[arg(long)]
    caller: Option<String>,
    /// One of the caller's roles
    #[arg(long = "role")]
    roles: Vec<String>,
    #[arg(long, value_parser = ["business", "auth"], default_value = "business")]
    stage: String,
    /// Grant an upstream
    #[arg(long = "upstream", value_name = "NAME=URL", value_parser = grant)]
    upstreams: Vec<(String, Url)>,
    #[arg(long)]
    memory: Option<Size>,
    #[arg(long)]
    cpu: Option<Span>,
}

impl Command {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        match self {
            Self::New(new) => new.perform(),
            Self::Build { folder } => build::build(&folder),
            Self::Run(run) => run.perform().await,
        }
    }
}

impl Run {
    async fn perform(self) -> anyhow::Result<()> {
        let method = self.method.as_deref().unwrap_or(if self.sample.data.is_some() {
            "POST"
        } else {
            "GET"
        });
        let mut request = self.sample.request(method, &self.target)?;
        request.identity.caller = Ok(self.caller.as_deref().map(Caller::verified));
        request.identity.roles.clone_from(&self.roles);
        let plugin = self.load().await?;
        let store = Store::new(Arc::new(Memory::starting_at(Time::of(SystemTime::now()))));

        let mut context = host::Context {
            route: "plugin-run",
            entity: None,
            store: &store,
            reservations: &mut Vec::new(),
            reserved_earlier: &[],
            visits: &mut Visits::default(),
        };
        let report = plugin.run(&request, &mut context).await;
        let (time, memory) = (report.time, report.memory);
        report.result.iter().flat_map(describe).try_for_each(say)?;
        report.logs().try_for_each(|text| say(format!("log: {text}")))?;
        say(format!("time: {time:.1?}"))?;
        say(format!("memory: {}", ByteSize(memory as u64)))?;
        match report.result {
            Ok(_) => Ok(()),
            Err(fault) => {
                bail!("the plugin failed: {fault}\n  {}", fault.frames.join("\n  "))
            }
        }
    }

    async fn load(&self) -> anyhow::Result<Plugin> {
        let network: Arc<dyn Network> = Arc::new(Tcp);
        let mut upstreams = Named::new();
        for (name, url) in &self.upstreams {
            upstreams.insert(
                name.clone(),
                Arc::new(Upstream::new(
                    name,
                    &config::Upstream::at(url),
                    &Trust::default(),
                    &network,
                )?),
            );
        }
        let code = Engine::new(None)?.load(self.file.clone()).await?;
        let read = |text: &Option<String>| {
            text.as_deref().map(|it| settings(it, code.is_filter())).transpose()
        };
        let defaults = config::Plugin::default();
        let table = config::Plugin {
            config: read(&self.config).context("--config")?,
            vm_config: read(&self.vm_config).context("--vm-config")?,
            root_id: self.root_id.clone(),
            stage: if self.stage == "auth" { PluginStage::Auth } else { PluginStage::Business },
            memory: self.memory.unwrap_or(defaults.memory),
            cpu: self.cpu.unwrap_or(defaults.cpu),
            storage: !code.is_filter(),
            upstreams: config::List(upstreams.keys().cloned().collect()),
            ..defaults
        };
        let name = self.file.file_stem().unwrap_or_default().to_string_lossy();
        Plugin::new(&name, &table, code, &upstreams).await
    }
}

fn describe(verdict: &Verdict) -> Vec<String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let change = |edit: &Edit| match edit {
        Edit::Header(name, lines) if lines.is_empty() => format!("remove header {name}"),
        Edit::Header(name, lines) => {
            let lines = Vec::from_iter(lines.iter().map(|line| text(line.as_bytes())));
            format!("set header {name}: {}", lines.join(", "))
        }
        Edit::Method(method) => format!("set method {method}"),
        Edit::Path(path) => format!("set path {path}"),
        Edit::Query(query) => format!("set query {query}"),
        Edit::Body(body) => format!("set body {}", text(body)),
        Edit::Var(name, value) => format!("set var {name} = {value}"),
        Edit::Caller { name, roles } => format!("set caller {name} with roles {roles:?}"),
    };
    match verdict {
        Verdict::Allow(edits) => {
            let changes = edits.iter().map(|edit| format!("change: {}", change(edit)));
            ["verdict: allow".into()].into_iter().chain(changes).collect()
        }
        Verdict::Deny(denial) => [
            format!("verdict: deny {} {}", denial.status.as_u16(), denial.code),
            format!("detail: {}", denial.detail),
        ]
        .into_iter()
        .chain(denial.own.iter().map(|(_, body)| format!("body: {}", text(body))))
        .collect(),
    }
}

/// A filter gets any text as it is, but for a TOML table.
fn settings(text: &str, is_for_filter: bool) -> anyhow::Result<Settings> {
    let table: Map<String, Value> = match text.parse::<toml::Value>() {
        Ok(table @ toml::Value::Table(_)) => table.try_into()?,
        _ if is_for_filter => return Ok(Settings::Text(text.into())),
        _ => serde_json::from_str(text)?,
    };
    Ok(Settings::Table(serde_json::to_string(&table)?))
}

fn grant(text: &str) -> Result<(String, Url), String> {
    let (name, url) = text.split_once('=').ok_or("expected NAME=URL")?;
    Ok((name.into(), url.parse()?))
}
