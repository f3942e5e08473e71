//! What became of the orders whose outcome was unknown. The run resolves none that has `verify`.

use std::time::{Duration, Instant};

use ordergate_tests::Gateway;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::ledger::Ledger;

/// Far longer than a lease, `free_after` and the pauses between calls together.
pub(crate) const LONGEST_RESOLUTION: Duration = Duration::from_secs(60);

/// The requests that are still open once `verify` has had its time.
pub(crate) async fn left_for_a_person(gateway: &Gateway) -> Vec<Value> {
    let started = Instant::now();
    loop {
        let mut open: Vec<Value> = Vec::new();
        for state in ["running", "unknown", "unclear"] {
            open.extend(gateway.api_list(&format!("/requests?state={state}&limit=1000")).await);
        }
        if open.is_empty() || started.elapsed() > LONGEST_RESOLUTION {
            return open;
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// From the backend's ledger. Only then do their jobs start.
pub(crate) async fn resolve_as_a_person_would(gateway: &Gateway, open: &[Value], ledger: &Ledger) {
    for request in open {
        let word = match ledger.answer(request["key"].as_str().unwrap().parse().unwrap()) {
            Some(body) => json!({"response": {"status": 201, "body": body}}),
            None => json!({"free": true}),
        };
        let path = format!("/requests/{}/resolve", request["id"].as_str().unwrap());
        gateway.api_post(&path, word).await.expect(200);
    }
}

/// The median and the 99th percentile, in seconds.
pub(crate) fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times.get(times.len() * percent / 100).map(Duration::as_secs_f64);
    at(50).zip(at(99)).map_or("-".into(), |(median, p99)| format!("{median:.1}, {p99:.1}"))
}
