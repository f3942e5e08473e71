//! Properties: the facts that a filter asks for by name. They are named and encoded as in Envoy.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::{HeaderValue, Version};
use proxy::request::Request;
use tokio::time::Instant;

use super::state::Stream;
use crate::verdict::caller_of;
use crate::{Asked, Context, Entity, Grants};

const VAR: &str = "ordergate.var.";

/// Those that filters have set.
pub(super) type Properties = HashMap<String, Bytes>;

/// What is known of a request, beside its headers.
#[derive(Default)]
pub(super) struct Facts {
    pub request_id: Option<HeaderValue>,
    route: String,
    arrival: Option<(SocketAddr, Version, Instant)>,
    pub size: Option<u64>,
    entity: Option<Entity>,
    pub caller: Option<String>,
    pub roles: Vec<String>,
    pub has_new_caller: bool,
    vars: Vec<(String, String)>,
    /// How many of `vars` the gateway knows.
    known_vars: usize,
}

impl Facts {
    pub(super) fn of(request: &Request, context: &Context) -> Self {
        Self {
            request_id: Some(request.id.clone()),
            route: context.route.into(),
            arrival: Some((request.client.address(), request.head.version, request.started)),
            size: request.content.length(),
            entity: context.entity.cloned(),
            caller: caller_of(request),
            roles: request.identity.roles.clone(),
            has_new_caller: false,
            vars: request.vars.clone(),
            known_vars: request.vars.len(),
        }
    }

    pub(super) fn recalled(Asked { id, route, caller, vars, .. }: &Asked) -> Self {
        let (route, caller, known_vars) = (route.clone(), caller.clone(), vars.len());
        Self {
            request_id: id.parse().ok(),
            route,
            caller,
            vars: vars.clone(),
            known_vars,
            ..Self::default()
        }
    }

    /// The variables that have been set since the last call.
    pub(super) fn new_vars(&mut self) -> impl Iterator<Item = (String, String)> {
        let known = std::mem::replace(&mut self.known_vars, self.vars.len());
        self.vars[known..].iter().cloned()
    }
}

/// A path's steps come with zeros between them. Some SDKs end it with one too.
pub(super) fn name(path: &[u8]) -> String {
    String::from_utf8_lossy(path).trim_end_matches('\0').replace('\0', ".")
}

pub(super) fn get(name: &str, stream: &Stream, grants: &Grants) -> Option<Bytes> {
    let Stream { facts, request, response, .. } = stream;
    let text = |text: &str| Some(Bytes::copy_from_slice(text.as_bytes()));
    let number = |number: u64| Some(Bytes::copy_from_slice(&number.to_le_bytes()));
    let target = || request.pseudo(":path").map(|it| it.splitn(2, |byte| *byte == b'?'));
    let (entity, arrival) = (facts.entity.as_ref(), facts.arrival);
    match name {
        "plugin_name" => text(&grants.name),
        "plugin_root_id" => text(&grants.config.root_id),
        "plugin_vm_id" => text(""),
        "route_name" | "xds.route_name" if !facts.route.is_empty() => text(&facts.route),
        "request.path" => request.get(b":path"),
        "request.url_path" => target()?.next().map(Bytes::copy_from_slice),
        "request.query" => Some(Bytes::copy_from_slice(target()?.nth(1).unwrap_or_default())),
        "request.host" => request.get(b":authority"),
        "request.method" => request.get(b":method"),
        "request.scheme" => request.get(b":scheme"),
        "request.id" => request.get(b"x-request-id"),
        "request.referer" => request.get(b"referer"),
        "request.useragent" => request.get(b"user-agent"),
        "request.size" => number(facts.size?),
        "request.protocol" => text(format!("{:?}", arrival?.1).replace("/2.0", "/2").as_str()),
        "request.duration" => number(arrival?.2.elapsed().as_nanos() as u64),
        "request.time" => {
            let time = SystemTime::now() - arrival?.2.elapsed();
            number(time.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64)
        }
        "response.code" => number(str::from_utf8(response.pseudo(":status")?).ok()?.parse().ok()?),
        "response.size" => number(response.body.as_ref()?.len() as u64),
        "source.address" => text(&arrival?.0.to_string()),
        "source.port" => number(arrival?.0.port().into()),
        "ordergate.caller" => text(facts.caller.as_ref()?),
        "ordergate.roles" => text(&facts.roles.join(",")),
        "ordergate.entity.machine" => text(&entity?.machine),
        "ordergate.entity.id" => text(&entity?.id),
        "ordergate.entity.state" => text(&entity?.state),
        "ordergate.entity.version" => text(&entity?.version),
        _ if let Some(header) = name.strip_prefix("request.headers.") => {
            request.get(header.as_bytes())
        }
        _ if let Some(header) = name.strip_prefix("response.headers.") => {
            response.get(header.as_bytes())
        }
        _ if let Some(var) = name.strip_prefix(VAR) => {
            text(&facts.vars.iter().rfind(|(name, _)| name == var)?.1)
        }
        _ => stream.properties.get(name).cloned(),
    }
}

pub(super) fn set(name: String, value: &[u8], stream: &mut Stream) -> anyhow::Result<()> {
    let facts = &mut stream.facts;
    let text = || str::from_utf8(value).map_err(|_| anyhow::anyhow!("`{name}` must be UTF-8"));
    match name.as_str() {
        "ordergate.caller" => (facts.caller, facts.has_new_caller) = (Some(text()?.into()), true),
        "ordergate.roles" => {
            let roles = text()?.split(',').map(str::trim).filter(|role| !role.is_empty());
            (facts.roles, facts.has_new_caller) = (roles.map(String::from).collect(), true);
        }
        _ if let Some(var) = name.strip_prefix(VAR) => {
            facts.vars.push((var.into(), text()?.into()))
        }
        _ => drop(stream.properties.insert(name, Bytes::copy_from_slice(value))),
    }
    Ok(())
}
