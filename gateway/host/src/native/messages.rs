//! Between the contract's types and our own: what a plugin is told, and what it says.

use std::borrow::Cow;

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use config::PluginStage;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Uri};
use proxy::problem::Denial;
use proxy::request::{RawQuery, Request, path};

use super::wit::answering::exports::ordergate::plugin::answers::{AnswerChange, BackendAnswer};
use super::wit::ordergate::plugin::types::{self, Change, HeaderResult as Header};
use crate::verdict::{caller_of, final_status, header_name, header_value};
use crate::{AnswerEdit, Asked, Edit, Entity, Verdict};

const MAX_CHANGES: usize = 256;

/// A request, with those of its parts that the contract wants in another form. The plugin's copy is
/// made straight from these.
pub(super) struct Prepared<'a> {
    request: &'a Request,
    path: String,
    query: String,
    headers: Vec<(&'a str, &'a [u8])>,
    params: Vec<(&'a str, &'a str)>,
    vars: Vec<(&'a str, &'a str)>,
    client_ip: Cow<'a, str>,
    caller: Option<String>,
    roles: Vec<&'a str>,
}

impl<'a> Prepared<'a> {
    pub(super) fn of(request: &'a Request) -> Self {
        let as_sent = || request.head.uri.query().unwrap_or_default().into();
        let pairs = |all: &'a [(String, String)]| all.iter().map(|(a, b)| (&**a, &**b)).collect();
        let headers = request.head.headers.iter();
        Self {
            request,
            path: path::decoded(&request.path),
            // Encoded, so that a plugin can give it back as a new query.
            query: request.raw_query.as_ref().map_or_else(as_sent, RawQuery::encoded),
            headers: headers.map(|(name, value)| (name.as_str(), value.as_bytes())).collect(),
            params: pairs(&request.params),
            vars: pairs(&request.vars),
            client_ip: request.client.ip_text(),
            caller: caller_of(request),
            roles: request.identity.roles.iter().map(String::as_str).collect(),
        }
    }

    pub(super) fn request(
        &'a self,
        route: &'a str,
        entity: Option<&'a Entity>,
    ) -> types::Request<'a> {
        let Self { request, path, query, headers, params, vars, client_ip, caller, roles } = self;
        types::Request {
            id: request.id(),
            route,
            method: request.head.method.as_str(),
            path,
            query,
            headers,
            body: request.content.bytes(),
            params,
            vars,
            client_ip,
            caller: caller.as_deref(),
            roles,
            entity: entity.map(|Entity { machine, id, state, version }| types::Entity {
                machine,
                id,
                state,
                version,
            }),
        }
    }
}

/// An error is the plugin's fault.
pub(super) fn verdict(verdict: types::Verdict, stage: PluginStage) -> anyhow::Result<Verdict> {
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
    let status = final_status(status.into()).map_err(|why| anyhow!("a denial's {why}"))?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    ensure!(
        (1..=64).contains(&code.len()) && code.bytes().all(is_plain),
        "a denial's code is 1 to 64 letters, digits, `-`, `_` or `.`"
    );
    let own =
        page.map(|page| anyhow::Ok((header_map(page.headers)?, page.body.into()))).transpose()?;
    Ok(Verdict::Deny(Denial { status, code, detail, own }))
}

pub(super) fn answer(asked: &Asked, shown: http::Response<Option<Bytes>>) -> BackendAnswer {
    let Asked { id, route, method, path, caller, vars } = asked;
    BackendAnswer {
        id: id.clone(),
        route: route.clone(),
        method: method.clone(),
        path: path.clone(),
        caller: caller.clone(),
        vars: vars.clone(),
        status: shown.status().as_u16(),
        headers: header_list(shown.headers()),
        body: shown.into_body().unwrap_or_default().into(),
    }
}

pub(super) fn answer_edits(changes: Vec<AnswerChange>) -> anyhow::Result<Vec<AnswerEdit>> {
    ensure!(changes.len() <= MAX_CHANGES, "an answer has at most {MAX_CHANGES} changes");
    let name = |name: &str| {
        let name = header_name(name)?;
        ensure!(name != CONTENT_ENCODING, "the header `{name}` is the gateway's to set");
        Ok(name)
    };
    let edit = |change| {
        Ok(match change {
            AnswerChange::SetStatus(status) => {
                AnswerEdit::Status(final_status(status.into()).map_err(|why| anyhow!("a {why}"))?)
            }
            AnswerChange::SetHeader((it, value)) => {
                AnswerEdit::Header(name(&it)?, vec![header_value(value)?])
            }
            AnswerChange::RemoveHeader(it) => AnswerEdit::Header(name(&it)?, Vec::new()),
            AnswerChange::SetBody(body) => AnswerEdit::Body(body.into()),
            AnswerChange::SetVar((name, value)) => AnswerEdit::Var(name, value),
        })
    };
    changes.into_iter().map(edit).collect()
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
            Edit::Header(header_name(&name)?, vec![header_value(value)?])
        }
        Change::RemoveHeader(name) => Edit::Header(header_name(&name)?, Vec::new()),
        Change::SetQuery(query) => {
            let is_sound = !query.contains('#') && format!("/?{query}").parse::<Uri>().is_ok();
            ensure!(is_sound, "the new query has a character that must be percent-encoded");
            Edit::Query(query)
        }
        Change::SetBody(body) => Edit::Body(body.into()),
        Change::SetVar((name, value)) => Edit::Var(name, value),
        Change::SetCaller(it) => Edit::caller(it.name, it.roles, stage)?,
    })
}
