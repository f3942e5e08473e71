//! Rate limits, and the headers that tell clients of them.

use std::time::Duration;

use async_trait::async_trait;
use config::template::Template;
use config::{LimitHeaders, Mode};
use http::{HeaderMap, HeaderName, HeaderValue};
use proxy::problem::{Problem, whole_seconds};
use proxy::request::{Hasher, Request, Values, headers};
use store::{Bucket, Group, Space, Store};

use crate::stage::{Passage, Stage, Stop};

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const STATUS: HeaderName = HeaderName::from_static("ratelimit");
const OLD_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const OLD_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const OLD_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// The limits whose keys become known at one point. A request counts against all, or against none.
pub(crate) struct Limits(pub Vec<Limit>);

pub(crate) struct Limit {
    name: String,
    key: Template,
    group: Group,
    count: u32,
    interval: Duration,
    capacity: Duration,
    binding: bool,
    style: LimitHeaders,
    /// The name as a header's quoted string.
    quoted: String,
    policy: String,
}

impl Limit {
    pub(crate) fn new(name: &str, config: &config::Limit, style: LimitHeaders) -> Self {
        let (count, period) = (config.rate.count, config.rate.period);
        // Buckets count in microseconds.
        let interval = Duration::from_micros((period / count).as_micros().max(1) as u64);
        let quoted = format!("{:?}", headers::escaped(name.as_bytes()));
        Self {
            name: name.into(),
            key: config.key.clone(),
            group: Group::new(Space::Limit, name),
            count,
            interval,
            capacity: interval.saturating_mul(config.burst.map_or(count, |burst| burst.get())),
            binding: config.mode == Mode::Enforce,
            style,
            policy: format!("{quoted};q={count};w={}", whole_seconds(period)),
            quoted,
        }
    }

    fn bucket(&self, request: &Request) -> Result<Bucket, Problem> {
        let key = self.group.key(&request.key(&self.key, Hasher::default().part(&self.name))?);
        Ok(Bucket { key, interval: self.interval, capacity: self.capacity, binding: self.binding })
    }

    /// How long a request that finds `backlog` would have to wait.
    fn wait(&self, backlog: Duration) -> Duration {
        (backlog + self.interval).saturating_sub(self.capacity)
    }

    fn announce(&self, backlog: Duration, headers: &mut HeaderMap) {
        let room = self.capacity.saturating_sub(backlog);
        let remaining = (room.as_micros() / self.interval.as_micros()) as u64;
        let reset = whole_seconds(if remaining == 0 { self.wait(backlog) } else { backlog });
        match self.style {
            LimitHeaders::Ietf => {
                extend_list(headers, POLICY, &self.policy);
                extend_list(headers, STATUS, &format!("{};r={remaining};t={reset}", self.quoted));
            }
            // These can tell of one limit only: the nearest to refusing.
            LimitHeaders::XRatelimit => {
                let told = headers.get(OLD_REMAINING).and_then(|v| v.to_str().ok()?.parse().ok());
                if told.is_none_or(|told| remaining < told) {
                    headers.insert(OLD_LIMIT, self.count.into());
                    headers.insert(OLD_REMAINING, remaining.into());
                    headers.insert(OLD_RESET, reset.into());
                }
            }
            LimitHeaders::None => {}
        }
    }
}

#[async_trait]
impl Stage for Limits {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        Ok(throttle(&self.0, passage.request, passage.route, passage.store).await?)
    }
}

async fn throttle(
    limits: &[Limit],
    request: &mut Request,
    route: &str,
    store: &Store,
) -> Result<(), Problem> {
    let (mut counted, mut buckets) = (Vec::new(), Vec::new());
    for limit in limits {
        match limit.bucket(request) {
            Ok(bucket) => {
                counted.push(limit);
                buckets.push(bucket);
            }
            Err(problem) if limit.binding => return Err(problem),
            Err(problem) => request.spare(route, &limit.name, &problem),
        }
    }
    if buckets.is_empty() {
        return Ok(());
    }
    let backlogs = store.throttle(&buckets).await;
    let all = || counted.iter().zip(backlogs.iter().copied());
    let waits =
        all().filter(|(limit, _)| limit.binding).map(|(limit, backlog)| limit.wait(backlog));
    let wait = waits.max().unwrap_or_default();
    for (limit, backlog) in all() {
        if limit.binding {
            let cost = if wait.is_zero() { limit.interval } else { Duration::ZERO };
            limit.announce(backlog + cost, &mut request.reply_headers);
        } else if !limit.wait(backlog).is_zero() {
            request.spare(route, &limit.name, &Problem::RateLimited(limit.wait(backlog)));
        }
    }
    if wait.is_zero() { Ok(()) } else { Err(Problem::RateLimited(wait)) }
}

/// Adds to our headers what the backend says of its own limits, since both are lists.
pub(crate) fn keep_backend_s(theirs: &HeaderMap, ours: &mut HeaderMap) {
    for (name, line) in theirs.iter().filter(|(name, _)| [POLICY, STATUS].contains(name)) {
        ours.append(name, line.clone());
    }
}

fn extend_list(headers: &mut HeaderMap, name: HeaderName, item: &str) {
    let list = match headers.get(&name) {
        Some(earlier) => {
            HeaderValue::try_from([earlier.as_bytes(), b", ", item.as_bytes()].concat())
        }
        None => item.parse(),
    };
    if let Ok(list) = list {
        headers.insert(name, list);
    }
}
