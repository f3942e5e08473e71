//! The requests that are sent, and wrk, which sends them as fast as they are answered.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use ordergate_tests::{Process, root};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub(crate) const CONNECTIONS: usize = 64;
/// Stands in a request for a value that is new each time.
pub(crate) const UNIQUE: &str = "UNIQUE";

/// Whole HTTP requests, which are sent in turn.
pub(crate) struct Load(pub Vec<String>);

#[derive(Deserialize)]
pub(crate) struct Run {
    pub requests: u32,
    pub p99_ms: f64,
    pub slowest_ms: f64,
    seconds: f64,
    failures: u32,
}

/// An order of eight lines, about 400 bytes long.
pub(crate) fn order() -> Value {
    let lines = (0..8).map(|line| (format!("TEA-{line:05}"), 1 + line % 3, 1250 + 75 * line));
    let total: u64 = lines.clone().map(|(_, qty, price)| qty * price).sum();
    let items: Value =
        lines.map(|(sku, qty, price)| json!({"sku": sku, "qty": qty, "price": price})).collect();
    json!({"order_no": "B200300400", "customer": "c-2071", "currency": "EUR", "items": items, "total": total})
}

impl Load {
    /// The order, posted to each path with this `Idempotency-Key`.
    pub(crate) fn to_each(paths: impl IntoIterator<Item = String>, key: Option<&str>) -> Self {
        let body = order().to_string();
        let key = key.map(|key| format!("Idempotency-Key: {key}\r\n")).unwrap_or_default();
        let post = |path| {
            format!(
                "POST {path} HTTP/1.1\r\nHost: shop.example\r\nContent-Type: application/json\r\n\
                 {key}Content-Length: {}\r\n\r\n{body}",
                body.len()
            )
        };
        Self(paths.into_iter().map(post).collect())
    }

    pub(crate) fn to(path: &str, key: Option<&str>) -> Self {
        Self::to_each([path.into()], key)
    }

    /// A run with any error or refusal doesn't count, and ends the benchmark.
    pub(crate) async fn run(&self, url: &str, time: Duration) -> Run {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all((self.0.join("\0") + "\0").as_bytes()).unwrap();
        let mut wrk = Command::new("wrk");
        wrk.args(["--threads", "1", "--connections", &CONNECTIONS.to_string(), "--timeout", "30s"]);
        wrk.args(["--duration", &time.as_secs().to_string(), "--script"]);
        wrk.arg(root().join("tests/bench/load.lua"))
            .args([url, "--"])
            .arg(file.path())
            .arg(run_name());
        let wrk = Process::spawn(&mut wrk);
        tokio::time::sleep(time).await;
        let printed = wrk.wait().await.ok().stdout;
        let run: Run = serde_json::from_str(printed.lines().last().unwrap()).expect(&printed);
        assert!(run.failures == 0 && run.requests > 0, "requests to {url} failed:\n{printed}");
        run
    }

    /// Sends at least `count` requests. Their run has the worst latencies of its parts.
    pub(crate) async fn run_at_least(&self, url: &str, count: u32) -> Run {
        const PART: Duration = Duration::from_secs(2);
        const TIME_LIMIT: f64 = 1200.0;
        let mut all = self.run(url, PART).await;
        while all.requests < count {
            assert!(
                all.seconds < TIME_LIMIT,
                "only {} of {count} requests were sent in time",
                all.requests
            );
            let part = self.run(url, PART).await;
            all.requests += part.requests;
            all.seconds += part.seconds;
            all.p99_ms = all.p99_ms.max(part.p99_ms);
            all.slowest_ms = all.slowest_ms.max(part.slowest_ms);
        }
        all
    }
}

impl Run {
    pub(crate) fn rate(&self) -> f64 {
        f64::from(self.requests) / self.seconds
    }
}

/// Starts the unique values of one run.
pub(crate) fn run_name() -> String {
    format!("{:016x}-", rand::random::<u64>())
}
