//! What a filter has done to a message, in the terms that native plugins use too.

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use config::PluginStage;
use http::header::{CONTENT_TYPE, HOST};
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use proxy::problem::Denial;
use proxy::request::headers::{FORWARDED_FOR, REQUEST_ID, is_framing};
use proxy::request::{RawQuery, path};

use super::message::Message;
use super::state::{LocalReply, Stream};
use crate::verdict::{final_status, header_name};
use crate::{AnswerEdit, Edit, Verdict};

type Lines = (HeaderName, Vec<HeaderValue>);

/// An error is the filter's fault.
pub(super) fn verdict(
    before: &Message,
    stream: &mut Stream,
    stage: PluginStage,
) -> anyhow::Result<Verdict> {
    if let Some(reply) = stream.reply.take() {
        let (status, headers, body) = local_reply(reply)?;
        // For the filter's own log.
        stream.response.add(b":status", status.as_str().as_bytes())?;
        let (code, detail) = ("local-reply".into(), "A filter has answered this request.".into());
        return Ok(Verdict::Deny(Denial { status, code, detail, own: Some((headers, body)) }));
    }
    let after = &stream.request;
    // First, since it takes `Content-Encoding` away.
    let mut edits = Vec::from_iter(new_body(before, after).map(Edit::Body));
    if after.is_touched {
        edits.extend(target(before, after)?);
        let lines = differences(before.headers(), after.headers())?.into_iter();
        // The gateway writes these two as it forwards.
        let lines = lines.filter(|(name, _)| ![REQUEST_ID, FORWARDED_FOR].contains(name));
        edits.extend(lines.map(|(name, lines)| Edit::Header(name, lines)));
    }
    let facts = &mut stream.facts;
    edits.extend(facts.new_vars().map(|(name, value)| Edit::Var(name, value)));
    if std::mem::take(&mut facts.has_new_caller) {
        let name = facts.caller.clone().unwrap_or_default();
        edits.push(Edit::caller(name, facts.roles.clone(), stage)?);
    }
    // The instance waits for the backend, and need not hold a body meanwhile.
    stream.facts.size =
        stream.request.body.take().map(|body| body.len() as u64).or(stream.facts.size);
    Ok(Verdict::Allow(edits))
}

pub(super) fn of_answer(before: &Message, stream: &mut Stream) -> anyhow::Result<Vec<AnswerEdit>> {
    let after = &stream.response;
    let mut edits = Vec::new();
    let lines = match stream.reply.take() {
        Some(reply) => {
            let (status, headers, body) = local_reply(reply)?;
            edits.extend([AnswerEdit::Status(status), AnswerEdit::Body(body)]);
            differences(before.headers(), &headers)?
        }
        None if after.is_touched => {
            edits.extend(new_body(before, after).map(AnswerEdit::Body));
            if let Some(status) = changed(":status", before, after)? {
                let status = status.parse().context("its `:status` is no number")?;
                edits.push(AnswerEdit::Status(
                    final_status(status).map_err(|why| anyhow!("a {why}"))?,
                ));
            }
            differences(before.headers(), after.headers())?
        }
        None => {
            edits.extend(new_body(before, after).map(AnswerEdit::Body));
            Vec::new()
        }
    };
    edits.extend(lines.into_iter().map(|(name, lines)| AnswerEdit::Header(name, lines)));
    edits.extend(stream.facts.new_vars().map(|(name, value)| AnswerEdit::Var(name, value)));
    Ok(edits)
}

/// Without those that the gateway sets itself to frame a message.
pub(super) fn own_headers(headers: &HeaderMap) -> anyhow::Result<HeaderMap> {
    let lines = headers.iter().filter(|(name, _)| !is_framing(name));
    lines.map(|(name, value)| Ok((header_name(name.as_str())?, value.clone()))).collect()
}

fn local_reply(reply: LocalReply) -> anyhow::Result<(http::StatusCode, HeaderMap, Bytes)> {
    let status = final_status(reply.status).map_err(|why| anyhow!("a local reply's {why}"))?;
    let mut headers = own_headers(&reply.headers)?;
    if !reply.body.is_empty() {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("text/plain"));
    }
    Ok((status, headers, reply.body))
}

fn new_body(before: &Message, after: &Message) -> Option<Bytes> {
    after.body.clone().filter(|body| before.body.as_ref() != Some(body))
}

fn target(before: &Message, after: &Message) -> anyhow::Result<Vec<Edit>> {
    let mut edits = Vec::new();
    if let Some(method) = changed(":method", before, after)? {
        let is_plain = method.bytes().all(|byte| byte.is_ascii_uppercase()) && method != "CONNECT";
        let method = method.parse::<Method>().ok().filter(|_| is_plain);
        edits.push(Edit::Method(method.context("its `:method` is not one that is forwarded")?));
    }
    if let Some(host) = changed(":authority", before, after)? {
        let is_sound = host.parse::<Authority>().is_ok() && !host.contains('@');
        ensure!(is_sound, "its `:authority` is no host");
        edits.push(Edit::Header(HOST, vec![host.parse()?]));
    }
    if let Some(target) = changed(":path", before, after)? {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let masked = Vec::from_iter(target.bytes().map(RawQuery::mask));
        let is_sound = PathAndQuery::try_from(masked).is_ok() && !target.contains('#');
        ensure!(is_sound && path::canonical(path).is_ok(), "its `:path` is malformed or ambiguous");
        edits.extend([Edit::Path(path.into()), Edit::Query(query.into())]);
    }
    Ok(edits)
}

/// The new value of a pseudo-header.
fn changed<'a>(
    name: &str,
    before: &Message,
    after: &'a Message,
) -> anyhow::Result<Option<&'a str>> {
    match after.pseudo(name) {
        same if same == before.pseudo(name) => Ok(None),
        None => Err(anyhow!("it removed `{name}`")),
        Some(value) => {
            str::from_utf8(value).map(Some).with_context(|| format!("its `{name}` is no text"))
        }
    }
}

/// Filters remove `Content-Length` before they change a body, so framing is passed over in silence.
fn differences(before: &HeaderMap, after: &HeaderMap) -> anyhow::Result<Vec<Lines>> {
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    let set = after.keys().filter(|name| before.get_all(*name) != after.get_all(*name));
    (removed.chain(set).filter(|name| !is_framing(name)))
        .map(|name| {
            Ok((header_name(name.as_str())?, after.get_all(name).iter().cloned().collect()))
        })
        .collect()
}
