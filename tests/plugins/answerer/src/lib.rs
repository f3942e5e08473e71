//! A plugin that sees answers. It hides their bodies, and tells in headers what it was given.

use ordergate_sdk::{Answer, Changes, Request, Result, Verdict, answer, plugin, storage};
use serde_json::json;

#[plugin]
fn check(_: &Request) -> Result<Verdict> {
    Ok(Verdict::allow().set_var("tier", "gold"))
}

/// It fails unless the answer is JSON with a `code`.
#[answer]
fn see(answer: &Answer) -> Result<Changes> {
    let code = answer.fields()?.get("code")?.text()?;
    let seen = json!([
        answer.method(),
        answer.path(),
        answer.caller(),
        answer.var("tier"),
        answer.status()
    ]);
    let may_reserve = storage::reserve("late", 1, 1, None).is_ok();
    Ok(Changes::none()
        .set_status(if code == "0" { 201 } else { 422 })
        .set_header("X-Seen", seen.to_string())
        .remove_header("X-Debug")
        .set_var("code", code)
        .set_body(
            json!({ "calls": storage::add("calls", 1, None)?, "reserved": may_reserve })
                .to_string(),
        ))
}
