//! The probe twice over: native on the fake host, and compiled in a gateway.

use ordergate_sdk::testing::Host;
use ordergate_sdk::{Request, http};
use ordergate_tests::{Backend, Gateway, Reply, Store, eventually};
use serde_json::{Value, json};

use crate::plugins::{last_results, probes, send};

pub(super) struct Pair {
    pub fake: Host,
    gateway: Gateway,
    backend: Backend,
    _echo: Backend,
}

/// What the client would get, and what the steps gave if the request was allowed.
#[derive(Debug, PartialEq)]
pub(super) struct Outcome {
    pub status: u16,
    code: String,
    results: Value,
}

impl Pair {
    /// `settings` and `fake` say the same. Both get the upstream `echo`.
    pub(super) async fn start(store: &Store, settings: &str, fake: Host) -> Self {
        let fake = fake.with_upstream("echo", |call| {
            let target = format!("{}?{}", call.path(), call.raw_query());
            let (status, body) = echo(call.method(), target.trim_end_matches('?'), call.body())?;
            let note = call.header("x-note").into_iter().filter(|note| !note.is_empty());
            Some(note.fold(http::Reply::new(status, body), |r, note| r.with_header("X-Note", note)))
        });
        let real_echo = Backend::answering(|call| {
            let Some((status, body)) = echo(&call.method, &call.target, &call.body) else {
                return Reply::hang_up();
            };
            let note = call.header("x-note").into_iter().filter(|note| !note.is_empty());
            note.fold(Reply::new(status, body), |reply, note| reply.header("X-Note", note))
        });
        let backend = Backend::orders();
        let config = probes(&backend, &[("probe", &format!("upstreams = ['echo']\n{settings}"))])
            + &format!("[upstreams.echo]\nservers = ['{}']", real_echo.url());
        Self { fake, gateway: store.gateway(&config).await, backend, _echo: real_echo }
    }

    /// Runs the steps on both hosts, which must agree.
    pub(super) async fn run(&self, steps: Value) -> Outcome {
        let real = self.on_real(&steps).await;
        assert_eq!(self.on_fake(&steps), real, "fake and real, for {:.200}", steps.to_string());
        real
    }

    /// For each `[step, result]`, a request with that one step gives that result.
    pub(super) async fn each_gives(&self, cases: Value) {
        for case in cases.as_array().unwrap() {
            let results = self.run(json!([case[0]])).await.results;
            assert_eq!(results, json!([case[1]]), "{:.200}", case[0].to_string());
        }
    }

    /// The step gives this result at once on the fake host, and in time on the real one.
    pub(super) async fn comes_to_give(&self, step: Value, result: Value) {
        let (steps, results) = (json!([step]), json!([result]));
        assert_eq!(self.on_fake(&steps).results, results);
        let agrees = async || (self.on_real(&steps).await.results == results).then_some(());
        eventually(&format!("{step} to give {result}"), agrees).await;
    }

    /// Stops the gateway, and gives all that the plugin logged, as the fake host does.
    pub(super) async fn real_logs(&self) -> Vec<String> {
        self.gateway.stop().await;
        let line = |line: &Value| {
            let [level, text] = ["level", "text"].map(|field| line[field].as_str().unwrap());
            format!("{}: {text}", level.to_lowercase())
        };
        self.gateway.log().events("plugin log").iter().map(line).collect()
    }

    async fn on_real(&self, steps: &Value) -> Outcome {
        let answer = send(&self.gateway, "probe", steps.clone()).await;
        let results = if answer.status == 201 { last_results(&self.backend) } else { Value::Null };
        Outcome { status: answer.status, code: answer.code(), results }
    }

    fn on_fake(&self, steps: &Value) -> Outcome {
        let request = Request::post("/probe").with_json(steps.clone());
        let Ok(verdict) = self.fake.run(probe::check, &request) else {
            return Outcome { status: 503, code: "plugin-failed".into(), results: Value::Null };
        };
        let results =
            verdict.apply(&request).map(|sent| sent.header("x-probe").unwrap().parse().unwrap());
        Outcome {
            status: verdict.status().unwrap_or(201),
            code: verdict.code().unwrap_or_default().into(),
            results: results.unwrap_or_default(),
        }
    }
}

fn echo(method: &str, target: &str, body: &[u8]) -> Option<(u16, String)> {
    match target {
        "/silent" => None,
        "/full" => Some((200, "x".repeat(1 << 20))),
        "/overfull" => Some((200, "x".repeat((1 << 20) + 1))),
        _ => Some((418, format!("{method} {target} {}", String::from_utf8_lossy(body)))),
    }
}
