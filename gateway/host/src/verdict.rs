//! Between the contract's types and our own: a request on its way in, and a verdict on its way out.

use anyhow::{Context, ensure};
use bytes::Bytes;
use config::PluginStage;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use proxy::problem::{Denial, Problem};
use proxy::request::{Caller, RawQuery, Request, headers, path};

use super::wit::ordergate::plugin::types::{self, Change, Header};

pub(super) const MAX_CHANGES: usize = 256;

pub enum Verdict {
    Allow(Vec<Edit>),
    Deny(Denial),
}

/// The request's entity, as a plugin is told of it.
#[derive(Clone)]
pub struct Entity {
    pub machine: String,
    pub id: String,
    pub state: String,
    pub version: String,
}

/// A change that is known to be well-formed, so that a verdict applies whole or not at all.
pub enum Edit {
    Header(HeaderName, Option<HeaderValue>),
    Query(String),
    Body(Bytes),
    Var(String, String),
    Caller { name: String, roles: Vec<String> },
}

pub(super) fn describe(request: &Request, route: &str, entity: Option<&Entity>) -> types::Request {
    let caller = request.identity.known();
    let as_sent = || request.head.uri.query().unwrap_or_default().into();
    types::Request {
        id: request.id().into(),
        route: route.into(),
        method: request.head.method.as_str().into(),
        path: path::decoded(&request.path),
        // Encoded, so that a plugin can give it back as a new query.
        query: request.raw_query.as_ref().map_or_else(as_sent, RawQuery::encoded),
        headers: header_list(&request.head.headers),
        body: request.content.bytes().into(),
        params: request.params.clone(),
        vars: request.vars.clone(),
        client_ip: request.client.ip.to_string(),
        // Lossy text could make two callers one.
        caller: caller.map(|caller| match str::from_utf8(&caller.text) {
            Ok(text) => text.into(),
            Err(_) => caller.text.escape_ascii().to_string(),
        }),
        roles: request.identity.roles.clone(),
        entity: entity.map(|entity| types::Entity {
            machine: entity.machine.clone(),
            id: entity.id.clone(),
            state: entity.state.clone(),
            version: entity.version.clone(),
        }),
    }
}

/// An error is the plugin's fault.
pub(super) fn vet(verdict: types::Verdict, stage: PluginStage) -> anyhow::Result<Verdict> {
    let denial = match verdict {
        types::Verdict::Allow(changes) => {
            ensure!(changes.len() <= MAX_CHANGES, "a verdict has at most {MAX_CHANGES} changes");
            return changes
                .into_iter()
                .map(|change| edit(change, stage))
                .collect::<Result<_, _>>()
                .map(Verdict::Allow);
        }
        types::Verdict::Deny(denial) => denial,
    };
    let types::Denial { status, code, detail, page } = denial;
    ensure!((200..600).contains(&status), "a denial's status is from 200 to 599, not {status}");
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    ensure!(
        (1..=64).contains(&code.len()) && code.bytes().all(is_plain),
        "a denial's code is 1 to 64 letters, digits, `-`, `_` or `.`"
    );
    let own =
        page.map(|page| anyhow::Ok((header_map(page.headers)?, page.body.into()))).transpose()?;
    Ok(Verdict::Deny(Denial { status: StatusCode::from_u16(status)?, code, detail, own }))
}

pub(super) fn apply(edits: Vec<Edit>, request: &mut Request) -> Result<(), Problem> {
    for edit in edits {
        match edit {
            Edit::Header(name, value) => headers::replace(&mut request.head.headers, &name, value),
            Edit::Query(query) => request.set_query(&query)?,
            Edit::Body(body) => {
                request.head.headers.insert(CONTENT_LENGTH, body.len().into());
                request.head.headers.remove(CONTENT_ENCODING);
                request.content.replace(body);
            }
            Edit::Var(name, value) => request.vars.push((name, value)),
            Edit::Caller { name, roles } => {
                request.identity.caller = Ok(Some(Caller::verified(&name)));
                request.identity.roles = roles;
            }
        }
    }
    Ok(())
}

pub(super) fn header_list(headers: &HeaderMap) -> Vec<Header> {
    headers.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into())).collect()
}

pub(super) fn header_map(list: Vec<Header>) -> anyhow::Result<HeaderMap> {
    ensure!(list.len() <= MAX_CHANGES, "a message has at most {MAX_CHANGES} headers");
    list.into_iter().map(|(name, value)| Ok((header_name(&name)?, header_value(value)?))).collect()
}

fn edit(change: Change, stage: PluginStage) -> anyhow::Result<Edit> {
    Ok(match change {
        Change::SetHeader((name, value)) => {
            Edit::Header(header_name(&name)?, Some(header_value(value)?))
        }
        Change::RemoveHeader(name) => Edit::Header(header_name(&name)?, None),
        Change::SetQuery(query) => {
            let is_sound = !query.contains('#') && format!("/?{query}").parse::<Uri>().is_ok();
            ensure!(is_sound, "the new query has a character that must be percent-encoded");
            Edit::Query(query)
        }
        Change::SetBody(body) => Edit::Body(body.into()),
        Change::SetVar((name, value)) => Edit::Var(name, value),
        Change::SetCaller(identity) => {
            ensure!(
                stage == PluginStage::Auth,
                "only a plugin with `stage = \"auth\"` may set the caller"
            );
            ensure!(!identity.name.is_empty(), "the caller's name is empty");
            Edit::Caller { name: identity.name, roles: identity.roles }
        }
    })
}

pub(super) fn header_name(name: &str) -> anyhow::Result<HeaderName> {
    let name: HeaderName = name.parse().ok().context("a header's name is malformed")?;
    let is_ours = headers::is_framing(&name) || name.as_str().starts_with("ordergate-");
    ensure!(!is_ours, "the header `{name}` is the gateway's to set");
    Ok(name)
}

pub(super) fn header_value(value: Vec<u8>) -> anyhow::Result<HeaderValue> {
    value.try_into().ok().context("a header's value has a control character")
}
