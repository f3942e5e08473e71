//! What a plugin of either kind may make of a request.

use anyhow::{Context, ensure};
use bytes::Bytes;
use config::PluginStage;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HOST};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use proxy::problem::{Denial, Problem};
use proxy::request::{Caller, Request, headers};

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
    /// All its lines, which may be none.
    Header(HeaderName, Vec<HeaderValue>),
    Method(Method),
    Path(String),
    Query(String),
    Body(Bytes),
    Var(String, String),
    Caller {
        name: String,
        roles: Vec<String>,
    },
}

impl Edit {
    pub fn apply(edits: &[Self], request: &mut Request) -> Result<(), Problem> {
        for edit in edits {
            match edit {
                Self::Header(name, lines) => {
                    headers::replace(&mut request.head.headers, name, lines.iter().cloned())
                }
                Self::Method(method) => request.head.method = method.clone(),
                Self::Path(path) => request.set_path(path)?,
                Self::Query(query) => request.set_query(query)?,
                Self::Body(body) => {
                    request.head.headers.insert(CONTENT_LENGTH, body.len().into());
                    request.head.headers.remove(CONTENT_ENCODING);
                    request.content.replace(body.clone());
                }
                Self::Var(name, value) => request.vars.push((name.clone(), value.clone())),
                Self::Caller { name, roles } => {
                    request.identity.caller = Ok(Some(Caller::verified(name)));
                    request.identity.roles.clone_from(roles);
                }
            }
        }
        Ok(())
    }

    /// Whether the router may choose another route afterwards, or the backend another method.
    pub fn may_move(&self) -> bool {
        match self {
            Self::Method(_) | Self::Path(_) | Self::Query(_) => true,
            Self::Header(name, _) => name == HOST || name.as_str().contains("method"),
            Self::Body(_) | Self::Var(..) | Self::Caller { .. } => false,
        }
    }

    pub(super) fn caller(
        name: String,
        roles: Vec<String>,
        stage: PluginStage,
    ) -> anyhow::Result<Self> {
        ensure!(
            stage == PluginStage::Auth,
            "only a plugin with `stage = \"auth\"` may set the caller"
        );
        ensure!(!name.is_empty(), "the caller's name is empty");
        Ok(Self::Caller { name, roles })
    }
}

pub(super) fn caller_of(request: &Request) -> Option<String> {
    // Lossy text could make two callers one.
    request.identity.known().map(|caller| match str::from_utf8(&caller.text) {
        Ok(text) => text.into(),
        Err(_) => caller.text.escape_ascii().to_string(),
    })
}

pub(super) fn final_status(status: u32) -> anyhow::Result<StatusCode> {
    ensure!((200..600).contains(&status), "status is from 200 to 599, not {status}");
    Ok(StatusCode::from_u16(status as u16)?)
}

pub(super) fn header_name(name: &str) -> anyhow::Result<HeaderName> {
    let name: HeaderName = name.parse().ok().context("a header's name is malformed")?;
    let is_ours = headers::has_prefix(name.as_str(), "ordergate-");
    ensure!(!is_ours && !headers::is_framing(&name), "the header `{name}` is the gateway's to set");
    Ok(name)
}

pub(super) fn header_value(value: Vec<u8>) -> anyhow::Result<HeaderValue> {
    value.try_into().ok().context("a header's value has a control character")
}
