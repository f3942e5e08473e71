//! A plugin that follows a list of steps: those in its config, or else those in the body.
//!
//! What the steps give comes out as a JSON list: in `X-Probe` if it allows, in the detail if not.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::{Duration, UNIX_EPOCH};

use ordergate_sdk::http::Call;
use ordergate_sdk::{Error, HostError, Request, Result, Verdict, log, plugin, storage};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Config {
    steps: Option<Vec<Step>>,
}

/// In milliseconds.
type Ttl = Option<u64>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Get(String),
    Set(String, String, Ttl),
    /// Sets this many keys, each to this many bytes, and stops at the first error.
    Fill(usize, usize),
    Delete(String),
    Add(String, i64, Ttl),
    Reserve(String, u64, u64, Ttl),
    /// Upstream, method, target, `X-Note` and body.
    Call(String, String, String, String, String),
    Log(String),
    Now,
    Random(u32),
    /// Gives what the plugin sees of the request.
    Describe,
    /// Keeps the text in the instance's memory, and gives all that it has kept.
    Remember(String),
    /// Takes this many MiB for good.
    Leak(usize),
    /// Gives what the last of the repeats gave.
    Repeat(usize, Box<Step>),

    SetHeader(String, String),
    RemoveHeader(String),
    SetQuery(String),
    SetBody(String),
    SetVar(String, String),
    SetCaller(String, String),
    Deny(u16, String),
    Page(u16, String),

    Fail(String),
    Panic(String),
    Trap,
    Spin,
    Recurse,
}

#[plugin]
pub fn check(request: &Request, config: &Config) -> Result<Verdict> {
    let sent: Vec<Step> = if config.steps.is_some() { Vec::new() } else { request.json()? };
    let mut run = Run { request, verdict: Verdict::allow(), results: Vec::new() };
    for step in config.steps.as_ref().unwrap_or(&sent) {
        let result = run.take(step)?;
        run.results.push(result);
    }
    Ok(run.verdict.set_header("X-Probe", json!(run.results).to_string()))
}

struct Run<'a> {
    request: &'a Request,
    verdict: Verdict,
    results: Vec<Value>,
}

impl Run<'_> {
    fn take(&mut self, step: &Step) -> Result<Value> {
        let time = |ttl: &Ttl| ttl.map(Duration::from_millis);
        Ok(match step {
            Step::Get(key) => outcome(storage::get(key).map(|value| value.as_deref().map(text))),
            Step::Set(key, value, ttl) => outcome(storage::set(key, value, time(ttl))),
            Step::Fill(count, size) => {
                let set = |n| storage::set(&format!("fill:{n}"), vec![b'x'; *size], None);
                outcome((0..*count).try_for_each(set))
            }
            Step::Delete(key) => outcome(storage::delete(key)),
            Step::Add(key, amount, ttl) => outcome(storage::add(key, *amount, time(ttl))),
            Step::Reserve(key, amount, limit, ttl) => {
                outcome(storage::reserve(key, *amount, *limit, time(ttl)))
            }
            Step::Call(upstream, method, target, note, body) => {
                let call = Call::new(method, target).header("X-Note", &**note).body(&**body);
                let reply = call.send(upstream);
                outcome(reply.map(|r| json!([r.status(), r.header("x-note"), text(r.body())])))
            }
            Step::Log(line) => json!(log::warn(line)),
            Step::Now => json!(ordergate_sdk::now().duration_since(UNIX_EPOCH)?.as_secs()),
            Step::Random(length) => json!(ordergate_sdk::random(*length)),
            Step::Describe => describe(self.request),
            Step::Remember(text) => remember(text),
            Step::Leak(size) => json!(black_box(Vec::<u8>::with_capacity(size << 20)).leak().len()),
            Step::Repeat(count, step) => {
                (0..*count).try_fold(Value::Null, |_, _| self.take(step))?
            }

            Step::SetHeader(name, value) => self.change(|v| v.set_header(name, &**value)),
            Step::RemoveHeader(name) => self.change(|v| v.remove_header(name)),
            Step::SetQuery(query) => self.change(|v| v.set_query(query)),
            Step::SetBody(body) => self.change(|v| v.set_body(&**body)),
            Step::SetVar(name, value) => self.change(|v| v.set_var(name, value)),
            Step::SetCaller(name, role) => self.change(|v| v.set_caller(name, &[role])),
            Step::Deny(status, code) => {
                return Err(Verdict::deny(*status, code, json!(self.results).to_string()).into());
            }
            Step::Page(status, html) => {
                let headers = [("Content-Type", "text/html"), ("Retry-After", "9")];
                return Err(Verdict::page(*status, "own-page", &headers, &**html).into());
            }

            Step::Fail(message) => return Err(Error::failure(message)),
            Step::Panic(message) => explode(message),
            Step::Trap => std::process::abort(),
            Step::Spin => loop {
                black_box(());
            },
            Step::Recurse => json!(recurse(0)),
        })
    }

    fn change(&mut self, change: impl FnOnce(Verdict) -> Verdict) -> Value {
        self.verdict = change(self.verdict.clone());
        Value::Null
    }
}

/// An error is given as its kind. Its text, in which hosts may differ, goes to the log.
fn outcome(result: Result<impl Into<Value>, HostError>) -> Value {
    result.map(Into::into).unwrap_or_else(|error| {
        log::error(error.to_string());
        json!(match error {
            HostError::NotGranted(_) => "not-granted",
            HostError::Invalid(_) => "invalid",
            HostError::OverQuota(_) => "over-quota",
            HostError::Unavailable(_) => "unavailable",
        })
    })
}

/// Long values are given as their length, to fit in a header.
fn text(bytes: &[u8]) -> Value {
    if bytes.len() > 200 { json!(bytes.len()) } else { json!(String::from_utf8_lossy(bytes)) }
}

fn describe(request: &Request) -> Value {
    json!({
        "id": request.id(),
        "route": request.route(),
        "method": request.method(),
        "path": request.path(),
        "query": request.raw_query(),
        "note": request.header("x-note"),
        "body": text(request.body()),
        "param": request.param("id"),
        "var": request.var("tier"),
        "client_ip": request.client_ip(),
        "caller": request.caller(),
        "roles": request.roles(),
        "entity": request.entity().map(|e| [e.machine, e.id, e.state, e.version]),
    })
}

fn remember(text: &str) -> Value {
    thread_local!(static KEPT: RefCell<String> = RefCell::default());
    KEPT.with_borrow_mut(|kept| {
        kept.push_str(text);
        json!(kept)
    })
}

#[inline(never)]
fn explode(message: &str) -> Value {
    panic!("{message}")
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) } else { depth }
}
