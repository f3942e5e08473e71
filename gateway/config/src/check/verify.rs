//! Checks of `verify`: that it can find what it looks for, and frees nothing on a login page.

use std::time::Duration;

use super::Checker;
use crate::template::{Condition, Expected, Part, Phase, ResponseSource, Source, Template, Vars};
use crate::{CallBody, Document, OnUnknown, Route, Span, Verify, VerifyAnswer};

impl Checker<'_> {
    pub(super) fn verify_of_job(&mut self, name: &str, job: &crate::Job) {
        let Some(verify) = &job.verify else { return };
        let at = ["jobs", name, "verify"];
        self.verify(&at, verify, self.listening(Some(&job.upstream), None));
        let advice = "a job has none, since no client waits for it";
        self.require(verify.answer.is_none(), &["jobs", name, "verify", "answer"], advice);
        let advice = "needs `on_unknown = \"hold\"`; otherwise the job is simply sent again";
        self.require(job.on_unknown == OnUnknown::Hold, &at, advice);
    }

    pub(super) fn verify_of_route(&mut self, name: &str, route: &Route) {
        let jobs = route.jobs.iter().filter_map(|job| self.config.jobs.get(job));
        let tables = jobs.filter_map(|job| Some(("jobs", job.verify.as_ref()?, Some(job))));
        for (setting, verify, job) in
            tables.chain(route.verify.iter().map(|it| ("verify", it, None)))
        {
            let sent = route.request_headers.set.values().chain(&route.rewrite);
            let sent = sent.chain(job.iter().flat_map(|job| job.call().templates()));
            let has_marker =
                |values| route.vars.sources(values).iter().any(|it| it.source == Source::Marker);
            self.require(
                !has_marker(verify.sought())
                    || has_marker(sent.flat_map(Template::placeholders).collect()),
                &["routes", name, setting],
                match job {
                    Some(_) => {
                        "a job's `verify` looks for `{request.marker}`, which the backend \
                                never gets; add it to the job's call"
                    }
                    None => {
                        "looks for `{request.marker}`, which the backend never gets; add it \
                             to `request_headers`"
                    }
                },
            );
            let reads_caller =
                route.vars.sources(verify.reads()).iter().any(|it| it.source == Source::Caller);
            if reads_caller && route.caller.iter().any(|it| route.vars.reads_credential(it)) {
                self.error(
                    &["routes", name, setting],
                    "can't read `{caller}` in a `verify`: it comes from a credential, so it is \
                     stored only as a digest and would never be found; try `{request.marker}`",
                );
            }
        }
        let Some(verify) = &route.verify else { return };
        let at = ["routes", name, "verify"];
        self.verify(&at, verify, self.listening(route.upstream.as_ref(), route.timeout));
        match &verify.answer {
            Some(answer) => self.answer(name, route, verify, answer),
            None => self.error(&at, "missing key `answer`"),
        }
        let values = route.vars.sources(verify.sought());
        for header in route.idempotency.iter().flat_map(|keys| keys.vary.iter()) {
            if !values.iter().any(|value| value.source == Source::Header(header.0.clone())) {
                let advice = format!("doesn't read `{}`, so it may ask the wrong tenant", header.0);
                self.warn(&at, advice);
            }
        }
        let is_ours = |source: &Source| {
            matches!(source, Source::Caller | Source::Jwt(_) | Source::Marker | Source::Var(_))
        };
        if !values.iter().any(|value| is_ours(&value.source)) {
            self.warn(
                &at,
                "the call is made only of values that the client chose, so a client could name \
                 another customer's order; add `{caller}` or `{request.marker}`",
            );
        }
    }

    /// How long an answer is waited for, and so the least that a lease lasts.
    fn listening(&self, upstream: Option<&String>, timeout: Option<Span>) -> Duration {
        let upstream = upstream.and_then(|name| self.config.upstreams.get(name));
        upstream.map_or(Duration::ZERO, |upstream| {
            let timeout = *timeout.unwrap_or(upstream.timeout);
            timeout + upstream.late_answer_after(timeout)
        })
    }

    fn verify(&mut self, at: &[&str], verify: &Verify, lease: Duration) {
        let within = |setting| [at, &[setting]].concat();
        self.exists(&within("upstream"), "upstreams", &verify.upstream);
        self.call(at, &verify.upstream, &verify.call());
        let tested = verify.vars.sources(verify.found.placeholders());
        let reads_answer = tested.iter().any(|value| value.source.phase() == Phase::Response);
        self.require(reads_answer, &within("found"), "needs a test of the call's answer");
        self.require(
            verify.not_found.iter().all(|it| has_positive_tests(it, &verify.vars)),
            &within("not_found"),
            "needs a test for something that the answer has, such as a count of 0 or the status \
             404: `not`, \"\" and statuses such as 200, 401 or 500 also hold on a login page or in \
             an outage",
        );
        if verify.not_found.is_some() && *verify.give_up_after <= lease + *verify.free_after {
            self.warn(
                &within("give_up_after"),
                "is not above `timeout`, `late_answer` and `free_after` together, so the gateway \
                 may give up before it believes `not_found`",
            );
        }
    }

    fn answer(&mut self, name: &str, route: &Route, verify: &Verify, answer: &VerifyAnswer) {
        let at = ["routes", name, "verify", "answer"];
        self.require((200..600).contains(&answer.status), &at, "`status` is from 200 to 599");
        self.require(answer.bodies().len() <= 1, &at, "give only one of `json`, `xml` and `body`");
        self.settable(&at, answer.headers.keys());
        let needs = route.needs(self.config).into_iter();
        for (setting, needed) in needs.filter(|(_, value)| verify.vars.named_by(value).is_none()) {
            for value in route.vars.sources([needed]) {
                let advice =
                    format!("can't give `{}`, which the route's `{setting}` needs", value.name);
                match &value.source {
                    Source::Response(ResponseSource::Text)
                        if answer.body.is_none() && can_give(answer, &ResponseSource::Text) =>
                    {
                        let advice =
                            "give it a `body` like the backend's, or add the value to `vars`";
                        self.warn(
                            &at,
                            format!("may lack the text that `{setting}` reads; {advice}"),
                        );
                    }
                    Source::Response(source) => self.require(can_give(answer, source), &at, advice),
                    _ if route.is_read_after(value) => {
                        self.error(&at[..3], format!("{advice}; add it to `vars` here"));
                    }
                    _ => {}
                }
            }
        }
    }
}

/// Whether each table has a test that fails on a page which says nothing of the matter.
fn has_positive_tests(condition: &Condition, vars: &Vars) -> bool {
    let is_positive = |(template, expected): &(Template, Vec<Expected>)| {
        let is_status = template.is_status();
        let is_telling = |expected: &Expected| match expected {
            Expected::Exactly(status) if is_status => is_about_the_order(status),
            _ if is_status => false,
            Expected::Equals(other) => !vars.reads_response(other),
            Expected::Not(_) => false,
            other => !other.takes_nothing(),
        };
        let sources = vars.sources(template.placeholders());
        sources.iter().any(|value| value.source.phase() == Phase::Response)
            && expected.iter().all(is_telling)
    };
    condition.any_of.iter().all(|table| table.iter().any(is_positive))
}

/// Any search gets one of the others from a login page, a limit or an outage.
fn is_about_the_order(status: &str) -> bool {
    !matches!(status.parse(), Ok(200 | 300..=399 | 401 | 403 | 407 | 408 | 429 | 500..=599))
}

fn can_give(answer: &VerifyAnswer, source: &ResponseSource) -> bool {
    let has_header = |name: &str| answer.headers.keys().any(|header| header.as_str() == name);
    match (source, answer.bodies().first()) {
        (ResponseSource::Status, _) | (ResponseSource::Text, Some(_)) => true,
        (ResponseSource::Header(name), body) => {
            has_header(name.as_str()) || (name == "content-type" && body.is_some())
        }
        (ResponseSource::LocationPath(_), _) => has_header("location"),
        (ResponseSource::LocationQuery(field), _) => (answer.headers.iter())
            .any(|(name, value)| name.as_str() == "location" && may_name(value, &[field])),
        (ResponseSource::Json(path), Some(CallBody::Json(document))) => has_path(document, path),
        (ResponseSource::Json(path), Some(CallBody::Text(template)))
        | (ResponseSource::Xml(path), Some(CallBody::Xml(template) | CallBody::Text(template))) => {
            may_name(template, &Vec::from_iter(path))
        }
        _ => false,
    }
}

fn has_path(document: &Document, path: &[String]) -> bool {
    let Some((step, rest)) = path.split_first() else { return true };
    let next = match document {
        Document::Object(members) => members.iter().find(|(name, _)| name == step).map(|m| &m.1),
        Document::Array(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
        Document::Text(_) | Document::Literal(_) => None,
    };
    next.is_some_and(|next| has_path(next, rest))
}

/// Text can't be parsed before it has its values, so this only looks for the names in it.
fn may_name(template: &Template, names: &[&String]) -> bool {
    let has = |name: &str| {
        template.parts.iter().any(|part| matches!(part, Part::Text(text) if text.contains(name)))
    };
    let is_no_name = |step: &str| step.parse::<usize>().is_ok() || step == "name()";
    template.sole().is_some()
        || names.iter().all(|name| is_no_name(name) || has(name.trim_start_matches('@')))
}
