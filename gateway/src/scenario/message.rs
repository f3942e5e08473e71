//! A request or an answer, as a scenario writes it and as it judges it.

use std::collections::BTreeMap;

use anyhow::Context;
use bytes::Bytes;
use config::Named;
use config::scenario::{Expectation, Headers};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use proxy::request::headers::REPLAYED;
use serde_json::Value;

const SHOWN: usize = 300;

#[derive(Default)]
pub(super) struct Message {
    /// An answer's.
    pub status: Option<u16>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// What stands for each `{NAME}`. Other braces stay as they are.
pub(super) struct Blanks<'a> {
    /// For `{n}`.
    pub number: Option<usize>,
    pub kept: &'a Named<String>,
}

impl Blanks<'_> {
    pub(super) fn fill(&self, text: &str) -> String {
        let numbered = self.number.map_or(text.into(), |it| text.replace("{n}", &it.to_string()));
        self.kept
            .iter()
            .fold(numbered, |text, (name, value)| text.replace(&format!("{{{name}}}"), value))
    }

    fn fill_json(&self, json: &Value) -> Value {
        match json {
            Value::String(text) => self.fill(text).into(),
            Value::Array(items) => items.iter().map(|item| self.fill_json(item)).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, it)| (self.fill(name), self.fill_json(it))).collect()
            }
            other => other.clone(),
        }
    }

    pub(super) fn expectation(&self, mut expected: Expectation) -> Expectation {
        let texts = expected.headers.values_mut().chain(&mut expected.containing);
        texts.for_each(|text| *text = self.fill(text));
        Expectation { json: expected.json.as_ref().map(|json| self.fill_json(json)), ..expected }
    }

    pub(super) fn message(
        &self,
        headers: &Headers,
        json: Option<&Value>,
        body: Option<&String>,
    ) -> anyhow::Result<Message> {
        let mut message = Message::default();
        if let Some(json) = json {
            message.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            message.body = self.fill_json(json).to_string().into();
        }
        if let Some(body) = body {
            message.body = self.fill(body).into();
        }
        for (name, value) in headers {
            let value = self
                .fill(value)
                .into_bytes()
                .try_into()
                .with_context(|| format!("the header {}", name.0))?;
            message.headers.insert(name.0.clone(), value);
        }
        Ok(message)
    }
}

impl Message {
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Its headers as lines, and then its body.
    pub(super) fn whole_text(&self) -> String {
        let line = |(name, value): (_, &HeaderValue)| {
            format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()))
        };
        self.headers.iter().map(line).chain(["\n".into(), self.text()]).collect()
    }

    pub(super) fn meets(&self, expected: &Expectation) -> bool {
        let Expectation { status, code, replayed, headers, json, containing, .. } = expected;
        let body = serde_json::from_slice(&self.body).unwrap_or(Value::Null);
        status.iter().all(|status| self.status == Some(*status))
            && code.iter().all(|code| body["code"] == **code)
            && replayed.iter().all(|wanted| *wanted == self.headers.contains_key(REPLAYED))
            && headers.iter().all(|(name, value)| self.header(&name.0) == *value)
            && json.iter().all(|part| includes(&body, part))
            && containing.iter().all(|text| self.text().contains(text))
    }

    /// With those of its headers that `expected` is about.
    pub(super) fn describe<'a>(
        &self,
        expected: impl IntoIterator<Item = &'a Expectation>,
    ) -> String {
        let mut body = serde_json::from_slice::<Value>(&self.body).ok();
        // So that like refusals are counted together.
        if let Some(Value::Object(problem)) = &mut body {
            problem.remove("request_id");
        }
        let body = body.map_or_else(|| self.text(), |json| json.to_string());
        let names = expected.into_iter().flat_map(|it| it.headers.keys());
        let words = (self.status.map(|status| status.to_string()).into_iter())
            .chain(self.headers.contains_key(REPLAYED).then(|| "replayed".into()))
            .chain(names.map(|name| format!("{}: {:?}", name.0, self.header(&name.0))))
            .chain([body
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .chars()
                .take(SHOWN)
                .collect()]);
        Vec::from_iter(words).join(" ").trim_end().into()
    }

    /// Empty if there is none.
    fn header(&self, name: &http::HeaderName) -> String {
        self.headers
            .get(name)
            .map(|it| String::from_utf8_lossy(it.as_bytes()).into())
            .unwrap_or_default()
    }
}

pub(super) fn describe(expected: &Expectation) -> String {
    let Expectation { status, code, replayed, headers, json, containing, .. } = expected;
    let words = (status.map(|status| status.to_string()).into_iter())
        .chain(code.clone())
        .chain(replayed.map(|wanted| if wanted { "replayed" } else { "not replayed" }.into()))
        .chain(headers.iter().map(|(name, value)| format!("{}: {value:?}", name.0)))
        .chain(json.as_ref().map(Value::to_string))
        .chain(containing.as_ref().map(|text| format!("containing {text:?}")));
    Vec::from_iter(words).join(" ")
}

/// Each different line once, with how often it comes.
pub(super) fn tally(lines: impl Iterator<Item = String>) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    lines.for_each(|line| *counts.entry(line).or_default() += 1);
    let lines = counts.iter().take(10).map(|(line, count)| format!("{count} × {line}"));
    let more = (counts.len() > 10).then(|| format!("and {} other kinds", counts.len() - 10));
    let all = Vec::from_iter(lines.chain(more));
    if all.is_empty() { "none".into() } else { all.join("\n          ") }
}

fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, part)| whole.get(name).is_some_and(|it| includes(it, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| includes(a, b))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => whole == part,
    }
}
