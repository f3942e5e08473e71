//! `requests`, `jobs` and `entities`: the admin API for people and scripts.

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::api::Target;
use super::output;
use super::sample::{self, header};

pub(super) const REQUEST_COLUMNS: &[&str] =
    &["id", "time", "route", "state", "status", "caller", "key", "verifying", "reason"];
pub(super) const JOB_COLUMNS: &[&str] =
    &["id", "name", "state", "due", "attempts", "caller", "path", "note"];
pub(super) const ENTITY_COLUMNS: &[&str] =
    &["machine", "id", "state", "version", "uncertain", "held", "awaits", "time"];

#[derive(Args)]
pub(super) struct Requests {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    action: RequestAction,
}

#[derive(Subcommand)]
enum RequestAction {
    /// List requests; states are issued, running, done, unknown and unclear
    List {
        #[arg(long)]
        key: Option<String>,
        #[command(flatten)]
        origin: Origin,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show one request
    Show { id: String },
    /// Ask the backend about unknown or unclear requests now, with their route's `verify`
    Verify {
        #[arg(required = true)]
        ids: Vec<String>,
        /// Show the call, the answer and the judgement, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Settle unknown or unclear requests, once the backend has told you what became of them
    Resolve {
        #[arg(required = true)]
        ids: Vec<String>,
        /// It never took effect: free its key, so that a retry is forwarded
        #[arg(long, required_unless_present = "status")]
        #[arg(conflicts_with_all = ["status", "headers", "body"])]
        free: bool,
        /// It took effect: the status of the response that retries will get
        #[arg(long)]
        status: Option<u16>,
        /// A header of that response
        #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
        headers: Vec<(String, String)>,
        /// Its body; @FILE reads a file, and @- standard input
        #[arg(long, default_value = "", hide_default_value = true)]
        body: String,
    },
}

#[derive(Args)]
pub(super) struct Jobs {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    action: JobAction,
}

#[derive(Subcommand)]
enum JobAction {
    /// List jobs; states are pending, running, verifying, delivered, skipped, held, dead and cancelled
    List {
        /// The name of the job's table
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        origin: Origin,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show one job
    Show { id: String },
    /// Make jobs due now, with all their attempts ahead
    Retry {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Cancel jobs
    Cancel {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Stop every gateway from delivering the jobs of one table
    Pause { name: String },
    /// Deliver them again
    Resume { name: String },
}

#[derive(Args)]
pub(super) struct Entities {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    action: EntityAction,
}

#[derive(Subcommand)]
enum EntityAction {
    /// List entities; states are the machine's own, uncertain, held and waiting
    List {
        #[arg(long)]
        machine: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show one entity
    Show { machine: String, id: String },
    /// Set an entity's state to what the backend has
    Resolve {
        machine: String,
        id: String,
        #[arg(long)]
        state: String,
    },
}

#[derive(Args)]
struct Origin {
    #[arg(long)]
    route: Option<String>,
    #[arg(long)]
    caller: Option<String>,
}

#[derive(Args)]
struct Filter {
    #[arg(long)]
    state: Option<String>,
    /// Last changed at or after this: a time such as 2030-01-31T09:00:00Z, or an age such as 2h
    #[arg(long)]
    since: Option<String>,
    /// Last changed at or before this
    #[arg(long)]
    until: Option<String>,
    /// List at most this many
    #[arg(long)]
    limit: Option<usize>,
}

impl Requests {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let Self { target, action } = self;
        match action {
            RequestAction::List { key, origin, filter } => {
                let wanted = [("key", key), ("route", origin.route), ("caller", origin.caller)];
                filter.list(&target, "requests", &wanted, REQUEST_COLUMNS).await
            }
            RequestAction::Show { id } => {
                target.show(&target.connect()?.get(&["requests", &id], &[]).await?)
            }
            RequestAction::Verify { ids, dry_run } => {
                super::verify::ask(&target, &ids, dry_run).await
            }
            RequestAction::Resolve { ids, free, status, headers, body } => {
                let body =
                    String::from_utf8(sample::body(&body)?).context("the body is not UTF-8")?;
                let lines = |name: &String| {
                    let named = headers.iter().filter(|(other, _)| other == name);
                    match &Vec::from_iter(named.map(|(_, value)| value))[..] {
                        [only] => json!(only),
                        several => json!(several),
                    }
                };
                let headers: Value = headers.iter().map(|(name, _)| (name, lines(name))).collect();
                let response = status
                    .map(|status| json!({ "status": status, "headers": headers, "body": body }));
                let how = json!({ "free": free, "response": response });
                each(&target, "requests", &ids, "resolve", &how).await
            }
        }
    }
}

impl Jobs {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let Self { target, action } = self;
        let post =
            async |path: &[&str]| target.show(&target.connect()?.post(path, &Value::Null).await?);
        match action {
            JobAction::List { name, origin, filter } => {
                let wanted = [("name", name), ("route", origin.route), ("caller", origin.caller)];
                filter.list(&target, "jobs", &wanted, JOB_COLUMNS).await
            }
            JobAction::Show { id } => {
                target.show(&target.connect()?.get(&["jobs", &id], &[]).await?)
            }
            JobAction::Retry { ids } => each(&target, "jobs", &ids, "retry", &Value::Null).await,
            JobAction::Cancel { ids } => each(&target, "jobs", &ids, "cancel", &Value::Null).await,
            JobAction::Pause { name } => post(&["queues", &name, "pause"]).await,
            JobAction::Resume { name } => post(&["queues", &name, "resume"]).await,
        }
    }
}

impl Entities {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let Self { target, action } = self;
        match action {
            EntityAction::List { machine, filter } => {
                filter.list(&target, "entities", &[("machine", machine)], ENTITY_COLUMNS).await
            }
            EntityAction::Show { machine, id } => {
                target.show(&target.connect()?.get(&["entities", &machine, &id], &[]).await?)
            }
            EntityAction::Resolve { machine, id, state } => {
                let path = ["entities", &machine, &id, "resolve"];
                target.show(&target.connect()?.post(&path, &json!({ "state": state })).await?)
            }
        }
    }
}

impl Filter {
    async fn list(
        self,
        target: &Target,
        kind: &str,
        wanted: &[(&str, Option<String>)],
        columns: &[&str],
    ) -> anyhow::Result<()> {
        let (api, limit) = (target.connect()?, self.limit.unwrap_or(usize::MAX));
        let common = [("state", self.state), ("since", self.since), ("until", self.until)];
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let paging = [("cursor", cursor), ("limit", Some((limit - items.len()).to_string()))];
            let all = wanted.iter().chain(&common).chain(&paging);
            let query: Vec<_> =
                all.filter_map(|(name, value)| Some((*name, value.as_deref()?))).collect();
            let page = api.get(&[kind], &query).await?;
            items.extend(
                page["items"].as_array().into_iter().flatten().take(limit - items.len()).cloned(),
            );
            cursor = page["next"].as_str().map(String::from);
            if cursor.is_none() || items.len() == limit {
                break;
            }
        }
        items.sort_by(|a, b| a["time"].as_str().cmp(&b["time"].as_str()));
        if target.json { output::json(&items) } else { output::table(&items, columns) }
    }
}

/// Tries every id, and fails if any does.
async fn each(
    target: &Target,
    kind: &str,
    ids: &[String],
    verb: &str,
    body: &Value,
) -> anyhow::Result<()> {
    let (api, mut results) = (target.connect()?, Vec::new());
    for id in ids {
        let reply = api.post(&[kind, id, verb], body).await;
        let outcome = reply.as_ref().ok().and_then(|reply| reply["outcome"].as_str());
        let done = match outcome {
            Some("failure") => "done, as a failure: the route's jobs don't run",
            Some("unclear") => "stored, but this response is unclear too",
            _ => "done",
        };
        let error = reply.as_ref().err().map(|error| format!("{error:#}"));
        if !target.json {
            output::progress(format!("{id}: {}", error.as_deref().unwrap_or(done)));
        }
        let mut result = json!({ "id": id, "error": error });
        if let Some(outcome) = outcome {
            result["outcome"] = outcome.into();
        }
        results.push(result);
    }
    if target.json {
        output::json(&results)?;
    }
    let failed = results.iter().filter(|result| result["error"].is_string()).count();
    ensure!(failed == 0, "{failed} of {} failed", ids.len());
    Ok(())
}
