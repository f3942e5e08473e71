//! What became of the orders whose outcome was unknown. The run itself resolves none of them.

use std::time::{Duration, Instant};

use ordergate_tests::Gateway;
use serde_json::Value;
use tokio::time::sleep;

/// Far longer than a lease, `free_after` and the pauses between calls together.
pub(crate) const LONGEST_RESOLUTION: Duration = Duration::from_secs(60);

/// How many requests are still open once `verify` has had its time.
pub(crate) async fn left_for_a_person(gateway: &Gateway) -> usize {
    let started = Instant::now();
    loop {
        let mut open: Vec<Value> = Vec::new();
        for state in ["running", "unknown", "unclear"] {
            open.extend(gateway.api_list(&format!("/requests?state={state}&limit=1000")).await);
        }
        if open.is_empty() || started.elapsed() > LONGEST_RESOLUTION {
            return open.len();
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// The median and the 99th percentile, in seconds.
pub(crate) fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times.get(times.len() * percent / 100).map(Duration::as_secs_f64);
    at(50).zip(at(99)).map_or("-".into(), |(median, p99)| format!("{median:.1}, {p99:.1}"))
}
