//! Rate limits, and the headers that tell clients of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use config::template::Template;
use config::{LimitHeaders, Mode};
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName, HeaderValue};
use proxy::problem::{Problem, whole_seconds};
use proxy::request::{Hasher, Request, Values, headers};
use store::{Bucket, Group, Space, Toll};

use super::body::SMALL_BODY;
use crate::stage::{Passage, Stage, Stop};

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const STATUS: HeaderName = HeaderName::from_static("ratelimit");
const OLD_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const OLD_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const OLD_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// The limits whose keys become known at one point. A request counts against all, or against none.
pub(crate) struct Limits {
    all: Vec<Limit>,
    /// The last request was over one of them, so the next one is likely to be.
    has_refused: AtomicBool,
}

/// Limits that are to be counted in the same call to the store as the request's claim.
pub(crate) struct Postponed {
    limits: Arc<Limits>,
    pub toll: Toll,
}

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
        let (mut counted, mut buckets) = (Vec::new(), Vec::new());
        for limit in &self.all {
            match limit.bucket(passage.request) {
                Ok(bucket) => {
                    counted.push(limit);
                    buckets.push(bucket);
                }
                Err(problem) if limit.binding => return Err(problem.into()),
                Err(problem) => passage.request.spare(passage.route, &limit.name, &problem),
            }
        }
        if buckets.is_empty() {
            return Ok(());
        }
        let backlogs = passage.store.throttle(&buckets).await;
        self.judge(counted.into_iter().zip(backlogs.iter().copied()), passage)
    }
}

impl Limits {
    pub(crate) fn new(all: Vec<Limit>) -> Self {
        Self { all, has_refused: AtomicBool::new(false) }
    }

    /// Only where that saves a call, and a refusal would still cost little.
    pub(crate) fn postpone(self: &Arc<Self>, passage: &Passage<'_>) -> Option<Box<Postponed>> {
        let Passage { request, store, .. } = passage;
        if !store.joins_calls() || self.has_refused.load(Relaxed) || !is_cheap_to_read(request) {
            return None;
        }
        let buckets = self.all.iter().map(|limit| limit.bucket(request).ok());
        let toll = Toll::new(buckets.collect::<Option<_>>()?);
        Some(Box::new(Postponed { limits: self.clone(), toll }))
    }

    /// Each limit comes with the backlog that the request has found.
    fn judge<'a>(
        &self,
        found: impl Iterator<Item = (&'a Limit, Duration)> + Clone,
        Passage { request, route, .. }: &mut Passage<'_>,
    ) -> Result<(), Stop> {
        let binding = found.clone().filter(|(limit, _)| limit.binding);
        let wait = binding.map(|(limit, backlog)| limit.wait(backlog)).max().unwrap_or_default();
        for (limit, backlog) in found {
            if limit.binding {
                let cost = if wait.is_zero() { limit.interval } else { Duration::ZERO };
                limit.announce(backlog + cost, &mut request.reply_headers);
            } else if !limit.wait(backlog).is_zero() {
                request.spare(route, &limit.name, &Problem::RateLimited(limit.wait(backlog)));
            }
        }
        self.has_refused.store(!wait.is_zero(), Relaxed);
        if wait.is_zero() { Ok(()) } else { Err(Problem::RateLimited(wait).into()) }
    }

    /// What `explain` and the history call each.
    pub(crate) fn names(&self) -> Vec<String> {
        self.all.iter().map(|limit| format!("limit {}", limit.name)).collect()
    }
}

impl Postponed {
    /// Counts the request now, if no claim has done so.
    pub(crate) async fn judge(mut self: Box<Self>, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let backlogs = self.toll.pay(passage.store).await.iter().copied();
        let verdict = self.limits.judge(self.limits.all.iter().zip(backlogs), passage);
        verdict.inspect_err(|_| passage.request.trail.note("check", self.limits.names().join(", ")))
    }
}

fn is_cheap_to_read(request: &Request) -> bool {
    request.content.has_arrived()
        && request.content.length().is_some_and(|length| length <= SMALL_BODY)
        && !request.head.headers.contains_key(CONTENT_ENCODING)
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
