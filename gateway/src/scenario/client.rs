//! A scenario's requests, and what it expects of their answers.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use config::Named;
use config::scenario::Sending;
use engine::guards::auth::Vouched;
use engine::pipeline::{self, Exchange, Gateway};
use futures_util::future::try_join_all;
use http::HeaderValue;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http_body_util::BodyExt;
use proxy::request::headers::IDEMPOTENCY_KEY;
use proxy::request::{Answer, Body, Caller, Identity, Peer};

use super::message::{self, Blanks, Message};

/// Sends them all at once.
pub(super) async fn send(
    gateway: &Arc<Gateway>,
    all: &[Sending],
    kept: &mut Named<String>,
) -> anyhow::Result<()> {
    let known = &*kept;
    let copies = all.iter().map(|sending| {
        let numbers = 1..=sending.times.map_or(1, |times| times.get().into());
        try_join_all(numbers.map(move |number| {
            exchange(gateway, sending, Blanks { number: Some(number), kept: known })
        }))
    });
    let answers = try_join_all(copies).await?;
    for (sending, answers) in all.iter().zip(&answers) {
        expect(sending, answers, &Blanks { number: None, kept })?;
        for (name, pattern) in &sending.keep {
            let text = answers.first().map(Message::whole_text).unwrap_or_default();
            let found = pattern.0.captures(&text).and_then(|all| all.get(1).or(all.get(0)));
            let found = found
                .with_context(|| format!("expected: a value for `{name}`\ngot:      {text}"))?;
            kept.insert(name.clone(), found.as_str().into());
        }
    }
    Ok(())
}

fn expect(sending: &Sending, answers: &[Message], blanks: &Blanks) -> anyhow::Result<()> {
    for expected in sending.expect.iter() {
        let expected = &blanks.expectation(expected.clone());
        let count = expected.count.unwrap_or(answers.len());
        ensure!(
            answers.iter().filter(|answer| answer.meets(expected)).count() == count,
            "{} {}\nexpected: {count} × {}\ngot:      {}",
            sending.send.method,
            sending.send.target,
            message::describe(expected),
            message::tally(answers.iter().map(|answer| answer.describe([expected])))
        );
    }
    Ok(())
}

async fn exchange(
    gateway: &Arc<Gateway>,
    sending: &Sending,
    blanks: Blanks<'_>,
) -> anyhow::Result<Message> {
    let request = request(sending, &blanks)?;
    let peer = Peer::new((sending.ip.unwrap_or(Ipv4Addr::LOCALHOST.into()), 0), false);
    tokio::time::sleep(*sending.delay).await;
    let (head, body) =
        pipeline::serve(Exchange::new(gateway.clone(), request, &peer)).await.into_parts();
    let body = body.collect().await.map_err(|_| anyhow!("the answer's body broke off"))?.to_bytes();
    let limit = *gateway.edition.config.server.max_buffered;
    let answer = Answer::new(http::Response::from_parts(head, body.clone().into()), None, limit);
    let (status, body) = (answer.status().as_u16(), answer.plain().cloned().unwrap_or(body));
    Ok(Message { status: Some(status), headers: answer.response.into_parts().0.headers, body })
}

fn request(sending: &Sending, blanks: &Blanks) -> anyhow::Result<http::Request<Body>> {
    let Message { mut headers, mut body, .. } =
        blanks.message(&sending.headers, sending.json.as_ref(), sending.body.as_ref())?;
    if let Some(form) = &sending.form {
        let fields = form.iter().map(|(name, value)| (name, blanks.fill(value)));
        body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish()
            .into();
        let kind = HeaderValue::from_static("application/x-www-form-urlencoded");
        headers.entry(CONTENT_TYPE).or_insert(kind);
    }
    if let Some(key) = &sending.key {
        headers.insert(IDEMPOTENCY_KEY, blanks.fill(key).try_into().context("the key")?);
    }
    headers.entry(HOST).or_insert(HeaderValue::from_static("localhost"));
    headers.extend((!body.is_empty()).then(|| (CONTENT_LENGTH, body.len().into())));
    let mut request = http::Request::new(Body::from(body));
    (*request.method_mut(), *request.headers_mut()) = (sending.send.method.clone(), headers);
    *request.uri_mut() = blanks.fill(&sending.send.target).parse().context("the path")?;
    if let Some(name) = &sending.caller {
        let caller = Ok(Some(Caller::verified(&blanks.fill(name))));
        let (roles, claims) = (sending.roles.to_vec(), sending.claims.clone());
        request.extensions_mut().insert(Vouched(Identity { caller, roles, claims }));
    }
    Ok(request)
}
