//! What the cases share: a gateway, its clients, and the table of figures.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ordergate_tests::{Answer, Gateway, RequestExt, Setup};
use reqwest::RequestBuilder;

pub(crate) struct Rig {
    binary: PathBuf,
    case: RefCell<String>,
    has_missed: Cell<bool>,
}

impl Rig {
    pub(crate) fn new(binary: PathBuf) -> Self {
        Self { binary, case: RefCell::default(), has_missed: Cell::new(false) }
    }

    /// Begins a case. Its gateway has keyed `/orders` and `/small`, a plain `/page`, and then `more`.
    pub(crate) fn case(&self, title: &str, url: &str, upstream: &str, more: &str) -> Setup {
        self.case_with(title, &config(url, upstream, more))
    }

    pub(crate) fn case_with(&self, title: &str, config: &str) -> Setup {
        self.case.replace(title.into());
        Setup::new(config).binary(&self.binary).stall_stdout()
    }

    pub(crate) fn at_most(&self, figure: &str, bar: usize, measured: usize) {
        self.row(figure, &format!("≤ {bar}"), measured, measured <= bar);
    }

    pub(crate) fn at_least(&self, figure: &str, bar: usize, measured: usize) {
        self.row(figure, &format!("≥ {bar}"), measured, measured >= bar);
    }

    pub(crate) fn has_missed(&self) -> bool {
        self.has_missed.get()
    }

    fn row(&self, figure: &str, bar: &str, measured: usize, is_met: bool) {
        let miss = if is_met { "" } else { " **missed**" };
        println!("| {} | {figure} | {bar} | {measured}{miss} |", self.case.take());
        self.has_missed.set(self.has_missed() || !is_met);
    }
}

pub(crate) fn config(url: &str, upstream: &str, more: &str) -> String {
    format!(
        r#"
        routes.orders = {{ path = "/orders", upstream = "shop", idempotency = {{}} }}
        routes.small = {{ path = "/small", upstream = "shop", idempotency = {{}} }}
        routes.page = {{ path = "/page", upstream = "shop" }}
        {more}
        [upstreams.shop]
        servers = ["{url}"]
        {upstream}
        "#
    )
}

/// With a new key.
pub(crate) fn order(gateway: &Gateway, path: &str) -> RequestBuilder {
    gateway.post(path).key(&rand::random::<u64>().to_string()).json_body(r#"{"sku":"tea"}"#)
}

/// Clients that each send one request after another, for as long as `go_on`. Gives each one's
/// statuses, with the times that they took.
pub(crate) async fn clients(
    count: usize,
    go_on: impl Fn() -> bool,
    request: impl Fn() -> RequestBuilder,
) -> Vec<Vec<(u16, Duration)>> {
    let client = async |_| {
        let mut results = Vec::new();
        while go_on() {
            let began = Instant::now();
            results.push((request().answer().await.status, began.elapsed()));
        }
        results
    };
    join_all((0..count).map(client)).await
}

pub(crate) fn for_seconds(seconds: u64) -> impl Fn() -> bool {
    let began = Instant::now();
    move || began.elapsed().as_secs() < seconds
}

pub(crate) fn failures(results: &[(u16, Duration)]) -> usize {
    results.iter().filter(|(status, _)| *status != 201).count()
}

/// In milliseconds.
pub(crate) fn p99(results: &[(u16, Duration)]) -> usize {
    let mut times = Vec::from_iter(results.iter().map(|(_, time)| time.as_millis() as usize));
    times.sort_unstable();
    times[times.len() * 99 / 100]
}

pub(crate) fn with_code(answers: &[Answer], code: &str) -> usize {
    answers.iter().filter(|answer| answer.code() == code).count()
}
