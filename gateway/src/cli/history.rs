//! `find`, `shadow report` and `actions`: the history, for people and scripts.

use clap::{Args, Subcommand};
use serde_json::Value;

use super::api::Target;
use super::output::{self, list_of, say, word};
use super::records::{ENTITY_COLUMNS, JOB_COLUMNS, REQUEST_COLUMNS};

#[derive(Args)]
pub(super) struct Find {
    #[command(flatten)]
    target: Target,
    /// An entity's id, a key, a request's id, a caller, or a value that a route tracks
    value: String,
}

#[derive(Args)]
pub(super) struct Shadow {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    action: ShadowAction,
}

#[derive(Subcommand)]
enum ShadowAction {
    /// For each check: how many requests it would have refused, why, and a few of them
    Report {
        /// A time such as 2030-01-31T09:00:00Z, or an age such as 2h. It counts by whole hours
        #[arg(long)]
        since: Option<String>,
    },
}

impl Find {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let found = self.target.connect()?.get(&["find"], &[("q", &self.value)]).await?;
        if self.target.json {
            return output::json(&found);
        }
        if found["cut"] == true {
            say("There are older events too; these are the latest.")?;
        }
        tell(list_of(&found["events"]))?;
        let kinds =
            [("entities", ENTITY_COLUMNS), ("requests", REQUEST_COLUMNS), ("jobs", JOB_COLUMNS)];
        let kinds =
            Vec::from_iter(kinds.into_iter().filter(|(kind, _)| !list_of(&found[kind]).is_empty()));
        for (kind, columns) in &kinds {
            say("")?;
            say(format!("Its {kind} now:"))?;
            output::table(list_of(&found[kind]), columns)?;
        }
        if found["indexed"] == false {
            eprintln!(
                "The indexes are off or still being built, so there may be more: try `requests list`."
            );
        }
        anyhow::ensure!(
            !kinds.is_empty() || !list_of(&found["events"]).is_empty(),
            "nothing is known by this value"
        );
        Ok(())
    }
}

impl Shadow {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let ShadowAction::Report { since } = &self.action;
        let query = Vec::from_iter(since.as_deref().map(|since| ("since", since)));
        let report = self.target.connect()?.get(&["shadow"], &query).await?;
        match list_of(&report["checks"]) {
            _ if self.target.json => output::json(&report),
            [] => say("No check in shadow mode would have refused anything."),
            checks => checks.iter().try_for_each(describe_check),
        }
    }
}

pub(super) async fn actions(target: &Target) -> anyhow::Result<()> {
    let page = target.connect()?.get(&["actions"], &[("limit", "1000")]).await?;
    let events = Vec::from_iter(list_of(&page["items"]).iter().rev().cloned());
    if target.json { output::json(&events) } else { tell(&events) }
}

fn tell(events: &[Value]) -> anyhow::Result<()> {
    events
        .iter()
        .try_for_each(|event| say(format!("{}  {}", word(&event["time"]), word(&event["text"]))))
}

fn describe_check(check: &Value) -> anyhow::Result<()> {
    say(format!(
        "{} on route {} would have refused {}",
        word(&check["check"]),
        word(&check["route"]),
        check["count"]
    ))?;
    for reason in list_of(&check["reasons"]) {
        say(format!("  {} with {}, such as:", reason["count"], word(&reason["code"])))?;
        for example in list_of(&reason["examples"]) {
            say(format!(
                "    {}",
                ["time", "request_id", "detail"].map(|it| word(&example[it])).join("  ")
            ))?;
        }
    }
    Ok(())
}
