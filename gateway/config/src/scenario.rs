//! A file of scenarios for `ordergate test`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use http::Method;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use toml::Spanned;

use super::file::Tables;
use super::units::{FieldName, List, Moment, Pause, Span, text_setting};
use super::{ConfigFile, Diagnostics, Named};
use crate::template::Pattern;

pub struct Scenarios {
    /// The config to test, from this file's folder.
    pub config: Option<PathBuf>,
    /// Values for the config's `${NAME}`.
    pub env: Named<String>,
    /// The time at which each scenario begins.
    pub now: Option<Moment>,
    pub scenarios: Named<Scenario>,
    pub file: ConfigFile,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub steps: Vec<Spanned<Step>>,
}

/// The key by which each kind of step is known.
const KINDS: [&str; 9] =
    ["send", "at_once", "backend", "down", "wait", "received", "entity", "job", "quota"];

pub enum Step {
    Backend(Script),
    Upstream(Outage),
    Send(Sending),
    AtOnce(AtOnce),
    Wait(Wait),
    Received(Receipt),
    Entity(EntityState),
    Job(JobCount),
    Quota(QuotaLeft),
}

/// How the backend answers from now on.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub backend: Line,
    pub upstream: Option<String>,
    /// Only requests with this text in their bodies.
    pub containing: Option<String>,
    /// Only this many requests.
    pub times: Option<NonZeroU16>,
    #[serde(default)]
    pub delay: Pause,
    pub fail: Option<Failure>,
    pub status: Option<u16>,
    #[serde(default)]
    pub headers: Headers,
    pub json: Option<Value>,
    pub body: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    /// It takes the request, and closes the connection.
    HangUp,
    /// It takes the request, and never answers.
    Silence,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub upstream: String,
    /// Whether it refuses connections.
    pub down: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sending {
    pub send: Line,
    /// This many copies, all at once.
    pub times: Option<NonZeroU16>,
    #[serde(default)]
    pub delay: Pause,
    pub key: Option<String>,
    /// Whom the route's `auth` takes the request to be from, in place of a credential.
    pub caller: Option<String>,
    #[serde(default)]
    pub roles: List<String>,
    pub claims: Option<Value>,
    pub ip: Option<IpAddr>,
    #[serde(default)]
    pub headers: Headers,
    pub json: Option<Value>,
    pub form: Option<Named<String>>,
    pub body: Option<String>,
    #[serde(default)]
    pub expect: List<Expectation>,
    /// Values to take out of the answer, which later steps have as `{NAME}`.
    #[serde(default)]
    pub keep: Named<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AtOnce {
    pub at_once: Vec<Sending>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub wait: Span,
}

/// What must be true of an answer, or of a request at the backend.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectation {
    /// Of how many; by default of all.
    pub count: Option<usize>,
    pub status: Option<u16>,
    pub code: Option<String>,
    pub replayed: Option<bool>,
    pub headers: Headers,
    /// The body has these members, and perhaps others.
    pub json: Option<Value>,
    pub containing: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub received: Line,
    pub upstream: Option<String>,
    /// 1 by default.
    pub count: Option<usize>,
    #[serde(default)]
    pub headers: Headers,
    pub json: Option<Value>,
    pub containing: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EntityState {
    /// The machine's name.
    pub entity: String,
    pub id: String,
    pub state: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobCount {
    pub job: String,
    /// Any by default.
    pub state: Option<String>,
    /// 1 by default.
    pub count: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QuotaLeft {
    pub quota: String,
    #[serde(default)]
    pub key: String,
    pub left: u64,
}

pub type Headers = BTreeMap<FieldName, String>;

/// As in `POST /orders`.
#[derive(Clone)]
pub struct Line {
    pub method: Method,
    pub target: String,
}

text_setting!(Line, "a method and a path, such as \"POST /orders\"");

impl Scenarios {
    pub fn load(path: &Path) -> Result<Self, Diagnostics> {
        let text = ConfigFile::read(path)?;
        let mut tables = Tables::parse(path, &text, None, &Named::new())?;
        let (config, now) = (tables.single("config"), tables.single("now"));
        let (env, scenarios) =
            (tables.single("env").unwrap_or_default(), tables.named("scenarios"));
        let (file, mut errors) = tables.finish();
        if file.setting(&["scenarios"]).is_none() {
            file.report(&mut errors, &["scenarios"], "there must be a [scenarios.NAME] table");
        }
        errors.or(Self { config, env, now, scenarios, file })
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(StepVisitor)
    }
}

/// An error from inside a visitor gets the step's own place.
struct StepVisitor;

impl<'de> Visitor<'de> for StepVisitor {
    type Value = Step;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a step, such as { send = "POST /orders" }"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Step, A::Error> {
        fn read<T: DeserializeOwned>(table: toml::Table) -> Result<T, String> {
            table
                .try_into()
                .map_err(|error: toml::de::Error| error.to_string().trim().replace('\n', " "))
        }
        let table = toml::Table::deserialize(MapAccessDeserializer::new(map))?;
        if ["json", "form", "body"].iter().filter(|name| table.contains_key(**name)).count() > 1 {
            return Err(A::Error::custom("give only one of `json`, `form` and `body`"));
        }
        let step = match KINDS.into_iter().find(|kind| table.contains_key(*kind)) {
            Some("send") => read(table).map(Step::Send),
            Some("at_once") => read(table).map(Step::AtOnce),
            Some("backend") => read(table).map(Step::Backend),
            Some("down") => read(table).map(Step::Upstream),
            Some("wait") => read(table).map(Step::Wait),
            Some("received") => read(table).map(Step::Received),
            Some("entity") => read(table).map(Step::Entity),
            Some("job") => read(table).map(Step::Job),
            Some("quota") => read(table).map(Step::Quota),
            _ => Err(format!("a step has one of `{}`", KINDS.join("`, `"))),
        };
        step.map_err(A::Error::custom)
    }
}

impl FromStr for Line {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (method, target) = text.trim().split_once(char::is_whitespace)?;
            Some(Self { method: method.to_uppercase().parse().ok()?, target: target.trim().into() })
        };
        parse().ok_or("expected a method and a path, such as \"POST /orders\"")
    }
}
