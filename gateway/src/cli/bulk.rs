//! `bulk`: a dry run that lists what a filter matches, and then the action on just those.

use anyhow::ensure;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::api::Target;
use super::output::{self, list_of, say, word};
use super::records::{JOB_COLUMNS, REQUEST_COLUMNS};

#[derive(Args)]
pub(super) struct Bulk {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    step: Step,
}

#[derive(Subcommand)]
enum Step {
    /// Count the unknown or unclear requests whose keys would be freed
    Free(Filter),
    /// Count those that the backend would be asked about
    Verify(Filter),
    /// Count the jobs that would be made due now
    Retry(Filter),
    /// Count the jobs that would be cancelled
    Cancel(Filter),
    /// Do what one of those has counted. Whatever has changed since is left alone
    Apply { selection: String },
}

#[derive(Args, serde::Serialize)]
struct Filter {
    #[arg(long)]
    state: String,
    #[arg(long)]
    route: Option<String>,
    #[arg(long)]
    caller: Option<String>,
    /// The name of a job's table
    #[arg(long)]
    name: Option<String>,
    /// Last changed at or after this: a time such as 2030-01-31T09:00:00Z, or an age such as 2h
    #[arg(long)]
    since: Option<String>,
    /// Last changed at or before this
    #[arg(long)]
    until: Option<String>,
}

impl Bulk {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let (action, filter, columns) = match &self.step {
            Step::Free(filter) => ("free", filter, REQUEST_COLUMNS),
            Step::Verify(filter) => ("verify", filter, REQUEST_COLUMNS),
            Step::Retry(filter) => ("retry", filter, JOB_COLUMNS),
            Step::Cancel(filter) => ("cancel", filter, JOB_COLUMNS),
            Step::Apply { selection } => return apply(&self.target, selection).await,
        };
        let selected = self
            .target
            .connect()?
            .post(&["bulk"], &json!({ "action": action, "filter": filter }))
            .await?;
        match (&selected["count"], list_of(&selected["sample"])) {
            _ if self.target.json => output::json(&selected),
            (_, []) => say("Nothing matches."),
            (count, sample) => {
                output::table(sample, columns)?;
                let more = if selected["more"] == true {
                    ", and more are left for another run"
                } else {
                    ""
                };
                say(format!(
                    "{count} match{more}. Nothing has been changed. To {action} these, within an hour:"
                ))?;
                say(format!("  ordergate bulk apply {}", word(&selected["id"])))
            }
        }
    }
}

async fn apply(target: &Target, selection: &str) -> anyhow::Result<()> {
    let (api, mut results, mut next) = (target.connect()?, Vec::<Value>::new(), json!(0));
    while !next.is_null() {
        let mut step = api.post(&["bulk", selection], &json!({ "from": next })).await?;
        for result in list_of(&step["results"]) {
            results.push(result.clone());
            if !target.json {
                let (id, outcome) = (
                    word(&result["id"]),
                    result["error"].as_str().unwrap_or(word(&result["result"])),
                );
                output::progress(format!("{}/{} {id}: {outcome}", results.len(), step["count"]));
            }
        }
        next = step["next"].take();
    }
    if target.json {
        output::json(&results)?;
    }
    let failed = results.iter().filter(|result| result["error"].is_string()).count();
    ensure!(failed == 0, "{failed} of {} failed", results.len());
    Ok(())
}
