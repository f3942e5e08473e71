//! `requests verify`: has the backend asked now, and prints what came of it.

use anyhow::ensure;
use http::Method;
use serde_json::{Value, json};

use super::api::Target;
use super::output::{self, say};

/// Tries every id, and fails if any can't be asked about.
pub(super) async fn ask(target: &Target, ids: &[String], dry_run: bool) -> anyhow::Result<()> {
    let (api, mut reports) = (target.connect()?, Vec::new());
    let query = [("dry_run", if dry_run { "true" } else { "false" })];
    for id in ids {
        let report =
            api.call(Method::POST, &["requests", id, "verify"], &query, &Value::Null).await;
        let report = report.unwrap_or_else(|why| json!({ "id": id, "error": format!("{why:#}") }));
        if !target.json {
            print(id, &report)?;
        }
        reports.push(report);
    }
    if target.json {
        output::json(&reports)?;
    }
    let failed = reports.iter().filter(|report| report["error"].is_string()).count();
    ensure!(failed == 0, "{failed} of {} failed", ids.len());
    Ok(())
}

fn print(id: &str, report: &Value) -> anyhow::Result<()> {
    let words = ["result", "note", "error"].map(|field| report[field].as_str().unwrap_or_default());
    let words: Vec<&str> = words.into_iter().filter(|word| !word.is_empty()).collect();
    say(format!("{id}: {}", words.join(": ")))?;
    let parts = [("call", "The call"), ("heard", "Its answer"), ("answer", "Retries would get")];
    for (message, title) in parts.map(|(field, title)| (&report[field], title)) {
        let start = match (message["method"].as_str(), message["target"].as_str()) {
            _ if message.is_null() => continue,
            (Some(method), Some(target)) => format!("{method} {target}"),
            _ => message["status"].to_string(),
        };
        say(format!("  {title}: {start}"))?;
        for (name, value) in message["headers"].as_object().into_iter().flatten() {
            say(format!("    {name}: {}", value.as_str().unwrap_or_default()))?;
        }
        let body = message["body"].as_str().unwrap_or_default();
        body.lines().try_for_each(|line| say(format!("    {line}")))?;
    }
    Ok(())
}
